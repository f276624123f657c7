"""Where the values stand in a line of a given shape."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from pipelines.rules.parsing.names import Meaning, Rank
from pipelines.rules.parsing.scores import Score

Columns = dict[str, list[str]]
"""A table's column names, by the number of cells in a row: a header can be divided in two ways."""


def with_commas(number: bytes) -> float:
    return float(number.replace(b",", b""))


@dataclass(slots=True)
class Layout:
    counters: list[tuple[str, slice]] = field(default_factory=list)
    """The epoch, the step, their totals and the rate."""
    loss: slice | None = None
    rank: int = 0
    name: str = ""
    parts: list[slice] = field(default_factory=list)
    values: list[tuple[str, slice]] = field(default_factory=list)
    """Every other value, with its series."""
    validation_rank: int = 0
    scores: list[Score] = field(default_factory=list)
    process: slice | None = None
    number: Callable[[bytes], float] = float
    unusual: bool = False
    """Whether any of the fields below is set, so that most lines need one test for them all."""
    need_not_fall: bool = False
    invalid_loss: bool = False
    has_clue: bool = False
    announces_validation: bool = False
    announces_loss: str = ""
    """The series of a number that stands alone on the next line."""
    lone_number: slice | None = None
    mean_loss: slice | None = None
    header: Columns | None = None
    cells: list[slice] | None = None
    named: list[tuple[str, slice, slice]] = field(default_factory=list)
    """A metric that a rule asked for, where its name may stand, and where its value does."""

    def add(self, text: str, found: Iterable[tuple[Meaning, slice]]) -> None:
        """Take the line's best candidate for each series: the first of the highest rank."""
        ranked = sorted(found, key=lambda item: -item[0].rank)
        for meaning, where in ranked:
            if meaning.kind == "rate":
                if "," not in text[where]:
                    self.counters.append(("rate", where))
            elif meaning.kind == "grad_norm" or meaning.held_out:
                series = "grad_norm" if meaning.kind == "grad_norm" else "validation_loss"
                if all(series != taken for taken, _ in self.values):
                    self.values.append((series, where))
                    if series == "validation_loss":
                        self.validation_rank = int(meaning.rank)
            elif self.loss is None:
                self.loss, self.rank, self.name = where, int(meaning.rank), meaning.name[:40]
                self.need_not_fall |= not meaning.falls
            elif meaning.rank == self.rank == Rank.PART:
                self.parts.append(where)
