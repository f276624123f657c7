"""Holds a finished job's metrics against the floors and ceilings of its gates."""

from collections.abc import Mapping, Sequence
from typing import Any


def judge(
    gates: Sequence[Mapping[str, Any]], metrics: Mapping[str, float], unreadable: Mapping[str, str]
) -> dict[str, Any]:
    """`gate` has a verdict for each gate. `missed` joins the details of those that failed, or is None."""
    verdicts = [_verdict(gate, metrics.get(gate["metric"]), unreadable.get(gate["metric"])) for gate in gates]
    missed = "; ".join(each["detail"] for each in verdicts if not each["passed"])
    return {"gate": verdicts, "missed": missed or None}


def _verdict(gate: Mapping[str, Any], value: float | None, unreadable: str | None) -> dict[str, Any]:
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
