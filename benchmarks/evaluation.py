"""How often the gate promotes by luck, how often it finds a real gain, and what its statistics cost.

    python -m benchmarks.evaluation [--trials 2000]

docs/evaluation.md and docs/cache.md give the figures.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from pipelines.functions.lib.fingerprints import fingerprint
from pipelines.specs.jobs.own_scripts import SCRIPTS

sys.path.insert(0, str(SCRIPTS))

from paired_bootstrap import Bootstrap
from predictions import Labels, Predictions

LIVE_AUC = 0.85


def two_models(random: Any, rows: int, gain: float, groups: Any = None) -> tuple[Any, list[Any]]:
    """Labels, and the probabilities of a candidate and a live model whose errors have a correlation of 0.8."""
    truth, shared, models = random.integers(2, size=rows), random.normal(size=rows), []
    for auc in (LIVE_AUC + gain, LIVE_AUC):
        gap, own = 2**0.5 * stats.norm.ppf(auc), random.normal(size=rows)
        if groups is not None:  # A model is good or bad at a whole group.
            own = (own + (2 * truth - 1) * random.normal(size=groups.max() + 1)[groups]) / 2**0.5
        models.append(1 / (1 + np.exp(-gap * ((truth - 0.5) * gap + 0.8**0.5 * shared + 0.2**0.5 * own))))
    return truth, models


def promoted(
    metric: str, rows: int, gain: float, trials: int, groups: Any = None, by_group: bool = True
) -> str:
    random, wins = np.random.default_rng(rows), 0
    bootstrap = Bootstrap(rows, groups if by_group else None)
    for _ in range(trials):
        truth, models = two_models(random, rows, gain, groups)
        labels = Labels(truth.tolist())
        new, old = (Predictions(each[:, None], labels) for each in models)
        low, high = bootstrap.interval(metric, new, old, 0.95)
        wins += high < 0 if metric == "log_loss" else low > 0
    return f"{wins / trials:.1%}"


def simulate(trials: int) -> None:
    print(f"Equally good models, {trials:,} trials of 500 rows: share promoted")
    for metric in ("auc", "accuracy", "f1", "log_loss"):
        print(f"  {metric}: {promoted(metric, 500, 0, trials)}", flush=True)
    for by_group in (True, False):
        share = promoted("auc", 500, 0, trials, np.arange(500) % 20, by_group)
        print(f"  auc, 20 groups, {'with' if by_group else 'without'} group=: {share}", flush=True)
    print(f"A real gain over an AUC of {LIVE_AUC}, {trials // 10:,} trials: share promoted")
    for rows in (500, 2000, 10_000):
        shares = (
            f"+{gain}: {promoted('auc', rows, gain, trials // 10)}" for gain in (0.005, 0.01, 0.02, 0.05)
        )
        print(f"  {rows:,} rows  {'  '.join(shares)}", flush=True)


def cost(rows: int) -> float:
    """The metrics job's script as a whole process, with four metrics. Gives its processor seconds."""
    truth, models = two_models(np.random.default_rng(0), rows, 0.01)
    settings = {"seed": 0, "metrics": [[each, 0.95] for each in ("auc", "accuracy", "f1", "log_loss")]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "labels.json").write_text(json.dumps({"label": truth.astype(str).tolist()}))
        for name, replies in zip(("candidate", "live-1"), models, strict=True):
            Path(folder, name).mkdir()
            np.savetxt(Path(folder, name, "rows.csv.out"), replies, "%.8f")
        places = dict.fromkeys(
            ["SM_CHANNEL_LABELS", "SM_CHANNEL_PREDICTIONS", "SM_OUTPUT_EVALUATION"], folder
        )
        command = [sys.executable, str(SCRIPTS / "evaluation_metrics_script.py"), json.dumps(settings)]
        process = subprocess.Popen(command, env=os.environ | places, stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert "difference" in json.loads(Path(folder, "evaluation.json").read_text())["scores"][0]
    print(
        f"  {rows:,} rows: {usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB",
        flush=True,
    )
    return usage.ru_utime + usage.ru_stime


class Listing:
    """Stands in for S3's client, so that only our own memory is measured."""

    def __init__(self, objects: int) -> None:
        self._objects = objects

    def get_paginator(self, _: str) -> "Listing":
        return self

    def paginate(self, **_: str) -> Iterator[dict[str, Any]]:
        for start in range(0, self._objects, 1000):
            yield {
                "Contents": [
                    {"Key": f"d/{n}", "Size": n, "ETag": f"{n:032x}"} for n in range(start, start + 1000)
                ]
            }


def fingerprint_memory() -> None:
    print("Fingerprints")
    for objects in (10_000, 100_000):
        tracemalloc.start()
        fingerprint(Listing(objects), "s3://b/d/")
        print(f"  {objects:,} objects: a peak of {tracemalloc.get_traced_memory()[1] / 1024:.0f} KB")
        tracemalloc.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    print("Statistics")
    small, large = cost(100_000), cost(1_000_000)
    print(f"  ten times the rows take {large / small:.1f} times as long")
    fingerprint_memory()
    simulate(trials)
