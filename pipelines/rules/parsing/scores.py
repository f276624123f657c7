"""Scores such as `val_accuracy: 0.91`, `Test F1 = 88%` and `Accuracy: 9750/10000`. Higher is better."""

import math
import re
from typing import Any, NamedTuple

from pipelines.rules.parsing.names import HEADING, PHASE, SCORE_WORDS, column_meaning
from pipelines.rules.parsing.text import NUMBER, shape_of

# Precision and recall are absent, since one rises as the other falls.
_MEASURES = "auc aucpr f1 mcc kappa r2 map ndcg mrr miou iou dice bleu rouge accuracy"
COMPARED = tuple(f"validation_{name}" for name in _MEASURES.split())
"""The scores that tell the better model, the most telling first. One answer for all rows can be accurate."""

_MOST_KEPT, _MOST_IN_A_LINE = 12, 40
_WORD = re.compile(rf"(?<![a-z])(?:{shape_of(SCORE_WORDS)})(?![a-z])")
_NAMES = {"acc": "accuracy", "auroc": "auc", "auprc": "aucpr", "f0": "f1", "r0": "r2"}
_SPLITS = {True: "validation_", None: "", False: "training_"}
# `precision: 16` is a setting.
_COUNT = re.compile("00+")
_BEFORE = re.compile(r"(?:[a-z][a-z0_/.:'-]* ?){1,2}$")
_AFTER = re.compile(
    r"(?:[_ -](?:score|macro|micro|weighted|mean|avg|coef\w*|epoch)|[_@]?00?(?![0.%/]))*"
    r"(?:[ _/]\(?(?:on |for )?(?:the )?(?P<split>train|val|test|dev|eval|hold)[a-z-]*(?: set| data)?\)?)?"
    r"""["']?[ \t]*(?:[:=|]|is\b|was\b|of\b)?[ \t]*["']?(?:tensor\(|np\.float00\()?"""
    rf"(?P<number>{NUMBER})(?: ?(?P<percent>%)(?!\|)|/(?P<total>0+)|(?![0%]))"
)


class Score(NamedTuple):
    name: str
    """The measure, after `validation_` or `training_` if the log says which rows it was taken on."""
    number: slice
    is_percent: bool
    total: slice | None


def scores_in(text: str) -> list[Score]:
    """`text` is a line's shape."""
    found = []
    for _, word in zip(range(_MOST_IN_A_LINE), _WORD.finditer(text), strict=False):
        after = _AFTER.match(text, word.end())
        if not after or "," in after["number"] or _COUNT.fullmatch(text, after.start("number"), after.end()):
            continue
        before = text[max(word.start() - 200, 0) : word.start()]
        label = match[0] if (match := _BEFORE.search(before[-40:])) else ""
        # A score's name is built as a loss's is.
        if not (known := column_meaning(f"{label}loss")):
            continue
        held_out = after["split"] != "train" if after["split"] else known.held_out
        if held_out is None and (headings := PHASE.findall(text) or HEADING.findall(before)):
            held_out = not headings[-1]
        measure = "aucpr" if re.search(r"(?<![a-z])pr.$", label) else _NAMES.get(word[0], word[0])
        total = slice(*after.span("total")) if after["total"] else None
        found.append(
            Score(_SPLITS[held_out] + measure, slice(*after.span("number")), bool(after["percent"]), total)
        )
    return found


def note(score: Score, line: bytes, kept: dict[str, Any]) -> None:
    """Keep its value as a fraction, or as None if it is not finite. Validation scores are kept first."""
    if 1 < (value := _fraction(score, line)) < math.inf:
        return
    kept[score.name] = value if math.isfinite(value) else None
    if len(kept) > _MOST_KEPT:
        del kept[max(reversed(kept), key=lambda name: not name.startswith("validation_"))]


def follow(score: Score, line: bytes, place: dict[str, Any]) -> None:
    """Keep its `first` and `last` value, the count of `evaluations`, and how many in a row `repeat` the last."""
    value, at = _fraction(score, line), [place.get("epoch"), place.get("step")]
    if not -math.inf < value <= 1:
        return
    seen = place.setdefault("courses", {}).setdefault(
        score.name, {"first": value, "last": None, "evaluations": 0}
    )
    is_same = value == seen["last"]
    # A bar redraws one value many times.
    if not is_same or at != seen["at"]:
        repeats = seen["repeat"] + 1 if is_same else 1
        seen.update(last=value, at=at, evaluations=seen["evaluations"] + 1, repeat=repeats)


def _fraction(score: Score, line: bytes) -> float:
    value = float(line[score.number])
    if score.total:
        return value / (int(line[score.total]) or math.nan)
    return value / 100 if score.is_percent or 1 < value <= 100 else value
