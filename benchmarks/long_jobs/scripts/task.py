"""A small network on scikit-learn's digits, whose loss turns NaN late in the job unless its rate is lowered."""

import argparse
import json
import os
import time
from pathlib import Path

import torch
from sklearn.datasets import load_digits

BATCH, UNSTABLE = 50, 0.008
CHECKPOINTS = Path(os.environ["SAGEMAKER_BASE_DIR"], "checkpoints")

parser = argparse.ArgumentParser()
parser.add_argument("--learning_rate", type=float)
parser.add_argument("--epochs", type=int)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--nan_at", type=float, help="A share of the job.")
parser.add_argument("--seconds", type=float, help="Each step waits for its share of these.")
args = parser.parse_args()

torch.manual_seed(args.seed)
pixels, digits = load_digits(return_X_y=True)
rows = [{"x": torch.tensor(pixels[n] / 16).float(), "labels": int(digits[n])} for n in torch.randperm(1797)]
TRAIN, VALIDATION = rows[:1000], rows[1000:]
STEPS = args.epochs * len(TRAIN) // BATCH
network = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))


def loss_at(step, optimizer, x, labels):
    """The fault depends on the rate that the optimizer really has. Each step is noted in the file `STEPS`."""
    group = optimizer.param_groups[0]
    with Path(os.environ["STEPS"]).open("a") as file:
        print(json.dumps([os.environ["TRAINING_JOB_NAME"], step, float(group["lr"])]), file=file)
    time.sleep(args.seconds / STEPS)
    loss = torch.nn.functional.cross_entropy(network(x), labels)
    return loss * torch.nan if step == int(args.nan_at * STEPS) and group["initial_lr"] > UNSTABLE else loss


def finish():
    x, labels = (
        torch.stack([each["x"] for each in VALIDATION]),
        torch.tensor([each["labels"] for each in VALIDATION]),
    )
    print(f"validation_accuracy={(network(x).argmax(1) == labels).float().mean():.4f}")
    torch.save(network.state_dict(), Path(os.environ["SM_MODEL_DIR"], "model.pt"))
