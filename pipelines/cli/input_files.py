"""Reads the text and the JSON that a command is given."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from pipelines.cli.failures import Refused


class TypedFloat(float):
    """A number that remembers how it was written."""

    def __init__(self, text: str) -> None:
        self.text = text


@contextmanager
def opened(name: str, errors: str = "strict") -> Iterator[TextIO]:
    """The text of a file, or of standard input for `-`. Line ends are left as they are."""
    with ExitStack() as stack:
        source: Any = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
        source = io.BufferedReader(source)
        if source.peek(2).startswith(b"\x1f\x8b"):
            source = io.BufferedReader(gzip.GzipFile(fileobj=source))
        try:
            if b"\0" in source.peek(4)[:4]:  # UTF-16, which `errors` would let pass.
                raise UnicodeError
            yield io.TextIOWrapper(source, "utf-8-sig", errors, newline="")
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise Refused(f"{name} is a damaged gzip file: {error}.") from None
        except UnicodeError:
            raise Refused(f"{name} is not a text file in UTF-8. Save it as UTF-8.") from None


def json_object(option: str, given: str) -> dict[str, Any]:
    """The value of an option that takes `JSON`, `@FILE` or `@-`."""
    source, text = option, given
    if given.startswith("@"):
        source = given[1:]
        with opened(source) as file:
            text = file.read()

    def refuse_constant(name: str) -> None:
        raise Refused(f'{source} holds {name}, which JSON does not have. Write it as a string, "{name}".')

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        merged = dict(pairs)
        if repeated := [key for key, value in pairs if merged[key] != value]:
            raise Refused(f'{source} gives "{repeated[0]}" twice, with different values. Keep one.')
        return merged

    try:
        value = json.loads(
            text, parse_float=TypedFloat, parse_constant=refuse_constant, object_pairs_hook=refuse_repeats
        )
    except json.JSONDecodeError as error:
        raise Refused(
            f"{source} is not JSON: {error.msg} at line {error.lineno}, column {error.colno}. "
            f"{_advice(option, given, text)}"
        ) from None
    if not isinstance(value, dict):
        raise Refused(f"{source} holds {text.strip()[:40]}. Give a JSON object, such as {{}}.")
    return value


def key_values(option: str, given: Iterable[str]) -> dict[str, str]:
    """The values of an option that takes `KEY=VALUE`, as often as it is given."""
    values = {}
    for text in given:
        key, equals, value = text.partition("=")
        if not (key.strip() and equals):
            example = ", as in -p learning_rate=0.01" if option == "-p" else ""
            raise Refused(f"{option} is {text!r}. Give KEY=VALUE{example}.")
        values[key.strip()] = value
    return values


def _advice(option: str, given: str, text: str) -> str:
    if not given.startswith(("@", "{")) and given.lower().endswith((".json", ".txt")):
        return f"To read a file, write {option} @{given}."
    if "“" in text or "”" in text:
        return 'It has curly quotes. Use straight ones (").'
    return "Put names and strings in double quotes, and leave out comments and trailing commas."
