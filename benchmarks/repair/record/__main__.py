"""Trains small networks and boosters at 16 rates or more each, and saves their logs.

    python -m benchmarks.repair.record benchmarks/repair/sweeps.jsonl.gz

It adds the tasks that the file lacks.
It needs torch, transformers, accelerate, scikit-learn and xgboost, and downloads a small pretrained model.
"""

import gzip
import json
import random
import sys
import time
from pathlib import Path

import torch

from benchmarks.repair.record.tasks import HELD_OUT, MORE_TUNING, TUNING
from benchmarks.repair.record.trainers import booster

RATES = (1e-8, 1e-7, 1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
ETAS = (*RATES[:10], 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.6, 1)


def record(task, seed):
    torch.manual_seed(seed)
    random.seed(seed)
    train, hyperparameters = task()
    rate_name, rates = ("eta", ETAS) if task.func is booster else ("learning_rate", RATES)
    runs = [dict(zip(("rate", "log", "validation", "test"), (r, *train(r)), strict=True)) for r in rates]
    return {"rate_name": rate_name, "hyperparameters": hyperparameters, "runs": runs}


if __name__ == "__main__":
    torch.set_num_threads(1)
    (path := Path(sys.argv[1])).touch()
    done = {json.loads(line)["name"] for line in gzip.decompress(path.read_bytes()).splitlines()}
    for families, first_seed in ((TUNING, 0), (MORE_TUNING, 100), (HELD_OUT, 200)):
        for family, tasks in families.items():
            for seed, task in enumerate(tasks, first_seed):
                if (name := f"{family} {seed}") not in done:
                    sweep = {"family": family, "name": name, "held_out": families is HELD_OUT}
                    line = json.dumps(sweep | record(task, seed)) + "\n"
                    with path.open("ab") as out:
                        out.write(gzip.compress(line.encode(), mtime=0))
                    print(f"{name}: {time.process_time():.0f} s of CPU so far", flush=True)
