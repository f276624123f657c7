"""The rule for a job that has diverged."""

import math
import re
from collections.abc import Sequence
from typing import Any

from pipelines.rules.evaluation.growth import (
    began_blown_up,
    has_blown_up,
    has_collapsed,
    has_ended_high,
    has_stayed_high,
)
from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.parsing import Wanted, plain_text
from pipelines.rules.repairs.repair import Repair
from pipelines.rules.rule import Finding, Memory, Rule, quoted
from pipelines.rules.source import Source

_NEAR_OVERFLOW = 1e30
_STILL_LEARNED = 0.2
# Mixed precision overflows now and then by design, and many times in a row while its scale settles.
_BAD_GRADIENTS_IN_A_ROW = 25
_BAD_GRADIENTS_WITH_ZERO_LOSS = 3
_BAD_VALIDATIONS_IN_A_ROW = 3
_TRAINED = r"\b(?:loss(?:es)?|gradients?|probability tensor)\b"
_NOT_FINITE = r"\b(?:nan|inf|infinite|non-finite|not finite)\b"
# What libraries say when they give up on a diverged model, often without having printed its loss.
_GAVE_UP = re.compile(
    r"produced non-finite parameter|floating-point under-/overflow|nan ?loss ?during ?training"
    r"|loss became infinite|loss scale already at minimum|minimum loss scale reached|is non-finite, so it"
    r"|(?:training|model|loss) (?:has )?diverged[.! ]*$"
    r"|(?:found|detected|encountered) (?:nan|inf) in .{0,30}(?:loss|grad)"
    r"|(?:error|exception): .{0,30}(?:\bloss (?:is|was|became) (?:nan|inf|not finite)|\bnan loss|diverged)"
    rf"|error: .{{0,30}}(?:{_TRAINED}.{{0,40}}{_NOT_FINITE}|{_NOT_FINITE}.{{0,20}}{_TRAINED})"
    r"|error: (?:function '\w+backward\d*' returned nan|invalid value \(nan\) encountered)",
    re.IGNORECASE,
)
# After these the script saves its model and exits with 0, as Lightning's EarlyStopping does.
_ENDED_EARLY = re.compile(
    rf"(?:loss.{{0,20}}{_NOT_FINITE}|{_NOT_FINITE} loss).{{0,80}}(?:(?:ending|stopping) training|trainer to stop)",
    re.IGNORECASE,
)
# The prefilter goes by each clue's longest word, and "inf" is in every INFO line.
_CLUES = (
    *("finite", "overflow", "nan", "loss is", "loss was", "loss became", "minimum", "diverged"),
    *("found inf", "detected inf", "encountered inf"),
)


class ExplodingLoss(Rule):
    """The training loss is NaN or infinite, or has blown up. This rule always stops the job."""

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
        wanted.clues += _CLUES
        return ["loss", "peer_loss", "other_loss", "new_loss", "validation_loss", "grad_norm", "text"]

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
            detail = _validation(value, memory) if "count" in memory else _validation_alone(value, memory)
        elif series == "text":
            if _GAVE_UP.search(text := plain_text(line.decode(errors="replace"))):
                memory["gave_up"] = [quoted(text), host.values]
            if _ENDED_EARLY.search(text):
                memory["ended_early"] = quoted(text)
            detail = None
        elif series == "new_loss":
            memory.clear()
            detail = None
        else:
            whose = "another process's loss" if series == "peer_loss" else "one of the losses"
            detail = None if math.isfinite(value) else f"{whose} was {value} at {_when(memory, host)}"
        return self.finding(detail, rate="high") if detail else None

    def check_host(self, job: JobFacts, memory: Memory, host: Host) -> Finding | None:
        words, values_then = memory.get("gave_up", ("", None))
        if job.status == "Failed" and job.caught_up and values_then == host.values:
            return self.finding(words, rate="high")
        if "ended_early" in memory and job.status != "InProgress":
            return self.finding(memory["ended_early"], rate="high")
        if not job.has_completed:
            return None
        if memory.get("only_nan") and "first" not in memory:
            return self.finding(f"{self._loss.label} was nan throughout", rate="high")
        curve = host.curves.get(self._loss.series)
        if has_ended_high(memory) or (
            curve and not host.place.get("need_not_fall") and has_stayed_high(curve)
        ):
            return self.finding(self._growth(memory, host), rate="high")
        if curve and not host.place.get("need_not_fall"):
            if has_collapsed(curve) and has_collapsed(host.curves.get("validation_loss") or curve):
                lowest = curve.value_at(min(curve.levels))
                detail = f"{self._loss.label} fell to {lowest:.4g} and went back to {curve.last:.4g}"
                # A model that has kept some of what it learned may still be the best to be had.
                is_better = curve.levels[-1] < curve.levels[0] - _STILL_LEARNED
                return self.finding(detail, rate="high", is_suspicion=is_better)
            if began_blown_up(memory, is_transformer=bool(host.place.get("trainer"))):
                detail = f"{self._loss.label} was {memory['first']:.4g} in its first line, and stayed high"
                return self.finding(detail, rate="high")
        if memory.get("bad_validations") and "count" not in memory:
            return self.finding("the last validation loss was not finite", rate="high")
        held_out = (
            None if "count" in memory or self._loss.series != "loss" else host.curves.get("validation_loss")
        )
        if held_out and has_stayed_high(held_out):
            first = held_out.value_at(held_out.levels[0])
            return self.finding(f"validation loss grew from {first:.4g} to {held_out.last:.4g}", rate="high")
        if memory.get("bad_gradients") and memory.get("last") == 0 and "first" in memory:
            return self.finding("the last loss was 0 and its gradient not finite", rate="high")
        return None

    def check_job(self, job: JobFacts) -> Finding | None:
        if job.status == "Failed" and (match := _GAVE_UP.search(job.failure_reason)):
            start = job.failure_reason.rfind("\n", 0, match.start()) + 1
            return self.finding(quoted(job.failure_reason[start:].partition("\n")[0]), rate="high")
        return None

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
    """Hugging Face's Trainer prints a NaN training loss as 0.0, but not a NaN validation loss."""
    if memory.get("last") == 0 and not math.isfinite(loss):
        return f"the loss was 0 and the validation loss {loss}"
    return None


def _validation_alone(loss: float, memory: Memory) -> str | None:
    """Boosters often print nothing else. Beside a training loss, a NaN here may only mean an empty set."""
    bad = memory["bad_validations"] = 0 if math.isfinite(loss) else memory.get("bad_validations", 0) + 1
    if not bad:
        memory["was_finite"] = True
    elif bad >= _BAD_VALIDATIONS_IN_A_ROW or memory.get("was_finite"):
        return f"validation loss was {loss}, and the log has no training loss"
    return None
