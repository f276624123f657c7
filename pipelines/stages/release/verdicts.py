"""What the stages that compare a model with the live one share: the result's `gate`, and the input's `compare`."""

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.run_input import boolean_check, is_false
from pipelines.stages.core.stage import Stage, TrainedModel
from pipelines.stages.core.variables import RELEASE, SERVING

SKIPS_COMPARISON = is_false("compare")
WHY_NOT_COMPARED = if_else(SKIPS_COMPARISON, "the run skips the comparison", "no model is live")

OF_THE_JOB = Expr("[<<release.gate>>[$not($exists(evaluation))]]", release=RELEASE)
OF_EVALUATIONS = Expr("[<<release.gate>>[$exists(evaluation)]]", release=RELEASE)
EVIDENCE = Expr('$join([<<verdicts>>.(" " & detail & ".")])', verdicts=OF_EVALUATIONS)
"""A sentence for each gate of an evaluation, with both values and the interval."""
NEWS = Expr(
    '$join([<<verdicts>>[$not($contains($string(<<release.note>>), detail))].(detail & ".")], " ")',
    verdicts=OF_EVALUATIONS,
    release=RELEASE,
)
"""Those sentences that the result's note does not have."""

HAS_LOST = Expr("false in [<<release.gate>>.passed]", release=RELEASE)
LIVE_MODEL_STAYS = RELEASE.updated(
    endpoint_name=SERVING.endpoint, note=concat("The live model stays. ", RELEASE.note)
)

_WITH_VERDICTS = """($verdicts := $append(<<of_the_job>>, <<of_evaluations>>);
    $said := [$verdicts[$exists(live) and (live = null or $not(passed))].detail,
      <<other_data>> and $exists($verdicts[$type(live) = "number" and $not($exists(evaluation))])
        ? "The two scores come from different data, so they may not be comparable"];
    $merge([<<release>>, {"gate": $verdicts, "note": $count($said) = 0 ? null : $join($said, ". ") & "."}]))"""


def with_verdicts(
    of_the_job: Expr = OF_THE_JOB, of_evaluations: Expr = OF_EVALUATIONS, other_data: Expr | bool = False
) -> Expr:
    """The result so far, with these verdicts and a note on those that lost or were not compared."""
    parts = {"of_the_job": of_the_job, "of_evaluations": of_evaluations, "other_data": other_data}
    return Expr(_WITH_VERDICTS, release=RELEASE, **parts)


class CompareInput(Stage):
    """Lets a run skip the comparison, for a live model that can no longer be scored. It adds no state."""

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.inputs.add_key("compare", boolean_check("compare"))
        return model
