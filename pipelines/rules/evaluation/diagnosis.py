"""What the shape of a loss curve says about the learning rate."""

from statistics import fmean
from typing import Any

from pipelines.rules.evaluation.curve import Curve, Trend
from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.setup import SETUP

# From one evaluation to the next, a rate that is too low moves the loss by far less than this.
JUMPY = 0.02
# A model that is learning fast jumps somewhat too.
_JUMPY_WHILE_LEARNING = 0.06
NEGLIGIBLE_LOSS = 0.05
"""A loss this small has more likely converged before its first value was printed."""
_HARDLY_MOVED = 0.1
# A job of unknown length that has printed this many losses is taken to be well on its way.
_LONG_LOG = 10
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


def summary_of(host: Host, series: str) -> dict[str, Any]:
    """What a search compares a finished job by: `result`, whether it `learned`, and its `curves`."""
    curve, validation = host.curves[series], host.curves.get("validation_loss")
    result = {"loss": _end_of(curve), "validation_loss": validation.last if validation else None}
    curves = {series: curve} | ({"validation_loss": validation} if validation else {})
    summary: dict[str, Any] = {
        "result": {name: float(f"{value:.6g}") for name, value in result.items() if value is not None},
        "curves": {name: each.outline for name, each in curves.items() if each.trend()},
        "learned": _has_learned(host, curve),
    }
    if (fall := fall_of(curve)) is not None:
        summary["fall"] = round(fall, 4)
    if trend := validation_trend(host):
        summary["validation_fall"] = round(trend.fall, 4)
    return {name: value for name, value in summary.items() if value not in (None, {})}


def fall_of(curve: Curve | None) -> float | None:
    """In natural logarithms. Of two or three values, the first and the last have to do."""
    if curve is None or len(curve.levels) < 2 or curve.crossed_zero:
        return None
    return trend.fall if (trend := curve.trend()) else curve.levels[0] - curve.levels[-1]


def room_to_improve(curve: Curve) -> float:
    """The share of its fall that the loss made after the first quarter, times the share of the loss that is left.

    A good rate takes the loss down early, or nearly all the way. One that is too low does neither.
    """
    losses = [curve.value_at(level) for level in curve.levels]
    if len(losses) < 2 or curve.sign < 0 or curve.crossed_zero:
        return 0
    first, end = losses[0], fmean(losses[-max(len(losses) // 8, 1) :])
    index, part = divmod(len(losses) - 1, 4)
    early = losses[index] + (losses[index + 1] - losses[index]) * part / 4
    return (early - end) / (first - end) * end / first if end < first else 0


def _end_of(curve: Curve) -> float | None:
    """A noisy loss is taken over its last quarter, so that one lucky batch decides nothing."""
    trend = curve.trend()
    if trend and trend.noise > JUMPY:
        return curve.value_at(trend.end)
    return curve.value_at(curve.levels[-1]) if curve.levels and not curve.crossed_zero else curve.last


def _has_learned(host: Host, curve: Curve) -> bool | None:
    """None if the log cannot tell."""
    if host.place.get("need_not_fall") or abs(curve.last or 0) < NEGLIGIBLE_LOSS:
        return None if fall_of(curve) is None else True
    verdicts = []
    for each in filter(None, (curve, host.curves.get("validation_loss"))):
        if (fall := fall_of(each)) is not None:
            margin = 2 * trend.error if (trend := each.trend()) else 0
            verdicts.append(True if fall > max(margin, JUMPY) else False if fall + margin < JUMPY else None)
    return True if True in verdicts else verdicts[0] if verdicts else None


def context_of(host: Host) -> dict[str, Any]:
    """`done` is the share of the job behind it, and `best_fall` how far its loss had fallen at the lowest."""
    curve = host.curves.get("loss") or Curve()
    done = host.share_done()
    context = {
        "done": round(float(len(curve) >= _LONG_LOG) if done is None else done, 2),
        "first_loss": float(f"{curve.value_at(curve.levels[0]):.6g}") if curve.levels else 0,
        "best_fall": round(curve.levels[0] - min(curve.levels), 2) if curve.levels else 0,
    }
    context |= {name: host.place[name] for name in SETUP if name in host.place}
    return {name: value for name, value in context.items() if value}


def why_unchecked(host: Host, series: str) -> str | None:
    curve, validation = host.curves[series], validation_trend(host)
    if len(curve) == 1:
        if host.place.get("lightning"):
            return "the log has a single loss. Give Lightning's Trainer a TQDMProgressBar"
        return "the log has a single loss. If the fit has epochs, print one for each"
    trend = curve.trend()
    if not trend and _has_learned(host, curve) is False:
        return f"the log has only {len(curve)} losses, and they do not fall. Print the loss more often"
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
