"""Rules that users define for themselves."""

from collections.abc import Sequence
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.evaluation.host import Host
from pipelines.rules.parsing import Wanted, plain_text
from pipelines.rules.repairs.repair import Repair
from pipelines.rules.rule import Finding, Memory, Rule, quoted
from pipelines.rules.source import Source
from pipelines.rules.validation import expression, is_finite, whole


class Threshold(Rule):
    """A value is `above` or `below` a bound, `patience` times in a row. NaN is outside any bound.

    The first `after` values are let pass.
    """

    def __init__(
        self,
        metric: str | None = None,
        *,
        pattern: str | None = None,
        above: float | None = None,
        below: float | None = None,
        after: int = 0,
        patience: int = 1,
        repair: Repair | Sequence[Repair] = (),
        stop: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(repair, stop=stop, name=name)
        if metric is None and pattern is None:
            raise InvalidTemplate(
                f'{self.name}: give a metric or a pattern, as in Threshold("accuracy", below=0.5).'
            )
        self.sources = (Source(self.name, "the value", metric, pattern),)
        if above is None and below is None:
            raise InvalidTemplate(
                f"{self.name}: give above, below or both. To match text alone, use LogPattern."
            )
        for side, bound in (("above", above), ("below", below)):
            if bound is not None and not is_finite(bound):
                raise InvalidTemplate(f"{self.name}: {side} is {bound!r}. It must be a finite number.")
        if above is not None and below is not None and below > above:
            raise InvalidTemplate(
                f"{self.name}: every value is above {above} or below {below}, so it would always fire. "
                "Swap them."
            )
        self.above, self.below = above, below
        self.after = whole(self.name, "after", after, at_least=0)
        self.patience = whole(self.name, "patience", patience)

    def arguments(self) -> dict[str, Any]:
        own = {"above": self.above, "below": self.below, "after": self.after, "patience": self.patience}
        return super().arguments() | own | self.sources[0].arguments()

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        count = memory["count"] = memory.get("count", 0) + 1
        if self.above is not None and not value <= self.above:
            bound = f"at most {self.above:g}"
        elif self.below is not None and not value >= self.below:
            bound = f"at least {self.below:g}"
        else:
            bound = ""
        outside = memory["outside"] = memory.get("outside", 0) + 1 if bound and count > self.after else 0
        if outside < self.patience:
            return None
        return self.finding(f"{self.sources[0].label} was {value:.6g}, and should be {bound}")


class LogPattern(Rule):
    """A host has printed `times` lines that match a regular expression."""

    def __init__(
        self,
        pattern: str,
        *,
        times: int = 1,
        repair: Repair | Sequence[Repair] = (),
        stop: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(repair, stop=stop, name=name)
        self.pattern = expression(self.name, pattern, needs_group=False)
        self.times = whole(self.name, "times", times)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"pattern": self.pattern.pattern, "times": self.times}

    def subscribe(self, wanted: Wanted) -> list[str]:
        series = f"match:{self.pattern.pattern}"
        wanted.patterns[series] = self.pattern
        return [series]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        memory["count"] = memory.get("count", 0) + 1
        if memory["count"] < self.times:
            return None
        return self.finding(f"the log says: {quoted(plain_text(line.decode(errors='replace')))}")
