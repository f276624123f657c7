"""Keeps a run within the sizes that Step Functions allows, whatever happens in it."""

import json
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.specs.aws.placeholders import placeholders_in

MAX_STATE = 256 * 1024
"""Bytes in a state's input or output, in one variable, and in one Assign."""
MAX_DEFINITION = 1024 * 1024
MAX_INPUT = 128 * 1024
LONGEST_CAUSE = 8000

# The longest cause, in characters of four bytes; and the gates' verdicts, the notes and the last attempt's record.
_ANY_RESULT = 4 * LONGEST_CAUSE + 16 * 1024
_LONGEST_ADDRESS = 200
_BESIDE_LOOPS = 24 * 1024
"""For hyperparameters, parameters and the lineage."""


class SizeBudget:
    """A run's result is the largest thing that it holds. What is left beside it is for hyperparameters."""

    def __init__(self) -> None:
        self.room = MAX_STATE - _ANY_RESULT
        self.events = 0
        """The most that the steps write into the history, beside their looks at running jobs."""
        self.records = 0
        """The bytes of the steps' records so far, which leave every branch."""
        self.loops = 0
        """How many steps share out what is left among their items."""
        self._for_a_loop: int | None = None
        self.passes_on_input = False
        """Whether a state's output holds the result, the run's input and the hyperparameters once more."""

    def reserve(self, size: int) -> None:
        """The most bytes that a stage adds to the result."""
        self.room -= size

    def room_for_a_loop(self) -> int:
        """Once the steps have reserved their parts. Each loop gets as much."""
        if self._for_a_loop is None:
            self._for_a_loop = max(self.room - _BESIDE_LOOPS, 0) // self.loops
        self.reserve(self._for_a_loop)
        return self._for_a_loop

    def reserve_in_record(self, size: int) -> None:
        self.room, self.records = self.room - size, self.records + size


def size_when_built(tree: Any) -> int:
    """Bytes as JSON, with room for the addresses that a target fills in."""
    text = json.dumps(tree, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace")) + _LONGEST_ADDRESS * len(list(placeholders_in(tree)))


def size_of(value: Expr) -> Expr:
    """At least as many bytes as the value has as JSON."""
    return Expr(
        '($json := $string(<<value>>); $length($json) + 3 * $length($replace($json, /[ -~]+/, "")))',
        value=value,
    )
