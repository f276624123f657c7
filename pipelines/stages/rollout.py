"""Changes an endpoint, and waits until it serves the config that was asked for.

Create or Update → Wait for Endpoint → Check Endpoint → Is the endpoint ready? ─ yes ─→
                          ↑                                  │ busy
                          └──────────────────────────────────┘
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Route, State, Task, Wait
from pipelines.constants import ENDPOINT_LOGS
from pipelines.specs.aws.permissions import LogStreams, Statement, arn
from pipelines.stages.attempt import TAGS
from pipelines.stages.calls import CAUSE, DEFAULT_RETRIES, sdk_call
from pipelines.stages.stage import Context

# From 15 s up to 300 s a poll, which gives the longest deployment that AWS allows (8 hours) time to end.
MAX_POLLS = 200
POLL_WAIT = Expr("$min([300, 15 + 3 * $endpoint_polls])")
COUNT_POLL = {"endpoint_polls": Expr("$endpoint_polls + 1")}

SETTLED = '$endpoint.status in ["InService", "Failed", "OutOfService", "UpdateRollbackFailed"]'

SUMMARY = Expr("""$merge([
    {"reason": "SageMaker gave no reason.", "count": 0},
    {"status": $states.result.EndpointStatus, "config": $states.result.EndpointConfigName,
     "reason": $states.result.FailureReason, "arn": $states.result.EndpointArn,
     "modified": $states.result.LastModifiedTime,
     "is_serverless": $exists($states.result.ProductionVariants.CurrentServerlessConfig),
     "count": $states.result.ProductionVariants[VariantName = $serving.variant.VariantName].DesiredInstanceCount}])""")

# "Not found", throttling and a denial have one error name, and only the first means that it is absent.
SUMMARY_OF_ERROR = Expr(
    """($cause := <<cause>>;
    {"reason": $cause,
     "status": $contains($cause, /Could not find endpoint(?! configuration)/) ? "Absent"
       : $contains($cause, /Rate exceeded|Status Code: 5/) ? "Unknown" : "Unreadable"})""",
    cause=CAUSE,
)


def endpoint_scope(patterns: list[str]) -> list[str]:
    return [arn("sagemaker", f"endpoint/{each}") for each in patterns]


def describe_endpoint(state: str, name: Expr, patterns: list[str], retries: int = DEFAULT_RETRIES) -> Task:
    arguments, scope = {"EndpointName": name}, endpoint_scope(patterns)
    return sdk_call(
        state,
        "sagemaker:describeEndpoint",
        arguments,
        on=scope,
        assign={"endpoint": SUMMARY},
        retries=retries,
    )


@dataclass
class Rollout:
    """`patterns` cover the endpoint's `name` in IAM. `detour` may lead a failure through other states first."""

    context: Context
    noun: str
    name: Expr
    config: Expr
    patterns: list[str]
    ready: Route
    configs: list[str]
    """The ARNs of the configs that the endpoint may be given."""
    detour: Callable[[Route], Route] = lambda route: route

    def __post_init__(self) -> None:
        self.context.declare({"endpoint": {}, "endpoint_polls": 0})
        self.is_ready = Choice(f"Is the {self.noun.lower()} ready?")
        # InService does not say which config: a failed update ends there too, on the old one.
        self.serves = Expr(
            '$endpoint.status = "InService" and $endpoint.config = <<config>>', config=self.config
        )
        self.is_ready.when(self.serves, self.ready, "yes")
        self.too_long = self.fail(
            " is still ", Expr("$endpoint.status"), " after hours. See the SageMaker console."
        )
        self.is_ready.when(f"$endpoint_polls - $before_change.poll >= {MAX_POLLS}", self.too_long, "too long")

    def create(self, state: str) -> Task:
        arguments = {"EndpointName": self.name, "EndpointConfigName": self.config, "Tags": TAGS}
        return self.change(
            state,
            "createEndpoint",
            arguments,
            Statement(["sagemaker:AddTags"], endpoint_scope(self.patterns)),
        )

    def change(self, state: str, action: str, arguments: Mapping[str, Any] | Expr, *also: Statement) -> Task:
        """A refused call may yet have taken effect, so the endpoint's state decides, not the reply."""
        before = Expr('{"modified": $endpoint.modified, "poll": $endpoint_polls}')
        scope = endpoint_scope(self.patterns) + self.configs
        assign = {"refusal": None, "before_change": before}
        task = sdk_call(state, f"sagemaker:{action}", arguments, on=scope, assign=assign, also=also)
        task.on_any_error(Route(self._wait, assign | {"refusal": CAUSE}))
        task.next(self._wait)
        return task

    def close(self) -> None:
        """Add the last branches of `is_ready`, after any of the caller's own."""
        when, refused = self.is_ready.when, self.fail(" could not be deployed: ", Expr("$refusal"))
        when(f'{SETTLED} and $endpoint.status != "Failed" and $refusal != null', refused, "refused")
        # The first descriptions after an update may still show the endpoint as it was.
        when(
            "$endpoint.modified = $before_change.modified and $endpoint_polls - $before_change.poll < 4",
            Route(self._wait),
            "not begun",
        )
        when(SETTLED, self._did_not_start(), "did not start")
        self.is_ready.default_choice(self._wait)

    def fail(self, *cause: str) -> Route:
        return self.detour(self.context.ending.fail("DeployFailed", *self._subject(), *cause))

    def _subject(self) -> tuple[str, ...]:
        # A rollback that fails must not hide why it was tried.
        return (
            Expr('$failure = null ? "" : $failure.cause & " Going back failed. "'),
            f"{self.noun.capitalize()} ",
            self.name,
        )

    @cached_property
    def _wait(self) -> State:
        wait = Wait(f"Wait for {self.noun}", POLL_WAIT, assign=COUNT_POLL)
        check = wait.next(describe_endpoint(f"Check {self.noun}", self.name, self.patterns))
        unknown = Expr('$refusal = null ? " could not be read, and may still take the model: " & <<cause>>'
                       ' : " could not be deployed: " & $refusal', cause=CAUSE)  # fmt: skip
        check.on_any_error(self.fail(unknown))
        check.next(self.is_ready)
        return wait

    def _did_not_start(self) -> Route:
        """SageMaker's reason only says that a health check failed. The model's own error is in the log."""
        group = Expr("<<group>> & <<name>>", group=ENDPOINT_LOGS, name=self.name)
        now = Expr("""$endpoint.status = "InService"
            ? "It keeps serving " & $endpoint.config & "." : "It is " & $endpoint.status & "." """)
        failure = self.context.ending.fail_with_log(
            "DeployFailed",
            *self._subject(),
            *(" did not take the new model. ", now, " ", Expr("$endpoint.reason")),
            log={"LogGroupName": group, "OrderBy": "LastEventTime", "Descending": True},
            streams=[LogStreams(ENDPOINT_LOGS + pattern) for pattern in self.patterns],
        )
        return self.detour(failure)
