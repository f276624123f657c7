"""What drift and the data checks know of a column."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cells import as_numbers, is_missing

MISSING_NAME = "missing"

_SMALLEST_CODE, _FEWEST_CODES, _ROOM_FOR_A_CODE = 10_000, 5, 10


class Values:
    """`text` is a pyarrow array. One client writes 1, another 1.0 and a third true."""

    def __init__(self, text: Any) -> None:
        self.text, self.numbers = text, as_numbers(text)
        self.is_missing = np.isnan(self.numbers)
        if self.is_missing.any():
            self.is_missing = is_missing(text)
            truth = pc.index_in(pc.utf8_lower(text), pa.array(["false", "true"])).to_numpy(
                zero_copy_only=False
            )
            self.numbers = np.where(np.isnan(self.numbers), truth, self.numbers)
        self.is_word = np.isnan(self.numbers) & ~self.is_missing

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def ordered(self) -> Any:
        """Its numbers, sorted."""
        return np.sort(self.numbers[np.isfinite(self.numbers)])

    def quantiles(self, shares: Any) -> Any:
        return self.ordered[np.rint(np.multiply(shares, len(self.ordered) - 1)).astype(int)]

    @cached_property
    def distinct(self) -> tuple[Any, Any]:
        """Its distinct numbers, and how often it has each."""
        found, counts = np.unique(self.ordered, return_counts=True)
        return found, counts

    @cached_property
    def holds_numbers(self) -> bool:
        return bool(len(self.ordered) > self.is_word.sum())

    @cached_property
    def holds_codes(self) -> bool:
        """Text, or large whole numbers that lie far apart, such as the numbers of stores."""
        if not self.holds_numbers:
            return True
        found = self.distinct[0]
        is_spread = len(found) >= _FEWEST_CODES and np.ptp(found) >= _ROOM_FOR_A_CODE * len(found)
        return bool(is_spread and found[0] >= _SMALLEST_CODE and not (found % 1).any())

    def names(self, numbers: Any = None) -> Any:
        """Each cell as a float or as text. `numbers` replaces its own."""
        names = (self.numbers if numbers is None else numbers).astype(object)
        names[self.is_word] = pc.utf8_trim_whitespace(self.text.filter(self.is_word)).to_pylist()
        names[self.is_missing] = MISSING_NAME
        return names

    @cached_property
    def counts(self) -> Counter[Any]:
        """Of the cells that are not missing."""
        return Counter(self.names()[~self.is_missing].tolist())

    def unseen_in(self, other: "Values") -> int:
        """How many of its cells have a value that `other` never has."""
        return sum(count for name, count in self.counts.items() if name not in other.counts)

    @property
    def seen_once(self) -> int:
        """By Good and Turing, the same share of fresh rows would have a value that these never have."""
        return sum(count == 1 for count in self.counts.values())


def shown(name: Any) -> str:
    return f"{name:.10g}" if isinstance(name, float) else str(name)[:40]
