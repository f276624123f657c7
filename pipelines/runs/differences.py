"""A run's sources, settings and scores as flat facts, so that runs can be put side by side."""

from typing import Any

from pipelines.runs.result import RunResult


def kept_job(result: RunResult) -> dict[str, Any]:
    """The record of the job whose model the run kept, or else of its last."""
    jobs = [*result.attempts, *(result.other_keys.get("trials") or ())]
    kept = (each for each in jobs if f"/{each['job_name']}/" in (result.model_data or ""))
    return next(kept, jobs[-1] if jobs else {})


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


def differences(first: RunResult, second: RunResult) -> dict[str, Any]:
    """`changed` has both values of each fact that differs, and `same` the one value of each other."""
    old, new = facts_of(first), facts_of(second)
    pairs = {name: [old.get(name), new.get(name)] for name in old | new}
    return {
        "changed": {name: pair for name, pair in pairs.items() if pair[0] != pair[1]},
        "same": {name: a for name, (a, b) in pairs.items() if a == b and a is not None},
    }
