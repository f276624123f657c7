"""Holds a model's values against what its gates demand."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

# With no rows to resample, a lead smaller than this share of the live value is taken for noise.
_LEAD_OF_TOTALS = 0.01


class GateDict(TypedDict):
    metric: str
    minimum: float | None
    maximum: float | None
    beat_live: Literal["higher", "lower"] | None
    margin: NotRequired[float]
    confidence: NotRequired[float]
    by: NotRequired[str | int]


def check_floors(
    gates: Sequence[GateDict], metrics: Mapping[str, float], unreadable: Mapping[str, str]
) -> dict[str, Any]:
    """`gate` has a verdict for each gate. `missed` joins the details of those that failed, or is None."""
    verdicts = [_verdict(gate, metrics.get(gate["metric"]), unreadable.get(gate["metric"])) for gate in gates]
    missed = ";\n".join(each["detail"] for each in verdicts if not each["passed"])
    return {"gate": verdicts, "missed": missed or None}


def against_live(
    gate: Mapping[str, Any], floor: Mapping[str, Any], live: float, difference: Sequence[float] | None
) -> dict[str, Any]:
    """Adds `beat_live` to the verdict on a gate's `floor`. `difference` is the interval of new minus live."""
    low, high = difference or [floor["value"] - live] * 2
    least_gain, margin = round(low if gate["beat_live"] == "higher" else -high, 12), gate.get("margin", 0)
    if "evaluation" in floor and not (difference or margin):
        margin = _LEAD_OF_TOTALS * abs(live)
    is_better = least_gain >= margin if margin < 0 else least_gain > margin
    surely, by = "surely " * bool(difference), f" by over {abs(margin):.3g}" * bool(margin)
    if margin < 0:
        claim = "not worse" if is_better else "perhaps worse" if surely else "worse"
    else:
        claim = gate["beat_live"] if is_better else f"not {surely}{gate['beat_live']}"
    detail = f"{floor['detail']}; {claim}{by} than the live model's {live:.7g}"
    if difference:
        confidence = 100 * gate.get("confidence", 0.95)
        detail += f" (the difference is {low:+.4g} to {high:+.4g}, at {confidence:g}% confidence)"
    interval = {"difference": difference} if "evaluation" in floor else {}
    return {**floor, "live": live, **interval, "passed": floor["passed"] and is_better, "detail": detail}


def not_compared(floor: Mapping[str, Any], why: str) -> dict[str, Any]:
    return {**floor, "live": None, "detail": f"{floor['detail']}; {why}, so only the floor applies"}


def _verdict(gate: GateDict, value: float | None, unreadable: str | None) -> dict[str, Any]:
    metric, floor, ceiling = gate["metric"], gate.get("minimum"), gate.get("maximum")
    if unreadable or value is None:
        detail = unreadable or f"the job reported no {metric}"
        return {"metric": metric, "value": None, "passed": False, "detail": detail}
    if floor is not None and _rounded(value) < _rounded(floor):
        passed, detail = False, _miss(value, "below the minimum", floor)
    elif ceiling is not None and _rounded(value) > _rounded(ceiling):
        passed, detail = False, _miss(value, "above the maximum", ceiling)
    else:
        bounds = (("at least", floor), ("at most", ceiling))
        within = " and ".join(f"{words} {bound:.7g}" for words, bound in bounds if bound is not None)
        passed, detail = True, f"{value:.7g}, {within}".removesuffix(", ")
    return {"metric": metric, "value": value, "passed": passed, "detail": f"{metric} is {detail}"}


def _rounded(number: float) -> float:
    """Twelve digits hide binary noise: a mean that prints as 0.8999999999999999 meets a floor of 0.9."""
    return float(f"{number:.12g}")


def _miss(value: float, side: str, bound: float) -> str:
    digits = 12 if f"{value:.7g}" == f"{bound:.7g}" else 7
    return f"{value:.{digits}g}, {side} of {bound:.{digits}g}"
