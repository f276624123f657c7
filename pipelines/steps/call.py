"""Any integration of Step Functions, as a step."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipelines.asl.checks import argument_problems
from pipelines.asl.expressions import Expr, if_else
from pipelines.asl.states import Retry, Task
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.run_history import CALL
from pipelines.graph.calls import DEFAULT_RETRIES, REPLY, integration, sdk_action
from pipelines.graph.compile import ERROR
from pipelines.graph.recorded import recorded
from pipelines.graph.records import amend_record
from pipelines.graph.sizes import size_of
from pipelines.specs.aws.integrations import INTEGRATIONS, TAKE_TOKENS, statements_for
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.jobs.channels import known_prefixes
from pipelines.specs.jobs.references import Located, Output, Reference, references_in, replace_references
from pipelines.specs.node import Node, names_needed
from pipelines.specs.values import check_whole, listed
from pipelines.steps.stage import Builder, Step, as_references

TASK_TOKEN = Located.kept(Expr("$states.context.Task.Token"), "TASK_TOKEN")
"""In the arguments of a `.waitForTaskToken` call: what its answer must quote."""

_CALL = re.compile(
    r"(?P<sdk>aws-sdk:)?(?P<call>[a-z0-9-]+:[a-z]\w*)(?P<pattern>\.sync(:2)?|\.waitForTaskToken)?"
)
_MESSAGES = ("MessageBody", "Message", "Payload", "Input")
_CHOOSES_CODE = re.compile(
    r"(?i).*role(arn)?|image(uri)?|entrypoint|jar|(--)?scriptlocation|--extra-(py-files|jars)"
)
_ERROR_PREFIXES = {
    "elasticmapreduce": "EMR",
    "emr-serverless": "EMRServerless",
    "ecs": "ECS",
    "events": "EventBridge",
    "states": "StepFunctions",
}
_NOT_BEGUN = ("Throttling", "TooManyRequests", "ConcurrentRunsExceeded")
"""Only these are retried. After any other error the call may have had its effect."""
_A_WEEK, _A_YEAR = 7 * 86_400, 365 * 86_400

_WHAT_FAILED = Expr(
    '$join([$states.errorOutput.Error, $substring($states.errorOutput.Cause, 0, 4000)][$type($) = "string"], ": ")'
)
_SMALL_FIELDS = """($small := $type(<<reply>>) = "object"
      ? $sift(<<reply>>, function($value) { <<field>> <= <<room>> / 8 });
    <<size>> <= <<room>> ? $small)"""


class Call(Step):
    """Makes `call`, such as "glue:startJobRun.sync" or "s3:copyObject". As a reference, it is the reply.

    The machine's role may make the call on the ARNs in `on`, and gets what waiting for it takes, and `statements`.
    `.waitForTaskToken` waits for `timeout` seconds, by default a week. Its token is `TASK_TOKEN`, which a message
    that is a dict gets as "TaskToken".
    """

    outputs = ("reply",)
    writes_outside = True

    def __init__(
        self,
        name: str,
        call: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        on: str | Sequence[str] = (),
        statements: Sequence[Statement] = (),
        timeout: int | None = None,
        after: Sequence[Node] = (),
    ) -> None:
        super().__init__(name, after=after)
        if not (found := _CALL.fullmatch(str(call).rpartition(":::")[2])):
            raise InvalidTemplate(f'{self!r}: call is {call!r}. Give one such as "glue:startJobRun.sync".')
        self._call, pattern = found["call"], found["pattern"] or ""
        has_token, waits = pattern == ".waitForTaskToken", pattern.startswith(".sync")
        self._timeout = _A_WEEK if timeout is None and has_token else timeout
        if self._timeout is not None:
            check_whole(f"{self!r}: timeout", self._timeout, 1, _A_YEAR)
        self._arguments = self._checked(as_references({} if arguments is None else arguments), has_token)
        self._statements = listed(
            f"{self!r}: statements", statements, Statement, "a Statement(actions, resources)"
        )
        arns = listed(f"{self!r}: on", on, str, "an ARN")
        known = (
            None
            if found["sdk"] or (has_token and self._call not in TAKE_TOKENS)
            else INTEGRATIONS.get(self._call)
        )
        is_sdk = not known and (
            found["sdk"] or not (waits or self._call.partition(":")[0] in ("apigateway", "http"))
        )
        self._resource = integration(f"{'aws-sdk:' * bool(is_sdk)}{self._call}{pattern}")
        if waits and (is_sdk or (known and not (known.to_wait or known.on_jobs))):
            raise InvalidTemplate(
                f"{self!r}: Step Functions has no .sync for {found['sdk'] or ''}{self._call}."
            )
        if known:
            self._check_fields(known.api)
            try:
                self._statements += statements_for(
                    self._call, waits, arns, _with_known_prefixes(self._arguments)
                )
            except InvalidTemplate as error:
                raise InvalidTemplate(f"{self!r}: {error}") from None
        elif is_sdk and arns:
            self._statements.append(Statement([sdk_action(self._call)], arns))
        elif not self._statements:
            remedy = (
                "Give on=[the ARN that it acts on]" if is_sdk else "Give them as statements=[Statement(...)]"
            )
            raise InvalidTemplate(
                f"{self!r}: the permissions of {self._call}{pattern} are unknown. {remedy}."
            )

    def _reference_to(self, name: str) -> Output:
        return Output(self, name, "value", ("value",))

    @property
    def references(self) -> list[Reference]:
        return list(references_in(self._arguments))

    def add_with_record(self, flow: Builder) -> None:
        given = [flow.values.of(each) for each in self.references if each is not TASK_TOKEN]
        fixed = flow.variable("call", [self._resource, replace_references(self._arguments, repr)])
        room, service = flow.values.room, self._call.partition(":")[0]
        fits = ~size_of(REPLY).at_least(room)
        small = Expr(
            _SMALL_FIELDS, reply=REPLY, field=size_of(Expr("$value")), size=size_of(Expr("$small")), room=room
        )
        prefix = _ERROR_PREFIXES.get(service, service.capitalize())
        with recorded(flow, self.name, names_needed(self), settings=[fixed, given]):
            task = Task(
                flow.named("Call"),
                self._resource,
                flow.values.of(self._arguments),
                retry=Retry([f"{prefix}.{each}Exception" for each in _NOT_BEGUN], DEFAULT_RETRIES),
                assign=amend_record(
                    self.name,
                    kind=CALL,
                    value=if_else(fits, REPLY, small),
                    cut=Expr("<<is_cut>> ? <<all>>", is_cut=~fits, all=self.outputs),
                ),
                statements=self._statements,
                timeout_seconds=self._timeout,
            )
            flow.add(task)
            if self._timeout:
                late = f"The step {self.name} had no answer within {self._timeout:,} s."
                task.on_error(["States.Timeout"], flow.fail(ERROR, late))
            task.on_any_error(flow.fail(ERROR, f"The step {self.name} failed: ", _WHAT_FAILED))
        flow.sizes.reserve_in_record(room)
        flow.sizes.events += 20

    def _checked(self, arguments: Any, has_token: bool) -> dict[str, Any]:
        try:
            json.dumps(arguments := {**arguments}, allow_nan=False)
        except (TypeError, ValueError):
            raise InvalidTemplate(
                f"{self!r}: arguments is {arguments!r:.200}. Give a dict of JSON values."
            ) from None
        if key := next(_chosen_code(arguments), None):
            raise InvalidTemplate(
                f"{self!r}: {key} chooses code or a role, which a run may not do. Give a fixed value."
            )
        if has_token == any(each is TASK_TOKEN for each in references_in(arguments)):
            return arguments  # type: ignore[no-any-return]
        if has_token and (
            message := next((key for key in _MESSAGES if isinstance(arguments.get(key), dict)), None)
        ):
            return {**arguments, message: {**arguments[message], "TaskToken": TASK_TOKEN}}
        raise InvalidTemplate(
            f"{self!r}: a call has .waitForTaskToken if, and only if, its arguments have pipelines.TASK_TOKEN."
        )

    def _check_fields(self, api: str | None) -> None:
        for problem in argument_problems(api, self._call.partition(":")[2], self._arguments) if api else ():
            if "'ClientToken'" not in problem:  # Step Functions makes one.
                raise InvalidTemplate(f"{self!r}: {problem}")


def _chosen_code(tree: Any) -> Iterator[str]:
    """The keys that name code or a role, and whose values a run would choose."""
    for key, value in (
        tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    ):
        if _CHOOSES_CODE.fullmatch(str(key)) and any(references_in(value)):
            yield str(key)
        yield from _chosen_code(value)


def _with_known_prefixes(tree: Any) -> Any:
    """For IAM: what is known of each address, or else any name."""
    return replace_references(tree, lambda each: next(iter(known_prefixes(each)), "*"))
