"""A loss curve of any length in a few numbers, and what can be said about its shape."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

WILD = 0.2
"""A classifier whose loss has more noise than this can be accurate, however high that loss is."""

_MOST_LEVELS, _MOST_RECENT = 32, 8
_ROUNDING = 1e-12
# The size of a second difference of independent normal values, in standard deviations.
_MEDIAN_BEND, _MEAN_BEND = 0.6745 * math.sqrt(6), 0.7979 * math.sqrt(6)


@dataclass(frozen=True)
class Trend:
    """All in natural logarithms of the loss, so 0.01 is 1% whatever its scale."""

    fall: float
    """From the start to now. Negative if the loss has risen."""
    error: float
    """The standard error of `fall`."""
    noise: float
    """The scatter of one level around the curve."""
    early_fall: float
    late_fall: float
    """Over the first half, and over the second."""
    end: float

    @property
    def is_steady(self) -> bool:
        """Falling about as fast as it did at first, and so far from converging."""
        return self.late_fall - 2 * self.error > 0.6 * self.early_fall > 0

    @property
    def is_falling_evenly(self) -> bool:
        """Clearly falling in both halves, if not quite as fast in the second."""
        return self.early_fall > 2 * self.error and self.late_fall > 0.3 * self.early_fall

    @property
    def is_speeding_up(self) -> bool:
        return self.late_fall - 2 * self.error > 1.5 * max(self.early_fall, 0)


class Curve:
    """Up to 32 levels, each the mean logarithm of `width` values. When they fill up, pairs merge."""

    __slots__ = ("_count", "_sum", "crossed_zero", "last", "levels", "recent", "sign", "width")

    def __init__(self, state: Mapping[str, Any] | None = None) -> None:
        state = state or {}
        self.levels: list[float] = list(state.get("levels", ()))
        self.width = int(state.get("width", 1))
        self.sign = int(state.get("sign", 0))
        self.crossed_zero = bool(state.get("crossed_zero"))
        self.last: float | None = state.get("last")
        self.recent: deque[float] = deque(state.get("recent", ()), _MOST_RECENT)
        """The sizes of the last values, which a level would blur."""
        self._count = int(state.get("_count", 0))
        self._sum: float = state.get("_sum", 0.0)

    @property
    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"recent": list(self.recent)}

    @property
    def outline(self) -> dict[str, Any]:
        """Enough of `state` to compare another curve with."""
        return {"levels": [round(level, 3) for level in self.levels], "width": self.width, "sign": self.sign}

    def __len__(self) -> int:
        return len(self.levels) * self.width + self._count

    def add(self, value: float) -> bool:
        """Whether the value completed a level, so that the trend may have changed."""
        if not math.isfinite(value):
            return False
        self.last, size = value, value * self.sign
        if size <= 0:
            # Some bars show 0 until the first batch is done.
            if value == 0 and not self.sign:
                return False
            if self.sign:
                self.crossed_zero = True
                return False
            self.sign, size = (1 if value > 0 else -1), abs(value)
        self.recent.append(size)
        self._sum += math.log(size)
        self._count += 1
        if self._count < self.width:
            return False
        self.levels.append(self.sign * self._sum / self.width)
        self._sum, self._count = 0.0, 0
        if len(self.levels) == _MOST_LEVELS:
            self.levels = [(a + b) / 2 for a, b in zip(self.levels[::2], self.levels[1::2], strict=True)]
            self.width *= 2
        return True

    def value_at(self, level: float) -> float:
        return self.sign * math.exp(min(self.sign * level, 700))

    def trend(self) -> Trend | None:
        """None while there is too little to go by, or if a ratio of two losses means nothing."""
        levels, count = self.levels, len(self.levels)
        if count < 4 or self.crossed_zero:
            return None
        # Taken between levels and not between values, since a running mean hides its noise from those.
        bends = [abs(a - 2 * b + c) for a, b, c in zip(levels, levels[1:], levels[2:], strict=False)]
        noise = median(bends) / _MEDIAN_BEND
        quarter = count // 4
        start, end = fmean(levels[:quarter]), fmean(levels[-quarter:])
        middle = fmean(levels[(count - quarter) // 2 : (count + quarter + 1) // 2])
        stretch = (count - 1) / (count - quarter)
        # A mean over the first quarter would hide a fall that was over at once.
        fall = max((start - end) * stretch, levels[0] - end - 3 * noise)
        # The median overlooks spikes, which move a mean all the same.
        error = max(noise, fmean(bends) / _MEAN_BEND) * math.sqrt(2 / quarter) * stretch
        return Trend(fall, max(error, _ROUNDING), noise, start - middle, middle - end, end)
