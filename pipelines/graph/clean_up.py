"""What a run may leave behind, and the event rule that removes it."""

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Assign
from pipelines.graph.variables import TEMPORARY_RESOURCES
from pipelines.resource_kinds import ResourceKind
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, history_access
from pipelines.specs.aws.resources import EventRule


def track(name: Expr, *kinds: ResourceKind) -> Assign:
    """Have the clean-up look for these. Assign it before the create call, which an abort may overtake."""
    entries = [{"kind": kind.name, "name": name} for kind in kinds]
    return {TEMPORARY_RESOURCES: Expr("$append(<<all>>, <<new>>)", all=TEMPORARY_RESOURCES, new=entries)}


def untrack(name: Expr) -> Assign:
    """The resources of this name are gone, or are meant to stay."""
    return {TEMPORARY_RESOURCES: Expr("[<<all>>[name != <<name>>]]", all=TEMPORARY_RESOURCES, name=name)}


class CleanUp:
    """Collects the permissions of the clean-up function, as the stages are built."""

    def __init__(self, pipeline: str) -> None:
        self._pipeline = pipeline
        self._statements: list[Statement] = []
        self.is_needed = False
        """Step Functions itself stops a `.sync` job, so a machine with nothing else does without."""
        self.also_after_success = False

    def covers(self, kind: ResourceKind, arns: list[str]) -> None:
        actions = (f"Describe{kind.name}", "ListTags", kind.removal)
        self.allow(Statement([f"sagemaker:{action}" for action in actions], arns))

    def allow(self, statement: Statement) -> None:
        if statement not in self._statements:
            self._statements.append(statement)

    def event_rules(self) -> list[EventRule]:
        if not self.is_needed:
            return []
        statuses = ["ABORTED", "FAILED", "TIMED_OUT", *["SUCCEEDED"] * self.also_after_success]
        statements = [history_access(self._pipeline), *self._statements]
        # An endpoint cannot be deleted until its creation has ended, which takes minutes.
        function = Function("clean_up", timeout_seconds=900, statements=statements)
        return [EventRule.on_ending("RunEnded", self._pipeline, statuses, function)]
