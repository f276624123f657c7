"""Turns the lines of a training log into numbers.

A log repeats a few kinds of line with different digits. So each line is reduced to its shape (lower
case, every digit a 0), the costly parsing is done once for each shape, and what it yields is where
the values stand. Reading another line of that shape is a look-up and a slice.
"""

from pipelines.rules.parsing.reader import Place, Reader, Wanted
from pipelines.rules.parsing.text import plain_text

__all__ = ["Place", "Reader", "Wanted", "plain_text"]
