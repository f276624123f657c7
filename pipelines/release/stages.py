"""The stages that follow a sound job, in their order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Route
from pipelines.functions.lib.run_history import RELEASE
from pipelines.graph.reuse import Reuse, with_earlier_result
from pipelines.graph.variables import GATES, RUN_RESULT, SERVING
from pipelines.release.data_checks import Rows
from pipelines.release.decision import Checks
from pipelines.release.evaluation import Evaluate
from pipelines.release.history import LivePlace
from pipelines.release.judge import Judge
from pipelines.release.model import ConfigureEndpoint, CreateModel, StartRelease
from pipelines.release.registry import Approve, ApproveVersion, LeavePending, Register, Registry
from pipelines.release.serving.batch import ReleaseForBatch
from pipelines.release.serving.deploy import Deploy, DeployPerRun
from pipelines.release.serving.staging import StagingTest
from pipelines.resource_kinds import ENDPOINT_CONFIG, MODEL
from pipelines.specs.aws.permissions import endpoint_key_access, image_access
from pipelines.specs.release.evaluation import Evaluation
from pipelines.specs.release.gate import Approval, Gate
from pipelines.specs.release.serving import Replies
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

_RESULT_KEYS = (
    *("model_data", "model_name", "endpoint_name", "deployed", "model_package", "note"),
    *("gate", "verdict", "evaluation", "evaluations"),
)
SUMMARY = {
    **{key: RUN_RESULT.get(key) for key in ("deployed", "endpoint_name", "model_name", "model_package")},
    "note": Expr("<<note>> = null ? null : $substring(<<note>>, 0, 600)", note=RUN_RESULT.note),
}
"""What a release's record has of its result."""


@dataclass(frozen=True)
class ReleaseStages:
    """What a template's releases may involve. For recipes it is all that any of them may ask for."""

    deploy: bool
    endpoints: list[str]
    """IAM's patterns for the lasting endpoint. With none, each run makes its own."""
    beat_live: bool
    smoke_tests: bool
    take_over: bool
    autoscaling: bool
    registry: Registry | None
    approval: Approval | Literal["later"] | None
    before_model: Sequence[Stage]
    key: str | None
    """The KMS key of the endpoint's volumes."""
    images: Sequence[str] | None
    """Those that serve the model, or None if they are only known when a run starts."""
    readable: Sequence[str]
    """Prefixes that hold the data which runs upload, and captured requests."""
    gates: Sequence[Gate] = ()
    """Those that judge an evaluation. `beat_live` is about the others."""
    replies: Replies | None = None
    """Of an asynchronous endpoint."""
    for_batch: bool = False
    """A model goes live with no endpoint."""
    share_with: Sequence[str] = ()
    """The accounts that may read the registry's group."""
    name: str = "(Release)"
    """That of its record."""
    needs: Sequence[str] = ()
    rows: Mapping[Evaluation, Rows] | None = None
    """Where a step has read and checked them. By default the evaluation has that done before the training."""

    @property
    def place(self) -> LivePlace | None:
        return LivePlace(self.endpoints) if self.deploy and (self.endpoints or self.for_batch) else None

    def stages(self) -> list[Stage]:
        place = self.place
        has_judge = place or self.beat_live or any(gate.beat_live for gate in self.gates)
        judge = Judge(place, has_evaluations=bool(self.gates)) if has_judge else None
        evaluate = Evaluate(self.gates, judge, self.readable, self.rows) if self.gates else None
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
                StagingTest(
                    judge, place, key_access, self.readable, is_evaluated, self.smoke_tests, self.replies
                )
            )
        if self.registry:
            stages.append(Register(self.registry, place, image_access(self.images), self.share_with))
        if isinstance(self.approval, Approval):
            stages.append(Approve(self.approval))
        if place and judge:
            checks = Checks(judge, evaluate, self.registry)
            stages.append(
                ReleaseForBatch(checks)
                if place.is_batch
                else Deploy(
                    place,
                    checks,
                    self.smoke_tests,
                    self.take_over,
                    key_access,
                    self.autoscaling,
                    self.replies,
                )
            )
        elif self.deploy:
            stages.append(DeployPerRun())
        if self.registry:
            stages.append(LeavePending() if self.approval == "later" else ApproveVersion(self.registry))
        if not any(stages) and self.rows is None:
            return []
        start = _StartOrSkip(self.name, place, [gate.to_dict() for gate in self.gates], self.needs)
        ordered = [start, *filter(None, stages), _Finish(start)]
        for stage in ordered:
            stage.step = self.name.strip("()")
        return ordered


@dataclass
class _StartOrSkip(Stage):
    """A resumed run skips a release that has succeeded, for as long as its model is live."""

    name: str
    place: LivePlace | None
    gates: list[dict[str, Any]]
    needs: Sequence[str]
    skip: Route | None = None

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        settings = [model.job_name, model.artifact, SERVING, GATES, flow.values.of(self.gates)]
        self.reuse = Reuse(flow, self.name, settings, self.needs)
        if self.place:
            flow.live_place = self.place.followed(flow), self.place.to_find_live_model(flow)
        flow.later(lambda: self._add_states(flow))
        return model

    def _add_states(self, flow: Builder) -> None:
        if skip := self.skip:  # A template of the user's own may have left out the last stages.
            restored = skip.assigning(with_earlier_result(_RESULT_KEYS))
            self.reuse.unless_resumed(lambda _: restored, self.reuse.started(kind=RELEASE))


@dataclass
class _Finish(Stage):
    start: _StartOrSkip

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        summary = SUMMARY if flow.scope.is_in_graph else {}
        flow.assign(
            "Finish Release", self.start.reuse.completed(outputs={"model": model.artifact}, **summary)
        )
        self.start.skip = flow.next()
        flow.in_series += [self.start.name] * (not flow.scope.is_in_graph)
        return model
