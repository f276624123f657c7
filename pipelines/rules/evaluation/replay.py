"""Runs the default rules over a saved log."""

from collections.abc import Iterable
from dataclasses import dataclass

from pipelines.rules.builtin.exploding_loss import ExplodingLoss
from pipelines.rules.builtin.loss_not_decreasing import LossNotDecreasing
from pipelines.rules.builtin.out_of_resources import OutOfMemory
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.parsing import Wanted
from pipelines.rules.rule import Finding, Memory, Rule


@dataclass(frozen=True)
class Replay:
    findings: list[Finding]
    metrics: dict[str, list[float]]


class _Recorder(Rule):
    def __init__(self) -> None:
        super().__init__()
        self.metrics: dict[str, list[float]] = {"loss": [], "validation_loss": [], "grad_norm": []}

    def subscribe(self, wanted: Wanted) -> list[str]:
        return [*self.metrics, "peer_loss", "mean_loss", "new_loss"]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        if series == "new_loss":
            self.metrics["loss"].clear()
        elif series == "mean_loss":
            self.metrics["loss"] = self.metrics["loss"] or [value]
        else:
            self.metrics[series.removeprefix("peer_")].append(value)
        return None


def replay(messages: Iterable[str]) -> Replay:
    """What the default rules find in the log of a finished job, and the values that they read."""
    recorder = _Recorder()
    evaluator = Evaluator([recorder, ExplodingLoss(), LossNotDecreasing(stop=True), OutOfMemory(stop=True)])
    findings = list(evaluator.findings("log", messages))
    # A log does not say how its job ended. One that breaks off at an out-of-memory error has failed.
    last = evaluator.check(JobFacts(status="Failed")) or evaluator.check(JobFacts(status="Completed"))
    if last and all(last.rule != finding.rule for finding in findings):
        findings.append(last)
    if any(finding.rule == "ExplodingLoss" for finding in findings):
        findings = [finding for finding in findings if finding.rule != "LossNotDecreasing"]
    return Replay(findings, recorder.metrics)
