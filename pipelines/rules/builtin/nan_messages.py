"""Tells from a job's last words that it ended on a NaN in its model, which it may never have printed as a loss.

Every library has its own wording, so a message is judged by what it speaks of: a number that is not finite, and
the model or the data.
"""

import re
from enum import Enum, auto

from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.rule import Memory, quoted

CLUES = (
    *("nan", "finit", "overflow", "diverg", "explod", "not a number", "minimum"),
    *("invalid", "between 0 and 0", "input_val", "error", "exception"),
)
"""The reader also passes on any line with the word `inf`."""

_LONGEST = 600
# A script may skip a bad batch now and then. This many with no good loss after them is all that is left.
_SKIPPED_TO_THE_END = 10
# A script that says it stops may still print a summary.
_CLOSING_LOSSES = 2


def _words(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{alternatives})(?![a-z])")


_NAN = r"(?:is|has)?nans?|non[- _]?finite|not[ _](?:a |all )?finite|not[- ]a[- ]number|diverge[ds]|diverging"
_NOT_FINITE = _words(
    rf"{_NAN}|(?:is)?infs?(?!\d)|infinit(?:e(?! loop| recursion)|y|ies)|(?:is|all|be)[ _]?finite|exploded"
    r"|divergence (?:error|detected)|(?:loss|gradient|numerical|numeric|floating[- ]point|under-/) ?overflow"
    r"|overflow encountered|loss scale already at minimum|minimum loss scale reached"
)
# What a NaN prediction runs into next: PyTorch's BCELoss and distributions, and the matching of detectors.
_SYMPTOM = re.compile(
    r"elements of input should be between 0 and 1|input_val >= zero|invalid numeric entries"
    r"|expected parameter .* found invalid values|parameter \w+ has invalid values"
)

_SAVED = r"loss(?:es)?|weights?|param(?:eter)?s?|coef(?:ficient)?s?|model|diverge[ds]|diverging"
_OF_WHAT_IS_SAVED = _words(_SAVED)
_OF_THE_MODEL = _words(
    rf"{_SAVED}|grad(?:ient)?s?|logits?|activations?|pred(?:iction)?s?|predicted|probabilit(?:y|ies)|backward"
    r"|embeddings?|y_score|objective|cost|under-/overflow|norm"
)
_OF_THE_DATA = _words(
    r"input [xy](?!_)|y_true|labels?|targets?|columns?|features?|data(?:set|frame)?|rows?|csv|missing|na"
    r"|sample_weight|class_weight"
)
_VERB = "is|are|was|were|became|become|contains?|has|have|went|turned"
_SEEN = "found|detected|encountered|got|hit"
_BAD = rf"(?:{_NAN}|inf|infinite)(?![-_(])"
# A job that exits with 0 is refused only for a plain statement, not for `NaN-safe loss` or `2 NaN loss batches`.
_STATES = _words(
    rf"(?:{_SAVED}|grad\w*)(?: = \S+)? (?:{_VERB}) (?:\w+ )?{_BAD}|{_BAD} (?:values? )?(?:in|{_SEEN})"
    rf"|(?:{_SEEN}) (?:an? )?{_BAD}(?! \w+ \d)|(?<!\d ){_BAD} (?:{_SAVED})|diverge[ds]|exploded"
)

_RAISED = re.compile(r"(?<![\w.])[\w.]{0,100}?(\w*(?:Error|Exception))(?::|$)")
# These say nothing of a cause, and launchers raise them after the script's own error.
_VAGUE_ERROR = re.compile(
    r"^(?:Runtime|Value|Assertion|Arithmetic|FloatingPoint|Algorithm|Client)?(?:Error|Exception)$"
    r"|Train|Process|Child|Script|Worker|Task"
)
_STOPS = _words(r"abort\w*|stop(?:s|ped|ping)?|terminat\w+|exit\w*|halt\w*|quit\w*|ending|giving up")
_FAILS = _words(r"fatal|critical|error|fail\w*|assert\w*")
_SKIPS = _words(r"(?:skip|ignor|replac|retry|revert|restor|remov|dropp|fill|imput)\w*|rolling back|zeroing")
# A condition, a setting, a denial, a count of none, or the best loss so far, which starts as infinity.
_NO_NEWS = re.compile(
    r"(?<![a-z])(?:if|whether|unless|when|will|would|may|might|can|could|avoid\w*|prevent\w*|check(?:s|ing)? for"
    r"|enabled?|disabled?|on[_ ]?nan|nan_to_num|nan_policy|from inf|best[^.]{0,30}inf"
    r"|(?:no|zero|without|never|not(?! a | finite| all)|(?<!step |poch |atch |rank )0)(?: \w+){0,3} "
    r"(?:nans?|infs?|non-?finite|diverg\w+))(?![a-z])|[:=] ?(?:0|false|none|no|true)(?![\w.])| --[a-z]"
)
# `precision: nan` is a value, and the reader's business. `ERROR: NaN in the weights` is a sentence.
_AS_A_VALUE = re.compile(
    r"""(?<!error|fatal)(?:[:=|,(\[]|\d|->)[ "'(\[]*(?:np\.|math\.|float\(')?[-+]?(?:nan|inf)"""
    r"(?![a-z]| (?!for )[a-z]{2}|/)"
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]{2})")


class _Says(Enum):
    MODEL = auto()
    """That the model holds or gives a NaN."""
    SOMETHING = auto()
    """That something does. Once training has begun, the data has been read, so it is the model."""


def note(line: str, memory: Memory, host: Host) -> None:
    """Take in a line of the log. `memory["said"]` has the last that may explain the job's end.

    With `spoils`, it counts even if the job exits with 0. With `stops`, a last evaluation may follow it.
    """
    line = line[:_LONGEST]
    text, raised = _plain(line), _RAISED.search(line)
    prose = text if raised else _AS_A_VALUE.sub(" ", text)
    says, has_begun = _meaning(prose), host.values > 0
    is_stated = bool(says and _STATES.search(text))
    said = {"line": quoted(line), "values": host.values, "count": memory.get("count", 0)}
    if _has_stopped(memory):
        return
    if raised:
        if says is _Says.MODEL or (says and has_begun):
            memory["said"] = said | {"spoils": has_begun and (says is _Says.MODEL or is_stated)}
        elif "memory" in text or not _VAGUE_ERROR.search(raised[1]):
            memory.pop("said", None)
    elif not says or _NO_NEWS.search(text):
        return
    elif _SKIPS.search(text):
        count, values = memory.get("skipped", (0, None))
        memory["skipped"] = [count := (count if values == host.values else 0) + ("loss" in text), host.values]
        if count >= _SKIPPED_TO_THE_END:
            memory["said"] = said | {"spoils": True}
    elif says is _Says.MODEL or (has_begun and (_STOPS.search(text) or _FAILS.search(text))):
        # Some scripts then save their model and exit with 0, as Lightning's EarlyStopping does.
        stops = is_stated and bool(_STOPS.search(text))
        spoils = is_stated and has_begun and bool(_OF_WHAT_IS_SAVED.search(prose))
        memory["said"] = said | {"stops": stops, "spoils": spoils}


def in_the_log(job: JobFacts, memory: Memory, host: Host) -> str | None:
    """The line that says why a job ended, if that was a NaN. A job that trained on afterwards disproves it."""
    if "said" not in memory or job.status == "InProgress" or not job.caught_up:
        return None
    said = memory["said"]
    is_last = said["values"] == host.values and (job.status == "Failed" or said["spoils"])
    return str(said["line"]) if is_last or _has_stopped(memory) else None


def in_the_failure_reason(job: JobFacts) -> str | None:
    """It may quote a traceback's code and the command, so only its plain words about the model count."""
    for line in job.failure_reason.splitlines() if job.status == "Failed" else ():
        text = _plain(line)
        is_code = line.startswith(("  ", "Command"))
        is_news = _RAISED.search(line) or not (is_code or _NO_NEWS.search(text) or _SKIPS.search(text))
        if is_news and _meaning(text) is _Says.MODEL:
            return quoted(line)
    return None


def _has_stopped(memory: Memory) -> bool:
    said = memory.get("said", {})
    return bool(said.get("stops") and memory.get("count", 0) - said["count"] <= _CLOSING_LOSSES)


def _plain(line: str) -> str:
    """In lower case, with `LossTensor` as two words."""
    return " ".join(_WORD_START.sub(" ", re.sub("NaN(?=[A-Z])|(?<=[a-z])NaN", " nan ", line)).lower().split())


def _meaning(text: str) -> _Says | None:
    # Advice follows in later sentences, and often names the data or the model.
    sentence = next(filter(_NOT_FINITE.search, text.split(". ")), None)
    if sentence is None:
        return _Says.SOMETHING if _SYMPTOM.search(text) else None
    of_the_data = _OF_THE_DATA.search(sentence)
    subject = _OF_THE_DATA.search(sentence.partition(" contain")[0]) if " contain" in sentence else None
    if _OF_THE_MODEL.search(_OF_THE_DATA.sub("", sentence)) and not subject:
        return _Says.MODEL
    return None if of_the_data else _Says.SOMETHING
