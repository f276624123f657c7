"""Finds the learning rate of a pipeline's last good run, in the outputs of its executions."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.functions.lib.clients import client
from pipelines.functions.lib.run_history import with_all_hyperparameters
from pipelines.rules.settings import as_number

_MOST_RUNS = 10


def last_good_rate(machine_arn: str, recipe: str | None, name: str, step: str | None = None) -> float | None:
    """The hyperparameter `name` of that run's model. It is only a hint, so a call that fails gives None."""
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
                    rate := rate_in(json.loads(description["output"]), name, step)
                ):
                    return rate
    return None


def rate_in(result: Mapping[str, Any], name: str, step: str | None = None) -> float | None:
    """None unless the run trained a model that was in no doubt, and did not lose to the live one."""
    attempts = [each for each in with_all_hyperparameters(result["attempts"]) if each.get("step") == step]
    has_lost = not all(each["passed"] for each in result.get("gate", ()))
    if not attempts or has_lost or (result["endpoint_name"] and not result["deployed"]):
        return None
    records = (each for each in result.get("steps", ()) if each["name"] == step)
    kept = next(records, None) or result.get("kept") or attempts[-1]
    attempt = {each["job_name"]: each for each in attempts}[kept["job_name"]]
    rate = as_number(str(attempt["hyperparameters"].get(name)))
    return rate if rate and rate > 0 and not attempt.get("detail") else None
