"""Compares the attempts that ran to their end.

An attempt's `evidence["result"]` holds what is known of its model: `score` (higher is better),
`validation_loss` and `loss`.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.rules.repairs.history import Attempt

COMPLETED = "Completed"
"""The outcome of an attempt on which no rule fired. Only its model can be kept."""
HIGHER_IS_BETTER = "acc|auc|f1|r2|precision|recall"
"""Matches the lower-case name of such a metric."""

_MEASURES = (("score", 1), ("validation_loss", -1), ("loss", -1))
_HALVED, _TENFOLD = math.log(2), math.log(10)


def score_of(metrics: Mapping[str, float], gates: Sequence[Mapping[str, Any]]) -> float | None:
    """The first gated metric, else a validation score. Its sign is such that higher is better."""
    for gate in gates:
        if gate["metric"] in metrics:
            is_higher = gate.get("beat_live") == "higher" or gate.get("minimum") is not None
            return metrics[gate["metric"]] * (1 if is_higher else -1)
    scores = (name for name in sorted(metrics) if re.search(HIGHER_IS_BETTER, name.lower()))
    return next((metrics[name] for name in scores if "train" not in name.lower()), None)


def ranked(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Best first, by the first measure that tells them apart. On a tie the earlier attempt wins."""

    def quality(attempt: Attempt) -> list[float]:
        result = attempt.evidence.get("result", {})
        return [sign * result[name] if name in result else -math.inf for name, sign in _MEASURES]

    return sorted(attempts, key=quality, reverse=True)


def has_converged(attempt: Attempt) -> bool:
    """After a tenfold fall of the loss, another rate seldom gains enough to pay for its job."""
    return bool(attempt.evidence.get("fall", 0) >= _TENFOLD)


def is_in_doubt(attempt: Attempt, rate: float) -> bool:
    """Whether an attempt that fired no rule looks unfinished, or had a rate that few models want."""
    evidence = attempt.evidence
    is_unfinished = evidence.get("fall", 0) < _HALVED or ("rate" in evidence and not has_converged(attempt))
    return bool(evidence.get("result")) and (is_unfinished or rate >= 1)
