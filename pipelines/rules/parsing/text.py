"""From log events, as CloudWatch stores them, to lines and their shapes."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

NUMBER = (
    r"[-+]?(?:(?:nan|inf(?:inity)?)(?:(?![a-z_])|(?=(?:x+|f0?)(?![a-z_])))"
    r"|(?:0{1,3}(?:,000){1,102}\.0+|(?<=[ :=$])0{1,3}(?:,000){1,102}(?!,?0|\.0)|0+(?:\.0+)?|\.0+)(?:e[-+]?0+)?)"
)
"""A number as it looks in a shape. A whole number has thousands marks only after a name, and not in a row
of CSV. Paddle pads `nan` with x, and Julia and C append an f."""

_MOST_EVENTS, _BYTES_AT_ONCE = 500, 100_000
_LONGEST_LINE = 16_384
_OCTAL = re.compile(r"#(0[0-3][0-7])")
_ANSI = re.compile(r"\x1b(?:\[[0-9;:?]{0,40}[A-Za-z]|\([A-Za-z])")
_ESCAPES = [(b"#010", b"\b"), (b"#015", b"\r"), (b"#012", b"\n"), (b"#011", b"\t"), (b"#033", b"\x1b")]
_INFINITY = "\N{INFINITY}".encode()
# Microsoft's C library prints 1.#INF00 and -1.#IND, which would read as 1.
_ODD_INFINITY = re.compile(rb"\b1\.#INF0*|(?<=[ :=+-])" + _INFINITY)
_YAML = re.compile(rb"(?<=: )(-?)\.(?=(?:nan|inf)\b)", re.IGNORECASE)
_ODD_NAN = re.compile(rb"\b1\.#(?:[QS]NAN|IND)0*")
_REDRAWS = bytes.maketrans(b"\r\b", b"\n\n")
_SHAPES = bytes.maketrans(b"123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", b"000000000abcdefghijklmnopqrstuvwxyz")
_WIDE_COLON = "\N{FULLWIDTH COLON}".encode()
_BORDERS = re.compile("|".join(border.encode().decode("latin-1") for border in "│┃║"))


def plain_text(message: str) -> str:
    """A log event as the script printed it, less colours. CloudWatch stores a tab as `#011`."""
    return _ANSI.sub("", _OCTAL.sub(lambda match: chr(int(match[1], 8)), message))


def plain_lines(message: str) -> list[str]:
    """The lines of a log event, without colours. Each redraw of a progress bar is a line."""
    return [line for line in re.split(r"[\r\n\x08]+", plain_text(message)) if line]


def batches(messages: Iterable[str]) -> Iterator[Iterator[tuple[bytes, bytes]]]:
    """Each line with its shape, some events at a time. Each redraw of a progress bar is a line."""
    events, count = iter(messages), 8
    while some := list(islice(events, count)):
        text = "\n".join(some).encode(errors="replace")
        count = min(1 + _BYTES_AT_ONCE * len(some) // (len(text) + 1), _MOST_EVENTS)
        if b"#0" in text:
            # Keras erases its bar with a backspace for each character.
            text = text.replace(b"#010" * 16, b"\n")
            for escape, character in _ESCAPES:
                text = text.replace(escape, character)
        if b".#" in text or _INFINITY in text:
            text = _ODD_NAN.sub(b"nan", _ODD_INFINITY.sub(b"inf", text))
        if b": ." in text or b": -." in text:
            text = _YAML.sub(rb"\1", text)
        text = text.translate(_REDRAWS)
        lines = list(filter(None, text.split(b"\n")))
        if max(map(len, lines), default=0) > _LONGEST_LINE:
            lines = [_shortened(line) for line in lines]
            text = b"\n".join(lines)
        yield zip(lines, filter(None, text.translate(_SHAPES).split(b"\n")), strict=True)


def _shortened(line: bytes) -> bytes:
    """Both ends of a very long line, cut between words so that no name or number is left in half."""
    if len(line) <= _LONGEST_LINE:
        return line
    half = _LONGEST_LINE // 2
    return line[:half].rpartition(b" ")[0] + b" ;;; " + line[-half:].partition(b" ")[2]


def shape_of(text: str) -> str:
    return text.encode().translate(_SHAPES).decode("latin-1")


def legible(shape: bytes) -> str:
    """A shape as text, without colours and with plain table borders. Every byte keeps its place."""
    text = _ANSI.sub(blank, shape.replace(_WIDE_COLON, b":  ").decode("latin-1"))
    # JSON inside JSON has its quotes escaped, and SageMaker's own algorithms print `train loss <loss>=`.
    return _BORDERS.sub(" | ", text).replace('\\"', ' "').replace("<loss>", " loss ")


def blank(match: re.Match[str]) -> str:
    return " " * len(match[0])
