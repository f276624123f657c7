"""Replays the repair over recorded sweeps: `python -m benchmarks.repair_sweeps FILE...`.

A file is the output of `record.py`, or DeepOBS's curves as gzipped JSON Lines. Given a folder, it trains
the small networks of `repair_study` and caches them there. A rate snaps to the nearest recorded one.
A start is faulty, and a result unrepaired, if its score is below 95% of the task's best.
"""

import gzip
import json
import math
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.repair_study import train
from benchmarks.repair_study.recordings import GRID, Recordings
from benchmarks.repair_study.train import DATA, HIDDEN_LAYERS, OPTIMIZERS
from pipelines.rules import Finding, SearchRate, default_rules, gate_rule
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.repairs.comparison import best_of, next_trial
from pipelines.rules.repairs.planner import Attempt, Budget, Change, plan_repair
from pipelines.rules.repairs.results import COMPLETED
from pipelines.rules.settings import Settings

ATTEMPTS = 6
_MLP_SEED = 900
FIXED_LIST = (0.01, 0.1, 0.001, 1.0, 0.0001)


@dataclass
class Task:
    family: str
    hyperparameters: dict[str, Any]
    runs: list[dict[str, Any]]

    def at(self, rate: float) -> dict[str, Any]:
        return min(self.runs, key=lambda run: abs(math.log(run["rate"] / rate)))


def tasks(path: Path) -> Iterator[Task]:
    if path.is_dir():
        yield from _mlp_tasks(path)
        return
    if path.suffix != ".gz":
        yield from (Task(**json.loads(line)) for line in path.read_text().splitlines())
        return
    for sweep in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        yield Task("DeepOBS", {"epochs": sweep["epochs"]}, [_deepobs_run(run) for run in sweep["runs"]])


def _mlp_tasks(cache: Path) -> Iterator[Task]:
    for data, network, optimizer in product(DATA, HIDDEN_LAYERS, OPTIMIZERS):
        recorded = Recordings(train.Task(data, network, optimizer, seed=_MLP_SEED), cache).runs
        scores = {rate: max(0, recorded[rate].validation_score) for rate in GRID}
        runs = [{"rate": rate, "log": recorded[rate].log(), "score": scores[rate]} for rate in GRID]
        yield Task("MLPs", {"epochs": train.EPOCHS}, runs)


def _deepobs_run(run: dict[str, Any]) -> dict[str, Any]:
    seen, test = ([math.nan if x is None else x for x in run[key]] for key in ("train_loss", "test_loss"))
    log = [f"Epoch {n} loss: {a} val_loss: {b}" for n, (a, b) in enumerate(zip(seen, test, strict=False))]
    for n, accuracy in enumerate(run.get("test_accuracy") or ()):
        log[n] += f" val_acc: {accuracy}"
    score = run["test_accuracy"][-1] if run.get("test_accuracy") else 1 - test[-1] / test[0]
    return {"rate": run["rate"], "log": log[1:], "score": score if score and math.isfinite(score) else 0}


def ours(task: Task, start: float, gate: float | None, search_on: str) -> tuple[float, float]:
    """The score of the model that is released (0 if none), and the cost in whole runs."""
    name = "eta" if task.family == "booster" else "learning_rate"
    settings = Settings({key: str(value) for key, value in (task.hyperparameters | {name: start}).items()})
    rules = {rule.name: rule for rule in (*default_rules(settings), gate_rule(settings))}
    search, history, cost = gate_rule(settings).repairs[0], list[Attempt](), 0.0
    assert isinstance(search, SearchRate)
    while True:
        run = task.at(settings.number(name) or start)
        evaluator = Evaluator(default_rules(settings), hyperparameters=settings.hyperparameters)
        finding = None
        for line in run["log"]:
            cost += 1 / len(run["log"])
            if finding := evaluator.read("algo-1", [line]):
                break
        if finding := finding or evaluator.check(JobFacts(status="Completed")):
            finding = evaluator.with_context(finding)
        elif gate is None:
            finding = Finding(COMPLETED, "", evaluator.evidence())
        elif run["score"] >= gate:
            return run["score"], cost
        else:
            evidence = evaluator.evidence()
            evidence["result"] = evidence.get("result", {}) | {"score": run["score"]}
            finding = Finding("GateMissed", "", evidence)
        history.append(Attempt(settings, finding.rule, finding.evidence))
        plan = (
            next_trial(search, history, Budget(ATTEMPTS), search_on)
            if finding.rule == COMPLETED
            else plan_repair(rules[finding.rule], finding, settings, history, Budget(ATTEMPTS))
        )
        if not isinstance(plan, Change):
            best = best_of(history)
            return task.at(best.settings.number(name) or start)["score"] if best else 0, cost
        settings = plan.settings


def baseline(task: Task, rates: list[float], gate: float) -> tuple[float, float]:
    """Trains at each rate in turn until one passes the gate, and keeps the best score."""
    scores: list[float] = []
    while rates[len(scores) :] and max(scores, default=0) < gate:
        scores.append(task.at(rates[len(scores)])["score"])
    return max(scores), len(scores)


def main(paths: list[str]) -> None:
    rows, rng = defaultdict[tuple[str, str], list[tuple[bool, float]]](list), random.Random(0)
    for task in (task for path in paths for task in tasks(Path(path))):
        gate = 0.95 * max(run["score"] for run in task.runs)
        for run in task.runs:
            start, drawn = run["rate"], [10 ** rng.uniform(-6, 0) for _ in range(ATTEMPTS - 1)]
            score, cost = ours(task, start, None, "fault")
            if run["score"] >= gate:
                rows[task.family, "healthy starts, no worse"].append((score >= run["score"], cost))
                continue
            for policy, result in {
                "default": (score, cost),
                "on doubt": ours(task, start, None, "doubt"),
                "with the gate": ours(task, start, gate, "fault"),
                "random search, with the gate": baseline(task, [start, *drawn], gate),
                "fixed list, with the gate": baseline(task, [start, *FIXED_LIST], gate),
                "best of the fixed list": baseline(task, [start, *FIXED_LIST], math.inf),
            }.items():
                rows[task.family, policy].append((result[0] >= gate, result[1]))
    for (family, policy), results in sorted(rows.items()):
        share, runs = (fmean(column) for column in zip(*results, strict=True))
        print(f"{family:10} {policy:30} {len(results):4} starts {share:5.0%} {runs:5.2f} runs")


if __name__ == "__main__":
    main(sys.argv[1:])
