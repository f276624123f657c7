"""What a value's name says about it, and when one model's value is clearly worse than another's.

`python -m benchmarks.judge` measures these thresholds on pairs of recorded runs.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from pipelines.rules.parsing.names import SCORE, column_meaning
from pipelines.rules.parsing.text import shape_of

Values = Mapping[str, float | None]
"""A job's last values by name. None stands for one that was not finite."""

INITIAL_LOSS = "initial_loss"
"""The first loss of a log. It is no measure of the model, but shows how much there was to learn."""

_RANKING = re.compile(r"(?<![a-z])(?<!pr.)(?:auc|auroc)(?![a-z]|.pr)")


class _Tolerance(NamedTuple):
    score: float
    """The share of the live model's lead over chance that a score may lose."""
    fall: float
    """The share of the live model's fall in loss that a loss may give back."""
    least: float
    """The share of the live model's loss by which a loss may always be higher."""
    loss: float
    """The same, where its fall is unknown."""


_SAME_DATA, _CHANGED_DATA = _Tolerance(0.1, 0.22, 0.06, 0.25), _Tolerance(0.18, 0.35, 0.12, 0.6)
# A score near 0, as R squared may be, moves by more than any share of itself.
_SMALLEST_LEAD = 0.2
# The first loss of a regression may be far above that of a guess, and its fall then says little.
_MANY_TIMES = 3


class Measure(NamedTuple):
    kind: Literal["score", "loss"]
    held_out: bool | None
    """None if the name does not say which rows it was taken on."""


def measure_of(name: str) -> Measure | None:
    """None for a name that tells nothing of a model's quality, such as `epochs` or `best_accuracy`."""
    name = name.lower()
    if name == INITIAL_LOSS:
        return None
    is_score = bool(SCORE.search(name)) and not re.search("loss|err", name)
    # A score's name is built as a loss's is.
    meaning = column_meaning(shape_of(SCORE.sub("loss", name) if is_score else name))
    if meaning is None or meaning.kind != "loss":
        return None
    return Measure("score" if is_score else "loss", meaning.held_out)


def is_lower_score(name: str, new: float, live: float, *, same_data: bool) -> bool:
    """Whether a value for which higher is better is clearly lower."""
    scale = 100 if 1 < live <= 100 and SCORE.search(name.lower()) else 1
    chance = scale / 2 if _RANKING.search(name.lower()) else 0
    lead = max(abs(live - chance), _SMALLEST_LEAD * scale)
    return live - new > _tolerance(same_data).score * lead


def is_higher_loss(new: float, live: float, initial: float | None = None, *, same_data: bool) -> bool:
    """Whether a value for which lower is better is clearly higher. `initial` is where the live one began."""
    tolerance, gap, size = _tolerance(same_data), new - live, abs(live)
    if initial is None or initial <= live:
        return gap > tolerance.loss * size
    allowed = min(tolerance.fall * (initial - live), max(_MANY_TIMES * size, 1))
    return gap > max(allowed, tolerance.least * size)


def _tolerance(same_data: bool) -> _Tolerance:
    return _SAME_DATA if same_data else _CHANGED_DATA
