"""Which numbers in the log a rule looks at."""

import re
from collections.abc import Mapping
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.parsing import Wanted
from pipelines.rules.parsing.expressions import required_text, widen
from pipelines.rules.validation import expression

_USUAL = ("loss", "validation_loss", "grad_norm")


def also_non_finite(pattern: re.Pattern[str]) -> re.Pattern[str]:
    """People write `loss=([0-9.]+)`, which does not match the one value that matters most."""
    # With no word around its value, any "nan" in the log would count.
    if not re.search("[A-Za-z]{2}", pattern.pattern) and not required_text(pattern):
        return pattern
    return widen(pattern, lambda before: r"(?<![A-Za-z])[-+]?(?i:nan|inf(?:inity)?)\b")


class Source:
    """A series that the reader finds by itself, unless the user names a `metric` or gives a `pattern`."""

    def __init__(self, owner: str, usual: str, metric: str | None, pattern: str | None) -> None:
        if metric is not None and pattern is not None:
            raise InvalidTemplate(
                f"{owner}: it has both metric {metric!r} and pattern {pattern!r}. Give one."
            )
        if metric is not None and not (isinstance(metric, str) and metric.strip()):
            raise InvalidTemplate(f"{owner}: metric is {metric!r}. Give its name, as the log prints it.")
        self.metric = metric
        self.pattern = None if pattern is None else expression(owner, pattern, needs_group=True)
        if pattern:
            self.series = f"pattern:{pattern}"
        else:
            self.series = metric or usual if (metric or usual) in _USUAL else f"metric:{metric}"
        self.label = metric or usual
        self.description = f"match of {pattern!r}" if pattern else self.label

    def arguments(self, prefix: str = "") -> dict[str, Any]:
        given = {"metric": self.metric, "pattern": self.pattern and self.pattern.pattern}
        return {prefix + name: value for name, value in given.items() if value}

    def ask(self, wanted: Wanted, definitions: Mapping[str, re.Pattern[str]]) -> None:
        """A name is looked up among the job's metric definitions first, and else in the log itself."""
        if self.pattern:
            wanted.patterns[self.series] = also_non_finite(self.pattern)
        elif self.label in definitions:
            wanted.patterns[self.series] = also_non_finite(definitions[self.label])
        elif self.series not in _USUAL and self.label not in wanted.metrics:
            wanted.metrics.append(self.label)
