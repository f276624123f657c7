"""Where a search for the learning rate starts: what is known before any two attempts are compared."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipelines.rules.repairs.history import Attempt, last_good
from pipelines.rules.settings import Settings


@dataclass(frozen=True)
class FirstGuess:
    rate: float
    highest: float = math.inf
    """No guess goes above this."""
    is_specific: bool = False
    """Good rates lie close to `rate`, so it counts for more than one curve's shape."""
    has_worked: bool = False
    """The rate is that of the pipeline's last good run."""

    @property
    def unusual(self) -> float:
        """Above this rate, few such jobs do well."""
        return self.rate * (9 if self.is_specific else 29)


_ANY_JOB = FirstGuess(0.01)
_BOOSTER = FirstGuess(0.1, is_specific=True)
_TRANSFORMER = FirstGuess(0.001, is_specific=True)
_FINE_TUNE = FirstGuess(1e-4, highest=0.01, is_specific=True)
_FINE_TUNE_NAMES = re.compile("num_train_epochs|per_device_|model_name|model_id|pretrained|lora_|fine_?tun")
_BOOSTER_NAMES = re.compile(r"\b(?:eta|num_round|num_boost_round|n_estimators|num_leaves|max_depth)\b")
# A log's lines can miss a schedule's peak, but not by this factor.
_RESCALED = 5


def first_guess(name: str, settings: Settings, history: Sequence[Attempt]) -> FirstGuess:
    shown = {key: value for attempt in history for key, value in attempt.evidence.items()}
    guess, scale = _by_kind(settings, shown), _scale(name, history)
    guess = replace(guess, rate=guess.rate * scale, highest=guess.highest * scale)
    if record := last_good(history):
        return FirstGuess(record.rate, max(guess.highest, record.rate), is_specific=True, has_worked=True)
    return guess


def _by_kind(settings: Settings, shown: Mapping[str, Any]) -> FirstGuess:
    names = " ".join(settings.own_names()).lower().replace("-", "_")
    if _BOOSTER_NAMES.search(names):
        return _BOOSTER
    if shown.get("trainer") or _FINE_TUNE_NAMES.search(names):
        return _FINE_TUNE
    return _TRANSFORMER if shown.get("warms_up") or re.search("warm_?up", names) else _ANY_JOB


def _scale(name: str, history: Sequence[Attempt]) -> float:
    """The hyperparameter over the rate that the log prints. Under Noam's schedule, 2 may mean 0.001."""
    for attempt in history:
        peak, given = attempt.evidence.get("peak_rate"), attempt.settings.number(name)
        if peak and given and given > 0 and attempt.evidence.get("has_peaked"):
            return 1 if 1 / _RESCALED < given / peak < _RESCALED else float(given / peak)
    return 1
