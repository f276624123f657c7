"""A run's sources, settings and scores as flat facts, so that runs can be put side by side."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pipelines.functions.lib.measures import INITIAL_LOSS
from pipelines.runs.result import RunResult


def kept_index(result: Mapping[str, Any]) -> int | None:
    """Which attempt trained the run's model. SageMaker puts an artifact under its job's name."""
    artifact = f"/{kept['job_name']}/" if (kept := result.get("kept")) else result.get("model_data") or ""
    return next((n for n, each in enumerate(result["attempts"]) if f"/{each['job_name']}/" in artifact), None)


def kept_job(result: RunResult) -> dict[str, Any]:
    """The record of the job whose model the run kept, or else of its last."""
    jobs, kept = [*result.attempts, *(result.other_keys.get("trials") or ())], kept_index(result.to_dict())
    return jobs[-1 if kept is None else kept] if jobs else {}


def metrics_of(result: RunResult) -> dict[str, float]:
    """The kept job's own, and the new model's in each evaluation, as `<evaluation>:<metric>`."""
    evaluated = {
        f"{each['evaluation']}:{each['metric']}": each["value"]
        for each in result.gate
        if "evaluation" in each
    }
    return {**(kept_job(result).get("metrics") or {}), **evaluated}


def facts_of(result: RunResult) -> dict[str, Any]:
    lineage, job = result.other_keys.get("lineage") or {}, kept_job(result)
    facts = {"status": result.status, "error": result.error, "deployed": result.deployed}
    for name, data in lineage.get("data", {}).items():
        facts |= {f"data.{name}.{key}": value for key, value in data.items()}
    return {
        **facts,
        **{key: lineage.get(key) for key in ("code", "commit", "image")},
        "instance_type": job.get("instance_type"),
        **{f"hyperparameters.{name}": value for name, value in job.get("hyperparameters", {}).items()},
        **{f"metrics.{name}": value for name, value in metrics_of(result).items()},
    }


def _logged(result: RunResult, logs: Any) -> dict[str, Any]:
    """The last losses and validation scores of the kept job, whether or not it declares them as metrics."""
    from pipelines.functions.lib.final_values import final_values_of  # Listing runs need not load the rules.

    found = {}
    if name := kept_job(result).get("job_name"):
        with suppress(logs.exceptions.AccessDeniedException):  # One may see runs, and not their logs.
            found = final_values_of(name, logs)
    left_out = {INITIAL_LOSS, *metrics_of(result)}
    return {f"log.{key}": value for key, value in found.items() if key not in left_out}


def differences(results: Sequence[RunResult], logs: Any) -> dict[str, Any]:
    """`changed` has each run's value of each fact that differs, and `same` the one value of each other."""
    facts = [facts_of(each) | _logged(each, logs) for each in results]
    rows = {name: [each.get(name) for each in facts] for own in facts for name in own}
    changed = {name: row for name, row in rows.items() if any(each != row[0] for each in row)}
    return {
        "changed": changed,
        "same": {name: row[0] for name, row in rows.items() if name not in changed and row[0] is not None},
    }
