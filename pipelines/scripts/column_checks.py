"""Holds one column against what it was. Each check looks for a change that the world rarely makes.

A shift of up to two standard deviations passes, as do a few new codes: such change is the reason to retrain.

A column fails if another fifth of the rows is empty, or four in five of its filled cells have gone; if over
3% of its numbers have become text; if one value has taken over; if new codes have replaced old ones in a
tenth of the rows; or if its spread has changed fourfold, its mean has moved by over 2.2 standard deviations,
its sign has turned, or 3% of its rows lie far outside the old range.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from column_values import Values, shown
from own_job import listed
from scipy import special

FEWEST_VALUES = 20

_MORE_OF_THE_ROWS, _SOME_OF_THE_ROWS = 0.2, 0.03
_MOST_GROWTH, _MOST_SHIFT = 4, 2.2
_MOST_CODES = 30
_DATE = re.compile(r"\d{4}[-/]\d\d|\d\d?[./]\d\d?[./]\d{4}")


class Change(NamedTuple):
    check: str
    before: str
    now: str


def column_change(before: Values, now: Values, significance: float) -> Change | None:
    """The first check that the column fails. `significance` is how often chance may pass for a change in a share."""

    def has_risen(was: Any, of_before: int, count: Any, of_now: int) -> bool:
        return bool(special.bdtr(was, was + count, of_before / (of_before + of_now)) < significance)

    checks: list[Callable[[Values, Values, Any], Change | None]] = [_empty_cells, _words]
    if min(len(each) - each.is_missing.sum() for each in (before, now)) >= FEWEST_VALUES:
        checks += [_constant, _codes]
    if before.holds_numbers and min(len(before.ordered), len(now.ordered)) >= FEWEST_VALUES // 2:
        checks += [_scale, _outliers, _level]
    return next((change for check in checks if (change := check(before, now, has_risen))), None)


def _empty_cells(before: Values, now: Values, has_risen: Any) -> Change | None:
    was, count = int(before.is_missing.sum()), int(now.is_missing.sum())
    filled_before, filled_now = 1 - was / len(before), 1 - count / len(now)
    more_are_empty = filled_before - filled_now > _MORE_OF_THE_ROWS and has_risen(
        was, len(before), count, len(now)
    )
    has_dried_up = filled_now < filled_before / 5 and has_risen(
        len(now) - count, len(now), len(before) - was, len(before)
    )
    if more_are_empty or has_dried_up:
        return Change("empty cells", f"{1 - filled_before:.0%} empty", f"{1 - filled_now:.0%} empty")
    return None


def _words(before: Values, now: Values, has_risen: Any) -> Change | None:
    was, count = before.is_word.sum(), now.is_word.sum()
    is_many = count > _SOME_OF_THE_ROWS * (~now.is_missing).sum() and count / len(now) > 3 * was / len(before)
    if before.holds_numbers and is_many and has_risen(was, len(before), count, len(now)):
        example = shown(now.names()[now.is_word][0])
        return Change(
            "type", f"{was / len(before):.0%} text", f"{count / len(now):.0%} text, such as {example!r}"
        )
    return None


def _constant(before: Values, now: Values, has_risen: Any) -> Change | None:
    """One value has taken over, as when an export writes a default for what it could not find."""
    (of_before, top_before), (of_now, top_now) = _commonest(before), _commonest(now)
    rest_before, rest_now = of_before - top_before[1], of_now - top_now[1]
    is_constant = rest_now / of_now < rest_before / of_before / 20 and has_risen(
        rest_now, of_now, rest_before, of_before
    )
    was = (before.ordered == top_now[0]).sum() if isinstance(top_now[0], float) else before.counts[top_now[0]]
    is_default = (
        before.holds_numbers
        and top_now[1] / of_now - top_before[1] / of_before > _MORE_OF_THE_ROWS
        and was / of_before < top_now[1] / of_now / 10
        and has_risen(top_before[1], of_before, top_now[1], of_now)
    )
    if is_constant or is_default:
        name = shown(top_now[0])
        return Change(
            "constant",
            f"{name} in {was / of_before:.0%} of rows",
            f"{name} in {top_now[1] / of_now:.0%} of rows",
        )
    return None


def _commonest(values: Values) -> tuple[int, tuple[Any, int]]:
    """How many cells are filled, and the commonest value with its count."""
    if values.is_word.any():
        return values.counts.total(), values.counts.most_common(1)[0]
    found, counts = values.distinct
    return len(values.ordered), (float(found[counts.argmax()]), int(counts.max()))


def _codes(before: Values, now: Values, has_risen: Any) -> Change | None:
    """New codes have taken the place of old ones, or the same few have changed places."""
    is_few = not before.holds_codes and max(len(each.distinct[0]) for each in (before, now)) <= _MOST_CODES
    if not (before.holds_codes or is_few) or len(before.counts) < 2 or _holds_times(before):
        return None
    of_before, of_now = before.counts.total(), now.counts.total()
    unseen, gone = now.unseen_in(before), before.unseen_in(now)
    replaced = min(unseen / of_now - before.seen_once / of_before, gone / of_before - now.seen_once / of_now)
    # Numbers may be prices, which rise. Nearly all must be new.
    is_replaced = before.holds_codes and replaced > (0.7 if before.holds_numbers else 0.1)
    kept = sum(min(count / of_before, now.counts[name] / of_now) for name, count in before.counts.items())
    is_swapped = len(before.counts) <= _MOST_CODES and not unseen and kept < 0.3
    if is_swapped or (is_replaced and has_risen(before.seen_once, of_before, unseen, of_now)):
        return Change("codes", _usual_codes(before, now), _usual_codes(now, before))
    return None


def _usual_codes(values: Values, other: Values) -> str:
    """Those that `other` lacks come first."""
    ranked = sorted(values.counts.most_common(), key=lambda each: each[0] in other.counts)
    return listed(f"{shown(name)} ({count / values.counts.total():.0%})" for name, count in ranked[:3])


def _scale(before: Values, now: Values, has_risen: Any) -> Change | None:
    (low_before, high_before), (low_now, high_now) = _spread(before.ordered), _spread(now.ordered)
    has_grown = low_now > _MOST_GROWTH * high_before or low_before > _MOST_GROWTH * high_now
    signs = [set(np.sign(each.ordered[[0, -1]])) - {0} for each in (before, now)]
    has_turned = signs in ([{1}, {-1}], [{-1}, {1}]) and np.ptp(before.ordered) > 0
    return _in_figures("scale", before, now) if has_grown or has_turned else None


def _spread(ordered: Any) -> tuple[float, float]:
    """Bounds on how far nine in ten of the numbers lie from their median. The zeros of a sparse column don't count."""
    distances = np.abs(ordered - ordered[len(ordered) // 2])
    if len(distances := distances[distances > 1e-9 * np.abs(ordered).max()]) < FEWEST_VALUES // 2:
        return 0, np.inf
    doubt = 2.5 * np.sqrt(0.09 / len(distances))
    low, high = np.sort(distances)[
        [round(share * (len(distances) - 1)) for share in (0.9 - doubt, min(0.9 + doubt, 1))]
    ]
    return low, high


def _outliers(before: Values, now: Values, has_risen: Any) -> Change | None:
    """Some rows lie far outside all that was seen, as -999 does, or those of one source that counts in cents."""
    low, high = before.ordered[[0, -1]]
    is_far = np.abs(now.ordered - (low + high) / 2) > 2.5 * (high - low)
    is_many = is_far.mean() > _SOME_OF_THE_ROWS and has_risen(
        0, len(before.ordered), is_far.sum(), len(now.ordered)
    )
    if high == low or not is_many or _counts_time(before):
        return None
    example = now.ordered[is_far][is_far.sum() // 2]
    return Change(
        "scale",
        figures(before),
        f"{figures(now)}, with {is_far.mean():.0%} far outside, such as {example:.4g}",
    )


def _level(before: Values, now: Values, has_risen: Any) -> Change | None:
    means = [np.clip(each.ordered, *each.quantiles([0.01, 0.99])).mean() for each in (before, now)]
    was = before.ordered.std()
    deviation = np.clip(now.ordered.std(), was, 1.5 * was)
    doubt = 2 * np.sqrt(1 / len(before.ordered) + 1 / len(now.ordered))
    has_moved = np.ptp(before.ordered) > 0 and np.ptp(means) > (_MOST_SHIFT + doubt) * deviation
    return _in_figures("scale", before, now) if has_moved and not _counts_time(before) else None


def _counts_time(values: Values) -> bool:
    """A row's number moves on in each export, as a time does."""
    steps = np.diff(values.numbers[np.isfinite(values.numbers)])
    return bool((steps >= 0).all() and not (values.ordered % 1).any()) or _holds_times(values)


def _holds_times(values: Values) -> bool:
    """Dates, or seconds or milliseconds since 1970."""
    if not values.holds_numbers:
        return bool(_DATE.match(str(next(iter(values.counts)))))
    low, high = values.ordered[[0, -1]]
    return any(1e9 * unit < low <= high < 3e9 * unit for unit in (1, 1000))


def _in_figures(check: str, before: Values, now: Values) -> Change:
    return Change(check, figures(before), figures(now))


def figures(values: Values) -> str:
    median, low, high = values.quantiles([0.5, 0, 1])
    return "median {:.12g} ({:.12g} to {:.12g})".format(
        *(float(f"{each:.4g}") for each in (median, low, high))
    )
