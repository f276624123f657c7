"""Small networks in numpy, trained at many rates side by side."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets

Array = NDArray[Any]

DATA: dict[str, Callable[[], tuple[Array, Array]]] = {
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "clusters": lambda: datasets.make_classification(
        1000, 16, n_informative=8, n_classes=4, class_sep=1.5, random_state=0
    ),
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "friedman": lambda: datasets.make_friedman1(1000, noise=1.0, random_state=0),
}
REGRESSIONS = ("diabetes", "friedman")
HIDDEN_LAYERS = {"linear": (), "relu": (32,), "tanh": (24, 24)}
OPTIMIZERS = ("sgd", "momentum", "adam")
EPOCHS = 40
BATCH_SIZE = 32


@dataclass(frozen=True)
class Task:
    """The seed picks the split, the initial weights and the order of the batches. `retry` picks the last two anew."""

    data: str
    model: str
    optimizer: str
    seed: int
    retry: int = 0


@dataclass(frozen=True)
class Epoch:
    """What one epoch gave. Each array has a row for every rate."""

    batch_losses: Array
    validation_loss: Array
    validation_score: Array
    test_score: Array


@cache
def splits(data: str, seed: int) -> list[tuple[Array, Array]]:
    """Training (60%), validation and test rows, standardized, with a column of targets for each output."""
    x, y = DATA[data]()
    order = np.random.default_rng(seed).permutation(len(x))
    parts = np.split(order, [len(x) * 3 // 5, len(x) * 4 // 5])
    spread = x[parts[0]].std(0)
    x = (x - x[parts[0]].mean(0)) / np.where(spread > 0, spread, 1)
    known = y[parts[0]]
    y = ((y - known.mean()) / known.std())[:, None] if data in REGRESSIONS else np.eye(y.max() + 1)[y]
    return [(x[rows].astype(np.float32), y[rows].astype(np.float32)) for rows in parts]


def constant_score(task: Task) -> float:
    """The test score of always predicting the training mean, or the commonest class."""
    (_, known), _, (_, y) = splits(task.data, task.seed)
    return float(_score(np.broadcast_to(known.mean(0), (1, *y.shape)), y)[0])


def _score(outputs: Array, y: Array) -> Array:
    """R squared or accuracy, and NaN for a model that has diverged."""
    if y.shape[1] == 1:
        score = 1 - ((outputs - y) ** 2).mean((1, 2)) / y.var()
    else:
        score = (outputs.argmax(2) == y.argmax(1)).mean(1)
    return np.where(np.isfinite(outputs).all((1, 2)), score, np.nan)


def _loss(outputs: Array, y: Array) -> tuple[Array, Array]:
    """Squared error or cross-entropy, and its gradient with respect to the outputs."""
    if y.shape[1] == 1:
        return ((outputs - y) ** 2).mean((1, 2)), 2 * (outputs - y) / len(y)
    shifted = outputs - outputs.max(2, keepdims=True)
    log_p = shifted - np.log(np.exp(shifted).sum(2, keepdims=True))
    return -(log_p * y).sum(2).mean(1), (np.exp(log_p) - y) / len(y)


class _Networks:
    """Copies of one network that start alike. `parameters` has a row for each, which the layers view."""

    def __init__(self, task: Task, copies: int, random: np.random.Generator) -> None:
        x, y = splits(task.data, task.seed)[0]
        self._relu = task.model == "relu"
        self._shapes = list(pairwise([x.shape[1], *HIDDEN_LAYERS[task.model], y.shape[1]]))
        start = [random.uniform(-1, 1, (n + 1) * m) / np.sqrt(n) for n, m in self._shapes]
        self.parameters = np.tile(np.concatenate(start).astype(np.float32), (copies, 1))
        ends = np.cumsum([len(layer) for layer in start])[:-1]
        self._layers = [
            block.reshape(copies, n + 1, m)
            for block, (n, m) in zip(np.split(self.parameters, ends, axis=1), self._shapes, strict=True)
        ]

    def activations(self, x: Array) -> list[Array]:
        values = [x]
        for layer in self._layers:
            z = values[-1] @ layer[:, :-1] + layer[:, -1:]
            values.append(z if layer is self._layers[-1] else np.maximum(z, 0) if self._relu else np.tanh(z))
        return values

    def loss_and_gradient(self, x: Array, y: Array) -> tuple[Array, Array]:
        *inputs, outputs = self.activations(x)
        loss, delta = _loss(outputs, y)
        pieces: list[Array] = []
        for layer, below in zip(self._layers[::-1], inputs[::-1], strict=True):
            pieces[:0] = [(below.swapaxes(-1, -2) @ delta).reshape(len(delta), -1), delta.sum(1)]
            if below is not x:
                delta = delta @ layer[:, :-1].swapaxes(1, 2) * (below > 0 if self._relu else 1 - below**2)
        return loss, np.concatenate(pieces, axis=1)


def train(
    task: Task, rates: Sequence[float], batch_size: int = BATCH_SIZE, warmup_epochs: int = 0
) -> Iterator[Epoch]:
    """Train one network for each rate, on the same batches."""
    (x, y), validation, test = splits(task.data, task.seed)
    random = np.random.default_rng([task.seed, 1 + task.retry])
    networks = _Networks(task, len(rates), random)
    rate = np.array(rates, np.float32)[:, None]
    mean, square = np.zeros_like(networks.parameters), np.zeros_like(networks.parameters)
    batches, step = max(len(x) // batch_size, 1), 0
    for _ in range(EPOCHS):
        losses = []
        with np.errstate(all="ignore"):
            for rows in np.array_split(random.permutation(len(x)), batches):
                step += 1
                loss, update = networks.loss_and_gradient(x[rows], y[rows])
                losses.append(loss)
                if task.optimizer == "momentum":
                    update = mean = 0.9 * mean + update
                elif task.optimizer == "adam":
                    mean, square = 0.9 * mean + 0.1 * update, 0.999 * square + 0.001 * update**2
                    update = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
                networks.parameters -= rate * min(1, step / max(warmup_epochs * batches, 1)) * update
            held_out = networks.activations(validation[0])[-1]
            epoch = Epoch(
                np.stack(losses, axis=1).astype(float),
                _loss(held_out, validation[1])[0],
                _score(held_out, validation[1]),
                _score(networks.activations(test[0])[-1], test[1]),
            )
        yield epoch


def log_line(number: int, loss: float, validation_loss: float) -> str:
    return f"epoch {number} loss={loss:.6f} val_loss={validation_loss:.6f}"


def epoch_log(epochs: Sequence[Epoch], row: int) -> list[str]:
    with np.errstate(all="ignore"):
        return [
            log_line(n, e.batch_losses[row].mean(), e.validation_loss[row]) for n, e in enumerate(epochs, 1)
        ]


def batch_log(epochs: Sequence[Epoch], row: int) -> list[str]:
    """A line for each batch. One in a hundred starts a spike, whose height halves with each further batch."""
    random, spike = np.random.default_rng(row), 0.0
    lines: list[str] = []
    for n, epoch in enumerate(epochs, 1):
        for loss in epoch.batch_losses[row].tolist():
            spike = float(3 * 33 ** random.random()) - 1 if random.random() < 0.01 else spike / 2
            lines.append(f"epoch {n} step {len(lines) + 1} loss={loss * (1 + spike):.6f}")
    return lines
