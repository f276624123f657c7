"""How far luck in the choice of rows could move a metric, or the difference between two models' values.

Without groups, eight stretches of the file are resampled too, and the wider interval counts. That finds
related rows only where they lie together.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from metric_formulas import Formula, Sums
from scipy import special

_RESAMPLES, _MOST_BLOCKS = 1000, 1000
# With fewer, luck alone too often puts one model ahead in all of them.
_FEWEST_GROUPS, _FEWEST_POSITIVES = 6, 5
STRETCHES, _FEWEST_FOR_STRETCHES = 8, 60
# By how much the spread over stretches must exceed that over rows. Chance does that one time in five.
_RELATED = 1.18


class Resamples(Sums):
    """Draws blocks of rows with replacement. `block` numbers each row's. Both models get the same draws."""

    is_exact = False

    def __init__(self, block: Any, seed: int) -> None:
        self._block, self.blocks = block, int(block.max()) + 1
        self._draws, self._single_draws = _draws(self.blocks, seed)

    def __call__(self, values: Any, bins: Any = None, count: int = 1) -> Any:
        if bins is None:
            return self._draws @ np.bincount(self._block, values, self.blocks)[:, None]
        # What falls into bins is counts, for which single precision is enough, and much faster.
        counts = np.bincount(self._block * count + bins, values, self.blocks * count).astype(np.float32)
        return self._single_draws @ counts.reshape(self.blocks, count)

    def rows(self, resamples: int) -> Iterator[Any]:
        """The indexes of the rows in the first resamples."""
        every = np.arange(len(self._block))
        return (np.repeat(every, draw.astype(int)[self._block]) for draw in self._draws[:resamples])


class Bootstrap:
    """Resamples rows, or whole `groups` of rows. `classes` has each row's, where the labels are classes."""

    def __init__(
        self, rows: int, groups: Any = None, classes: Any = None, seed: int = 0, stretches: int = STRETCHES
    ) -> None:
        self._stretch_count = stretches
        self._group = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
        self._has_groups, self._classes, self._seed = groups is not None, classes, seed
        self._groups = self.evidence = int(self._group.max()) + 1
        """How many independent observations there are. A rare class counts, however many other rows there are."""
        if classes is not None:
            self.evidence = len(np.unique(self._group[classes != np.bincount(classes).argmax()]))

    @property
    def too_few(self) -> str | None:
        """Why there is no interval."""
        unit = "groups" if self._has_groups else "rows"
        if self._groups < _FEWEST_GROUPS:
            return f"too few {unit} to tell luck from a lead: {self._groups}, and that takes {_FEWEST_GROUPS}"
        if self.evidence < _FEWEST_POSITIVES:
            return (
                f"too few positives to tell luck from a lead: {unit} outside the commonest class number "
                f"{self.evidence}, and that takes {_FEWEST_POSITIVES}"
            )
        return None

    def half_width(self, formula: Formula, confidence: float, least_error: float = 0) -> float:
        """Of the interval around a value: its standard error, times Student's t."""
        error, evidence = _standard_error(formula, self._random), self.evidence
        # Rows that belong together mostly lie together, though nobody has said so.
        if not self._has_groups and self._groups >= _FEWEST_FOR_STRETCHES:
            of_stretches = _standard_error(formula, self._stretches)
            if of_stretches > _RELATED * error:
                error, evidence = of_stretches, min(evidence, self._stretch_count)
        return float(max(error, least_error) * special.stdtrit(evidence - 1, (1 + confidence) / 2))

    @cached_property
    def _random(self) -> Resamples:
        """Random blocks of independent groups are independent too, so drawing blocks gives the same spread."""
        block = np.random.default_rng(self._seed).permutation(self._groups) % _MOST_BLOCKS
        return Resamples(block[self._group], self._seed)

    @cached_property
    def _stretches(self) -> Resamples:
        """Of each class by itself, since a file may be sorted by its label."""
        classes = np.zeros(self._groups, int) if self._classes is None else self._classes
        order, sizes = np.argsort(classes, kind="stable"), np.bincount(classes)
        rank = np.empty(self._groups)
        rank[order] = np.arange(self._groups) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        stretch = ((rank + 0.5) / sizes[classes] * self._stretch_count).astype(int)
        return Resamples(np.unique(stretch, return_inverse=True)[1], self._seed)


def _standard_error(formula: Formula, resamples: Resamples) -> float:
    values = formula(resamples)
    values = values[np.isfinite(values)]
    return (
        float(np.std(values) * np.sqrt(resamples.blocks / max(resamples.blocks - 1, 1)))
        if len(values)
        else 0.0
    )


@lru_cache(maxsize=4)
def _draws(blocks: int, seed: int) -> Any:
    """How often each resample holds each block, in both precisions."""
    drawn = np.random.default_rng(seed).integers(blocks, size=(_RESAMPLES, blocks))
    cells = (drawn + blocks * np.arange(_RESAMPLES)[:, None]).ravel()
    counts = np.bincount(cells, minlength=_RESAMPLES * blocks).reshape(_RESAMPLES, blocks)
    return counts.astype(float), counts.astype(np.float32)
