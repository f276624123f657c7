"""The language: how a definition is read, JSONata, and what AWS refuses."""

import copy
import json
from typing import Any

from pipelines.local.engine import expressions
from pipelines.local.engine.patches.patcher import COMMON, STATE, Patcher, moto

MAX_EVENTS = 25_000


def strings(patch: Patcher) -> None:
    """moto reads a string as Python would, or leaves its escapes in."""

    def text_of(parser_rule_context: Any) -> Any:
        text = parser_rule_context.getText()
        return json.loads(text, strict=False) if text.startswith('"') or text == "null" else text

    patch.set_everywhere("from_string_literal", text_of)
    patch.set(moto("asl.parse.preprocessor:Preprocessor"), "_inner_string_of", staticmethod(text_of))


def _failure(env: Any, error: str, cause: str, event_type: str = "EvaluationFailed") -> Exception:
    failures = moto(f"{COMMON}.error_name.failure_event")
    name = moto(f"{COMMON}.error_name.error_name:ErrorName")(error)
    details = {f"{event_type[0].lower()}{event_type[1:]}EventDetails": {"error": error, "cause": cause}}
    exception: Exception = failures.FailureEventException(
        failures.FailureEvent(env, name, event_type, details)
    )
    return exception


def jsonata(patch: Patcher) -> None:
    """moto's JSONata is a stub, which would paste values into the expression's text."""

    def evaluate(self: Any, env: Any) -> None:
        store = env.variable_store
        states = {
            key: value
            for key, value in env.states._states_data.items()
            if key == "input" or value is not None
        }
        try:
            env.stack.append(
                expressions.evaluate(
                    self.expression, {**store._outer_scope, **store._inner_scope, "states": states}
                )
            )
        except expressions.EvaluationError as error:
            raise _failure(env, "States.QueryEvaluationError", str(error)) from None

    strings = moto(f"{COMMON}.string.string_expression")
    patch.set(strings.StringJSONata, "_eval_body", evaluate)
    patch.set(strings.StringVariableSample, "_eval_body", evaluate)


def variables(patch: Patcher) -> None:
    """In moto a state's Output sees its own Assign, and a string in the history is not escaped."""
    store = moto("asl.eval.variable_store:VariableStore")
    assign = store.set

    def assign_later(self: Any, variable_identifier: str, variable_value: Any) -> None:
        self.pending = getattr(self, "pending", {}) | {variable_identifier: variable_value}

    patch.set(store, "set", assign_later)

    @patch.wrap(store)
    def get_assigned_variables(original: Any, self: Any) -> dict[str, str]:
        """moto asks for these as a state is left."""
        pending = vars(self).pop("pending", {})
        for name, value in pending.items():
            assign(self, name, value)
        return {name: json.dumps(value, separators=(",", ":")) for name, value in pending.items()}


def choices(patch: Patcher) -> None:
    """moto takes a missing path for a mismatch, and a rule that leads where Default does for the default."""
    choice, comparison = moto(f"{STATE}.choice.state_choice:StateChoice"), f"{STATE}.choice.comparison"
    no_such_variable = moto(f"{comparison}.variable:NoSuchVariable")

    @patch.wrap(moto(f"{comparison}.comparison_func:ComparisonFuncValue"))
    def _eval_body(original: Any, self: Any, env: Any) -> None:
        if isinstance(env.stack[-1], no_such_variable) and self.operator_type.name != "IsPresent":
            cause = f"The choice state's condition path references an invalid value: {env.stack[-1].path}"
            raise _failure(env, "States.Runtime", cause, "ExecutionFailed")
        original(self, env)

    @patch.wrap(choice)
    def _eval_state(original: Any, self: Any, env: Any) -> None:
        for rule in self.choices_decl.rules:
            rule.eval(env)
            if env.stack.pop() is True:
                env.stack.append(_Matched(rule.next_stmt.name))
                return
        if self.default_state is None:
            raise _failure(
                env, "States.NoChoiceMatched", f"No rule of {self.name} matched.", "ExecutionFailed"
            )
        env.stack.append(self.default_state.state_name)

    @patch.wrap(choice)
    def _eval_state_output(original: Any, self: Any, env: Any) -> None:
        if isinstance(env.stack[-1], _Matched):
            self = copy.copy(self)
            self.default_state = None
        original(self, env)


class _Matched(str):
    """The name of the next state, where a rule chose it."""


def errors(patch: Patcher) -> None:
    """In moto no `States.*` error can leave a Parallel, a stop can turn into a failure, and `States.ALL`
    catches `States.Runtime`."""
    patch.set(moto(f"{COMMON}.error_name.custom_error_name"), "ILLEGAL_CUSTOM_ERROR_PREFIX", "\0")
    states = moto("asl.eval.program_state")

    @patch.wrap(moto("asl.eval.environment:Environment"))
    def set_error(original: Any, self: Any, error: Any) -> None:
        if not isinstance(self._program_state, states.ProgramStopped | states.ProgramTimedOut):
            original(self, error)

    @patch.wrap(moto(f"{COMMON}.error_name.error_equals_decl:ErrorEqualsDecl"))
    def _eval_body(original: Any, self: Any, env: Any) -> None:
        if env.stack[-1] is not None and env.stack[-1].error_name == "States.Runtime":
            env.stack[-1] = False
        else:
            original(self, env)


def limits(patch: Patcher) -> None:
    """moto does not limit a history."""

    @patch.wrap(moto(f"{STATE}.state:CommonStateField"))
    def _eval_state_input(original: Any, self: Any, env: Any) -> None:
        if len(env.event_manager._history_event_list) >= MAX_EVENTS:
            cause = f"The execution reached the maximum number of history events ({MAX_EVENTS})."
            raise _failure(env, "States.Runtime", cause, "ExecutionFailed")
        original(self, env)
