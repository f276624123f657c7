"""Rules out most lines by their words, at a fraction of the cost of parsing them.

A line with a random name in it has a shape of its own, so remembering shapes does not help with it.
"""

import re
import string
from collections.abc import Iterable

from pipelines.rules.parsing.names import TELLING_WORD

_MOST_WORDS = 20_000
_SHORT_LINE = 40
# F1 and R2 have no word to go by.
_SHORT_SCORE = re.compile(rb"[fr]0(?<![a-z0]..)(?![a-z0])")
_LETTERS_ONLY = bytes(byte if chr(byte) in string.ascii_lowercase else 32 for byte in range(256))


class Prefilter:
    def __init__(self, phrases: Iterable[str]) -> None:
        """`phrases` are what rules have asked for, beyond the usual series."""
        longest = [max(re.findall("[a-z]*", phrase.lower()), key=len) for phrase in phrases]
        self._telling = re.compile("|".join([TELLING_WORD, *longest]).encode())
        self._dull: set[bytes] = set()

    def rules_out(self, shape: bytes) -> bool:
        """True only if parsing would find nothing, unless the line is a row of a table."""
        if len(shape) < _SHORT_LINE:
            return False
        if shape.find(b"0.0") > 0 and _SHORT_SCORE.search(shape):
            return False
        words = shape.translate(_LETTERS_ONLY).split()
        if self._dull.issuperset(words):
            return True
        if len(self._dull) > _MOST_WORDS:
            self._dull.clear()
        for word in set(words) - self._dull:
            if self._telling.search(word):
                return False
            if len(word) <= _SHORT_LINE:
                self._dull.add(word)
        return True
