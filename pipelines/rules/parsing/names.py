"""What the name in front of a number, or above a column, says that the number is."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple


class Rank(IntEnum):
    """How well a value can stand for the training loss. The best that a log offers is followed."""

    ROUGH = 1  # perplexity, a count of mistakes
    ERROR = 2  # rmse
    PART = 3  # box_loss
    TOTAL = 4  # loss, train_loss


class Meaning(NamedTuple):
    kind: Literal["loss", "grad_norm", "rate"]
    held_out: bool | None = None
    rank: Rank = Rank.TOTAL
    name: str = ""
    falls: bool = True
    """False if a healthy run need not lower it."""


_TRAINING = r"train|training|trn|tr|learn"
_HELD_OUT = (
    r"val|valid|validation|validating|validate|eval|evaluation|evaluating|test|testing|dev|holdout|oob"
)
_SPLIT = re.compile(rf"(?<![a-z])(?:({_TRAINING})|{_HELD_OUT}|v(?=loss))(?:(?![a-z])|(?=loss))")
# A word on its own, as in `Test: [3/10] Loss: 0.5`, speaks for the rest of the line. `val_acc` does not.
HEADING = re.compile(rf"(?<![\w/.-])(?:({_TRAINING})|{_HELD_OUT})(?![\w/-]|\.\w|=[a-z])")
# A field speaks for the whole line, wherever it stands.
PHASE = re.compile(rf"""(?:split|phase|mode|stage|subset)["']?[:=] ?["']?(?:({_TRAINING})|{_HELD_OUT})\b""")
ANNOUNCEMENT = re.compile(rf"\W*(?:{_HELD_OUT})(?: (?:error|set|results?|metrics))?: *")

# Not `mape`, which is infinite for any model if one target is 0.
_ERRORS = r"rmsle|rmse|mse|mae|mphe|nll|nloglik|xent|xentropy|cross[_ -]?entropy|bce|perplexity|ppl|deviance"
_ERRORS_OF_A_SPLIT = r"l0|m?error|err|huber|quantile|poisson|tweedie|objective"
SCORE_WORDS = (
    "accuracy|acc|aucpr|auprc|auroc|auc|f1|r2|precision|recall|map|ndcg|mrr"
    "|miou|iou|dice|bleu|rouge|mcc|kappa"
)
"""The names of measures for which higher is better."""
SCORE = re.compile(rf"(?<![a-z])(?:{SCORE_WORDS})(?![a-z])")
"""Finds one of them in a name that is in lower case."""
CLUE = re.compile(rf"loss|grad|norm|cost|error|lr|learn|train|val|test|{_ERRORS}")
"""A line without one of these has no value for us."""
TELLING_WORD = (
    r"loss|grad|norm|cost|learn|epoch|step|iter|round|updates|rew|episode|discriminator|critic|entropy|err"
    rf"|^m?(?:lr|ep|l|infs?|{SCORE_WORDS}|{_ERRORS}|{_ERRORS_OF_A_SPLIT})$"
)
"""The same for one run of letters. A colour code leaves an `m` in front of it."""

_NAME = re.compile(r"[a-z_][\w/.@-]*$")
_FILLER = re.compile(
    rf"(?: +(?:value|is|was|of|became|now|avg|mean|average|total|(?:on |for )?(?:{_TRAINING}|{_HELD_OUT})"
    r"(?: set| data)?|(?:this|per) (?:epoch|batch|step|token))| *[(\[][^()\[\]]{1,24}[)\]]){1,3} *$"
)
_GRADIENT = re.compile(
    r"(?:(?<![a-z])g|grad(?:ient)?s?[_ /.-]?(?:l0[_ ]|0\.0_|global[_ ])?)norm(?:[_/](?:total|l0|avg|mean))?$"
    r"|(?:total|global)[_ ]norm$"
)
_RATE = re.compile(r"(?<![a-z])(?:lr|learning[_ -]?rate)$")
_ERROR = re.compile(rf"(?<![a-z])(?:({_ERRORS}|cost)|{_ERRORS_OF_A_SPLIT})$")
# The word before a name, if it names a set: `valid_1 binary_logloss`, `valid_1's l2`, `train:loss`.
_SET_BEFORE = re.compile(rf"(?:'s |:|(?<![a-z])(?:{_TRAINING}|{_HELD_OUT})[_-](?:0+|set|data) +)$")
_NOT_A_READING = re.compile(
    r"(?<![a-z])(?:best|min|minimum|lowest|max|maximum|target|stop|prev|previous|last|clip|clipping|packet"
    r"|time|lambda|weight|num|use|delta|baseline|estimated|nan|if|whether|when|unless)"
    r"(?![a-z])(?:[_ /.-]+[a-z0]+){0,2}[_ /.-]*$"
)
_ABOUT_THE_LOSS = re.compile(
    r"scal|weight|coef|factor|thresh|time|std|var(?![a-z])|fn|func|type|name|count|lambda|alpha|beta|gamma"
    r"|eps|tol|patience|best|min|max|delta|diff|change|ratio|freq|interval|every|window|clip|margin|smoothing"
    r"|limit|less|^y|^ar[yi]|^om|nan"
)
_PLAIN = re.compile(
    rf"{_TRAINING}|{_HELD_OUT}|loss(?:es)?|total|tot|avg|average|mean|running|batch|step|epoch|iter|main"
    r"|current|cur|final|smooth|smoothed|reduced|metrics?|minibatch|[_/.@-]"
)
_PART_BEFORE = re.compile(
    r"(?<![\w-])([dg]|gen|generator|disc|discriminator|actor|critic|policy|value|kl|reg|aux|cls|box|lm"
    r"|recon|reconstruction|style|content|rmse|mse|absolute_loss) $"
)
# Opponents, and agents whose data changes as they learn, can be healthy while their losses rise.
CONTEST = re.compile(
    r"(?<![a-z])(?:reward|episode|ep_rew|discriminator|critic(?![a-z])|d\(x\)"
    r"|(?:[dgq]|gen|generator|disc|adv|actor|policy|policy_gradient|pg|td)[_ /-]?loss"
    r"|loss[_/]?(?:[dgq]|gen|generator|disc|adv|actor|policy|pi)(?![a-z]))"
)


@lru_cache(maxsize=1024)
def meaning(label: str) -> Meaning | None:
    """`label` is the shape of the words before a number, such as `test set: average loss`."""
    filler = _FILLER.search(label)
    stem = label[: filler.start()] if filler else label
    word = _NAME.search(stem)
    if not word:
        return None
    if gradient := _GRADIENT.search(stem):
        return None if _NOT_A_READING.search(stem[: gradient.start()]) else Meaning("grad_norm")
    if _RATE.search(stem):
        return Meaning("rate")
    name, before = word[0], stem[: word.start()]
    neighbour = before[-16:] if _SET_BEFORE.search(before) else ""
    held_out = _held_out(label[word.start() :] if _SPLIT.search(label, word.start()) else neighbour)
    if "loss" in name:
        head, _, tail = name.rpartition("loss")
        if _NOT_A_READING.search(before + head) or _ABOUT_THE_LOSS.search(tail):
            return None
        part = _PLAIN.sub("", name) or "".join(_PART_BEFORE.findall(before))
        return Meaning("loss", held_out, Rank.PART if part else Rank.TOTAL, part)
    error = _ERROR.search(stem)
    if not error or _NOT_A_READING.search(stem[: error.start()]):
        return None
    if not error[1] and held_out is None and not HEADING.search(before[-12:]):
        return None
    # A count of mistakes can be as low as it will get after one round, and `cost` may be seconds.
    falls = "err" not in error[0] and name != "cost"
    rank = Rank.ERROR if falls and error[0] not in ("ppl", "perplexity") else Rank.ROUGH
    return Meaning("loss", held_out, rank, error[0], falls)


def column_meaning(name: str) -> Meaning | None:
    """A column stands alone, so the heading in `validation loss` belongs to it."""
    known, heading = meaning(name), HEADING.search(name)
    return known._replace(held_out=not heading[1]) if known and heading else known


def _held_out(words: str) -> bool | None:
    split = _SPLIT.search(words)
    return not split[1] if split else None
