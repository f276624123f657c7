"""What rules may know about the host whose log they are reading."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipelines.rules.evaluation.curve import Curve
from pipelines.rules.parsing import Place
from pipelines.rules.settings import EPOCHS_NAMES, STEPS_NAMES, Settings


@dataclass(frozen=True)
class Schedule:
    """What the hyperparameters say about the job's length and its rate."""

    epochs: float | None = None
    steps: float | None = None
    warmup_epochs: float = 0
    warmup_steps: float = 0
    warmup_share: float = 0
    rate: float | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Schedule":
        def number(*names: str) -> float | None:
            value = settings.number(settings.usual_name(names))
            return value if value and value > 0 else None

        return cls(
            epochs=number(*EPOCHS_NAMES),
            steps=number(*STEPS_NAMES),
            warmup_epochs=number("warmupepochs", "lrwarmupepochs") or 0,
            warmup_steps=number("warmupsteps", "numwarmupsteps", "lrwarmupsteps", "warmupiters") or 0,
            warmup_share=number("warmupratio", "warmupproportion") or 0,
            rate=settings.number(settings.learning_rate_name()),
        )


class Host:
    """One host's place in its log and the rules' memories of it, all held in `state`."""

    def __init__(self, schedule: Schedule, state: Mapping[str, Any] | None = None) -> None:
        state = state or {}
        self.schedule = schedule
        self.place: Place = state.get("place", {})
        self.memories: dict[str, dict[str, Any]] = state.get("memories", {})
        self.values = int(state.get("values", 0))
        """How many losses of any kind it has printed: a job that prints another is still alive."""
        self.curves = {series: Curve(curve) for series, curve in state.get("curves", {}).items()}
        """By series. Hosts train one model, so only the first to print a loss has these."""

    @property
    def state(self) -> dict[str, Any]:
        return {
            "place": self.place,
            "memories": {name: memory for name, memory in self.memories.items() if memory},
            "values": self.values,
            "curves": {series: curve.state for series, curve in self.curves.items()},
        }

    def share_done(self) -> float | None:
        """How much of the job is behind it, if the log and the hyperparameters say."""
        place = self.place
        if "epoch" in place:
            done, total = place["epoch"], place.get("epochs") or self.schedule.epochs
            if total and done <= total:
                return float(self._epochs_finished(done) / total)
            # A total in the log may be the steps of one epoch.
            total = self.schedule.steps
        else:
            total = self.schedule.steps or (None if self.schedule.epochs else place.get("steps"))
        if total and "step" in place and place["step"] <= total:
            return float(place["step"] / total)
        return None

    def _epochs_finished(self, epoch: float) -> float:
        """A log with a value for each batch says `Epoch 1/2` long before half of the job is done."""
        place = self.place
        if epoch % 1 or max(map(len, self.curves.values()), default=0) <= epoch + 1:
            return epoch
        within = place.get("step", 0) / (place.get("steps") or math.inf)
        return max(epoch - 1, 0) + (within if within <= 1 else 0)

    def is_warming_up(self) -> bool:
        """True until twice the declared warm-up has passed, since the loss needs time at the full rate."""
        schedule = self.schedule
        return (
            self.place.get("epoch", 0) < 2 * schedule.warmup_epochs
            or self.place.get("step", self.values) < 2 * schedule.warmup_steps
            or (self.share_done() or 0) < 2 * schedule.warmup_share
        )
