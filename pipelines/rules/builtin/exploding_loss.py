"""The rule for a job that has diverged."""

import math
from collections.abc import Sequence
from typing import Any

from pipelines.rules.builtin import nan_messages
from pipelines.rules.evaluation.collapse import has_collapsed, is_back_at_chance
from pipelines.rules.evaluation.curve import Curve
from pipelines.rules.evaluation.growth import (
    began_blown_up,
    has_blown_up,
    has_ended_high,
    has_stayed_high,
)
from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.parsing import Wanted, plain_text
from pipelines.rules.repairs.repair import Repair
from pipelines.rules.rule import Finding, Memory, Rule
from pipelines.rules.source import Source

_NEAR_OVERFLOW = 1e30
_STILL_LEARNED = 0.2
# Mixed precision overflows now and then by design, and many times in a row while its scale settles.
_BAD_GRADIENTS_IN_A_ROW = 25
_BAD_GRADIENTS_WITH_ZERO_LOSS = 3
_BAD_VALIDATIONS_IN_A_ROW = 3


class ExplodingLoss(Rule):
    """A loss is NaN or infinite, or has blown up or collapsed. This rule always stops the job.

    It also fires on a loss that ends ten times as high as it began, on one that is far above chance from its
    first line at a very high rate, and on a last message that the loss, weights or predictions are not
    finite. It lets pass a spike, a large loss that falls, a skipped batch and an error about NaN in the data.
    """

    def __init__(
        self,
        repair: Repair | Sequence[Repair] = (),
        *,
        metric: str | None = None,
        pattern: str | None = None,
        stop: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(repair, stop=stop, name=name)
        self._loss = Source(self.name, "loss", metric, pattern)
        self.sources, self.loss_series = (self._loss,), (self._loss.series,)

    @property
    def stops(self) -> bool:
        return True

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | self._loss.arguments()

    def subscribe(self, wanted: Wanted) -> list[str]:
        if self._loss.series != "loss":
            return [self._loss.series]
        wanted.clues += nan_messages.CLUES
        losses = ["loss", "peer_loss", "other_loss", "mean_loss", "new_loss", "validation_loss"]
        return [*losses, "grad_norm", "text"]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        if series == self._loss.series:
            memory["count"] = memory.get("count", 0) + 1
            if abs(value) < memory.get("usual", 0):
                memory["last"], memory["calm"] = value, True
                return None
            # Lightning 1 shows NaN until its first optimizer step.
            if "first" not in memory and b", loss=nan, v_num" in line and not host.place.get("epoch"):
                memory["only_nan"] = True
                return None
            detail = self._unusual_loss(value, memory, host)
        elif series == "grad_norm":
            detail = _gradient(value, memory)
        elif series == "validation_loss":
            detail = _validation(value, memory)
        elif series == "mean_loss":
            memory["mean"] = value if math.isfinite(value) else None
            detail = None if math.isfinite(value) else f"the mean loss of the whole job was {value}"
        elif series == "text":
            nan_messages.note(plain_text(line.decode(errors="replace")), memory, host)
            detail = None
        elif series == "new_loss":
            memory.clear()
            detail = None
        else:
            whose = "another process's loss" if series == "peer_loss" else "one of the losses"
            detail = None if math.isfinite(value) else f"{whose} was {value} at {_when(memory, host)}"
        return self.finding(detail, rate="high") if detail else None

    def check_host(self, job: JobFacts, memory: Memory, host: Host) -> Finding | None:
        if message := nan_messages.in_the_log(job, memory, host):
            return self.finding(message, rate="high")
        if not job.has_completed:
            return None
        if detail := self._ended_not_finite(memory) or self._ended_high(memory, host):
            return self.finding(detail, rate="high")
        return None if host.place.get("need_not_fall") else self._collapse(memory, host)

    def check_job(self, job: JobFacts) -> Finding | None:
        message = nan_messages.in_the_failure_reason(job)
        return self.finding(message, rate="high") if message else None

    def _ended_not_finite(self, memory: Memory) -> str | None:
        if memory.get("only_nan") and "first" not in memory:
            return f"{self._loss.label} was nan throughout"
        if memory.get("bad_validations"):
            if memory.get("was_finite"):
                return "the last validation loss was not finite"
            return "the validation loss was never finite. Check that the validation set has rows"
        # Hugging Face's Trainer counts a NaN loss as 0.
        if memory.get("bad_gradients") and memory.get("last") == 0 and "first" in memory:
            return "the last loss was 0 and its gradient not finite"
        if memory.get("mean") == 0 and "first" not in memory and not memory.get("was_finite"):
            return "the mean loss of the whole job was 0, which is how Trainer reports NaN"
        return None

    def _ended_high(self, memory: Memory, host: Host) -> str | None:
        curve, held_out = host.curves.get(self._loss.series), self._validation_curve(host)
        must_fall = curve and not host.place.get("need_not_fall")
        if has_ended_high(memory) or (curve and must_fall and has_stayed_high(curve)):
            return self._growth(memory, host)
        if must_fall and began_blown_up(memory, is_transformer=bool(host.place.get("trainer"))):
            return f"{self._loss.label} was {memory['first']:.4g} in its first line, and stayed high"
        if "count" not in memory and held_out and has_stayed_high(held_out):
            first = held_out.value_at(held_out.levels[0])
            return f"validation loss grew from {first:.4g} to {held_out.last:.4g}"
        return None

    def _collapse(self, memory: Memory, host: Host) -> Finding | None:
        curve, held_out = host.curves.get(self._loss.series), self._validation_curve(host)
        if curve and has_collapsed(curve) and has_collapsed(host.curves.get("validation_loss") or curve):
            # A model that has kept some of what it learned may still be the best to be had.
            is_better = curve.levels[-1] < curve.levels[0] - _STILL_LEARNED
            return self.finding(_fall_and_rise(self._loss.label, curve), rate="high", is_suspicion=is_better)
        if not is_back_at_chance(curve, held_out, memory.get("count", 0) - memory.get("validated_at", 0)):
            return None
        label, shown = ("validation loss", held_out) if held_out else (self._loss.label, curve)
        return self.finding(_fall_and_rise(label, shown), rate="high") if shown else None

    def _validation_curve(self, host: Host) -> Curve | None:
        return host.curves.get("validation_loss") if self._loss.series == "loss" else None

    def _unusual_loss(self, loss: float, memory: Memory, host: Host) -> str | None:
        label = self._loss.label
        if not math.isfinite(loss):
            return f"{label} was {loss} at {_when(memory, host)}"
        if loss > _NEAR_OVERFLOW:
            return f"{label} was {loss:.4g} at {_when(memory, host)}"
        # Some bars show 0 until the first batch is done.
        if "first" not in memory and loss:
            memory.update(first=loss, usual=max(abs(loss), 1), last=loss)
            memory["first_rate"] = max(host.place.get("rate", 0), host.schedule.rate or 0)
        where = [host.place.get("epoch"), host.place.get("step")]
        before, memory["where"] = memory.get("where", [None, None]), where
        # A bar redraws one value many times, and every process reports the same bad batch.
        is_new = loss != memory.get("last") and not (
            memory.get("high") and where[1] is not None and where == before
        )
        blown_up = loss > 0 and is_new and has_blown_up(loss, memory, opens_an_epoch=where[0] != before[0])
        memory["last"] = loss
        return self._growth(memory, host) if blown_up else None

    def _growth(self, memory: Memory, host: Host) -> str:
        first, last = memory["first"], memory["last"]
        return f"{self._loss.label} grew from {first:.4g} to {last:.4g} by {_when(memory, host)}"


def _when(memory: Memory, host: Host) -> str:
    counters = [f"{name} {host.place[name]:.10g}" for name in ("epoch", "step") if name in host.place]
    return ", ".join(counters) or f"step {memory.get('count', 1)}"


def _gradient(norm: float, memory: Memory) -> str | None:
    bad = memory["bad_gradients"] = 0 if math.isfinite(norm) else memory.get("bad_gradients", 0) + 1
    # Hugging Face's Trainer prints a NaN loss as 0.0, so only the gradient gives it away.
    if bad >= (_BAD_GRADIENTS_WITH_ZERO_LOSS if memory.get("last") == 0 else _BAD_GRADIENTS_IN_A_ROW):
        return f"the gradient norm was {norm} {bad} times in a row"
    return None


def _validation(loss: float, memory: Memory) -> str | None:
    """Beside a sound training loss, one that is not finite may pass, and counts only if it is the last."""
    bad = memory["bad_validations"] = 0 if math.isfinite(loss) else memory.get("bad_validations", 0) + 1
    memory["validated_at"] = memory.get("count", 0)
    if not bad:
        memory["was_finite"] = True
    elif memory.get("last") == 0:
        # Hugging Face's Trainer prints a NaN training loss as 0.0, but not a NaN validation loss.
        return f"the loss was 0 and the validation loss {loss}"
    elif "count" not in memory and (bad >= _BAD_VALIDATIONS_IN_A_ROW or memory.get("was_finite")):
        return f"validation loss was {loss}, and the log has no training loss"
    return None


def _fall_and_rise(label: str, curve: Curve) -> str:
    return f"{label} fell to {curve.value_at(min(curve.levels)):.4g} and went back to {curve.last:.4g}"
