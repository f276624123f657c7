"""Why a search has no winner: the run's error, and a cause that says what to change."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipelines.functions.lib.trials import Verdict
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.settings import as_number, is_rate, unquote

_Outcomes = Sequence[tuple[Mapping[str, Any], str]]
"""Each trial's entry in the listing, with its outcome."""

_NO_FAULT_OF_THE_VALUES = ("Stopped", "GateMissed", "Unchecked", *PLATFORM_FAILURES)


def of_one_job(found: Verdict) -> dict[str, Any]:
    return {
        "error": "GateFailed" if found.outcome == "GateMissed" else "TrainingFailed",
        "cause": f"Training job {found.job_name} cannot be released. {found.outcome}: {found.detail}",
        "gate": found.gate,
        "outcome": found.outcome,
    }


def stopped(name: str, best: Mapping[str, Any] | None) -> dict[str, Any]:
    hint = f" To release its best sound trial, start a run with from_job={best['job_name']}." if best else ""
    return {
        "error": "TrainingStopped",
        "cause": f"Tuning job {name} was stopped from outside this run.{hint}",
    }


def of_search(job: Mapping[str, Any], outcomes: _Outcomes, examples: Mapping[str, Any]) -> dict[str, Any]:
    name, counts = job["HyperParameterTuningJobName"], Counter(outcome for _, outcome in outcomes)
    reason = f"SageMaker ended it: {job['FailureReason']}" if job.get("FailureReason") else ""
    if not outcomes:
        return {"error": "TrainingFailed", "cause": f"Tuning job {name} ran no trial. {reason}".strip()}
    lines = [f"None of the {len(outcomes)} trials of tuning job {name} can be released. {reason}".strip()]
    for outcome, count in counts.most_common():
        example = examples[outcome]
        which = "The best is" if outcome == "GateMissed" else "One is"
        lines.append(f"{outcome}: {count}. {which} {example['job_name']}: {example['detail']}".rstrip(": "))
    lines += _advice(job["HyperParameterTuningJobConfig"], outcomes, counts)
    return {
        "error": "GateFailed" if "GateMissed" in counts else "TrainingFailed",
        "cause": "\n".join(lines),
        "gate": examples.get("GateMissed", {}).get("gate", []),
    } | ({"job_name": examples["Failed"]["job_name"]} if "Failed" in counts else {})


def combinations(config: Mapping[str, Any]) -> int:
    return math.prod(len(each["Values"]) for each in config["ParameterRanges"]["CategoricalParameterRanges"])


def _advice(config: Mapping[str, Any], outcomes: _Outcomes, counts: Counter[str]) -> Iterator[str]:
    names = [each["Name"] for ranges in config["ParameterRanges"].values() for each in ranges]
    # A trial that was cut short might have had the fault too.
    outcomes = [each for each in outcomes if each[1] not in ("Stopped", *PLATFORM_FAILURES)]
    for fault in (each for each in counts if each not in _NO_FAULT_OF_THE_VALUES):
        hints = [hint for name in names if (hint := _separates(name, fault, outcomes))]
        if suspect := _usual_suspect(fault, names):
            hints = [_separates(suspect, fault, outcomes) or _move(suspect, fault, outcomes)]
        yield from hints[:2]


def _usual_suspect(fault: str, names: Sequence[str]) -> str | None:
    if fault in ("ExplodingLoss", "LossNotDecreasing"):
        return next((name for name in names if is_rate(name)), names[0] if len(names) == 1 else None)
    return next((name for name in names if "batch" in name.lower() and fault == "OutOfMemory"), None)


def _values(name: str, outcomes: _Outcomes, fault: str, *, struck: bool) -> list[float]:
    texts = (
        trial["TunedHyperParameters"].get(name, "") for trial, each in outcomes if (each == fault) == struck
    )
    return [number for text in texts if (number := as_number(unquote(text))) is not None]


def _separates(name: str, fault: str, outcomes: _Outcomes) -> str | None:
    """Advice, if the fault struck all the trials on one side of some value, and no others."""
    struck, spared = (_values(name, outcomes, fault, struck=each) for each in (True, False))
    if struck and spared and min(struck) > max(spared):
        return (
            f"Narrow the range of {name} to below {min(struck):.3g}: every trial from there up had {fault}."
        )
    if struck and spared and max(struck) < min(spared):
        return f"Narrow the range of {name} to above {max(struck):.3g}: every trial up to there had {fault}."
    return None


def _move(name: str, fault: str, outcomes: _Outcomes) -> str:
    if not (struck := _values(name, outcomes, fault, struck=True)):
        return f"Narrow the choices of {name}."
    span = f"{fault} struck at values from {min(struck):.3g} to {max(struck):.3g}"
    if fault == "LossNotDecreasing":
        return f"Move the range of {name}, upwards if it is a rate that is too low: {span}."
    return f"Move the range of {name} to below {min(struck):.3g}: {span}."
