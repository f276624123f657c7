"""A search's trials, for people: what the live progress, `show` and the report share."""

from collections.abc import Mapping, Sequence
from typing import Any

from pipelines.rules.settings import as_number

Trial = Mapping[str, Any]


def headline(tuning: Mapping[str, Any]) -> str:
    best = "" if tuning["best"] is None else f", best {tuning['objective']} {tuning['best']:.6g}"
    return f"{tuning['done']} of {tuning['planned']} trials done{best}"


def in_order(result: Mapping[str, Any]) -> list[Trial]:
    """As they started. The result has them as they ended."""
    return sorted(result.get("trials") or (), key=number)


def number(trial: Trial) -> int:
    """From its name, `<tuning job>-<number>-<hex>`. AWS does not document that form, so any other gives 0."""
    text = trial["job_name"].rpartition("-")[0].rpartition("-")[2]
    return int(text) if text.isdecimal() else 0


def winner(result: Mapping[str, Any]) -> str | None:
    names = {each["job_name"] for each in result.get("trials") or ()}
    return next((each["job_name"] for each in result["attempts"] if each["job_name"] in names), None)


def searched(trials: Sequence[Trial]) -> list[str]:
    return list(dict.fromkeys(name for each in trials for name in each["hyperparameters"]))


def table(result: Mapping[str, Any]) -> list[list[str]]:
    """A heading, and a row for each trial."""
    trials, objective, best = in_order(result), result["tuning"]["objective"], winner(result)
    names = searched(trials)
    rows = [
        [
            str(number(each)),
            *(short(each["hyperparameters"].get(name, "")) for name in names),
            f"{each['metrics'][objective]:.6g}" if objective in each["metrics"] else "",
            each["outcome"] + ", the best" * (each["job_name"] == best),
        ]
        for each in trials
    ]
    return [["trial", *names, objective, "outcome"], *rows]


def short(text: str) -> str:
    return f"{value:.4g}" if isinstance(value := as_number(text), float) else text
