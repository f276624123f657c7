"""Looks for false alarms: the default rules on the logs of starts that end well."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.repair_study.policies import settings_for
from benchmarks.repair_study.recordings import Recipe, Recordings, Run
from benchmarks.repair_study.train import EPOCHS, Task
from pipelines.rules import Finding, default_rules
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts

EPOCH_MEANS = "Epoch means"
# The rules are not told of the warm-up.
NOISY = Recipe(batch_size=16, warmup_epochs=4, keeps_batches=True)
_SPIKE_CHANCE = 0.01
_SPIKE_HEIGHTS = (3, 100)


@dataclass(frozen=True)
class Verdict:
    task: Task
    start: float
    kind_of_log: str
    finding: Finding | None


def verdicts(recordings: Recordings, cache: Path) -> Iterator[Verdict]:
    task = recordings.task
    for start in recordings.healthy_starts():
        log = recordings.runs[start].log()
        yield _verdict(task, start, EPOCH_MEANS, log)
        yield _verdict(task, start, "Epoch means, no validation loss", [x.partition(" val")[0] for x in log])
    # Other batches and a warm-up make it another task, with healthy starts of its own.
    noisy = Recordings(task, cache, NOISY)
    for start in noisy.healthy_starts():
        log = batch_log(noisy.runs[start], seed=zlib.crc32(repr((task, start)).encode()))
        yield _verdict(task, start, "Single batches, warm-up and spikes", log)
        yield _verdict(task, start, "The same, every tenth batch only", log[::10])


def batch_log(run: Run, seed: int) -> list[str]:
    """A line for each batch. One in a hundred starts a spike, whose height halves with each further batch."""
    random = np.random.default_rng(seed)
    batches = len(run.losses) // EPOCHS
    lines, spike = [], 0.0
    for step, loss in enumerate(run.losses):
        spike /= 2
        if random.random() < _SPIKE_CHANCE:
            spike = float(np.exp(random.uniform(*np.log(_SPIKE_HEIGHTS)))) - 1
        lines.append(f"epoch {step // batches + 1} step {step + 1} loss={loss * (1 + spike):.6f}")
    return lines


def _verdict(task: Task, start: float, kind_of_log: str, log: list[str]) -> Verdict:
    settings = settings_for(start)
    evaluator = Evaluator(default_rules(settings), hyperparameters=settings.hyperparameters)
    finding = evaluator.read("algo-1", log) or evaluator.check(JobFacts(status="Completed"))
    return Verdict(task, start, kind_of_log, finding)
