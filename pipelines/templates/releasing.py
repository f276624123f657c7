"""The stages that follow a sound job, in their order."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.resource_kinds import ENDPOINT_CONFIG, MODEL
from pipelines.specs.aws.permissions import endpoint_key_access, image_access
from pipelines.specs.release.gate import Approval, Gate
from pipelines.stages.core.stage import Stage
from pipelines.stages.release.batch import ReleaseForBatch
from pipelines.stages.release.decision import Checks
from pipelines.stages.release.deploy import Deploy, DeployPerRun
from pipelines.stages.release.evaluation import Evaluate
from pipelines.stages.release.history import LivePlace
from pipelines.stages.release.judge import Judge
from pipelines.stages.release.model import ConfigureEndpoint, CreateModel, StartRelease
from pipelines.stages.release.registry import Approve, ApproveVersion, Register, Registry
from pipelines.stages.release.staging import StagingTest


@dataclass(frozen=True)
class Release:
    """What a template's releases may involve. For recipes it is all that any of them may ask for."""

    deploy: bool
    endpoints: list[str]
    """IAM's patterns for the lasting endpoint. With none, each run makes its own."""
    beat_live: bool
    smoke_tests: bool
    take_over: bool
    autoscaling: bool
    registry: Registry | None
    approval: Approval | None
    before_model: Sequence[Stage]
    key: str | None
    """The KMS key of the endpoint's volumes."""
    images: Sequence[str] | None
    """Those that serve the model, or None if they are only known when a run starts."""
    readable: Sequence[str]
    """Prefixes that hold the data which runs upload, and captured requests."""
    gates: Sequence[Gate] = ()
    """Those that judge an evaluation. `beat_live` is about the others."""
    for_batch: bool = False
    """A model goes live with no endpoint."""
    share_with: Sequence[str] = ()
    """The accounts that may read the registry's group."""

    def stages(self) -> list[Stage]:
        place = LivePlace(self.endpoints) if self.deploy and (self.endpoints or self.for_batch) else None
        has_judge = place or self.beat_live or any(gate.beat_live for gate in self.gates)
        judge = Judge(place, has_evaluations=bool(self.gates)) if has_judge else None
        evaluate = Evaluate(self.gates, judge, self.readable) if self.gates else None
        key_access = endpoint_key_access(self.key) if self.key else []

        stages: list[Stage | None] = [judge]
        if self.deploy or self.registry or evaluate:
            kinds = ([MODEL] if self.for_batch else [ENDPOINT_CONFIG, MODEL]) * self.deploy
            stages += [StartRelease(kinds), *self.before_model, evaluate]
        if self.deploy:
            stages += [CreateModel()] if self.for_batch else [CreateModel(), ConfigureEndpoint()]
        if place and judge:
            is_evaluated = any(gate.evaluation and not gate.evaluation.script for gate in self.gates)
            stages.append(
                StagingTest(judge, place, key_access, self.readable, is_evaluated, self.smoke_tests)
            )
        if self.registry:
            stages.append(Register(self.registry, place, image_access(self.images), self.share_with))
        if self.approval:
            stages.append(Approve(self.approval))
        if place and judge:
            checks = Checks(judge, evaluate, self.registry)
            stages.append(
                ReleaseForBatch(checks)
                if place.is_batch
                else Deploy(place, checks, self.smoke_tests, self.take_over, key_access, self.autoscaling)
            )
        elif self.deploy:
            stages.append(DeployPerRun())
        if self.registry:
            stages.append(ApproveVersion(self.registry))
        return list(filter(None, stages))
