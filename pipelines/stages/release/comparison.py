"""`beat_live`: holds the new model's metrics against those of the last verified release.

Read Live Config → Read Live Job → Compare with Live → Is the model better?
"""

from pipelines.asl.expressions import Expr, if_else, value_of
from pipelines.asl.states import Route
from pipelines.constants import JOB_TAG
from pipelines.resource_kinds import ENDPOINT_CONFIG, TRAINING_JOB
from pipelines.specs.names import ORIGINAL_JOB_PREFIX
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import CAUSE, FEW_RETRIES
from pipelines.stages.core.jobs import TRAINING_DATA
from pipelines.stages.core.ownership import read_tags, tag_value
from pipelines.stages.core.stage import Stage, TrainedModel, is_promoted
from pipelines.stages.core.variables import API_ERROR, GATES, RELEASE, SERVING
from pipelines.stages.release.evaluation import LiveModel
from pipelines.stages.release.history import ReleaseHistory
from pipelines.stages.release.lineage import TRAINING_DATA_FINGERPRINT
from pipelines.stages.release.rollout import Endpoint
from pipelines.stages.release.verdicts import (
    HAS_LOST,
    LIVE_MODEL_STAYS,
    SKIPS_COMPARISON,
    WHY_NOT_COMPARED,
    with_verdicts,
)
from pipelines.stages.training.attempt import FINAL_METRICS

MUST_BEAT_LIVE = Expr("<<gates>>[beat_live != null]", gates=GATES).has_items()

# The verdicts are in the order of the gates.
_VERDICTS = """($metrics := <<live_metrics>>; [$map(<<gates>>, function($gate, $n) {(
    $verdict := <<release.gate>>[$n];
    $floor := $substringBefore($verdict.detail, "; ");
    $live := $metrics != null ? $lookup($metrics, $gate.metric);
    $margin := $sum([0, $gate.margin]);
    $gain := $margin = 0 ? 0 : $round(($verdict.value - $live) * ($gate.beat_live = "higher" ? 1 : -1), 12);
    $better := $margin < 0 ? $gain >= $margin : $margin > 0 ? $gain > $margin
      : $gate.beat_live = "higher" ? $verdict.value > $live : $verdict.value < $live;
    $demand := $margin < 0 ? ($better ? "not worse" : "worse") & " by over " & $string(-$margin)
      : ($better ? "" : "not ") & $gate.beat_live & ($margin > 0 ? " by over " & $string($margin) : "");
    $gate.beat_live = null ? $verdict
    : $exists($live)
      ? $merge([$verdict, {"live": $live, "passed": $better, "detail": $floor & "; "
          & $demand & " than the live model's " & $string($live)}])
      : $merge([$verdict, {"live": null, "passed": true, "detail": $floor & "; "
          & ($metrics = null ? <<why>> : "the live model has none recorded")
          & ", so only the floor applies"}])
)})])"""


def compared(live_metrics: Expr, other_data: Expr) -> Expr:
    """The result so far, with each gate's verdict and a note. `live_metrics` is null where no model is live."""
    verdicts = Expr(_VERDICTS, gates=GATES, release=RELEASE, live_metrics=live_metrics, why=WHY_NOT_COMPARED)
    return with_verdicts(verdicts, other_data=other_data)


def compare(
    flow: Builder,
    model: TrainedModel,
    endpoint: Endpoint,
    history: ReleaseHistory,
    not_better: Route,
    suffix: str = "",
) -> None:
    """For once the endpoint has been described. `suffix` tells two sets of these states apart."""
    config, live, live_job = (
        history.last_verified(endpoint.seen.config),
        flow.variable("live"),
        flow.variable("live job"),
    )
    judge, unread, done = flow.label(), flow.label(), flow.label()
    none_recorded = judge.assigning({live: {"metrics": {}}})

    is_live = flow.choice(f"Is a model live{suffix.lower()}?")
    is_live.when(~MUST_BEAT_LIVE, done, "no such gate")
    serves_nothing = endpoint.seen.status.is_in(["Absent", "Failed", "Creating", "Deleting"])
    is_live.when(SKIPS_COMPARISON | serves_nothing | config.equals(None), judge.assigning({live: None}), "no")
    if not flow.naming.original_names:  # The role could not read a config of another name.
        is_ours = Expr("$contains(<<config>>, <<prefix>>)", config=config, prefix=flow.naming.prefix)
        is_live.when(~is_ours, none_recorded, "not ours")
    is_live.otherwise(flow.next())

    arn, assign = endpoint.config_arn(config), {live_job: tag_value(JOB_TAG)}
    tags = read_tags(flow, f"Read Live Config{suffix}", arn, on=flow.arns(ENDPOINT_CONFIG), assign=assign)
    tags.on_any_error(unread.assigning({API_ERROR: CAUSE}))
    has_job = flow.choice(f"Is a job recorded{suffix.lower()}?")
    has_job.when(live_job.equals("") | is_promoted(live_job), none_recorded, "no")
    has_job.otherwise(flow.next())
    job = flow.call(
        f"Read Live Job{suffix}",
        "sagemaker:describeTrainingJob",
        {"TrainingJobName": live_job},
        on=flow.arns(TRAINING_JOB, ORIGINAL_JOB_PREFIX),
        assign={live: {"metrics": FINAL_METRICS, "data": TRAINING_DATA}},
    )
    job.on_any_error(unread.assigning({API_ERROR: CAUSE}))
    # A model that cannot be compared for any other reason than that nothing is recorded does not go live.
    with flow.branch(unread):
        is_gone = flow.choice(f"Is the live record gone{suffix.lower()}?")
        is_gone.when(API_ERROR.matches("Could not find|not found"), none_recorded, "yes")
        is_gone.otherwise(
            flow.fail("DeployFailed", "The live model's metrics could not be read: ", API_ERROR)
        )

    flow.place(judge)
    # The history has the values that the gate read in the log. SageMaker's own serve for an entry of format 1.
    live_metrics = Expr(
        "<<live>> = null ? null : $exists(<<entry>>.metrics) ? <<entry>>.metrics : <<live>>.metrics",
        live=live,
        entry=history.entry(config),
    )
    other_addresses = live.get("data").exists() & live.get("data").differs_from(model.data)
    judge_against(
        flow, live_metrics, has_other_data(history.entry(config), other_addresses), not_better, suffix
    )
    flow.place(done)


def has_other_data(entry: Expr, otherwise: Expr) -> Expr:
    """Addresses say less than fingerprints: data can be overwritten, and each processing job has a new folder."""
    old, new = entry.get("data"), TRAINING_DATA_FINGERPRINT
    return if_else(old.exists() & new.exists(), old.differs_from(new), otherwise)


def judge_against(
    flow: Builder, live_metrics: Expr, other_data: Expr, not_better: Route, suffix: str
) -> None:
    flow.assign(f"Compare with Live{suffix}", {RELEASE: compared(live_metrics, other_data)})
    is_better = flow.choice(f"Is the model better{suffix.lower()}?")
    is_better.when(HAS_LOST, not_better.assigning({RELEASE: LIVE_MODEL_STAYS}), "no")
    is_better.otherwise(flow.next())


class EarlyComparison(Stage):
    """Spares a model that is no better its smoke test and its approval. It is compared again under the lock."""

    def __init__(self, patterns: list[str]) -> None:
        self._patterns = patterns

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        endpoint, history, done = (
            Endpoint(flow, SERVING.endpoint, self._patterns),
            ReleaseHistory(flow),
            flow.label(),
        )
        endpoint.look("Look at Live Endpoint", FEW_RETRIES)
        history.read("Read Release History").on_any_error(done)
        is_known = flow.choice("Is the live endpoint settled?")
        is_settled = endpoint.seen.status.is_in(["InService", "Absent"])
        is_known.when(is_settled & ~history.is_unverified(endpoint.seen.config), flow.next(), "yes")
        is_known.otherwise(done)
        compare(flow, model, endpoint, history, flow.end(), " First")
        flow.place(done)
        return model


def find_live_model(flow: Builder, patterns: list[str]) -> LiveModel:
    """Without the lock. Where the answer is wrong or unknown, `Deploy` has the comparison made again."""
    endpoint, history = Endpoint(flow, SERVING.endpoint, patterns), ReleaseHistory(flow)
    endpoint.look("Find Live Endpoint", FEW_RETRIES)
    history.read("Find Live Release").on_any_error(flow.next({history.entries: None}))
    serves = endpoint.seen.status.is_in(["InService", "Updating", "SystemUpdating", "RollingBack"])
    is_known = serves & history.entries.differs_from(None)
    # A release's model has the name of its config.
    name = if_else(is_known, history.last_verified(endpoint.seen.config), None)
    is_settled = endpoint.seen.status.equals("InService") & ~history.is_unverified(endpoint.seen.config)
    return LiveModel(name, may_end=is_settled)


class NothingToBeat(Stage):
    """For a `beat_live` gate in a pipeline with no lasting endpoint."""

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.assign("Compare with Live", {RELEASE: compared(value_of(None), value_of(False))})
        return model
