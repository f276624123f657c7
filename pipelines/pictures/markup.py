"""Builds SVG in which text stays text: whatever `tag` did not make is escaped."""

import html
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from pipelines.text import printable

_WIDTHS = {
    character: width
    for characters, width in [
        ("ijl'|", 0.23),
        (" ft.,:;!/I[]", 0.29),
        ('r()-"', 0.35),
        ("cksvxyzJ", 0.5),
        ("ABEFKPSTVXYZ&", 0.67),
        ("CDGHNOQRUw", 0.75),
        ("mM%", 0.86),
        ("W@…→", 1.0),
    ]
    for character in characters
}


class Markup(str):
    """HTML or SVG that is safe as it stands."""

    def __html__(self) -> str:
        """So that Jinja leaves it alone."""
        return self


Content = str | Iterable["Content"] | None


def joined(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(html.escape(printable(content)))
    return Markup("".join(map(joined, content or ())))


def tag(element: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """An element. In an attribute's name `_` stands for `-`, and one at the end is dropped, as in `class_`."""
    pairs = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{joined(value) if isinstance(value, str) else number(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{element}{pairs}>{joined(content)}</{element}>")


def style(sheet: Path) -> Markup:
    return tag("style", Markup(sheet.read_text(encoding="utf-8")))


def number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def text_width(text: str, size: float) -> float:
    """About how wide a line is in Helvetica or Arial, erring on the wide side."""
    return 1.01 * size * sum(_WIDTHS.get(each) or _other_width(each) for each in printable(text))


def _other_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        return 1.2
    return 0.57 if character.isascii() else 0.72
