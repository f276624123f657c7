"""Finds a regular expression that would hang, before this process runs it.

`re` holds the interpreter's lock while it backtracks, so no thread and no timer here could interrupt it.
The expression is therefore tried in a child process first.
"""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipelines.rules.parsing.expressions import is_linear

CPU_SECONDS = 3.0
"""For one expression and one page of a log. Processor time, so that a busy machine changes nothing."""

_CHILD = """
import json, re, signal, sys
for expressions, lines in json.load(sys.stdin):
    print(flush=True)
    signal.setitimer(signal.ITIMER_VIRTUAL, float(sys.argv[1]))
    for pattern in map(re.compile, expressions):
        for line in lines:
            pattern.findall(line)
"""


class SlowExpression(ValueError):
    """A regular expression backtracks so much that the log cannot be read with it."""


class RegexSearch(NamedTuple):
    """`patterns` are about to run over `lines`. The first is the user's, and the rest derive from it."""

    owner: str
    patterns: Sequence[re.Pattern[str]]
    lines: Sequence[str]


def refuse_slow(searches: Iterable[RegexSearch]) -> None:
    risky = [each for each in searches if each.lines and not is_linear(each.patterns[0].pattern)]
    if not risky:
        return
    child = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _CHILD, str(CPU_SECONDS)],
        input=json.dumps([([pattern.pattern for pattern in each.patterns], each.lines) for each in risky]),
        capture_output=True,
        text=True,
        check=False,
    )
    if child.returncode == -signal.SIGVTALRM:
        slow = risky[child.stdout.count("\n") - 1]
        raise SlowExpression(
            f"the expression of {slow.owner}, {slow.patterns[0].pattern}, took more than {CPU_SECONDS:g} s "
            r"on one page of the log. Start it with a fixed word, and avoid nested repeats such as (\w+\s*)+."
        )
    child.check_returncode()
