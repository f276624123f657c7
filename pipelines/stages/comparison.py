"""`beat_live`: holds the new model's metrics against those of the job whose model is serving.

Read Live Config → Read Live Job → Compare with Live → Is the model better?
"""

from pipelines.asl.expressions import Expr, updated
from pipelines.asl.states import Choice, Pass, Route, State
from pipelines.constants import JOB_TAG
from pipelines.specs.names import ORIGINAL_JOB_PREFIX
from pipelines.stages.attempt import METRICS
from pipelines.stages.calls import CAUSE, FEW_RETRIES, read_tags, sdk_call, tag_value
from pipelines.stages.rollout import SUMMARY_OF_ERROR, describe_endpoint
from pipelines.stages.stage import Context, Stage

MUST_BEAT_LIVE = "$count([$gates[beat_live != null]]) > 0"

# `live_metrics` is null where no model is live. Entries of `release.gate` are in the order of `gates`.
VERDICTS = Expr("""[$map($gates, function($gate, $n) {(
    $verdict := $release.gate[$n];
    $floor := $substringBefore($verdict.detail, "; ");
    $live := $live_metrics = null ? $nothing : $lookup($live_metrics, $gate.metric);
    $better := $gate.beat_live = "higher" ? $verdict.value > $live : $verdict.value < $live;
    $gate.beat_live = null ? $verdict
    : $exists($live)
      ? $merge([$verdict, {"live": $live, "passed": $better, "detail": $floor & "; "
          & ($better ? "" : "not ") & $gate.beat_live & " than the live model's " & $string($live)}])
      : $merge([$verdict, {"live": null, "passed": true, "detail": $floor & "; "
          & ($live_metrics = null ? "no model is live" : "the live model has none recorded")
          & ", so only the floor applies"}])
)})]""")

_NOTE = Expr(
    """($said := [<<verdicts>>[$exists(live) and (live = null or $not(passed))].detail];
    $count($said) = 0 ? null : $join($said, ". ") & ".")""",
    verdicts=VERDICTS,
)


def compare(context: Context, suffix: str, *, better: State, not_better: State) -> State:
    """States for once `endpoint` has been described. `suffix` tells two sets of them apart."""
    ending = context.ending
    verdicts = Pass(
        f"Compare with Live{suffix}", assign={"release": updated("release", gate=VERDICTS, note=_NOTE)}
    )
    is_better = verdicts.next(Choice(f"Is the model better{suffix.lower()}?"))
    kept = updated(
        "release",
        endpoint_name=Expr("$serving.endpoint"),
        note=Expr('"The live model stays. " & $release.note'),
    )
    is_better.when("false in [$release.gate.passed]", Route(not_better, {"release": kept}), "no")
    is_better.default_choice(better)

    # A model that cannot be compared for any other reason than that nothing is recorded does not go live.
    none_recorded = Route(verdicts, {"live_metrics": {}})
    is_gone = Choice(f"Is the live record gone{suffix.lower()}?")
    is_gone.when("$contains($refusal, /Could not find|not found/)", none_recorded, "yes")
    is_gone.otherwise(
        ending.fail("DeployFailed", "The live model's metrics could not be read: ", Expr("$refusal"))
    )
    unread = Route(is_gone, {"refusal": CAUSE})

    job = sdk_call(
        f"Read Live Job{suffix}",
        "sagemaker:describeTrainingJob",
        {"TrainingJobName": Expr("$live_job")},
        on=context.scope("training-job", ORIGINAL_JOB_PREFIX),
        assign={"live_metrics": METRICS},
    )
    job.on_any_error(unread)
    job.next(verdicts)

    config_arn = Expr(
        '$substringBefore($endpoint.arn, ":endpoint/") & ":endpoint-config/" & $endpoint.config'
    )
    tags = read_tags(
        f"Read Live Config{suffix}",
        config_arn,
        on=context.scope("endpoint-config"),
        assign={"live_job": tag_value(JOB_TAG)},
    )
    tags.on_any_error(unread)
    has_job = tags.next(Choice(f"Is a job recorded{suffix.lower()}?"))
    has_job.when('$live_job = ""', none_recorded, "no")
    has_job.default_choice(job)

    is_live = Choice(f"Is a model live{suffix.lower()}?")
    is_live.when(f"$not({MUST_BEAT_LIVE})", Route(better), "no such gate")
    is_live.when(
        '$endpoint.status in ["Absent", "Failed", "Creating", "Deleting"]',
        Route(verdicts, {"live_metrics": None}),
        "no",
    )
    if not context.naming.original_names:  # The role could not read a config of another name.
        is_live.when(
            Expr("$not($contains($endpoint.config, <<prefix>>))", prefix=context.naming.prefix),
            none_recorded,
            "not ours",
        )
    is_live.default_choice(tags)
    return is_live


class EarlyComparison(Stage):
    """Spares a model that is no better its trial and its approval. It faces the gate again on its turn."""

    def __init__(self, patterns: list[str]) -> None:
        self._patterns = patterns

    def build(self, context: Context, then: State) -> State:
        look = describe_endpoint(
            "Look at Live Endpoint", Expr("$serving.endpoint"), self._patterns, FEW_RETRIES
        )
        is_known = look.next(Choice("Is the live endpoint settled?"))
        look.on_any_error(Route(is_known, {"endpoint": SUMMARY_OF_ERROR}))
        comparison = compare(context, " First", better=then, not_better=context.ending.result)
        is_known.when('$endpoint.status in ["InService", "Absent"]', Route(comparison), "yes")
        is_known.default_choice(then)
        return look


class NothingToBeat(Stage):
    """For a `beat_live` gate in a pipeline with no lasting endpoint."""

    def build(self, context: Context, then: State) -> State:
        context.declare({"live_metrics": None})
        verdicts = Pass(
            "Compare with Live", assign={"release": updated("release", gate=VERDICTS, note=_NOTE)}
        )
        verdicts.next(then)
        return verdicts
