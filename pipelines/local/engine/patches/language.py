"""The language: strings, JSONata, variables, choices and errors."""

import copy
import json
from typing import Any

from pipelines.local.clock import Clock
from pipelines.local.engine import expressions
from pipelines.local.engine.patches.patcher import COMMON, STATE, Patcher, moto


def strings(patch: Patcher) -> None:
    """moto reads a string as Python would, or leaves its escapes in."""

    def text_of(parser_rule_context: Any) -> Any:
        text = parser_rule_context.getText()
        return json.loads(text, strict=False) if text.startswith('"') or text == "null" else text

    patch.set_everywhere("from_string_literal", text_of)
    patch.set(moto("asl.parse.preprocessor:Preprocessor"), "_inner_string_of", staticmethod(text_of))


def failure(env: Any, error: str, cause: str, event_type: str = "EvaluationFailed") -> Exception:
    failures = moto(f"{COMMON}.error_name.failure_event")
    name = moto(f"{COMMON}.error_name.error_name:ErrorName")(error)
    details = {f"{event_type[0].lower()}{event_type[1:]}EventDetails": {"error": error, "cause": cause}}
    exception: Exception = failures.FailureEventException(
        failures.FailureEvent(env, name, event_type, details)
    )
    return exception


def jsonata(patch: Patcher, clock: Clock) -> None:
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
                    self.expression,
                    {**store._outer_scope, **store._inner_scope, "states": states},
                    clock.now(),
                )
            )
        except expressions.EvaluationError as error:
            raise failure(env, "States.QueryEvaluationError", str(error)) from None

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
            raise failure(env, "States.Runtime", cause, "ExecutionFailed")
        original(self, env)

    @patch.wrap(choice)
    def _eval_state(original: Any, self: Any, env: Any) -> None:
        for rule in self.choices_decl.rules:
            rule.eval(env)
            if env.stack.pop() is True:
                env.stack.append(_Matched(rule.next_stmt.name))
                return
        if self.default_state is None:
            raise failure(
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


def outputs(patch: Patcher) -> None:
    """moto evaluates Output after Retry and Catch, which then miss its errors."""
    state = moto(f"{STATE}.exec.execute_state:ExecutionState")
    catch_outcome = moto(f"{COMMON}.catch.catch_outcome:CatchOutcome")

    @patch.wrap(state)
    def _evaluate_with_timeout(original: Any, self: Any, env: Any) -> None:
        height = len(env.stack)
        try:
            original(self, env)
            if self.output and env.is_running():
                self.output.jsonata_template_value.eval(env)
        except Exception:
            del env.stack[height:]
            vars(env.variable_store).pop("pending", None)  # A state that fails assigns nothing.
            raise

    @patch.wrap(state)
    def _eval_state_output(original: Any, self: Any, env: Any) -> None:
        if self.output and not isinstance(env.stack[-1], catch_outcome):
            env.states.reset(env.stack.pop())
        else:
            original(self, env)


def wait_values(patch: Patcher) -> None:
    """When a Wait's expression gives a bad value, moto reports `States.Runtime` or does not wait."""
    waits = f"{STATE}.wait.wait_function"
    timestamp = moto(f"{waits}.timestamp:Timestamp")
    expression = moto(f"{COMMON}.string.string_expression:StringJSONata")

    def seconds(self: Any, env: Any) -> int:
        self.string_jsonata.eval(env)
        value = env.stack.pop()
        if type(value) not in (int, float) or value < 0:
            cause = f"Seconds is {json.dumps(value)}, and must be a number that is not negative."
            raise failure(env, "States.QueryEvaluationError", cause)
        return int(value)

    patch.set(moto(f"{waits}.seconds:SecondsJSONata"), "_get_wait_seconds", seconds)
    is_valid = timestamp._is_valid_timestamp_pattern
    patch.set(timestamp, "_is_valid_timestamp_pattern", staticmethod(lambda value: is_valid(str(value))))

    @patch.wrap(timestamp)
    def _create_failure_event(original: Any, self: Any, env: Any, value: Any) -> Any:
        if not isinstance(self.string, expression):
            return original(self, env, value)
        cause = f"Timestamp is {json.dumps(value)}, and must be a time such as 2026-01-31T12:00:00Z."
        raise failure(env, "States.QueryEvaluationError", cause)
