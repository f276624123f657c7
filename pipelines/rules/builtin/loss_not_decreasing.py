"""The rule for a job that never learns."""

import math
from collections.abc import Sequence
from typing import Any

from pipelines.rules.evaluation.curve import WILD, Curve, Trend
from pipelines.rules.evaluation.diagnosis import (
    NEGLIGIBLE_LOSS,
    evidence_of,
    fall_of,
    room_to_improve,
    validation_trend,
)
from pipelines.rules.evaluation.held_out_score import has_never_moved, is_at_chance, main_score
from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.parsing import Wanted
from pipelines.rules.repairs.repair import Repair
from pipelines.rules.rule import Finding, Memory, Rule
from pipelines.rules.source import Source
from pipelines.rules.validation import positive, whole

_FEWEST_VALUES = 5
# A finished job with fewer values than this is held to a smaller fall, in proportion.
_VALUES_OF_A_FULL_JOB = 20
# When the job's length is unknown: how long to wait, and how much of it is then taken to be done.
_EPOCHS_TO_WAIT, _ASSUMED_SHARE = 25, 0.05
# This much of `min_decrease` is enough for a curve that has levelled off: fine-tuning gains little.
_LEVELLED_OFF = 0.1
_RISEN = 0.2
_FALSE_START = math.log(5)
# Two or three losses start later than the job, and so show less of its fall.
_UNFINISHED, _UNFINISHED_IN_FEW = 0.18, 0.4
_SMOOTH, _GAP = 0.1, 1.4


class LossNotDecreasing(Rule):
    """The loss has never really fallen. One that fell and then levelled off is healthy.

    It waits for the share `after` of the job, or for `patience` values if the job's length is unknown.

    It also fires when a finished job's loss has risen. It lets pass a fall that noise could hide, a warm-up,
    a resumed job, a negligible loss, and adversarial and reinforcement learning.
    """

    def __init__(
        self,
        repair: Repair | Sequence[Repair] = (),
        *,
        min_decrease: float = 0.1,
        after: float = 0.2,
        patience: int = 500,
        metric: str | None = None,
        pattern: str | None = None,
        stop: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(repair, stop=stop, name=name)
        self.min_decrease = positive(self.name, "min_decrease", min_decrease, at_most=0.9)
        self.after = positive(self.name, "after", after, at_most=1)
        self.patience = whole(self.name, "patience", patience, at_least=_FEWEST_VALUES)
        self._loss = Source(self.name, "loss", metric, pattern)
        self.sources, self.loss_series = (self._loss,), (self._loss.series,)
        self._enough = -math.log(1 - self.min_decrease)

    def arguments(self) -> dict[str, Any]:
        own = {"min_decrease": self.min_decrease, "after": self.after, "patience": self.patience}
        return super().arguments() | own | self._loss.arguments()

    def subscribe(self, wanted: Wanted) -> list[str]:
        return [f"level:{self._loss.series}"]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        curve, place = host.curves[self._loss.series], host.place
        if len(curve) == 1:
            memory.clear()
            memory.update({name: place[name] for name in ("epoch", "step") if name in place})
        rate_is_rising = place.get("rate", 0) > memory.get("rate", math.inf)
        if "rate" in place:
            memory["rate"] = place["rate"]
        if memory.get("learned") or not (trend := curve.trend()):
            return None
        memory["learned"] = trend.fall > self._enough + 4 * trend.error
        if memory["learned"] or rate_is_rising or host.is_warming_up() or trend.is_speeding_up:
            return None
        share = host.share_done()
        if share is not None:
            is_due = share >= self.after
        elif "epoch" in memory:
            is_due = place["epoch"] - memory["epoch"] >= min(_EPOCHS_TO_WAIT, self.patience)
        else:
            is_due = len(curve) >= self.patience
        return self._verdict(curve, trend, share, memory, host) if is_due else None

    def check_host(self, job: JobFacts, memory: Memory, host: Host) -> Finding | None:
        curve = host.curves.get(self._loss.series)
        if job.has_completed and not curve and self._loss.series == "loss":
            return self._validation_alone(host)
        if not job.has_completed or not curve or not (trend := curve.trend()):
            return None
        if memory.get("learned"):
            return None
        return self._verdict(
            curve, trend, min(1, len(curve) / _VALUES_OF_A_FULL_JOB), memory, host, ended=True
        )

    def suspect(self, host: Host) -> Finding | None:
        """A score at chance, or a fall that is slight or unfinished: too little for the rule to fire on."""
        if (score := main_score(host.place)) and (is_at_chance(host.place) or has_never_moved(host.place)):
            return self.finding(f"{score[0].replace('_', ' ')} is stuck at {score[1]:.4g}")
        own, held_out = host.curves.get(self._loss.series), host.curves.get("validation_loss")
        curve, label = (own, self._loss.label) if own else (held_out, "validation loss")
        fall = fall_of(curve)
        # A share of mistakes may be as low as it will get after one round, but it may also be that of a guess.
        must_fall = not host.place.get("need_not_fall") or "err" in host.place.get("name", "")
        if not curve or fall is None or not must_fall:
            return None
        first, last = curve.value_at(curve.levels[0]), curve.value_at(curve.levels[-1])
        if _has_resumed(curve, host.memories[self.name], host):
            return None
        trend, span = curve.trend(), f"from {first:.4g} to {last:.4g}"
        is_unclear = trend is not None and fall < min(2 * trend.error, 3 * self._enough)
        # A regression's loss may be small from the start. One that has converged still moves a little.
        may_have_converged = abs(last) < NEGLIGIBLE_LOSS and not (trend and first == last)
        if own and (fall < self._enough / 2 or is_unclear) and not may_have_converged:
            return self.finding(f"{label} hardly fell: {span}")
        if own and held_out and (held_out.last or 0) > _GAP * abs(last):
            return None  # A model that fits its own rows far better than others has not trained too little.
        if _is_unfinished(held_out if held_out and held_out.trend() else curve):
            return self.finding(f"{label} fell slowly, and may have further to go: {span}", rate="low")
        return None

    def _validation_alone(self, host: Host) -> Finding | None:
        """Boosters often print nothing else. A flat one may have converged, but not one that creeps down."""
        trend = validation_trend(host)
        if not trend or not _crawls(trend, self._enough):
            return None
        curve = host.curves["validation_loss"]
        if len(curve) < _VALUES_OF_A_FULL_JOB:
            return None
        return self._finding("is falling too slowly", curve, trend, evidence_of(host, "validation_loss"))

    def _verdict(
        self, curve: Curve, trend: Trend, share: float | None, memory: Memory, host: Host, ended: bool = False
    ) -> Finding | None:
        if (
            len(curve) < _FEWEST_VALUES
            or abs(curve.value_at(trend.end)) < NEGLIGIBLE_LOSS
            or (host.place.get("need_not_fall") and self._loss.series == "loss")
            or _has_resumed(curve, memory, host)
            or _falls_after_a_false_start(curve, memory, self._enough * (share or _ASSUMED_SHARE))
        ):
            return None
        fault = self._fault(trend, validation_trend(host), share, ended)
        evidence = evidence_of(host, self._loss.series) if fault else {}
        evidence["idle_loss"] = float(f"{curve.value_at(trend.end):.6g}")
        return self._finding(fault, curve, trend, evidence) if fault else None

    def _fault(self, trend: Trend, validation: Trend | None, share: float | None, ended: bool) -> str | None:
        """Each needs evidence that the job is not learning. Noise that could hide a fall acquits it."""
        expected = self._enough * (share or _ASSUMED_SHARE)
        if validation and validation.fall > expected + 2 * validation.error:
            return None
        at_most = trend.fall + 3 * trend.error
        if share and trend.is_steady and at_most < expected:
            return "is falling too slowly"
        if trend.fall > max(_LEVELLED_OFF * expected, 2 * trend.error):
            return None
        # A chance rise must not make up for the noise.
        if max(at_most, 3 * trend.error) < expected and trend.fall > -_RISEN:
            return "has not fallen"
        # The validation loss can show a crawl that the noise of single batches hides.
        if share and validation and _crawls(validation, expected):
            return "is falling too slowly"
        # A loss that rises or jumps early on often comes down later.
        return "has risen" if ended and at_most < 0 and trend.noise <= WILD else None

    def _finding(self, fault: str, curve: Curve, trend: Trend, evidence: dict[str, Any]) -> Finding:
        first, last = curve.value_at(curve.levels[0]), curve.value_at(trend.end)
        detail = f"{self._loss.label} {fault}: from {first:.6g} to {last:.6g} over {len(curve)} values"
        return self.finding(detail, **evidence)


def _is_unfinished(curve: Curve) -> bool:
    trend, room = curve.trend(), room_to_improve(curve)
    if trend is None:
        return room > _UNFINISHED_IN_FEW and abs(curve.last or 0) >= NEGLIGIBLE_LOSS
    return room > _UNFINISHED and trend.noise < _SMOOTH and trend.fall > 2 * trend.error


def _crawls(trend: Trend, expected: float) -> bool:
    return trend.is_steady and not trend.is_speeding_up and trend.fall < _LEVELLED_OFF * expected


def _has_resumed(curve: Curve, memory: Memory, host: Host) -> bool:
    """A job that starts from a checkpoint did its learning before this log began."""
    counter = "epoch" if "epoch" in memory else "step"
    if counter not in memory:
        return False
    spacing = (host.place[counter] - memory[counter]) / (len(curve) - 1)
    return bool(memory[counter] > 1 + 3 * spacing)


def _falls_after_a_false_start(curve: Curve, memory: Memory, expected: float) -> bool:
    """`running_loss / 100` is a hundredth of the truth when it is printed after the first batch."""
    first, second, *_ = curve.levels
    if memory.get("step", math.inf) > 1 or second - first < _FALSE_START / curve.width:
        return False
    rest = Curve(curve.state | {"levels": curve.levels[1:]}).trend()
    return rest is None or rest.fall > _LEVELLED_OFF * expected
