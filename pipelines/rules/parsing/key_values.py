"""Lines that name their values: `loss: 0.5`, `loss=0.5`, JSON, and plain words."""

import re
from collections.abc import Iterator

from pipelines.rules.parsing.names import HEADING, PHASE, Meaning, Rank, column_meaning, meaning
from pipelines.rules.parsing.text import NUMBER, blank

_LONGEST_LEAD, _LONGEST_LABEL = 160, 60
_SPACES = re.compile(" {3,}")
_MOST_NUMBERS = 400
_VALUE = re.compile(rf"(?<![\w.]){NUMBER}")
_WRAPPER = r"""(?:[\w.]{0,12}(?:tensor|array|float0*)\()?[\["']{0,2}"""
# Any run of marks sets a name apart from its value. A shape has each byte of an arrow or a dash as a character.
_SEPARATOR = re.compile(
    rf"""(?:(?<=[\w)\]])|^)(?:(?<=loss)[)\]]|(?![)\]]))((?:[^\w()\[\]{{}}]|[\x80-\xff]|[(\[](?=[^\w(]*$))*?){_WRAPPER}$""",
    re.ASCII,
)
# These set a name apart from its value. Others, such as a space or a bar, also stand between two fields.
_ASSIGNS = re.compile(r"[:=>]")
# After a name, these end its field: `computing loss, 0.5 s`, or code: `loss += 1.0`.
_ENDS_A_FIELD = re.compile(r"(?<![\"'])[,;] |^\. |[-+*/<!=]=(?![=>])|(?<![-=<>~]) > |^ ?[<*+/] ?$|^[-/.]$")
_LEADER = re.compile(r"([-.=_*~\x80-\xff]|\. )\1{3,}|[\x80-\xff]{9,}")
_ONLY_A_NAME = re.compile(r"""(.{1,60}?)["']? ?[:=][ \[]*""")
# A share, a duration, a size, or part of a checkpoint's file name.
_NOT_A_VALUE = re.compile(r"%|:0| ?(?:m?s|secs?|seconds|min|[kmg]i?b)(?![\w/:=])|\.(?:ckpt|pt|h0|hdf|keras)")
# The best loss so far starts as infinity, and is printed as the old value when it is beaten.
_REPLACED = re.compile(r" ?(?:-{1,2}|=)> ?[-+]?[0.]")
_BOOKKEEPING = re.compile(r"(?<![a-z])(?:best|old|previous|starting|initial|checkpoint|using)(?![a-z_])")
_OF = r"(?: ?(?:/|of) {0,4}(0+))?"
_EPOCH = re.compile(
    rf"""(?<![\w-])(?:current_)?(?:epoch|ep)(?:\(train\))?["']?[ \t:=#\[("']{{0,8}}(0+(?:\.0+)?){_OF}"""
)
_STEP = re.compile(
    rf"""(?<![\w-])(?:global[_ ])?(?:step|iter|iteration|round|num_updates)(?:\(train\))?["']?"""
    rf"""[ \t:=#\[("']{{0,10}}(0+){_OF}"""
)
_ROUND = re.compile(r"(?:^|[ \]])(?:\[(0+)\]|(0+):)\t")
_WHEN = re.compile(
    r"(?:\b(?:at|after|for|in|on|of)|@) (?:epoch|step|iter|iteration|batch|round) #?0+(?:/0+)?"
)
# What may stand between the word and its value: `loss after 5 epochs:`, `loss (last 100 steps):`, a repr.
_ASIDE = re.compile(
    r"(?<=loss)(?:[ (\[]{1,2}(?:(?:at|after|for|in|on|of|per|over|the|last|training|mini|global"
    r"|(?:epoch|step|iter|iteration|example|sample|round)s?|(?:mini)?batch(?:es)?)\b"
    r"|0+(?![0.])|[ ,/#()\[\]-]){1,30}"
    r"(?=[:=])|\*\*|es \{'\w{1,20}')"
    r"|<tf\.tensor: shape=\(\), dtype=\w{1,8}, numpy=|tensor\(shape=\[0?\], [^\[]{1,90}(?=\[)"
)
_RECORD = re.compile(
    rf"""(?:name|metric|key|tag)["']?[:=] ?["']?([\w/.:-]{{1,40}})["']?,? """
    rf"""["']?value["']?[:=] ?["']?({NUMBER})"""
)
_CATBOOST = re.compile(rf"0:[ \t]+learn: ({NUMBER})(?:[ \t]+test: ({NUMBER}))?")
_PAIR = re.compile(
    rf"train(?:ing)? ?/ ?(?:val\w*|test) loss[:= ]+({NUMBER}) ?/ ?({NUMBER})"
    rf"""|loss["':{{ ]+train["':= ]+({NUMBER}),? ["']?(?:val\w*|test)["':= ]+({NUMBER})"""
)
_VALUE_FIRST = re.compile(
    rf"(?:^|[,:] )((?!0+ ){NUMBER}) (?:avg |average |train |training )?loss *(?:[,;]|$)"
)
_BARE_ERROR = re.compile(r"[|,;:\s-]*error")
_BARE_NORM = re.compile(r"[|,;\s-]*(?:norm|\|*grad\|*)")
_TWO_SETS = re.compile(r"valid(?:ation)?_0(?=-|'s )")


def counters(text: str) -> Iterator[tuple[str, slice]]:
    """How far the job says it has come, and of how much."""
    for name, pattern in (("epoch", _EPOCH), ("step", _STEP)):
        if match := pattern.search(text):
            yield name, slice(*match.span(1))
            if match[2]:
                yield name + "s", slice(*match.span(2))
    if match := _ROUND.search(text):
        yield "step", slice(*match.span(1 if match[1] else 2))


def labelled(text: str) -> Iterator[tuple[str, slice]]:
    """Each number in the line, with the words that lead up to it."""
    for record in _RECORD.finditer(text):
        yield record[1], slice(*record.span(2))
    text = _WHEN.sub(blank, _ASIDE.sub(blank, text))
    start = 0
    for _, number in zip(range(_MOST_NUMBERS), _VALUE.finditer(text), strict=False):
        lead = _SPACES.sub("  ", text[max(start, number.start() - _LONGEST_LEAD) : number.start()])
        lead = _LEADER.sub(" .. ", lead)[-_LONGEST_LABEL:]
        start = number.end()
        separator = _SEPARATOR.search(lead) if len(lead) > 1 else None
        if not separator or not separator[0] or _ENDS_A_FIELD.search(separator[1]):
            continue
        if _NOT_A_VALUE.match(text, start):
            continue
        if _REPLACED.match(text, start) or ("inf" in number[0] and _BOOKKEEPING.search(text[:start][-200:])):
            continue
        # Without a colon, a whole number is more likely a count: `high loss 3 times`.
        if not _ASSIGNS.search(separator[1]) and not number[0].strip("0"):
            continue
        yield " ".join(lead[: separator.start()].split()), slice(*number.span())


def values(text: str) -> list[tuple[Meaning, slice]]:
    """The losses, gradient norms and rates in the line."""
    if match := _CATBOOST.search(text):
        # It does not name its metric, which may be an accuracy.
        return _both(match, Meaning("loss", False, Rank.PART, "learn", falls=False))
    if match := _PAIR.search(text):
        return _both(match, Meaning("loss", False))
    headings = [(match.start(), not match[1]) for match in HEADING.finditer(text)][:_MOST_NUMBERS]
    found: list[tuple[Meaning, slice]] = []
    phase = PHASE.search(text)
    held_out = bool(phase and not phase[1])
    for label, where in labelled(text):
        while headings and headings[0][0] < where.start:
            held_out = headings.pop(0)[1]
        known = meaning(label)
        # Before the loss, as scikit-learn prints it, a bare `norm` is that of the weights.
        if found and _BARE_NORM.fullmatch(label):
            known = Meaning("grad_norm")
        elif _BARE_ERROR.fullmatch(label) and any(counters(text[:200])):
            known = Meaning("loss", None, Rank.ROUGH, "error", falls=False)
        # `Training error: 404` is no measurement.
        if known and (known.rank > Rank.ROUGH or text[where].strip("0")):
            found.append((known._replace(held_out=held_out) if known.held_out is None else known, where))
    if not found and (match := _VALUE_FIRST.search(text)):
        return [
            (
                Meaning("loss", any(is_held_out for _, is_held_out in headings) or held_out),
                slice(*match.span(1)),
            )
        ]
    return _first_set_is_training(found) if _TWO_SETS.search(text) else found


def announced_loss(text: str) -> Meaning | None:
    """What a line such as `Validation loss:` says of a number that stands alone on the next."""
    match = _ONLY_A_NAME.fullmatch(text[-_LONGEST_LABEL:])
    known = column_meaning(match[1].strip()) if match else None
    return known if known and known.kind == "loss" and known.rank == Rank.TOTAL else None


def _both(match: re.Match[str], loss: Meaning) -> list[tuple[Meaning, slice]]:
    spans = [slice(*match.span(group)) for group, text in enumerate(match.groups(), 1) if text]
    return list(zip((loss, loss._replace(held_out=True)), spans, strict=False))


def _first_set_is_training(found: list[tuple[Meaning, slice]]) -> list[tuple[Meaning, slice]]:
    """Boosters number the sets of `eval_set`, and by custom the first of two is the training data."""
    names = [known.name for known, _ in found]
    if not all(known.held_out for known, _ in found):
        return found
    return [
        (known._replace(held_out=known.name in names[:index] or names.count(known.name) == 1), where)
        for index, (known, where) in enumerate(found)
    ]


def is_called(label: str, name: str) -> bool:
    """Whether the label ends with the whole name: `accuracy` is not `val_accuracy`."""
    before = label.removesuffix(name)
    return before != label and not re.search(r"[\w/.@-]$", before)
