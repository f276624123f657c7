"""Runs on the event of a run's end, because an abort or a time-out runs no more states."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypedDict

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.constants import RESTORE_SUFFIX
from pipelines.functions import autoscaling, update_registry
from pipelines.functions.lib import run_history, run_records
from pipelines.functions.lib.clients import (
    ServiceBusy,
    client,
    ignoring,
    is_transient,
    retried_by_the_machine,
)
from pipelines.functions.lib.clock import sleep
from pipelines.functions.lib.live_model import describe_endpoint, live_or_none
from pipelines.functions.lib.temporary_resources import Outcome, leftovers_of, remove

_WAIT = 10
_IN_FLIGHT_LOOKS = 6
_MOST_LOOKS = 80
_TIME_TO_SPARE_MS = 60_000
_NOTHING_TO_START = ("ExecutionAlreadyExists", "StateMachineDeleting", "StateMachineDoesNotExist")


class Unfinished(Exception):
    """Lambda calls the function twice more, and then hands the event to its dead-letter queue."""


class Event(TypedDict):
    detail: dict[str, Any]
    """EventBridge's description of the execution."""


def handler(event: Event, context: Any) -> dict[str, Any]:
    ending = event["detail"]
    values = run_history.last_values(
        run_history.newest_first(client("stepfunctions"), ending["executionArn"], 1000)
    )
    result, dues = run_history.result_of(ending, values), [run_history.dues_of(values), *values["dues"]]
    if not values["result"] and any(each[name] for each in dues for name in run_history.DUES):
        sleep(_WAIT * _IN_FLIGHT_LOOKS)  # Its last call may still be on its way.
    problems: dict[str, str] = {}

    def settle(name: str, what: str, step: Callable[[Mapping[str, Any]], object]) -> None:
        for each in (each for each in dues if each[name]):
            item = each["run"].get("item")
            problems.update(_done(f"{what} of {item}" if item else what, partial(step, each), context))

    settle("switch", "endpoint", partial(_end_switch, ending))
    settle("registry_due", "registry", partial(_settle_version, result))
    problems |= _remove_all(values, context) if "run" in values else {}
    settle("autoscaling_due", "autoscaling", lambda each: autoscaling.apply(each["autoscaling_due"]))
    if values["record"]:
        run_records.finish(client("dynamodb"), values["record"], result)
    if problems:
        raise Unfinished(f"{ending['name']} has left: {json.dumps(problems)}")
    return {"looked_at": [name for _, name in leftovers_of(values)]}


def _end_switch(ending: Mapping[str, Any], dues: Mapping[str, Any]) -> None:
    """An update cannot be cancelled and may outlast a function, so a run of the machine takes the endpoint back."""
    switch, run = dues["switch"], dues["run"]
    if not dues["deployed"] and _may_serve(switch["endpoint"], run["name"]):
        given, states = json.loads(ending["input"]), client("stepfunctions")
        run_input = {"restore": True} | ({"recipe": given["recipe"]} if "recipe" in given else {})
        run_input |= {"item": run["item"]} if "item" in run else {}
        with ignoring(*_NOTHING_TO_START):
            states.start_execution(
                stateMachineArn=ending["stateMachineArn"],
                name=run["stem"] + RESTORE_SUFFIX,
                input=json.dumps(run_input),
            )
    if switch["alarm"]:
        with suppress(client("cloudwatch").exceptions.ResourceNotFound):
            client("cloudwatch").delete_alarms(AlarmNames=[switch["alarm"]])


def _may_serve(endpoint: str, config: str) -> bool:
    found = describe_endpoint(endpoint)
    if not found or found["EndpointStatus"] in ("Failed", "Deleting"):
        return False
    return bool(found["EndpointStatus"] != "InService" or found["EndpointConfigName"] == config)


def _settle_version(result: Mapping[str, Any], dues: Mapping[str, Any]) -> None:
    """An abort may have overtaken the write that made the model live, so the release history decides."""
    due, is_live = dues["registry_due"], dues["deployed"]
    if due["followed"] and not is_live:
        live = live_or_none(due["followed"])
        is_live = live and live.name == due["release"]
    update_registry.settle(due, is_released=bool(is_live), why_not=result["cause"] or result["note"])


def _done(what: str, step: Callable[[], object], context: Any) -> dict[str, str]:
    """Tries for as long as AWS is busy. Gives the problem, if there is one."""
    problem = ""
    for _ in range(_MOST_LOOKS):
        try:
            with retried_by_the_machine():
                step()
        except ServiceBusy as error:
            problem = str(error)
        except ClientError as error:
            return {what: str(error)}
        else:
            return {}
        if context.get_remaining_time_in_millis() < _TIME_TO_SPARE_MS:
            break
        sleep(_WAIT)
    return {what: problem}


def _remove_all(values: dict[str, Any], context: Any) -> dict[str, str]:
    """Gives what is still there, each with the reason."""
    pending, problems = leftovers_of(values), {}
    # A run that was cut short may have a create call on its way, which then still takes effect.
    looks_for_absent = 0 if values["result"] else _IN_FLIGHT_LOOKS
    for look in range(_MOST_LOOKS):
        again: list[tuple[str, str]] = []
        for kind, name in pending:
            key, waits = f"{kind} {name}", any(other == "Endpoint" for other, _ in again)
            problems[key] = "its endpoint is still there" if waits else "it is still busy"
            try:
                outcome = (
                    Outcome.BUSY if waits else remove(client("sagemaker"), kind, name, values["run"]["id"])
                )
            except (BotoCoreError, ClientError) as error:
                problems[key] = str(error)
                again += [(kind, name)] * is_transient(error)
                continue
            if outcome is Outcome.BUSY or (outcome is Outcome.ABSENT and look < looks_for_absent):
                again.append((kind, name))
            else:
                del problems[key]
        if not (pending := again) or context.get_remaining_time_in_millis() < _TIME_TO_SPARE_MS:
            break
        sleep(_WAIT)
    return problems
