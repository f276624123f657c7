"""Changes an endpoint, and waits until it serves the config that was asked for.

Create or Update → Wait for Endpoint → Check Endpoint → Is the endpoint ready? ─ yes ─→
                          ↑                                  │ busy
                          └──────────────────────────────────┘
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat, if_else
from pipelines.asl.states import Assign, Route, Task
from pipelines.constants import ENDPOINT_LOGS
from pipelines.graph.calls import CAUSE, DEFAULT_RETRIES
from pipelines.graph.variables import API_ERROR, FAILURE, HAS_FAILED, SERVING, tags
from pipelines.release.endpoints import MAX_POLLS, endpoint_arns, poll_seconds
from pipelines.specs.aws.permissions import LogStreams, Statement
from pipelines.steps.sagemaker.containers import why_not_serving
from pipelines.steps.stage import Builder

# What a deletion is told when it is retried after a lost reply.
WAS_DELETED = API_ERROR.matches("Could not find endpoint|in-progress endpoint")


class EndpointSummary(Variable):
    status: Expr
    """SageMaker's; or Absent, Unknown (ask again) or Unreadable."""
    config: Expr
    arn: Expr
    reason: Expr
    modified: Expr
    is_serverless: Expr
    asynchronous: Expr
    """Its AsyncInferenceConfig, if it has one."""
    instances: Expr


SUMMARY = Expr(
    """$merge([
    {"reason": "SageMaker gave no reason.", "instances": 0},
    {"status": $states.result.EndpointStatus, "config": $states.result.EndpointConfigName,
     "reason": $states.result.FailureReason, "arn": $states.result.EndpointArn,
     "modified": $states.result.LastModifiedTime,
     "is_serverless": $exists($states.result.ProductionVariants.CurrentServerlessConfig),
     "asynchronous": $states.result.AsyncInferenceConfig,
     "instances":
       $states.result.ProductionVariants[VariantName = <<serving.variant>>.VariantName].DesiredInstanceCount}])""",
    serving=SERVING,
)

# "Not found", throttling and a denial have one error name, and only the first means that it is absent.
SUMMARY_OF_ERROR = Expr(
    """($cause := <<cause>>;
    {"reason": $cause,
     "status": $contains($cause, "Could not find endpoint") and $not($contains($cause, "find endpoint configuration"))
       ? "Absent" : $contains($cause, /Rate exceeded|Status Code: 5/) ? "Unknown" : "Unreadable"})""",
    cause=CAUSE,
)


class Endpoint:
    """An endpoint as one stage sees it. `patterns` cover its `name` in IAM."""

    def __init__(self, flow: Builder, name: Expr, patterns: Sequence[str]) -> None:
        self._flow, self.name, self.patterns, self.arns = flow, name, patterns, endpoint_arns(patterns)
        self.seen = flow.variable("endpoint", {}, of=EndpointSummary)
        self.polls = flow.variable("endpoint polls", 0)
        self.is_settled = self.seen.status.is_in(
            ["InService", "Failed", "OutOfService", "UpdateRollbackFailed"]
        )
        self.is_absent = self.seen.status.equals("Absent")

    def describe(self, state: str, retries: int = DEFAULT_RETRIES) -> Task:
        arguments, assign = {"EndpointName": self.name}, {self.seen: SUMMARY}
        return self._flow.call(
            state, "sagemaker:describeEndpoint", arguments, on=self.arns, assign=assign, retries=retries
        )

    def look(self, state: str, retries: int) -> None:
        """Describe an endpoint that may not exist. An error shows in its status."""
        self.describe(state, retries).on_any_error(self._flow.next({self.seen: SUMMARY_OF_ERROR}))

    def wait(self, state: str) -> None:
        self._flow.wait(state, poll_seconds(self.polls), {self.polls: self.polls.plus(1)})

    def delete(self, state: str, assign: Assign | None = None, also: Sequence[Statement] = ()) -> Task:
        arguments = {"EndpointName": self.name}
        return self._flow.call(
            state, "sagemaker:deleteEndpoint", arguments, on=self.arns, assign=assign, also=also
        )

    def config_arn(self, config: Expr) -> Expr:
        account = Expr('$substringBefore(<<seen.arn>>, ":endpoint/")', seen=self.seen)
        return concat(account, ":endpoint-config/", config)


class Rollout:
    """Puts `config` on an endpoint. `config_arns` cover all configs that it may be given.

    `statements` are what the caller needs beside the call itself. A failure goes through `detour` first.
    """

    def __init__(
        self,
        flow: Builder,
        noun: str,
        endpoint: Endpoint,
        config: Expr,
        config_arns: Sequence[str],
        statements: Sequence[Statement] = (),
        detour: Route | None = None,
    ) -> None:
        self._flow, self._noun, self._endpoint, self._config = flow, noun, endpoint, config
        self._config_arns, self._statements, self._detour = config_arns, statements, detour
        self._before, self._wait = flow.variable("before change"), flow.label()
        # A rollback that fails must not hide why it was tried.
        earlier_failure = if_else(HAS_FAILED, concat(FAILURE.cause, " Going back failed. "), "")
        self._subject = (earlier_failure, f"{noun.capitalize()} ", endpoint.name)
        self.too_long = self.fail(
            " is still ", endpoint.seen.status, " after hours. See the SageMaker console."
        )

    def create(self, state: str) -> None:
        arguments = {"EndpointName": self._endpoint.name, "EndpointConfigName": self._config, "Tags": tags()}
        self.change(state, "createEndpoint", arguments, Statement(["sagemaker:AddTags"], self._endpoint.arns))

    def change(self, state: str, action: str, arguments: Mapping[str, Any] | Expr, *also: Statement) -> Task:
        """A refused call may yet have taken effect, so the endpoint's state decides, not the reply."""
        endpoint = self._endpoint
        before = Expr(
            '{"modified": <<seen.modified>>, "poll": <<polls>>}', seen=endpoint.seen, polls=endpoint.polls
        )
        task = self._flow.call(
            state,
            f"sagemaker:{action}",
            arguments,
            on=[*endpoint.arns, *self._config_arns],
            assign={self._before: before, API_ERROR: None},
            also=[*also, *self._statements],
        )
        task.on_any_error(self._wait.assigning({self._before: before, API_ERROR: CAUSE}))
        self._flow.goto(self._wait)
        return task

    def wait_until_serving(
        self, assign: Assign | None = None, *, if_busy: tuple[Expr, Route] | None = None
    ) -> None:
        """`if_busy` says when and where to try again, if the change was refused because of another."""
        flow, endpoint, seen = self._flow, self._endpoint, self._endpoint.seen
        was_refused = API_ERROR.differs_from(None)
        flow.place(self._wait)
        endpoint.wait(f"Wait for {self._noun}")
        unknown = if_else(
            was_refused,
            concat(" could not be deployed: ", API_ERROR),
            concat(" could not be read, and may still take the model: ", CAUSE),
        )
        endpoint.describe(f"Check {self._noun}").on_any_error(self.fail(unknown))

        ready = flow.choice(f"Is the {self._noun.lower()} ready?")
        # InService does not say which config: a failed update ends there too, on the old one.
        ready.when(
            seen.status.equals("InService") & seen.config.equals(self._config), flow.next(assign), "yes"
        )
        polls = Expr("<<polls>> - <<before>>.poll", polls=endpoint.polls, before=self._before)
        ready.when(polls.at_least(MAX_POLLS), self.too_long, "too long")
        if if_busy:
            was_busy = endpoint.is_settled & was_refused & API_ERROR.matches("in-progress endpoint")
            ready.when(was_busy & if_busy[0], if_busy[1], "was busy")
        refused = self.fail(" could not be deployed: ", API_ERROR)
        ready.when(endpoint.is_settled & seen.status.differs_from("Failed") & was_refused, refused, "refused")
        # The first descriptions after an update may still show the endpoint as it was.
        ready.when(
            seen.modified.equals(self._before.get("modified")) & ~polls.at_least(4), self._wait, "not begun"
        )
        ready.when(endpoint.is_settled, self._did_not_start(), "did not start")
        ready.otherwise(self._wait)

    def fail(self, *cause: str) -> Route:
        return self._by_detour(self._flow.fail("DeployFailed", *self._subject, *cause))

    def _did_not_start(self) -> Route:
        """The model's own error is in the log."""
        seen = self._endpoint.seen
        now = if_else(
            seen.status.equals("InService"),
            concat("It keeps serving ", seen.config, "."),
            concat("It is ", seen.status, "."),
        )
        group = concat(ENDPOINT_LOGS, self._endpoint.name)
        failure = self._flow.ending.fail_with_log(
            "DeployFailed",
            *(*self._subject, " did not take the new model. ", now, " ", why_not_serving(seen.reason)),
            log={"LogGroupName": group, "OrderBy": "LastEventTime", "Descending": True},
            streams=[LogStreams(ENDPOINT_LOGS + pattern) for pattern in self._endpoint.patterns],
        )
        return self._by_detour(failure)

    def _by_detour(self, route: Route) -> Route:
        return route.via(self._detour) if self._detour else route
