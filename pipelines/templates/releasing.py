"""The stages that follow a sound job, in their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pipelines.resource_kinds import ENDPOINT_CONFIG, MODEL
from pipelines.specs.aws.permissions import endpoint_key_access, image_access
from pipelines.specs.release.gate import Approval, Gate
from pipelines.stages.core.stage import Stage
from pipelines.stages.release.batch import EarlyBatchComparison, ReleaseForBatch, find_live_batch_model
from pipelines.stages.release.comparison import EarlyComparison, NothingToBeat, find_live_model
from pipelines.stages.release.deploy import Deploy, DeployPerRun
from pipelines.stages.release.evaluation import Evaluate
from pipelines.stages.release.model import ConfigureEndpoint, CreateModel, StartRelease
from pipelines.stages.release.registry import Approve, Register
from pipelines.stages.release.staging import StagingTest
from pipelines.stages.release.verdicts import CompareInput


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
    autoscaling: bool
    group: tuple[str, str] | None
    """The registry's group, and IAM's pattern for it."""
    approval: Approval | None
    before_model: Sequence[Stage]
    key: str | None
    """The KMS key of the endpoint's volumes."""
    images: Sequence[str] | None
    """Those that serve the model, or None if they are only known when a run starts."""
    gates: Sequence[Gate] = ()
    """Those that judge an evaluation. `beat_live` is about the others."""
    for_batch: bool = False
    """A model goes live with no endpoint."""
    share_with: Sequence[str] = ()
    """The accounts that may read the registry's group."""

    def stages(self) -> list[Stage]:
        is_lasting = self.deploy and bool(self.endpoints)
        key_access = endpoint_key_access(self.key) if self.key else []
        find_live = partial(find_live_model, patterns=self.endpoints) if is_lasting else None
        for_batch = self.deploy and self.for_batch
        evaluate = (
            Evaluate(self.gates, find_live_batch_model if for_batch else find_live) if self.gates else None
        )
        stages: list[Stage] = []
        if self.beat_live or any(gate.beat_live for gate in self.gates):
            stages.append(CompareInput())
        if self.beat_live and not (is_lasting or for_batch):
            stages.append(NothingToBeat())
        elif self.beat_live and (self.smoke_tests or self.group or self.approval or evaluate):
            stages.append(EarlyBatchComparison() if for_batch else EarlyComparison(self.endpoints))
        if self.deploy or self.group or evaluate:
            kinds = [MODEL] if for_batch else [ENDPOINT_CONFIG, MODEL] * self.deploy
            stages += [StartRelease(kinds), *self.before_model]
        if evaluate:
            stages.append(evaluate)
        if self.deploy:
            stages += [CreateModel()] if for_batch else [CreateModel(), ConfigureEndpoint()]
        if is_lasting and self.smoke_tests:
            stages.append(StagingTest(key_access))
        if self.group:
            stages.append(
                Register(*self.group, self.approval is not None, image_access(self.images), self.share_with)
            )
        if self.approval:
            stages.append(Approve(self.approval, self.group[1] if self.group else None))
        if is_lasting:
            stages.append(
                Deploy(
                    self.endpoints,
                    self.smoke_tests,
                    self.beat_live,
                    self.take_over,
                    self.alarms,
                    key_access,
                    evaluate,
                    self.autoscaling,
                )
            )
        elif for_batch:
            stages.append(ReleaseForBatch(self.beat_live, evaluate))
        elif self.deploy:
            stages.append(DeployPerRun())
        return stages
