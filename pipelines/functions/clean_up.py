"""Runs on the event of a run's end, because an abort or a time-out runs no more states."""

import json
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.functions import autoscaling
from pipelines.functions.lib import run_history, run_records
from pipelines.functions.lib.clients import ServiceBusy, client, is_transient, retried_by_the_machine
from pipelines.functions.lib.clock import sleep
from pipelines.functions.lib.temporary_resources import Outcome, leftovers_of, remove

_WAIT = 10
_IN_FLIGHT_LOOKS = 6
_MOST_LOOKS = 80
_TIME_TO_SPARE_MS = 60_000


class Unfinished(Exception):
    """Lambda calls the function twice more, and then hands the event to its dead-letter queue."""


def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    ending = event["detail"]
    values = run_history.last_values(
        run_history.newest_first(client("stepfunctions"), ending["executionArn"], 1000)
    )
    problems = _remove_all(values, context) if "run" in values else {}
    if values["autoscaling_due"]:
        problems |= _restore_autoscaling(values["autoscaling_due"], not values["result"], context)
    if values["record"]:
        run_records.finish(client("dynamodb"), values["record"], run_history.result_of(ending, values))
    if problems:
        raise Unfinished(f"{ending['name']} has left: {json.dumps(problems)}")
    return {"looked_at": [name for _, name in leftovers_of(values)]}


def _restore_autoscaling(scaling: dict[str, Any], was_cut_short: bool, context: Any) -> dict[str, str]:
    """Gives the problem, if there is one."""
    if was_cut_short:  # Its last call may still be on its way.
        sleep(_WAIT * _IN_FLIGHT_LOOKS)
    problem = ""
    for _ in range(_MOST_LOOKS):
        try:
            with retried_by_the_machine():
                autoscaling.apply(scaling)
        except ServiceBusy as error:
            problem = str(error)
        else:
            return {}
        if context.get_remaining_time_in_millis() < _TIME_TO_SPARE_MS:
            break
        sleep(_WAIT)
    return {"autoscaling": problem}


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
