"""The stages that follow a sound job, in their order."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.asl.expressions import Expr
from pipelines.specs.release.gate import Approval
from pipelines.stages.comparison import EarlyComparison, NothingToBeat
from pipelines.stages.deploy import Deploy, DeployPerRun
from pipelines.stages.model import MODEL_CONTAINER, ConfigureEndpoint, CreateModel, StartRelease
from pipelines.stages.registry import Approve, Register
from pipelines.stages.stage import Stage, StepId
from pipelines.stages.trial import Trial


@dataclass(frozen=True)
class Release:
    """What a template's releases may involve. For recipes it is all that any of them may ask for."""

    deploy: bool
    endpoints: list[str]
    """IAM's patterns for the lasting endpoint. With none, each run makes its own."""
    beat_live: bool
    smoke_tests: bool
    take_over: bool
    alarms: bool
    group: tuple[str, str] | None
    """The registry's group, and IAM's pattern for it."""
    approval: Approval | None
    before_model: Sequence[Stage] = ()
    model_state: StepId = StepId.CreateModel
    containers: Sequence[Expr] = (MODEL_CONTAINER,)

    def stages(self) -> list[Stage]:
        stages: list[Stage] = []
        is_lasting = self.deploy and bool(self.endpoints)
        if self.beat_live and not is_lasting:
            stages.append(NothingToBeat())
        elif self.beat_live and (self.smoke_tests or self.group or self.approval):
            stages.append(EarlyComparison(self.endpoints))
        if self.deploy or self.group:
            stages += [StartRelease(makes_model=self.deploy), *self.before_model]
        if self.deploy:
            stages += [CreateModel(self.model_state, self.containers), ConfigureEndpoint()]
        if is_lasting and self.smoke_tests:
            stages.append(Trial(self.endpoints))
        if self.group:
            stages.append(Register(*self.group, self.containers, pending=self.approval is not None))
        if self.approval:
            stages.append(Approve(self.approval, self.group[1] if self.group else None))
        if is_lasting:
            options = {"smoke_tests": self.smoke_tests, "beat_live": self.beat_live}
            stages.append(Deploy(self.endpoints, take_over=self.take_over, alarms=self.alarms, **options))
        elif self.deploy:
            stages.append(DeployPerRun())
        return stages
