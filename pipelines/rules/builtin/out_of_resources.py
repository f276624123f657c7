"""Rules for a job that ran out of memory or of disk."""

import math
import re
from typing import ClassVar

from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.parsing import Wanted, plain_text
from pipelines.rules.repairs.repair import Change, with_number
from pipelines.rules.rule import Finding, Memory, Rule, quoted
from pipelines.rules.settings import ACCUMULATION_NAMES, BATCH_COUNT_NAMES, Settings

# When one process of many dies, the others wait for it and the job hangs without failing.
_HUNG_AFTER_SECONDS = 300
_RAISED = re.compile(r"(?:^|[\]>]:? ?|\d )[\w.]{0,80}(?:Error|Exception)(?::|$)|what\(\):")
_HANDLED = re.compile(
    r"\b(?:retrying|skipping|halving|recovering|falling back|caught|warning|not a failure)\b|userwarning",
    re.IGNORECASE,
)
# An error's own message may give advice too.
_ADVICE = re.compile(
    r"\b(?:retry|skip|reducing|recover|warn|avoid\w*|prevent\w*|if|except|in case|tip|hint"
    r"|(?:no|without|0) (?:cuda )?out)\b",
    re.IGNORECASE,
)


class _Shortage(Rule):
    """The words alone prove nothing: a search for the largest batch meets this error on purpose.

    So a line counts only if no loss follows it, and the job then fails, hangs or ends.
    """

    _clues: ClassVar[tuple[str, ...]]
    _signs: ClassVar[dict[str, re.Pattern[str]]]
    """By resource. The first that matches names what ran out."""

    def subscribe(self, wanted: Wanted) -> list[str]:
        wanted.clues += self._clues
        return ["text"]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        text = plain_text(line.decode(errors="replace"))
        sign = self._sign(text)
        if not sign:
            return None
        raised = bool(_RAISED.search(text, 0, 400))
        if _HANDLED.search(text, 0, 400) and "DataLoader worker" not in text:
            memory.clear()
        elif not raised and _ADVICE.search(text, 0, 400):
            return None
        # The launcher's report that a process was killed says less than the error before it.
        elif raised or memory.get("values") != host.values:
            memory.update(resource=sign[0], line=sign[1], raised=raised, values=host.values)
        return None

    def check_host(self, job: JobFacts, memory: Memory, host: Host) -> Finding | None:
        if memory.get("values") != host.values or not job.caught_up:
            return None
        hangs = job.is_training and job.silent_seconds >= _HUNG_AFTER_SECONDS
        # A wrapper script can lose the exit status, but a job that prints no loss may have recovered unseen.
        if job.status == "Failed" or (memory["raised"] and (hangs or (job.has_completed and host.values))):
            return self.finding(memory["line"], resource=memory["resource"])
        return None

    def check_job(self, job: JobFacts) -> Finding | None:
        if job.status == "Failed" and (sign := self._sign(job.failure_reason)):
            return self.finding(sign[1], resource=sign[0])
        return None

    def _sign(self, text: str) -> tuple[str, str] | None:
        """The resource, and the words around the sign."""
        for resource, pattern in self._signs.items():
            if match := pattern.search(text):
                start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - 100)
                return resource, quoted(text[start:].partition("\n")[0])
        return None


class OutOfMemory(_Shortage):
    """The job ran out of memory, on a GPU or on the host."""

    _clues = (
        "memory",
        "oom",
        "alloc",
        "kill",
        "exhausted",
        "code 000",
        "code: 000",
        "status 000",
        "code: -0",
    )
    _signs: ClassVar = {
        "gpu_memory": re.compile(
            r"(?:cuda|hip|gpu)[\w :]{0,24}out[ _]of[ _]memory|torch\.(?:cuda\.)?OutOfMemoryError"
            r"|OOM when allocating(?!.{0,200}device:CPU)|CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED"
            r"|cudaErrorMemoryAllocation|RESOURCE_EXHAUSTED: Out of memory|bad_alloc: out_of_memory",
            re.IGNORECASE,
        ),
        "memory": re.compile(
            r"(?i:out of memory|instance type with more memory|can(?:no|')t allocate memory|std::bad_alloc)"
            r"|(?<!except )MemoryError\b|OutOfMemory:|OOM when allocating|OOMKilled|oom-kill"
            r"|(?i:exit ?(?:code|status) ?:? ?(?:137|-9)\b)|killed by signal: Killed|\bKilled(?:\s*$|  )"
        ),
    }

    def complete(self, change: Change, before: Settings) -> Change:
        """A smaller batch must not mean less training: accumulate more batches or, failing that, take more steps."""
        batch = before.batch_size_name()
        old, new = before.number(batch), change.settings.number(batch)
        if not (old and new and 0 < new < old):
            return change
        accumulation = before.usual_name(ACCUMULATION_NAMES)
        counts = [accumulation] if accumulation else [before.usual_name([each]) for each in BATCH_COUNT_NAMES]
        for name in filter(None, counts):
            # -1 leaves the length to the epochs, and a fraction is a share of the job.
            if (count := before.number(name) or 0) >= 1 and change.settings.number(name) == count:
                more = with_number(change.settings, name, math.ceil(count * old / new))
                change = Change(more.settings, f"{change.description}, {more.description}")
        return change


class DiskFull(_Shortage):
    """The job's volume is full."""

    _clues = ("space", "disk quota")
    _signs: ClassVar = {
        # PyTorch's loaders fill /dev/shm, which a larger volume does not help.
        "disk": re.compile(
            r"^(?!.*(?:/dev/shm|</torch_)).*?(?:no space left on device|disk quota exceeded"
            r"|(?:insufficient|not enough(?: free)?) disk space)",
            re.IGNORECASE | re.MULTILINE,
        )
    }
