"""Where a search for the learning rate starts: what is known before any two attempts are compared."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipelines.rules.repairs.history import Attempt
from pipelines.rules.settings import Settings, unquote


@dataclass(frozen=True)
class FirstGuess:
    rate: float
    unusual: float = math.inf
    """From this rate up, few such jobs do well."""
    highest: float = math.inf
    """No guess goes above this."""
    is_specific: bool = False
    """Good rates lie close to `rate`, so it counts for more than one curve's shape."""
    has_worked: bool = False
    """The rate is that of the pipeline's last good run."""


_ANY_JOB = FirstGuess(0.01, unusual=1)
_BOOSTER = FirstGuess(0.1)
_TRANSFORMER = FirstGuess(0.001, unusual=0.03, is_specific=True)
_FINE_TUNE = FirstGuess(1e-4, unusual=0.01, highest=0.01, is_specific=True)
_BY_OPTIMIZER = {
    "adadelta": FirstGuess(1),
    "adagrad": FirstGuess(0.03, unusual=3),
    "ada": FirstGuess(0.003, unusual=0.1),
    "rmsprop": FirstGuess(0.003, unusual=0.1),
    "momentum": _ANY_JOB,
    "nesterov": _ANY_JOB,
    "sgd": FirstGuess(0.1, unusual=10),
}
_OPTIMIZER_NAMES = ("optimizer", "optimiser", "optim", "opt", "solver", "optimizer_name")
_FINE_TUNE_NAMES = re.compile("num_train_epochs|per_device_|model_name|model_id|pretrained|lora_|fine_?tun")
_BOOSTER_NAMES = re.compile(r"\b(?:eta|num_round|num_boost_round|n_estimators|num_leaves|max_depth)\b")
# A log's lines can miss a schedule's peak, but not by this factor.
_RESCALED = 5


def first_guess(name: str, settings: Settings, history: Sequence[Attempt]) -> FirstGuess:
    shown = {key: value for attempt in history for key, value in attempt.evidence.items()}
    guess, scale = _by_kind(settings, shown), _scale(name, history)
    guess = replace(
        guess, rate=guess.rate * scale, unusual=guess.unusual * scale, highest=guess.highest * scale
    )
    if rate := shown.get("last_good_rate"):
        return replace(guess, rate=rate, highest=max(guess.highest, rate), is_specific=True, has_worked=True)
    return guess


def _by_kind(settings: Settings, shown: Mapping[str, Any]) -> FirstGuess:
    names = " ".join(settings.own_names()).lower().replace("-", "_")
    optimizer = _optimizer(settings) or shown.get("optimizer", "")
    if _BOOSTER_NAMES.search(names):
        return _BOOSTER
    if not optimizer or "adam" in optimizer:
        if shown.get("trainer") or _FINE_TUNE_NAMES.search(names):
            return _FINE_TUNE
        if shown.get("warms_up") or re.search("warm_?up", names):
            return _TRANSFORMER
    return next((guess for word, guess in _BY_OPTIMIZER.items() if word in optimizer), _ANY_JOB)


def _optimizer(settings: Settings) -> str:
    named = sorted(name for name in settings.hyperparameters if name.lower() in _OPTIMIZER_NAMES)
    optimizer = unquote(settings.hyperparameters[named[0]]).lower() if named else ""
    return "momentum" if "sgd" in optimizer and (settings.number("momentum") or 0) >= 0.5 else optimizer


def _scale(name: str, history: Sequence[Attempt]) -> float:
    """The hyperparameter over the rate that the log prints. Under Noam's schedule, 2 may mean 0.001."""
    for attempt in history:
        peak, given = attempt.evidence.get("peak_rate"), attempt.settings.number(name)
        if peak and given and given > 0 and attempt.evidence.get("has_peaked"):
            return 1 if 1 / _RESCALED < given / peak < _RESCALED else float(given / peak)
    return 1
