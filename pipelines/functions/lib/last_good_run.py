"""Finds the learning rate and the measures of a pipeline's last good model, in the outputs of its executions."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.functions.lib.clients import client
from pipelines.functions.lib.run_history import label_of, step_of, with_all_hyperparameters
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.repairs.history import LastGood
from pipelines.rules.settings import as_number

_MOST_RUNS = 10
_CUT_SHORT = ("Failed", "Stopped", "NotStarted", "OutOfMemory", *PLATFORM_FAILURES)


def last_good_model(
    machine_arn: str, recipe: str | None, name: str, step: str | None = None
) -> LastGood | None:
    """`name` is the rate's hyperparameter. The model is only a hint, so a call that fails gives None."""
    with suppress(BotoCoreError, ClientError):
        machines = client("stepfunctions")
        runs = machines.list_executions(
            stateMachineArn=machine_arn, statusFilter="SUCCEEDED", maxResults=_MOST_RUNS
        )
        for run in runs["executions"]:
            description = machines.describe_execution(executionArn=run["executionArn"])
            # An earlier definition of the machine may have had any input and output.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                if json.loads(description["input"]).get("recipe") == recipe and (
                    model := model_in(json.loads(description["output"]), name, step)
                ):
                    return model
    return None


def model_in(result: Mapping[str, Any], name: str, step: str | None = None) -> LastGood | None:
    """None if the run's model lost to the live one, or was in doubt and has beaten no other rate."""
    attempts = [each for each in with_all_hyperparameters(result["attempts"]) if step_of(each) == step]
    has_lost = not all(each["passed"] for each in result.get("gate", ()))
    if not attempts or has_lost or (result["endpoint_name"] and not result["deployed"]):
        return None
    records = (each for each in result.get("steps", ()) if label_of(each) == step)
    kept = next(records, None) or result.get("kept") or attempts[-1]
    attempt = {each["job_name"]: each for each in attempts}[kept["job_name"]]
    rate = as_number(str(attempt["hyperparameters"].get(name)))
    has_won = "measures" in attempt and any(
        each["outcome"] not in _CUT_SHORT and as_number(str(each["hyperparameters"].get(name))) != rate
        for each in attempts
    )
    is_good = has_won or not attempt.get("detail")
    return LastGood(rate, attempt.get("measures", {})) if rate and rate > 0 and is_good else None
