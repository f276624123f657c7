"""What a log shows of how its job trains: the framework and the schedule of the rate."""

from pipelines.rules.parsing import Place

SETUP = ("trainer", "peak_rate", "warms_up", "in_warm_up", "has_peaked")
"""The keys that this module adds to a place."""


def note_loss(line: bytes, place: Place) -> None:
    """For a line with a loss."""
    if b"'eval_loss'" in line or (b"{'loss': " in line and b"'learning_rate': " in line):
        place["trainer"] = True
    rate, peak = place.get("rate", 0), place.get("peak_rate", 0)
    if rate > peak:
        place.update(peak_rate=rate, warms_up=peak > 0, in_warm_up=peak > 0)
    elif peak:
        place.update(in_warm_up=False, has_peaked=place["warms_up"] and rate < peak)
