"""With `Batch` serving, a model goes live by its entry in the release history. There is no endpoint.

Take Turn → What is to be released? → (compare) → Record Model → Record Release → Tidy Up → End Turn
"""

from dataclasses import dataclass
from functools import partial

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.asl.states import Route
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.stage import Stage, TrainedModel
from pipelines.stages.core.variables import RELEASE, SERVING
from pipelines.stages.release.comparison import has_other_data, judge_against
from pipelines.stages.release.decision import Decision
from pipelines.stages.release.evaluation import Evaluate, LiveModel
from pipelines.stages.release.history import ReleaseHistory
from pipelines.stages.release.prune import prune
from pipelines.stages.release.verdicts import SKIPS_COMPARISON


@dataclass
class ReleaseForBatch(Stage):
    beat_live: bool
    evaluate: Evaluate | None

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        history, target = ReleaseHistory(flow, for_batch=True), flow.variable("target")
        live, fail = _live_in(history), partial(flow.fail, "DeployFailed", f"Pipeline {flow.naming.pipeline}")
        decision = Decision(flow, history, target, live, live, fail)
        decision.acquire_lock()
        decision.choose(model, self.evaluate)
        if self.beat_live:
            _compare(flow, model, history, decision.discard)
        # An abort may overtake the write that releases the model, and the clean-up would then delete a live one.
        decision.keep_model()
        deployed = {RELEASE: RELEASE.updated(model_name=target, deployed=True)}
        hardware = {
            "InstanceType": SERVING.variant.get("InstanceType"),
            "InstanceCount": SERVING.variant.get("InitialInstanceCount"),
        }
        decision.record(model, self.evaluate, deployed, verified=True, hardware=hardware)
        with flow.branch(decision.discard):
            decision.discard_model({})
        prune(flow, history, live, endpoint=None)
        history.release_lock()
        decision.end_unless_deployed()
        flow.ending.news.append(if_else(RELEASE.deployed, concat(RELEASE.model_name, " is live."), ""))
        return model


class EarlyBatchComparison(Stage):
    """As `EarlyComparison`."""

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        history, done = ReleaseHistory(flow, for_batch=True), flow.label()
        history.read("Read Release History").on_any_error(done)
        _compare(flow, model, history, flow.end(), " First")
        flow.place(done)
        return model


def find_live_batch_model(flow: Builder) -> LiveModel:
    """As `find_live_model`."""
    history = ReleaseHistory(flow, for_batch=True)
    history.read("Find Live Release").on_any_error(flow.next({history.entries: []}))
    return LiveModel(_live_in(history), may_end=Expr("true"))


def _live_in(history: ReleaseHistory) -> Expr:
    """Each release and each rollback moves its entry to the end. A discarded model's has no `since`."""
    return Expr("$append([null], <<entries>>[$exists(since)].config)[-1]", entries=history.entries)


def _compare(
    flow: Builder, model: TrainedModel, history: ReleaseHistory, not_better: Route, suffix: str = ""
) -> None:
    live = _live_in(history)
    metrics = if_else(SKIPS_COMPARISON | live.equals(None), None, history.entry(live).get("metrics"))
    judge_against(flow, metrics, has_other_data(history.entry(live), Expr("false")), not_better, suffix)
