"""Runs the local cloud's optimizer against scores that are already known."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from pipelines import Range, Tuning
from pipelines.local.sagemaker.optimizer import Optimizer

TRIALS, AT_ONCE = 20, 2
STRATEGIES = ("Bayesian", "Random")
Point = tuple[float, ...]


def search(
    grid: Mapping[str, Sequence[float]], score: Callable[[Point], float | None], strategy: str, seed: int
) -> list[Point]:
    """The trials' points. Each range has a log scale, and a proposal goes to the nearest point of the grid."""
    space = {name: Range(float(values[0]), float(values[-1]), log=True) for name, values in grid.items()}
    tuning = Tuning(space, maximize="score", trials=TRIALS, strategy=strategy, seed=seed)
    optimizer = Optimizer(tuning.search(script_mode=False).config)
    points: list[Point] = []
    running: deque[int] = deque()
    for number in range(TRIALS):
        if len(running) == AT_ONCE:
            ended = running.popleft()
            optimizer.finish(ended, score(points[ended]))
        points.append(tuple(_nearest(grid[name], float(text)) for name, text in optimizer.propose().items()))
        running.append(number)
    return points


def _nearest(values: Sequence[float], wanted: float) -> float:
    return min(values, key=lambda each: abs(math.log(each / wanted)))
