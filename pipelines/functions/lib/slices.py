"""Holds a gate against the slices of an evaluation."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class MissedSlices(NamedTuple):
    """A sentence for each slice that surely misses."""

    bounds: list[str]
    comparison: list[str]


def missed_slices(gate: Mapping[str, Any], slices: Mapping[str, Mapping[str, Any]]) -> MissedSlices:
    """A slice has the benefit of the doubt, or many small ones would fail each model."""
    missed, minimum, maximum = MissedSlices([], []), gate.get("minimum"), gate.get("maximum")
    for name, score in slices.items():
        if bounds := score.get("range"):
            if minimum is not None and bounds[1] < minimum:
                missed.bounds.append(f"{name!r} has {score['candidate']:.4g}, surely below {minimum:g}")
            if maximum is not None and bounds[0] > maximum:
                missed.bounds.append(f"{name!r} has {score['candidate']:.4g}, surely above {maximum:g}")
        if gate.get("beat_live") and score["difference"]:
            low, high = score["difference"]
            if (high if gate["beat_live"] == "higher" else -low) < gate.get("margin", 0):
                missed.comparison.append(
                    f"{name!r} has {score['candidate']:.4g} against the live model's {score['live']:.4g} (the "
                    f"difference is {low:+.4g} to {high:+.4g})"
                )
    return missed
