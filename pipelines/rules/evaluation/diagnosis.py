"""What the shape of a loss curve says about the learning rate."""

from typing import Any

from pipelines.rules.evaluation.curve import Trend
from pipelines.rules.evaluation.host import Host

# From one evaluation to the next, a rate that is too low moves the loss by far less than this.
JUMPY = 0.02
# A model that is learning fast jumps somewhat too.
_JUMPY_WHILE_LEARNING = 0.06
_HARDLY_MOVED = 0.1
_STILL_FALLING = 0.05
_FAR_FROM_CONVERGED = 1.0
# From the middle of a curve's first quarter to the middle of the curve.
_EARLY_PART = 3 / 8


def validation_trend(host: Host) -> Trend | None:
    """Its noise is the model's own. That of the training loss may only come from small batches."""
    curve = host.curves.get("validation_loss")
    return curve.trend() if curve else None


def evidence_of(host: Host, series: str) -> dict[str, Any]:
    """`rate` is "high" or "low", and absent if the curve does not tell.

    `pace` is how far the loss would fall over the whole job, if it kept the speed that it started with.
    """
    trend = host.curves[series].trend()
    if trend is None:
        return {}
    evidence: dict[str, Any] = {"fall": round(trend.fall, 4)}
    if trend.fall < -max(3 * trend.error, JUMPY) or _validation_suffers(host, trend):
        evidence["rate"] = "high"
    elif trend.late_fall > max(2 * trend.error, _STILL_FALLING * trend.early_fall):
        evidence["rate"] = "low"
    if evidence.get("rate") != "high":
        # The validation loss is free of the batches' noise, and so shows a smaller fall.
        for curve in (validation_trend(host), trend):
            if curve and curve.fall < _FAR_FROM_CONVERGED and curve.is_falling_evenly:
                pace = curve.early_fall / _EARLY_PART / (host.share_done() or 1)
                return evidence | {"rate": "low", "pace": float(f"{pace:.3g}")}
    return evidence


def result_of(host: Host, series: str) -> dict[str, float]:
    """Where the losses ended. The training loss is a mean over its last level, which evens out batches."""
    curve, validation = host.curves[series], host.curves.get("validation_loss")
    loss = curve.value_at(curve.levels[-1]) if curve.levels and not curve.crossed_zero else curve.last
    result = {"loss": loss, "validation_loss": validation.last if validation else None}
    result["score"] = host.place.get("score")
    return {name: float(f"{value:.6g}") for name, value in result.items() if value is not None}


def context_of(host: Host) -> dict[str, Any]:
    """`done` is the share of the job behind it, and `best_fall` how far its loss had fallen at the lowest."""
    levels = host.curves["loss"].levels if "loss" in host.curves else []
    context = {
        "done": round(host.share_done() or 0, 2),
        "best_fall": round(levels[0] - min(levels), 2) if levels else 0,
        "trainer": host.place.get("trainer"),
    }
    return {name: value for name, value in context.items() if value}


def why_unchecked(host: Host, series: str) -> str | None:
    curve, validation = host.curves[series], validation_trend(host)
    if len(curve) == 1:
        return "the log has a single loss. Print the loss after each epoch"
    trend = curve.trend()
    if (
        not trend
        or host.place.get("need_not_fall")
        or (validation and validation.fall > 2 * validation.error)
    ):
        return None
    if trend.fall < 2 * trend.error and trend.noise > JUMPY:
        return "the loss is too noisy to show whether it fell. Print each epoch's mean loss"
    return None


def _validation_suffers(host: Host, training: Trend) -> bool:
    validation = validation_trend(host)
    if validation is None:
        return False
    if validation.noise > (JUMPY if training.fall < _HARDLY_MOVED else _JUMPY_WHILE_LEARNING):
        return True
    # A lower rate gets less far into overfitting.
    levels = host.curves["validation_loss"].levels
    return validation.end - min(levels[: len(levels) * 3 // 4]) > JUMPY + 2 * validation.noise
