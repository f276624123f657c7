"""With `Batch` serving, a model goes live by its entry in the release history. There is no endpoint.

Acquire Lock → What is to be released? → Judge under Lock → Record Model → Record Release
  → Delete Old Models → Release Lock
"""

from dataclasses import dataclass
from functools import partial

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.graph.variables import RUN_RESULT, SERVING
from pipelines.release.decision import Checks, Decision
from pipelines.release.history import LivePlace, ReleaseHistory
from pipelines.release.serving.prune import prune
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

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
        deployed = {RUN_RESULT: RUN_RESULT.updated(model_name=target, deployed=True)}
        decision.record(model, deployed, verified=True, hardware=_HARDWARE)
        with flow.branch(decision.discard):
            decision.discard_model()
        prune(flow, history, live, endpoint=None)
        history.release_lock()
        decision.end_unless_deployed()
        flow.ending.news.append(if_else(RUN_RESULT.deployed, concat(RUN_RESULT.model_name, " is live."), ""))
        return model
