"""With no gate, a repaired model does not replace a live one whose validation result is clearly better."""

from pipelines.asl.expressions import Expr
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.repairs.results import HIGHER_IS_BETTER, NO_VALIDATION_SCORE
from pipelines.stages.core.stage import TrainedModel
from pipelines.stages.core.variables import ATTEMPT, EARLIER, GATES

# A score that both models have decides, with a margin of 5%. The loss is noisier, and gets 25%.
_WORSE = """(
    $new := <<new>>; $live := <<live>>;
    $shared := [$filter($keys($live), function($name) { $exists($lookup($new, $name)) })];
    $scores := [$filter($shared, function($name) {
      $contains($lowercase($name), <<score>>) and $not($contains($lowercase($name), <<no_score>>)) })];
    $held_out := [$filter($scores, function($name) { $contains($lowercase($name), /val|dev|test/) })];
    $name := [$held_out, $scores, "validation_loss"][0];
    $name in $shared ? (
      $ours := $lookup($new, $name); $theirs := $lookup($live, $name);
      ($count($scores) > 0 ? $theirs - $ours > 0.05 * $abs($theirs) : $ours - $theirs > 0.25 * $abs($theirs))
        ? "its " & $name & " is " & $string($theirs) & ", and the new model's is " & $string($ours) : ""
    ) : ""
)""".replace("<<score>>", f"/{HIGHER_IS_BETTER}/").replace("<<no_score>>", f"/{NO_VALIDATION_SCORE}/")


def why_worse(metrics: Expr, live_metrics: Expr) -> Expr:
    """A clause that names the clearly better result of the live model, or ""."""
    return Expr(_WORSE, new=metrics, live=live_metrics)


def is_ungated_repair(model: TrainedModel) -> Expr:
    return ~GATES.has_items() & is_repaired(model)


def is_repaired(model: TrainedModel) -> Expr:
    """A retry after AWS's own failure is no repair, and neither is a first attempt that won its search,
    unless its own log left it in doubt, or had too few or too noisy losses to tell.

    A cached job's record says whether the run that trained it had repaired it.
    """
    return Expr(
        """<<last>>.repaired = true
        or $count(<<earlier>>) = 0
          and $contains($string(<<last.detail>>), /in doubt: |unchecked: the lo(g has|ss is)/) = true
        or $exists(<<earlier>>[$exists(repair) and $not(outcome in <<retried>>)])
          and (<<earlier>>[0].job_name != <<job>> or $type(<<earlier>>[0].detail) = "string")""",
        last=ATTEMPT,
        earlier=EARLIER,
        retried=list(PLATFORM_FAILURES),
        job=model.job_name,
    )
