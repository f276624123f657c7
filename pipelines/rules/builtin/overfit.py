"""The rule for a model that is learning its training data by heart."""

import math
from collections.abc import Sequence
from typing import Any

from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.repairs.repair import Repair
from pipelines.rules.rule import Finding, Memory, Rule
from pipelines.rules.source import Source
from pipelines.rules.validation import positive, whole


class Overfit(Rule):
    """The validation loss has been `ratio` above its best for `patience` evaluations in a row, while the
    training loss has gone on falling. A gap between the two is no fault by itself.
    """

    def __init__(
        self,
        repair: Repair | Sequence[Repair] = (),
        *,
        ratio: float = 0.1,
        patience: int = 5,
        metric: str | None = None,
        pattern: str | None = None,
        validation_metric: str | None = None,
        validation_pattern: str | None = None,
        stop: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(repair, stop=stop, name=name)
        self.ratio = positive(self.name, "ratio", ratio)
        self.patience = whole(self.name, "patience", patience)
        self._training = Source(self.name, "loss", metric, pattern)
        self._validation = Source(self.name, "validation_loss", validation_metric, validation_pattern)
        self.sources = (self._training, self._validation)
        self.loss_series = (self._training.series, self._validation.series)

    def arguments(self) -> dict[str, Any]:
        own = {"ratio": self.ratio, "patience": self.patience}
        return (
            super().arguments() | own | self._training.arguments() | self._validation.arguments("validation_")
        )

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        if not abs(value) < 1e100:
            return None
        if series == self._validation.series:
            # A progress bar repeats the last evaluation until there is another.
            if value != memory.get("shown"):
                memory["shown"] = value
                _include(memory, "validation", value)
            return None
        # An evaluation may print a loss for each batch, so it is over only when training goes on.
        finding = self._evaluate(memory) if "validation" in memory else None
        _include(memory, "training", value)
        return finding

    def check_host(self, job: JobFacts, memory: Memory, host: Host) -> Finding | None:
        return self._evaluate(memory) if job.has_completed and "validation" in memory else None

    def _evaluate(self, memory: Memory) -> Finding | None:
        validation = memory.pop("validation")[0]
        if "training" not in memory:
            return None
        training = memory.pop("training")[0]
        # The best is a mean of two, so that one lucky evaluation does not set the bar.
        smoothed = (validation + memory.get("previous", validation)) / 2
        memory["previous"] = validation
        if smoothed < memory.get("best", math.inf):
            memory.update(best=smoothed, training_then=training)
        best, then = memory["best"], memory["training_then"]
        is_worse = validation > best + self.ratio * abs(best) and training < min(then, validation)
        worse = memory["worse"] = memory.get("worse", 0) + 1 if is_worse else 0
        if worse < self.patience:
            return None
        return self.finding(
            f"validation loss rose from {best:.4g} to {validation:.4g} "
            f"while training loss fell from {then:.4g} to {training:.4g}"
        )


def _include(memory: Memory, key: str, value: float) -> None:
    mean, count = memory.get(key, (0, 0))
    memory[key] = [mean + (value - mean) / (count + 1), count + 1]
