"""A sweep is one task, really trained at each of many rates."""

import gzip
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.repair import mlp

CLOSE_TO_BEST = 0.95
RECORDED = Path(__file__).with_name("sweeps.jsonl.gz")
MLP_RATES = tuple(float(f"{10 ** (half / 2):.3g}") for half in range(-16, 7))
_DEEPOBS_CHANCE = {"cifar100": 0.01, "svhn": 0.196, "tolstoi": 0.17}


@dataclass(frozen=True)
class Run:
    rate: float
    log: list[str]
    validation: float
    test: float
    """Scores: higher is better. No policy sees the test score."""
    merit: float
    """What validation picks a run by: its score, or minus its loss."""


@dataclass
class Sweep:
    family: str
    name: str
    hyperparameters: dict[str, Any]
    runs: list[Run]
    chance: float
    """The test score of a model that has learned nothing."""
    rate_name: str = "learning_rate"
    _nearest: dict[float, Run] = field(default_factory=dict, init=False, repr=False)

    def at(self, rate: float) -> Run:
        if rate not in self._nearest:
            self._nearest[rate] = min(self.runs, key=lambda run: abs(math.log(run.rate / rate)))
        return self._nearest[rate]

    @cached_property
    def gate(self) -> float:
        return CLOSE_TO_BEST * max(run.validation for run in self.runs)

    @cached_property
    def picked(self) -> Run:
        return max(self.runs, key=lambda run: run.merit)

    def is_good(self, run: Run | None) -> bool:
        """Within 5% of the test score of the model that validation would pick from the whole sweep."""
        return run is not None and run.test >= CLOSE_TO_BEST * self.picked.test

    def faulty_starts(self) -> list[Run]:
        """Those that gain under half of what the best run gains over chance."""
        halfway = (self.chance + max(run.test for run in self.runs)) / 2
        return [run for run in self.runs if run.test < halfway]

    def poor_starts(self) -> list[Run]:
        """Those that are neither faulty nor good."""
        faulty = self.faulty_starts()
        return [run for run in self.runs if not self.is_good(run) and run not in faulty]

    def healthy_starts(self) -> list[Run]:
        faulty = self.faulty_starts()
        return [run for run in self.runs if self.is_good(run) and run not in faulty]

    def safe_starts(self) -> list[Run]:
        """Those that are good, as are the rates on both sides. The others may be good by luck."""
        triples = zip(self.runs, self.runs[1:], self.runs[2:], strict=False)
        return [each[1] for each in triples if all(map(self.is_good, each))]


def recorded(*, held_out: bool) -> Iterator[Sweep]:
    """What `record/` wrote. Chance is the score at the lowest rate, which leaves the model as it was."""
    for sweep in _lines(RECORDED):
        if sweep["held_out"] == held_out:
            runs = [
                Run(run["rate"], run["log"], score := _finite(run["validation"]), _finite(run["test"]), score)
                for run in sweep["runs"]
            ]
            names = sweep["family"], sweep["name"], sweep["hyperparameters"]
            yield Sweep(*names, runs, runs[0].test, sweep["rate_name"])


def mlps(seeds: Sequence[int]) -> Iterator[Sweep]:
    for parts in product(mlp.DATA, mlp.HIDDEN_LAYERS, mlp.OPTIMIZERS, seeds):
        yield mlp_sweep(mlp.Task(*parts))


def mlp_sweep(task: mlp.Task, *, noisy: bool = False) -> Sweep:
    """Trains it now. A `noisy` one has a warm-up, and logs each of its small batches."""
    epochs = list(mlp.train(task, MLP_RATES, batch_size=16 if noisy else 32, warmup_epochs=4 * noisy))
    runs, last = [], epochs[-1]
    for row, rate in enumerate(MLP_RATES):
        log = mlp.batch_log(epochs, row) if noisy else mlp.epoch_log(epochs, row)
        scores = last.validation_score[row], last.test_score[row], -last.validation_loss[row]
        runs.append(Run(rate, log, *map(_finite, scores)))
    name = f"{task.data} {task.model} {task.optimizer} {task.seed}"
    return Sweep("Small MLPs", name, {"epochs": mlp.EPOCHS}, runs, mlp.constant_score(task))


def deepobs(path: Path) -> Iterator[Sweep]:
    """They have one held-out split. Without an accuracy, the score is the share by which its loss fell."""
    for sweep in _lines(path):
        problem, runs = sweep["problem"], sorted(map(_deepobs_run, sweep["runs"]), key=lambda run: run.rate)
        chance = (
            _DEEPOBS_CHANCE.get(problem.split("_")[0], 0.1) if sweep["runs"][0].get("test_accuracy") else 0
        )
        yield Sweep("DeepOBS", f"{problem} {sweep['optimizer']}", {"epochs": sweep["epochs"]}, runs, chance)


def _deepobs_run(run: dict[str, Any]) -> Run:
    seen, test = ([math.nan if x is None else x for x in run[key]] for key in ("train_loss", "test_loss"))
    log = [f"Epoch {n} loss: {a} val_loss: {b}" for n, (a, b) in enumerate(zip(seen, test, strict=False))]
    for n, accuracy in enumerate(run.get("test_accuracy") or ()):
        log[n] += f" val_acc: {accuracy}"
    score = _finite(run["test_accuracy"][-1] if run.get("test_accuracy") else 1 - test[-1] / test[0])
    return Run(run["rate"], log[1:], score, score, score)


def _lines(path: Path) -> Iterator[Any]:
    return map(json.loads, gzip.decompress(path.read_bytes()).splitlines())


def _finite(score: float | None) -> float:
    return float(score) if score is not None and math.isfinite(score) else -math.inf
