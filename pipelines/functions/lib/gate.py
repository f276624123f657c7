"""Holds a finished job's metrics against the floors and ceilings of its gates."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pipelines.rules.source import also_non_finite


class LastValues:
    """Knows which metrics were last printed as anything but a finite number, and how.

    CloudWatch takes no such value, so the job's description may show an earlier, good one instead.
    """

    def __init__(self, patterns: Mapping[str, str], unusable: Mapping[str, str]) -> None:
        self.unusable = dict(unusable)
        self._patterns = {}
        for name, pattern in patterns.items():
            with suppress(re.error):  # SageMaker accepts some expressions that Python does not.
                if (compiled := re.compile(pattern, re.MULTILINE)).groups:
                    self._patterns[name] = also_non_finite(compiled)

    def read(self, messages: Sequence[str]) -> None:
        text = "\n".join(messages) if self._patterns else ""
        for name, pattern in self._patterns.items():
            # Most pages hold no metric, and one search of a whole page is far cheaper than one for each line.
            lines = reversed(messages) if pattern.search(text) else ()
            if matches := next(filter(None, (list(pattern.finditer(line)) for line in lines)), None):
                self.unusable.pop(name, None)
                if not _is_finite(printed := (matches[-1][1] or "").partition("#015")[0]):
                    self.unusable[name] = printed[:40]


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def verdicts(
    gates: Sequence[Mapping[str, Any]], job: Mapping[str, Any], unusable: Mapping[str, str]
) -> list[dict[str, Any]]:
    # SageMaker keeps single precision, in which 0.9 is 0.89999998 and would miss a floor of 0.9.
    values = {
        each["MetricName"]: float(f"{each['Value']:.7g}") for each in job.get("FinalMetricDataList", ())
    }
    return [_verdict(gate, values.get(gate["metric"]), unusable.get(gate["metric"])) for gate in gates]


def _verdict(gate: Mapping[str, Any], value: float | None, unusable: str | None) -> dict[str, Any]:
    metric, floor, ceiling = gate["metric"], gate["minimum"], gate["maximum"]
    if unusable is not None or value is None or not math.isfinite(value):
        last = value if unusable is None else unusable
        detail = (
            f"the job reported no {metric}"
            if last is None
            else f"the last {metric} was {last!r}, not a finite number"
        )
        return {"metric": metric, "value": None, "passed": False, "detail": detail}
    passed, against = True, ""
    if floor is not None and value < float(f"{floor:.7g}"):
        passed, against = False, f", below the minimum of {floor:.7g}"
    elif ceiling is not None and value > float(f"{ceiling:.7g}"):
        passed, against = False, f", above the maximum of {ceiling:.7g}"
    elif floor is not None or ceiling is not None:
        bounds = (("at least", floor), ("at most", ceiling))
        against = ", " + " and ".join(f"{words} {bound:.7g}" for words, bound in bounds if bound is not None)
    return {"metric": metric, "value": value, "passed": passed, "detail": f"{metric} is {value:.7g}{against}"}
