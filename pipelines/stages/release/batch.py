"""With `Batch` serving, a model goes live by its entry in the release history. There is no endpoint.

Take Turn → What is to be released? → Judge under Lock → Record Model → Record Release → Tidy Up → End Turn
"""

from dataclasses import dataclass
from functools import partial

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.stage import Stage, TrainedModel
from pipelines.stages.core.variables import RELEASE, SERVING
from pipelines.stages.release.decision import Checks, Decision
from pipelines.stages.release.history import LivePlace, ReleaseHistory
from pipelines.stages.release.prune import prune

_HARDWARE = {
    "InstanceType": SERVING.variant.get("InstanceType"),
    "InstanceCount": SERVING.variant.get("InitialInstanceCount"),
}


@dataclass
class ReleaseForBatch(Stage):
    checks: Checks

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        history, target = ReleaseHistory(flow, LivePlace([])), flow.variable("target")
        # Each release and each rollback moves its entry to the end. A discarded model's has no `since`.
        live = Expr("$append([null], <<entries>>[$exists(since)].config)[-1]", entries=history.entries)
        fail = partial(flow.fail, "DeployFailed", f"Pipeline {flow.naming.pipeline}")
        decision = Decision(flow, self.checks, history, target, live, live, fail)
        decision.acquire_lock()
        decision.choose(model)
        # An abort may overtake the write that releases the model, and the clean-up would then delete a live one.
        decision.keep_model()
        deployed = {RELEASE: RELEASE.updated(model_name=target, deployed=True)}
        decision.record(model, deployed, verified=True, hardware=_HARDWARE)
        with flow.branch(decision.discard):
            decision.discard_model({})
        prune(flow, history, live, endpoint=None)
        history.release_lock()
        decision.end_unless_deployed()
        flow.ending.news.append(if_else(RELEASE.deployed, concat(RELEASE.model_name, " is live."), ""))
        return model
