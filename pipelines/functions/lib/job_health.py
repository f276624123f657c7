"""Until when a job's log shows it healthy. Trouble starts well before a rule is sure enough to fire."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pipelines.functions.lib.timed_log import Entry
from pipelines.rules.evaluation.curve import Curve
from pipelines.rules.evaluation.host import Host

_SMOOTHING = 0.2
# A loss is high once it has given back this share of its fall, or is this many times its best above that.
_GIVEN_BACK, _TIMES_THE_BEST, _NOISE = 0.25, 2, 0.05
_MOST_MARKS, _MOST_RATES = 1000, 18
_SERIES, _NO_VALUE = ("loss", "validation_loss"), ("new_loss", "text")


class Mark(NamedTuple):
    """A healthy line."""

    at: int
    rate: float | None
    done: float | None


@dataclass
class Health:
    """All of it is JSON."""

    curves: dict[str, Any] = field(default_factory=dict)
    """Up to the last healthy loss, with those of the jobs that this one goes on from."""
    first: float | None = None
    level: float | None = None
    best: float | None = None
    began: int | None = None
    """When this job printed its first loss."""
    count: int = 0
    """Of this job's healthy losses."""
    is_troubled: bool = False
    marks: list[Any] = field(default_factory=list)

    @property
    def sound_until(self) -> int:
        """Weights from before a healthy loss were sound."""
        return int(self.marks[-1][0]) if self.marks else 0

    @property
    def losses(self) -> int:
        return len(Curve(self.curves.get("loss")))

    @property
    def has_learned(self) -> bool:
        first, best = self.first, self.best
        return first is not None and best is not None and best < first - _NOISE * abs(first)

    def mark_at(self, moment: float) -> Mark:
        earlier = [each for each in self.marks if each[0] <= moment]
        return Mark(*(earlier[-1] if earlier else self.marks[0] if self.marks else (0, None, None)))

    def rates_before(self, moment: float) -> list[list[float]]:
        """Pairs of `done` and the rate there, in order. The longer before `moment`, the sparser."""
        first_at = {done: rate for at, rate, done in self.marks[::-1] if at <= moment and rate and done}
        pairs = sorted(first_at.items(), reverse=True)
        kept = {min(round(1.5**n) - 1, len(pairs) - 1) for n in range(_MOST_RATES)} if pairs else set()
        return [[round(pairs[n][0], 6), pairs[n][1]] for n in sorted(kept, reverse=True)]

    def read(self, entries: Iterable[Entry], host: Host) -> None:
        """`host` has the place that the entries move along."""
        host.curves = {series: Curve(state) for series, state in self.curves.items()}
        unconfirmed: list[tuple[str, float]] = []
        for entry in entries:
            if any(series == "new_loss" for series, _ in entry.values):
                self.first = self.level = self.best = None
                host.curves.pop("loss", None)
                unconfirmed.clear()
            unconfirmed += [each for each in entry.values if each[0] in _SERIES]
            if self._is_healthy(entry, host.place):
                self.marks.append([entry.at, host.place.get("rate"), host.share_done()])
            if not self.is_troubled:
                for series, value in unconfirmed:
                    host.curves.setdefault(series, Curve()).add(value)
                unconfirmed.clear()
        self.curves = {series: curve.state for series, curve in host.curves.items()}
        while len(self.marks) > _MOST_MARKS:  # The older, the sparser.
            self.marks[: _MOST_MARKS // 2] = self.marks[: _MOST_MARKS // 2 : 2]

    def _is_healthy(self, entry: Entry, place: Mapping[str, Any]) -> bool:
        losses = [value for series, value in entry.values if series == "loss"]
        self.began = self.began or (entry.at if losses else None)
        # Trainer leaves a NaN out of its mean loss, so only the gradient's norm shows it.
        if any(not math.isfinite(value) for series, value in entry.values if series not in _NO_VALUE):
            self.is_troubled = True
            return False
        if not losses or not (loss := losses[-1]):
            return False
        first = self.first = losses[0] if self.first is None else self.first
        best = loss if self.best is None else self.best
        margin = max(min(_GIVEN_BACK * (first - best), _TIMES_THE_BEST * abs(best)), _NOISE * abs(best))
        self.is_troubled = loss > best + margin and not place.get("need_not_fall")
        if not self.is_troubled:
            self.level = loss if self.level is None else self.level + _SMOOTHING * (loss - self.level)
            self.best, self.count = min(best, self.level), self.count + len(losses)
        return not self.is_troubled
