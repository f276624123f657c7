"""How often the gate releases by luck, and how often it finds a real gain.

    python -m benchmarks.evaluation [--trials 300]

docs/measurements.md gives the figures.

The two simulated models have an AUC of 0.85, and their errors a correlation of 0.8.
"""

import argparse
import sys
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from pipelines.functions.lib.fingerprints import fingerprint
from pipelines.functions.lib.slices import missed_slices
from pipelines.specs.jobs.own_scripts import SCRIPTS

sys.path.insert(0, str(SCRIPTS))

from evaluation_scores import Scores
from labels import Labels
from predictions import Predictions

LIVE_AUC, SLICES = 0.85, 20


def two_models(random: Any, truth: Any, gain: float, groups: Any = None) -> dict[str, Predictions]:
    """A candidate and a live model whose errors have a correlation of 0.8."""
    labels, shared, models = Labels(pa.array(truth.astype(str))), random.normal(size=len(truth)), {}
    for whose, auc in (("candidate", LIVE_AUC + gain), ("live", LIVE_AUC)):
        gap, own = 2**0.5 * special.ndtri(auc), random.normal(size=len(truth))
        if groups is not None:  # A model is good or bad at a whole group.
            own = (own + (2 * truth - 1) * random.normal(size=groups.max() + 1)[groups]) / 2**0.5
        chances = special.expit(gap * ((truth - 0.5) * gap + 0.8**0.5 * shared + 0.2**0.5 * own))
        models[whose] = Predictions(chances.tolist(), labels)
    return models


def released(
    metric: str,
    trials: int,
    rows: int = 500,
    gain: float = 0,
    *,
    positives: int | None = None,
    groups: Any = None,
    names_groups: bool = False,
) -> str:
    random, wins = np.random.default_rng(rows), 0
    for _ in range(trials):
        truth = (random.permutation(rows) < (positives or rows // 2)).astype(int)
        scores = Scores(two_models(random, truth, gain, groups), groups if names_groups else None)
        low, high = scores.of_gate({"metric": metric, "confidence": 0.95})["difference"] or (0, 0)
        wins += high < 0 if metric == "log_loss" else low > 0
    return f"{wins / trials:.1%}"


def with_slices(metric: str, trials: int, gain: float, harmed: bool = False) -> str:
    """4,000 rows, a tenth of them positive, in slices of 20 to 380. If `harmed`, the candidate guesses in one."""
    random, refused, wins = np.random.default_rng(0), 0, 0
    wanted, gate = {"metric": metric, "confidence": 0.95}, {"beat_live": "higher"}
    sizes = np.arange(1, SLICES + 1)
    for _ in range(trials):
        truth, part = (
            (random.random(4000) < 0.1).astype(int),
            random.choice(SLICES, 4000, p=sizes / sizes.sum()),
        )
        models = two_models(random, truth, gain)
        if harmed:
            chances = np.where(
                part == SLICES - 1, random.permutation(own := models["candidate"].numbers), own
            )
            models["candidate"] = Predictions(chances.tolist(), models["live"].labels)
        score = Scores(models).of_gate(wanted, (list(map(str, sizes)), part))
        is_refused = any(missed_slices(gate, score["slices"]))
        refused += is_refused
        wins += not is_refused and score["difference"][0] > 0
    return f"released in {wins / trials:.1%}, refused by a slice in {refused / trials:.1%}"


def simulate(trials: int) -> None:
    def show(
        case: str, metrics: tuple[str, ...] = ("auc", "pr_auc", "f1", "log_loss"), **options: Any
    ) -> None:
        print(
            f"  {case}: " + "  ".join(f"{each} {released(each, trials, **options)}" for each in metrics),
            flush=True,
        )

    print(f"Equally good models, {trials:,} trials of 500 rows: share released")
    show("half are positive")
    for positives in (2, 5, 15):
        show(f"{positives} positives", positives=positives)
    in_order, uneven = (
        np.arange(500) // 25,
        np.sort(np.random.default_rng(0).choice(20, 500, p=np.arange(1, 21) / 210)),
    )
    show("20 groups, with group=", groups=in_order, names_groups=True)
    show("20 groups in order, without", groups=in_order)
    show("20 uneven groups in order, without", groups=uneven)
    show("20 shuffled groups, without", ("auc",), groups=np.arange(500) % 20)
    print(f"{SLICES} slices, {trials // 4:,} trials")
    for metric in ("auc", "pr_auc"):
        for case, gain, harmed in (
            ("equal", 0, False),
            ("better", 0.02, False),
            ("better but in one slice", 0.05, True),
        ):
            print(f"  {metric}, {case}: {with_slices(metric, trials // 4, gain, harmed)}", flush=True)
    print(f"A real gain over an AUC of {LIVE_AUC}, {trials // 5:,} trials: share released")
    for rows in (500, 2000, 10_000):
        shares = (
            f"+{gain}: {released('auc', trials // 5, rows, gain)}" for gain in (0.005, 0.01, 0.02, 0.05)
        )
        print(f"  {rows:,} rows  {'  '.join(shares)}", flush=True)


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
    parser.add_argument("--trials", type=int, default=300)
    trials = parser.parse_args().trials
    fingerprint_memory()
    simulate(trials)
