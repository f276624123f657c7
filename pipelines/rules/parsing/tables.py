"""Tables: a header names the columns once, and the rows hold bare numbers."""

import re

from pipelines.rules.parsing.layout import Columns, Layout
from pipelines.rules.parsing.names import CLUE, CONTEST, column_meaning, meaning
from pipelines.rules.parsing.text import NUMBER

_MOST_COLUMNS = 24
_LONGEST_NAME = 28
_LONGEST_ROW = 600
_PREFIX = re.compile(
    r"(?:[ \t|-]*(?:\[[^\]]{1,80}\](?:<std\w+>)?:?|0000[-/]00[-/]00[ t]00:00:00(?:[.,]0+)?(?:z|\+00:?00)?"
    r"|(?:info|debug)(?::[\w.]{1,40}:|:|\b))){0,6}(?: - )?"
)
_DIVIDER = re.compile(r"[|,;\t]| {2,}")
_CELL = re.compile(r"[^\s|,;]+")
_NUMBER = re.compile(NUMBER)
_NOT_A_ROW = re.compile(r'[="]')
# Only a comma keeps the place of an empty cell.
_CSV = re.compile(rf'"?(?:{NUMBER})?"?(?:,"?(?:{NUMBER})?"?){{1,{_MOST_COLUMNS}}}')
_FIELD = re.compile(r'"?([^",]*)"?,')
_COUNT = re.compile(r"0+(?:\.0+)?(?:/(0+))?")
_COUNTERS = {"epoch": "epoch", "ep": "epoch", "e": "epoch"} | dict.fromkeys(
    ("step", "iter", "iteration", "round", "global_step", "#"), "step"
)


def header(text: str) -> Columns | None:
    """The column names, if this line is the head of a table with a loss in it."""
    # YOLOv5 heads its losses with `box`, `obj` and `cls` alone.
    if "gpu_mem" in text:
        text = re.sub(r"\b(box|obj|cls)\b", r"\1_loss", text)
    if len(text) > _LONGEST_ROW or not CLUE.search(text):
        return None
    body = text[_start(text) :]
    words = _CELL.findall(body)
    if any(_NUMBER.fullmatch(word) or word.endswith((":", "=")) or "=" in word for word in words):
        return None
    divided = [cell.strip(' "') for cell in _DIVIDER.split(body) if cell.strip()]
    columns = {}
    for names in (words, divided):
        # Words with one space between them are usually a sentence.
        is_table = len(divided) > 1 or (names and names[0] in _COUNTERS)
        if is_table and 1 < len(names) <= _MOST_COLUMNS:
            kept = [_column(name) for name in names]
            if any(name and name not in _COUNTERS for name in kept):
                columns[str(len(names))] = kept
    return columns or None


def _column(name: str) -> str:
    # spaCy's shared layer reports the size of the gradients that reach it, which grows in a healthy run.
    if name.startswith(("loss tok0vec", "loss trans")):
        return ""
    if name.startswith("loss ") and not meaning(name):
        name = name.replace(" ", "_")
    return name if len(name) <= _LONGEST_NAME and (name in _COUNTERS or meaning(name)) else ""


def cells(text: str) -> list[slice] | None:
    """Where the cells stand, if this line could be a row. A progress bar may follow the last one."""
    if len(text) > _LONGEST_ROW:
        return None
    start = _start(text)
    if start < len(text) and _CSV.fullmatch(text, start):
        fields = [slice(*field.span(1)) for field in _FIELD.finditer(f"{text},", start)]
        return fields if len(fields) <= _MOST_COLUMNS else None
    if _NOT_A_ROW.search(text):
        return None
    bar = re.search(r": +0+%", text)
    found = list(_CELL.finditer(text, start, bar.start() if bar else len(text)))
    numeric = sum(bool(_NUMBER.match(cell[0])) for cell in found)
    if 1 < len(found) <= _MOST_COLUMNS and numeric * 2 > len(found):
        return [slice(*cell.span()) for cell in found]
    return None


def row(text: str, spans: list[slice], names: list[str]) -> Layout:
    layout = Layout(need_not_fall=bool(CONTEST.search(" ".join(names))))
    found = []
    for name, where in zip(names, spans, strict=True):
        if where.start == where.stop:
            continue
        if name in _COUNTERS:
            count = _COUNT.fullmatch(text, where.start, where.stop)
            if not count:
                return Layout()
            stop = count.start(1) - 1 if count[1] else where.stop
            layout.counters.append((_COUNTERS[name], slice(where.start, stop)))
            if count[1]:
                layout.counters.append((_COUNTERS[name] + "s", slice(*count.span(1))))
        elif (known := column_meaning(name)) and _NUMBER.fullmatch(text[where]):
            found.append((known, where))
    layout.add(text, found)
    return layout


def _start(text: str) -> int:
    """Where the line begins, after what a logger or a launcher has put in front."""
    prefix = _PREFIX.match(text)
    return prefix.end() if prefix else 0
