"""The rule that stops a search's trial when it cannot catch up with the best attempt so far."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from pipelines.rules.evaluation.curve import Curve
from pipelines.rules.evaluation.host import Host
from pipelines.rules.parsing import Wanted
from pipelines.rules.rule import Finding, Memory, Rule

_AFTER, _TOO_LATE = 0.2, 0.8
_FEWEST_LEVELS = 3
# A loss that sits on a plateau may fall again, and make up a small gap.
_CLEARLY = 0.05


class FellBehind(Rule):
    """Every loss trails the leader's at the same point, and at its pace would not reach the leader's end.

    `leader` has the state of each of its curves, by series. The two jobs differ only in their rate, so they
    print equally many values.
    """

    def __init__(self, leader: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__(stop=True)
        self._leader = {series: Curve(state) for series, state in leader.items()}

    def subscribe(self, wanted: Wanted) -> list[str]:
        return [f"level:{series}" for series in self._leader]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        if host.is_warming_up() or host.place.get("in_warm_up") or host.place.get("need_not_fall"):
            return None
        outlook = {name: _outlook(host.curves.get(name), best) for name, best in self._leader.items()}
        if None in outlook.values():
            return None
        best = self._leader[series]
        name, end = series.removeprefix("metric:").replace("_", " "), best.value_at(best.levels[-1])
        detail = f"{name} is {value:.4g}, and is not on course for the best attempt's {end:.4g}"
        return self.finding(detail, result=outlook)


def _outlook(curve: Curve | None, leader: Curve) -> float | None:
    """Where the curve may yet get to, if that is hopeless. None while it has a chance."""
    if curve is None or len(curve.levels) < _FEWEST_LEVELS or curve.crossed_zero or curve.sign != leader.sign:
        return None
    done, total = len(curve.levels) * curve.width, len(leader.levels) * leader.width
    if not _AFTER * total <= done <= _TOO_LATE * total:
        return None
    third = len(curve.levels) // 3
    now, before = (fmean(curve.levels[::-1][n * third : (n + 1) * third]) for n in range(2))
    stretch = third * curve.width
    pace = max(before - now, 0) / stretch
    outlook = now - pace * (total - done + stretch / 2)

    leader_then = fmean(leader.levels[(done - stretch) // leader.width : (done - 1) // leader.width + 1])
    leader_end = fmean(leader.levels[-max(len(leader.levels) // 8, 1) :])
    error = trend.error if (trend := curve.trend()) else 0
    is_hopeless = now - error > leader_then and outlook - error > leader_end + _CLEARLY
    return float(f"{curve.value_at(outlook):.6g}") if is_hopeless else None
