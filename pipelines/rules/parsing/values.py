"""Works out the layout of a shape."""

import re
from collections.abc import Sequence

from pipelines.rules.parsing import key_values, tables
from pipelines.rules.parsing.layout import Layout, with_commas
from pipelines.rules.parsing.names import ANNOUNCEMENT, CLUE, CONTEST
from pipelines.rules.parsing.scores import scores_in
from pipelines.rules.parsing.text import NUMBER, legible, shape_of

# The toolkit prints every hyperparameter before the script starts, and one may be called `loss`.
_SETTINGS = re.compile(
    r"""sm_\w+=| {8,}"[\w.-]+": | +"(?!(?:train|training|val|validation|eval)?[_/]?loss")[\w.-]+": [^,]*,?$"""
    r"|(?:\w+ )?(?:config|configuration|args|arguments|hparams|settings|options) ?[:=({]"
)
_NOT_A_REPORT = re.compile(
    r" --[\w-]{0,40}loss[ =]|namespace\(|hyperparameters|skipping|best iteration"
    r"|(?:of|with) nan loss(?:es)?: 0"
)
# Hugging Face ends with the mean of the whole run, which is no point on the curve.
_SUMMARY = re.compile(r"train_runtime|^  train_loss  +=")
_MEAN_LOSS = re.compile(rf"""train_loss["']? *[:=] *["']?({NUMBER})""")
_LONE_NUMBER = re.compile(rf"[ \t]*(?:tensor\(|\[)?({NUMBER})(?:[ ,)\]]*$|, (?:grad_fn|device)=)")
_INF = re.compile(r"(?<![a-z])infs?(?![a-z])")
_PROCESS = re.compile(r"\[0+,(?:mpirank:)?0+|rank[ :=_]{0,2}0+|\[default0+\]|pid=0+|\[gpu ?0+\]")
_COUNTER_CLUE = re.compile(r"ep|iter|round|updates|\t")


def is_settings(text: str) -> bool:
    return bool(_SETTINGS.match(text) or _NOT_A_REPORT.search(text))


def layout_of(shape: bytes, metrics: Sequence[str], clues: Sequence[str]) -> Layout | None:
    """None if the line holds nothing. `metrics` and `clues` are the names and phrases that rules ask for."""
    text = legible(shape)
    layout = Layout(has_clue=any(clue in text for clue in clues) or bool(clues and _INF.search(text)))
    if "0,000" in text:
        layout.number = with_commas
    if not is_settings(text):
        _read_values(text, layout)
        layout.scores = scores_in(text)
        for metric in metrics:
            layout.named += _named(text, metric)
    if process := _PROCESS.search(text, 0, 120):
        layout.process = slice(*process.span())
    remarks = layout.need_not_fall, layout.invalid_loss, layout.has_clue, layout.announces_validation
    spans = layout.lone_number, layout.mean_loss, layout.cells, layout.named
    layout.unusual = any((*remarks, *spans, layout.announces_loss, layout.header))
    has_values = layout.loss or layout.values or layout.counters or layout.scores
    return layout if layout.unusual or has_values else None


def _read_values(text: str, layout: Layout) -> None:
    if _COUNTER_CLUE.search(text):
        layout.counters += key_values.counters(text)
    if CLUE.search(text):
        if not _SUMMARY.search(text):
            layout.add(text, key_values.values(text))
        elif mean := _MEAN_LOSS.search(text):
            layout.mean_loss = slice(*mean.span(1))
        if announced := key_values.announced_loss(text):
            layout.announces_loss = "validation_loss" if announced.held_out else "loss"
        layout.announces_validation = len(text) < 40 and bool(ANNOUNCEMENT.fullmatch(text))
        # Keras's TerminateOnNaN prints this instead of the value, and fit() then returns normally.
        layout.invalid_loss = "invalid loss, terminating training" in text
    elif lone := _LONE_NUMBER.match(text):
        layout.lone_number = slice(*lone.span(1))
    if "0.0" in text or layout.loss:
        layout.need_not_fall |= bool(CONTEST.search(text))
    if not (layout.loss or layout.values):
        layout.header = tables.header(text)
        layout.cells = tables.cells(text)


def _named(text: str, metric: str) -> list[tuple[str, slice, slice]]:
    """Every place where the metric may stand. A shape cannot tell `top1` from `top5`: the reader does."""
    name = shape_of(metric)
    if name not in text:
        return []
    return [
        (metric, slice(text.rfind(name, 0, where.start), text.rfind(name, 0, where.start) + len(name)), where)
        for label, where in key_values.labelled(text)
        if key_values.is_called(label, name)
    ]
