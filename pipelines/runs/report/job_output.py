"""What one job printed: its loss, where a rule objected to it, and its last lines."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.constants import TRAINING_LOGS
from pipelines.functions.lib.job_log import JobLog
from pipelines.functions.lib.log_pass import refuse_slow_patterns
from pipelines.functions.lib.slow_expressions import SlowExpression
from pipelines.pictures.markup import shortened
from pipelines.rules import Finding, Rule
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.host import Host
from pipelines.rules.parsing import Wanted, plain_text
from pipelines.rules.rule import Memory
from pipelines.runs.report.series import Series, Value

_TAIL_LINES, _LONGEST_LINE, _MOST_TAILS = 40, 400, 4
_MOST_TAIL_READS = 5


class Curves(Rule):
    """Listens beside the run's own rule, and so sees the very values that it saw."""

    def __init__(self, series: str = "loss", label: str = "loss") -> None:
        super().__init__()
        self._series, self.label = series, label
        self.fired_at: Value | None = None
        self._clear()

    def _clear(self) -> None:
        self.loss, self.validation = Series(), Series()
        self.counters = ["step", "epoch"]
        """Those that the log gave with every loss, and that always went up."""

    def subscribe(self, wanted: Wanted) -> list[str]:
        return [self._series, "validation_loss", *(["new_loss"] if self._series == "loss" else [])]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        if series == "new_loss":
            self._clear()
            return None
        epoch, step = host.place.get("epoch"), host.place.get("step")
        if series == self._series:
            new, last = Value(self.loss.count + 1, value, epoch, step), self.loss.last
            if self.counters:
                self.counters = [name for name in self.counters if _has_risen(name, last, new)]
            self.loss.add(new)
        else:
            self.validation.add(Value(self.loss.count or self.validation.count + 1, value, epoch, step))
        return None

    @property
    def last(self) -> Value | None:
        return self.loss.last or self.validation.last


def _has_risen(counter: str, last: Value | None, new: Value) -> bool:
    now = getattr(new, counter)
    return now is not None and (last is None or now > getattr(last, counter))


@dataclass
class JobOutput:
    curves: Curves = field(default_factory=Curves)
    tails: dict[str, list[str]] = field(default_factory=dict)
    """By stream."""
    streams: int = 0
    problem: str | None = None
    """Why the log could not be read, or not to its end."""

    @classmethod
    def of(cls, logs: Any, sagemaker: Any, attempt: Mapping[str, Any], rules: Sequence[Rule]) -> "JobOutput":
        output = cls()
        if attempt["outcome"] == "NotStarted":  # A job of that name would be somebody else's.
            return output
        log = JobLog(logs, attempt["job_name"])
        try:
            streams = sorted(log.streams(), key=_in_natural_order)
            output.streams = len(streams)
            # A restart opens a new stream for the same host. All hosts train one model, so one curve will do.
            hosts = [list(own) for _, own in groupby(streams, key=lambda name: re.sub(r"-\d{6,}$", "", name))]
            output.tails = {own[-1]: _tail(logs, own[-1]) for own in hosts[:_MOST_TAILS]}
            definitions = _metric_definitions(sagemaker, attempt["job_name"]) if hosts else {}
            for own in hosts:
                output._follow(log, own, attempt, rules, definitions)
                if output.curves.last:
                    break
        except (BotoCoreError, ClientError, SlowExpression) as error:
            output.problem = str(error)
        return output

    def _follow(
        self,
        log: JobLog,
        streams: list[str],
        attempt: Mapping[str, Any],
        rules: Sequence[Rule],
        definitions: Mapping[str, str],
    ) -> None:
        """Replay the rule that ended the attempt. The run recorded what it found, but not where."""
        fired = [rule for rule in rules if rule.name == attempt["outcome"]]
        sources = [
            each for rule in (*fired, *rules) for each in rule.sources if each.series in rule.loss_series
        ]
        losses = [each for each in sources if each.series != "validation_loss"]
        self.curves = curves = Curves(losses[0].series, losses[0].label) if losses else Curves()
        curves.sources = tuple(losses[:1])
        evaluator = Evaluator(
            [curves, *fired], hyperparameters=attempt.get("hyperparameters"), metric_definitions=definitions
        )
        for stream in streams:
            for events in log.pages(stream):
                messages = [event["message"] for event in events]
                refuse_slow_patterns(evaluator, messages)
                for _ in evaluator.findings(stream, messages):
                    curves.fired_at = curves.fired_at or curves.last


def _in_natural_order(name: str) -> list[str]:
    return [part.zfill(20) for part in re.split(r"(\d+)", name)]


def _metric_definitions(sagemaker: Any, job_name: str) -> dict[str, str]:
    try:
        algorithm = sagemaker.describe_training_job(TrainingJobName=job_name).get(
            "AlgorithmSpecification", {}
        )
    except (BotoCoreError, ClientError):
        return {}  # They only help with a loss that is printed in an unusual way.
    return {each["Name"]: each["Regex"] for each in algorithm.get("MetricDefinitions", [])}


def _tail(logs: Any, stream: str) -> list[str]:
    lines: list[str] = []
    token: dict[str, str] = {}
    # A page may be short or empty although the stream is not, so go back a few.
    for _ in range(_MOST_TAIL_READS):
        page = logs.get_log_events(
            logGroupName=TRAINING_LOGS, logStreamName=stream, limit=_TAIL_LINES, **token
        )
        text = (plain_text(event["message"]).removesuffix("\n") for event in page["events"])
        lines[:0] = [_as_shown(line) for message in text for line in message.split("\n")[-_TAIL_LINES:]]
        if len(lines) >= _TAIL_LINES or page["nextBackwardToken"] == token.get("nextToken"):
            break
        token = {"nextToken": page["nextBackwardToken"]}
    return lines[-_TAIL_LINES:]


def _as_shown(line: str) -> str:
    """Of a progress bar, a terminal is left with the last frame."""
    last_frame = line.replace("\b", "\r").rstrip("\r").rpartition("\r")[2]
    return shortened(last_frame, _LONGEST_LINE)
