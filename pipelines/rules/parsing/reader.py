"""Reads a log stream, remembering what one line says about the next.

Settings and bookkeeping, such as `SM_HPS=...`, `loss_scale` and `best_loss`, are no loss. A total is
preferred to a part, and a part to an error such as `rmse`. The `train_loss` with which Hugging Face's Trainer
ends is the mean of the whole job, so it counts only if the log has no other.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pipelines.rules.parsing import scores, tables
from pipelines.rules.parsing.layout import Layout
from pipelines.rules.parsing.metric import number_in
from pipelines.rules.parsing.names import Rank
from pipelines.rules.parsing.prefilter import Prefilter
from pipelines.rules.parsing.text import batches, legible, plain_text
from pipelines.rules.parsing.values import is_settings, layout_of

Place = dict[str, Any]
"""Where a stream has got to, as finite JSON: `epoch` of `epochs`, `step` of `steps`, the `rate`, the
table being printed, the last `scores`, and which loss of which process is being followed."""

Reading = tuple[str, float, bytes]
"""A series, a value, and the line that it came from. The series are:

loss, validation_loss, grad_norm
peer_loss    the loss of another process that writes to the same stream
other_loss   one of several named losses, in a log that prints no total
mean_loss    the mean training loss of the whole job, with which Hugging Face's Trainer ends
new_loss     no value: what was taken for the loss so far has given way to a better candidate
text         no value: the line holds a phrase that was asked for, or the word `inf`
"""

_NOTHING = Layout()
_MOST_SHAPES = 4096
_LONGEST_SHAPE = 2048
_LARGEST_COUNTER = 1e15
_NOT_FINITE = re.compile(r"""[ "']*([-+]?(?:nan|inf(?![a-hj-z])))""", re.IGNORECASE)


@dataclass
class Wanted:
    """What rules ask for beyond the usual series."""

    metrics: list[str] = field(default_factory=list)
    """Names. Each becomes the series `metric:<name>`."""
    patterns: dict[str, re.Pattern[str]] = field(default_factory=dict)
    """By series. The value is the first group, or 1 for a series that starts with `match:`."""
    clues: list[str] = field(default_factory=list)
    """Phrases in lower case, with 0 for any digit."""


class Reader:
    def __init__(self, wanted: Wanted | None = None) -> None:
        self._wanted = wanted or Wanted()
        self._layouts: dict[bytes, Layout] = {}
        self._rows: dict[tuple[bytes, tuple[str, ...]], Layout] = {}
        self._prefilter: Prefilter | None = Prefilter([*self._wanted.metrics, *self._wanted.clues])

    def read(self, messages: Iterable[str], place: Place) -> Iterator[Reading]:
        """The values in some events of one stream, in order. `place` is kept up to date."""
        if "columns" in place:
            self._expect_rows()
        known, patterns = self._layouts.get, self._wanted.patterns
        for batch in batches(messages):
            last_scores: dict[str, tuple[scores.Score, bytes]] = {}
            for line, shape in batch:
                layout = known(shape) or self._learn(shape)
                if "next_line" in place:
                    layout = _as_named_above(layout, place.pop("next_line"))
                if layout is _NOTHING:
                    if patterns:
                        yield from _matches(patterns, line, layout)
                    continue
                process = layout.process
                if "announced" in place:
                    layout = _as_announced(layout, place)
                if layout.unusual:
                    yield from _remarks(layout, line, place)
                    if layout.cells:
                        layout = self._row(shape, layout.cells, place) or layout
                if process and not _is_followed(line[process], layout, place):
                    if layout.loss:
                        yield from _candidate(layout, layout.loss, line, place, "peer_loss")
                else:
                    for counter, where in layout.counters:
                        if 0 <= (value := layout.number(line[where])) < _LARGEST_COUNTER:
                            place[counter] = value
                    if layout.loss:
                        if (
                            layout.rank == place.get("rank")
                            and layout.name == place["name"]
                            and not layout.parts
                        ):
                            yield "loss", layout.number(line[layout.loss]), line
                        else:
                            yield from _candidate(layout, layout.loss, line, place, "loss")
                    for series, where in layout.values:
                        if series != "validation_loss" or _is_best_validation(layout, place):
                            yield series, layout.number(line[where]), line
                    for score in layout.scores:
                        last_scores[score.name] = score, line
                        if score.name in scores.COMPARED:
                            scores.follow(score, line, place)
                if patterns:
                    yield from _matches(patterns, line, layout)
            for score, line in last_scores.values():
                scores.note(score, line, place.setdefault("scores", {}))

    def _learn(self, shape: bytes) -> Layout:
        layout = _NOTHING
        if not (self._prefilter and self._prefilter.rules_out(shape)):
            layout = layout_of(shape, self._wanted.metrics, self._wanted.clues) or _NOTHING
            if layout.header:
                self._expect_rows()
        if len(self._layouts) >= _MOST_SHAPES:
            self._layouts.clear()
        if len(shape) <= _LONGEST_SHAPE:
            self._layouts[shape] = layout
        return layout

    def _expect_rows(self) -> None:
        """A row has no words for the prefilter to go by."""
        if self._prefilter:
            self._prefilter = None
            self._layouts.clear()

    def _row(self, shape: bytes, cells: list[slice], place: Place) -> Layout | None:
        names: list[str] | None = place.get("columns", {}).get(str(len(cells)))
        if not names:
            return None
        key = (shape, tuple(names))
        if key not in self._rows:
            if len(self._rows) >= _MOST_SHAPES:
                self._rows.clear()
            self._rows[key] = tables.row(legible(shape), cells, names)
        if self._rows[key].need_not_fall:
            place["need_not_fall"] = True
        return self._rows[key]


def _is_followed(process: bytes, layout: Layout, place: Place) -> bool:
    """Of the processes that share a stream, the first to print a loss is followed."""
    if not layout.loss and "process" not in place:
        return True
    name = process[:40].decode(errors="replace")
    return bool(place.setdefault("process", name) == name)


def _is_best_validation(layout: Layout, place: Place) -> bool:
    """A log may give a loss and an error rate on lines of their own, and the two are not one curve."""
    place["validation_rank"] = best = max(layout.validation_rank, place.get("validation_rank", 0))
    return bool(layout.validation_rank == best)


def _as_named_above(layout: Layout, series: str) -> Layout:
    if not layout.lone_number:
        return layout
    if series == "loss":
        return replace(layout, loss=layout.lone_number, rank=int(Rank.TOTAL))
    return replace(layout, values=[(series, layout.lone_number)], validation_rank=int(Rank.TOTAL))


def _as_announced(layout: Layout, place: Place) -> Layout:
    """The line after `Test Error:` holds a validation loss, unless it counts steps as training does."""
    del place["announced"]
    if not layout.loss or layout.counters or layout.values:
        return layout
    held_out = [
        each._replace(name=f"validation_{each.name}") for each in layout.scores if "_" not in each.name
    ]
    return replace(
        layout,
        loss=None,
        values=[("validation_loss", layout.loss)],
        validation_rank=layout.rank,
        scores=held_out,
    )


def _candidate(layout: Layout, where: slice, line: bytes, place: Place, series: str) -> Iterator[Reading]:
    """A loss that may or may not be the one to follow."""
    if layout.rank > place.get("rank", 0):
        if "rank" in place:
            yield "new_loss", math.nan, line
            if not layout.need_not_fall and place["rank"] == Rank.ROUGH:
                place.pop("need_not_fall", None)
        place.update(rank=layout.rank, name=layout.name)
    if layout.rank == place["rank"]:
        if layout.name == place["name"]:
            yield series, layout.number(line[where]), line
        elif layout.rank == Rank.PART:
            yield "other_loss", layout.number(line[where]), line
        if layout.rank == Rank.PART:
            for part in layout.parts:
                yield "other_loss", layout.number(line[part]), line


def _remarks(layout: Layout, line: bytes, place: Place) -> Iterator[Reading]:
    # A lesser metric says nothing about a loss that is already being followed.
    if layout.need_not_fall and not 0 < layout.rank < place.get("rank", 0):
        place["need_not_fall"] = True
    if layout.announces_validation:
        place["announced"] = True
    if layout.announces_loss:
        place["next_line"] = layout.announces_loss
    if layout.mean_loss:
        yield "mean_loss", layout.number(line[layout.mean_loss]), line
    if layout.header:
        place["columns"] = layout.header
    if layout.has_clue:
        yield "text", math.nan, line
    for metric, name, where in layout.named:
        if line[name].lower() == metric.encode().lower():
            yield f"metric:{metric}", layout.number(line[where]), line
    if layout.invalid_loss:
        yield "loss", math.nan, line


def _matches(patterns: Mapping[str, re.Pattern[str]], line: bytes, layout: Layout) -> Iterator[Reading]:
    text = line.decode(errors="replace")
    if "\x1b" in text:
        text = plain_text(text)
    for series, pattern in patterns.items():
        # A job's own definition of its loss is for lines that we cannot read: it rarely matches `nan`.
        if series in ("loss", "validation_loss") and (layout.loss or layout.values):
            continue
        match = pattern.search(text)
        if not match or is_settings(text.lower()):
            continue
        if series.startswith("match:"):
            yield series, 1.0, line
        elif word := _NOT_FINITE.match(match[1] or ""):
            yield series, float(word[1]), line
        elif match.lastindex and (number := number_in(match)) is not None:
            yield series, number, line
