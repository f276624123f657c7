"""Holds an evaluation's rows against the profile of those on which the live model was evaluated.

A profile is a sample of the rows, as a table of text whose last column is the label.
"""

import json
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from captured_requests import Traffic
from column_checks import Change, column_change
from column_values import Values
from own_job import listed
from relation_checks import Columns, broken_relations, leaks, lost_label, swapped_columns
from request_bodies import text_columns

_SIGNIFICANCE = 0.005
_SURELY_SOME = 15  # Where so many rows are expected, chance hardly ever gives none.
_LATEST_ROWS, _FEWEST_LATEST_ROWS = 1000, 100


def finding(column: str | None, change: Change, *, is_real: bool = False) -> dict[str, Any]:
    return {"column": column and column[:100], **change._asdict(), "in_traffic": is_real}


def changed_names(
    before: list[str] | None, now: list[str] | None, *, is_ordered: bool
) -> Iterator[dict[str, Any]]:
    """In CSV a model sees no names, so their order counts, and their case does not."""
    old, new = ([name.casefold() if is_ordered else name for name in each or ()] for each in (before, now))
    if not (before and now) or old == new:
        return
    if set(old) != set(new):
        for names, others, is_there in ((before, new, False), (now, old, True)):
            for name in names:
                if (name.casefold() if is_ordered else name) not in others:
                    states = ("absent", "present") if is_there else ("present", "absent")
                    yield finding(name, Change("names", *states))
    elif is_ordered:
        first = next(n for n, name in enumerate(old) if name != new[n])
        yield finding(before[first], Change("order", listed(before, 200), listed(now, 200)))


def changed_values(
    before: Any,
    now: Any,
    captured: Path | None = None,
    names: list[str] | None = None,
) -> Iterator[dict[str, Any]]:
    """Between two profiles. `captured` has the live endpoint's latest requests, whose columns are `names`."""
    (old, old_label), (new, new_label) = _columns(before), _columns(now)
    if len(old) != len(new):
        yield finding(None, Change("names", f"{len(old)} columns", f"{len(new)} columns"))
        return
    by_name = old.keys() == new.keys()
    old = {name: old[name] for name in new} if by_name else dict(zip(new, old.values(), strict=True))
    leaking = dict(leaks(old, new, old_label, new_label))
    yield from (finding(name, change) for name, change in leaking.items())
    changes = {name: change for name, change in _changes(old, new).items() if name not in leaking}
    real: set[str] = set()
    if changes and captured and (traffic := _latest_rows(captured, list(new), names)):
        real = _changes(old, traffic).keys() - _changes(new, traffic).keys()
    yield from (finding(name, change, is_real=name in real) for name, change in changes.items())
    if change := column_change(old_label, new_label, _SIGNIFICANCE) or lost_label(
        old, new, old_label, new_label
    ):
        yield finding(now.column_names[-1], change)


def emptied_slices(before: Any, now: Any) -> Iterator[dict[str, Any]]:
    """A slice that has lost all its rows, or all those of a class, could no longer fail its gate."""
    old, new = (json.loads((each.schema.metadata or {}).get(b"slices", "{}")) for each in (before, now))
    for column in sorted(old.keys() & new.keys()):
        was, has = (
            {value: sum(sizes.values()) for value, sizes in each[column].items()} for each in (old, new)
        )
        for value, sizes in old[column].items():
            if value in has:
                for name, count in sizes.items():
                    if (
                        name
                        and min(count, count * has[value] / was[value]) >= _SURELY_SOME
                        and not new[column][value].get(name)
                    ):
                        yield finding(
                            column,
                            Change(
                                "slices",
                                *(f"{value!r} has {n} rows of the class {name:.40}" for n in (count, 0)),
                            ),
                        )
            # Where new values come too, as months do, old ones may go.
            elif (
                has.keys() <= was.keys()
                and was[value] * min(1, sum(has.values()) / sum(was.values())) >= _SURELY_SOME
            ):
                yield finding(column, Change("slices", *(f"{value!r} has {n} rows" for n in (was[value], 0))))


def _columns(profile: Any) -> tuple[dict[str, Values], Values]:
    *features, label = (Values(column.combine_chunks()) for column in profile.columns)
    return dict(zip(profile.column_names, features, strict=False)), label


def _changes(before: Columns, now: Columns) -> dict[str, Change]:
    found = dict(swapped_columns(before, now))
    for name in now:
        if change := column_change(before[name], now[name], _SIGNIFICANCE / len(now)):
            found.setdefault(name, change)
    rest = [name for name in now if name not in found]
    return found | dict(broken_relations(*({name: each[name] for name in rest} for each in (before, now))))


def _latest_rows(captured: Path, columns: list[str], names: list[str] | None) -> dict[str, Values] | None:
    traffic = Traffic(captured, "", names if names == columns else None, len(columns))
    rows = deque((row for row, _ in traffic), _LATEST_ROWS)
    if len(rows) < _FEWEST_LATEST_ROWS:
        return None
    return dict(zip(columns, map(Values, text_columns(list(rows))), strict=True))
