"""What a log's validation scores say about the finished model."""

from pipelines.rules.parsing import Place
from pipelines.rules.parsing.scores import COMPARED

_CHANCE = {"validation_auc": 0.5}
_BY_LUCK, _FEWEST_EVALUATIONS = 0.02, 3
# A fine-tune on a hard task may have a low accuracy that gains little after its first evaluation.
_LOW_ACCURACY, _VERY_LOW_ACCURACY = 0.6, 0.25


def main_score(place: Place) -> tuple[str, float] | None:
    """The name and last value of the score by which attempts are compared."""
    scores = place.get("scores", {})
    return next(((name, scores[name]) for name in COMPARED if scores.get(name) is not None), None)


def is_at_chance(place: Place) -> bool:
    """Chance depends on the classes for an accuracy, so there it means a low one that has not risen, or has stuck."""
    if (score := main_score(place)) is None:
        return False
    name, value = score
    if name != "validation_accuracy":
        return value <= _CHANCE.get(name, 0) + _BY_LUCK
    seen = place.get("courses", {}).get(name, {})
    if value >= _LOW_ACCURACY or seen.get("evaluations", 0) < _FEWEST_EVALUATIONS:
        return False
    has_not_risen = value < min(seen["first"] + _BY_LUCK, _VERY_LOW_ACCURACY)
    return bool(has_not_risen or seen["repeat"] > seen["evaluations"] / 2)


def has_never_moved(place: Place) -> bool:
    """So it is with a model that gives every row one answer, or whose trees add next to nothing to the first."""
    if (score := main_score(place)) is None or score[1] == 1:
        return False
    seen = place.get("courses", {}).get(score[0], {})
    return bool(seen.get("repeat", 0) >= max(0.9 * seen.get("evaluations", 0), _FEWEST_EVALUATIONS))
