"""What a log shows of how its job trains: the framework, the optimizer and the schedule of the rate."""

import re

from pipelines.rules.parsing import Place

SETUP = ("trainer", "optimizer", "peak_rate", "warms_up", "in_warm_up", "has_peaked")
"""The keys that this module adds to a place."""
OPTIMIZER_CLUES = ("optimizer", "optimiser", "adam", "sgd", "rmsprop")

_NAME = rb"(adamw?|sgd|rmsprop|adagrad|adadelta)"
# `optimizer: AdamW`, `Using Adam optimizer`, or what PyTorch prints of one: `SGD (`.
_OPTIMIZER = re.compile(
    rb"optimi[sz]er\W{1,5}%b\b|\b%b(?: optimi[sz]er| \($)" % (_NAME, _NAME), re.IGNORECASE
)


def note_text(line: bytes, place: Place) -> None:
    if "optimizer" not in place and (match := _OPTIMIZER.search(line)):
        place["optimizer"] = (match[1] or match[2]).decode().lower()


def note_loss(line: bytes, place: Place) -> None:
    """For a line with a loss."""
    if b"'eval_loss'" in line or (b"{'loss': " in line and b"'learning_rate': " in line):
        place["trainer"] = True
    rate, peak = place.get("rate", 0), place.get("peak_rate", 0)
    if rate > peak:
        place.update(peak_rate=rate, warms_up=peak > 0, in_warm_up=peak > 0)
    elif peak:
        place.update(in_warm_up=False, has_peaked=place["warms_up"] and rate < peak)
