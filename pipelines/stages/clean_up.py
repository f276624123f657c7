"""What a run may leave behind, and the event rule that removes it."""

from collections.abc import Mapping

from pipelines.asl.expressions import Expr
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, arn
from pipelines.specs.aws.resources import EventRule

_RESOURCE_TYPES = {
    "TrainingJob": "training-job",
    "TransformJob": "transform-job",
    "Endpoint": "endpoint",
    "EndpointConfig": "endpoint-config",
    "Model": "model",
}


def resource_type(kind: str) -> str:
    return _RESOURCE_TYPES[kind]


def may_leave(names: Mapping[str, str]) -> Expr:
    """`leftovers` with one more of each kind. Assign it before the create call, which an abort may overtake."""
    entries = ", ".join(f'{{"kind": "{kind}", "name": <<{kind}>>}}' for kind in names)
    return Expr(f"$append($leftovers, [{entries}])", **names)


def forget(name: str) -> Expr:
    """`leftovers` without those of this name, which are gone or are meant to stay."""
    return Expr("[$leftovers[name != <<name>>]]", name=name)


class CleanUp:
    """Collects what the function needs to be allowed, as the stages are built."""

    def __init__(self, pipeline: str) -> None:
        self._pipeline = pipeline
        self._statements: list[Statement] = []
        self.is_needed = False
        """Step Functions itself stops a `.sync` job, so a machine with nothing else does without."""
        self.also_after_success = False

    def covers(self, kind: str, scope: list[str]) -> None:
        verb = "Stop" if kind.endswith("Job") else "Delete"
        self.allow(
            Statement([f"sagemaker:Describe{kind}", "sagemaker:ListTags", f"sagemaker:{verb}{kind}"], scope)
        )

    def allow(self, statement: Statement) -> None:
        if statement not in self._statements:
            self._statements.append(statement)

    def event_rules(self) -> list[EventRule]:
        if not self.is_needed:
            return []
        history = Statement(["states:GetExecutionHistory"], [arn("states", f"execution:{self._pipeline}:*")])
        # An endpoint cannot be deleted until its creation has ended, which takes minutes.
        function = Function("clean_up", timeout_seconds=900, statements=[history, *self._statements])
        pattern = {
            "source": ["aws.states"],
            "detail-type": ["Step Functions Execution Status Change"],
            "detail": {
                "stateMachineArn": [arn("states", f"stateMachine:{self._pipeline}")],
                "status": [
                    "ABORTED",
                    "FAILED",
                    "TIMED_OUT",
                    *(["SUCCEEDED"] if self.also_after_success else []),
                ],
            },
        }
        return [EventRule("RunEnded", pattern, function)]
