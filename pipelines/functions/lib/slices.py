"""Holds a gate against the slices of an evaluation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_MOST_NAMED = 3


class MissedSlices(NamedTuple):
    """Each is a clause on the slices that surely miss, or None."""

    bounds: str | None
    comparison: str | None


def missed_slices(gate: Mapping[str, Any], slices: Mapping[str, Mapping[str, Any]]) -> MissedSlices:
    """A slice has the benefit of the doubt, or many small ones would fail each model."""
    outside, worse, minimum, maximum = [], [], gate.get("minimum"), gate.get("maximum")
    for name, score in slices.items():
        if bounds := score.get("range"):
            if minimum is not None and bounds[1] < minimum:
                outside.append(f"{name!r} has {score['candidate']:.4g}, surely below {minimum:g}")
            if maximum is not None and bounds[0] > maximum:
                outside.append(f"{name!r} has {score['candidate']:.4g}, surely above {maximum:g}")
        if gate.get("beat_live") and score["difference"]:
            low, high = score["difference"]
            if (high if gate["beat_live"] == "higher" else -low) < gate.get("margin", 0):
                worse.append(
                    f"{name!r} has {score['candidate']:.4g} against the live model's {score['live']:.4g} (the "
                    f"difference is {low:+.4g} to {high:+.4g})"
                )
    return MissedSlices(_clause(outside), _clause(worse))


def _clause(missed: list[str]) -> str | None:
    more = f", and {len(missed) - _MOST_NAMED} more miss" * (len(missed) > _MOST_NAMED)
    return f"but the slice {', '.join(missed[:_MOST_NAMED])}{more}" if missed else None
