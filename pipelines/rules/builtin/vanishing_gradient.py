"""The rule for a network that no gradient gets through."""

import math
from collections.abc import Sequence
from typing import Any

from pipelines.rules.evaluation.host import Host
from pipelines.rules.parsing import Wanted
from pipelines.rules.repairs.repair import Repair
from pipelines.rules.rule import Finding, Memory, Rule
from pipelines.rules.source import Source
from pipelines.rules.validation import positive, whole

_CONVERGED_AT = 0.25


class VanishingGradient(Rule):
    """The logged gradient norm is under `threshold`, `patience` times in a row.

    The gradient also vanishes at a minimum, so a loss down to a quarter of its first value is exempt.
    """

    def __init__(
        self,
        repair: Repair | Sequence[Repair] = (),
        *,
        threshold: float = 1e-7,
        patience: int = 5,
        metric: str | None = None,
        pattern: str | None = None,
        stop: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(repair, stop=stop, name=name)
        self.threshold = positive(self.name, "threshold", threshold)
        self.patience = whole(self.name, "patience", patience)
        self.sources = (Source(self.name, "grad_norm", metric, pattern),)

    def arguments(self) -> dict[str, Any]:
        own = {"threshold": self.threshold, "patience": self.patience}
        return super().arguments() | own | self.sources[0].arguments()

    def subscribe(self, wanted: Wanted) -> list[str]:
        return [self.sources[0].series, "loss"]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        if series == "loss":
            if math.isfinite(value):
                memory["converged"] = value < _CONVERGED_AT * abs(memory.setdefault("first", value))
            return None
        small = memory["small"] = memory.get("small", 0) + 1 if abs(value) < self.threshold else 0
        if small < self.patience or memory.get("converged"):
            return None
        return self.finding(
            f"the gradient norm was under {self.threshold:g} {small} times in a row, and last {value:.3g}"
        )
