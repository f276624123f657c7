"""Brings what earlier releases stored up to today's shape, as it is read.

Each reader of stored data calls its function here first, and knows only today's shape. Nothing is written back.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any


def local_deployment(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A file of the local folder's `deployments/`.

    The oldest have no `triggers`, and name a function by its `module` in `pipelines.functions`.
    One with no `machine_format` is of a machine whose runs have format 2 or 1.
    """
    functions = {
        name: function
        if "handler" in function
        else {
            "handler": f"pipelines.functions.{function['module']}.handler",
            "timeout": function["timeout"],
            "user_code": {},
        }
        for name, function in stored["functions"].items()
    }
    return {"triggers": None, "machine_format": 2, **stored, "functions": functions}


def run_variables(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The variables that one state of a run assigned. In format 2, `steps` lay in `release`. Format 1 has none."""
    match stored:
        case {"release": {"steps": steps, **release}}:
            return {**stored, "release": release, "steps": steps}
    return dict(stored)


def recipe_variables(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The `variables` of an item in the table of recipes.

    The oldest have their metrics only in the job's request, where AWS refuses them for the XGBoost image.
    """
    defaults = stored["defaults"]
    algorithm = dict(defaults["request"]["AlgorithmSpecification"])
    metrics = {each["Name"]: each["Regex"] for each in algorithm.get("MetricDefinitions", ())}
    if re.search(r"/sagemaker-xgboost:|^local/xgboost", algorithm.get("TrainingImage", "")):
        algorithm.pop("MetricDefinitions", None)
    request = defaults["request"] | {"AlgorithmSpecification": algorithm}
    return {**stored, "defaults": {"metrics": metrics, **defaults, "request": request}}


def release_record(
    name: str,
    stored: Mapping[str, Any],
    job_of: Callable[[str], str | None],
    values_of: Callable[[str], Mapping[str, Any]],
) -> dict[str, Any]:
    """The record in a release's `lineage` item. A release of an endpoint item of format 1 has none.

    A record with no `answers` lacks what its job's log showed too. `job_of` finds a release's job, and `values_of`
    reads that job's metrics and log again.
    """
    if "answers" in stored:
        return dict(stored)
    job = stored.get("job") or job_of(name)
    logged = values_of(job) if job and not job.startswith("arn:") else {}
    return {
        "run": name,
        **stored,
        "job": job,
        "metrics": {**logged, **stored.get("metrics", {})},
        "answers": {},
    }
