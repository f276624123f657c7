"""Reads a run's variables, and so its result, from its execution history."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pipelines import migrations

Event = Mapping[str, Any]

FORMAT_VERSION = 3
"""Of the variables below, in `run.format`. A history of format 1 has no number."""

INITIAL_VARIABLES: dict[str, Any] = {
    "earlier": [],
    "attempt": None,
    "release": {
        **dict.fromkeys(["model_data", "model_name", "endpoint_name"]),
        "deployed": False,
        "gate": [],
        "note": None,
        "model_package": None,
        "steps": [],
    },
    "failure": None,
    "result": None,
    "leftovers": [],
    "record": None,
    "autoscaling_due": None,
    "registry_due": None,
    "switch": None,
}
"""With `run`, all that can be asked of a run that has ended.

`leftovers` has a `kind` and a `name` for each side job and temporary resource that may exist. `record` says
where the run of a recipe is recorded. `autoscaling_due` has what an endpoint must yet be registered with.
`registry_due` names a version whose status is not final. `switch` has the `endpoint` that was to take the run's
model, and the `alarm` that it may have made for that.
"""

RESULT_KEYS = ("status", "error", "cause", "run", "attempts", *INITIAL_VARIABLES["release"])
"""Those that every run's result has."""

_UNHANDLED = {"ABORTED": "Aborted", "TIMED_OUT": "TimedOut"}


def newest_first(client: Any, execution_arn: str, page_size: int = 100) -> Iterator[Event]:
    pages = client.get_paginator("get_execution_history").paginate(
        executionArn=execution_arn, reverseOrder=True, PaginationConfig={"PageSize": page_size}
    )
    for page in pages:
        yield from page["events"]


def assigned(event: Event) -> dict[str, Any]:
    """The variables that a state assigned as it was left."""
    variables = event.get("stateExitedEventDetails", {}).get("assignedVariables", {})
    return {name: json.loads(value) for name, value in variables.items()}


def last_values(events: Iterable[Event]) -> dict[str, Any]:
    """Those variables as the run left them, from events that come newest first."""
    wanted = {"run", *INITIAL_VARIABLES}
    values: dict[str, Any] = {}
    for event in events:
        values = {name: value for name, value in assigned(event).items() if name in wanted} | values
        if len(values) == len(wanted):
            break
    return migrations.run_variables(INITIAL_VARIABLES | values)


def attempts_of(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [*values["earlier"], *filter(None, [values["attempt"]])]


def with_all_hyperparameters(attempts: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """A record that was shortened to fit has only the hyperparameters in which the next attempt differs."""
    whole: list[dict[str, Any]] = []
    for record in map(dict, reversed(attempts)):
        if record.pop("like_next", False) and whole:
            record["hyperparameters"] = whole[-1]["hyperparameters"] | record["hyperparameters"]
        whole.append(record)
    return whole[::-1]


def result_of(description: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """What the `Result` state wrote; or, for a run that was cut short, as far as it had got."""
    status = description["status"]
    if values["result"] and values["result"]["status"] == status:
        return dict(values["result"])
    error = _UNHANDLED.get(status, "InternalError")
    reason = ": ".join(filter(None, [description.get("error"), description.get("cause")]))

    def cut_short(jobs: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        return [each | {"outcome": error} if each["outcome"] == "InProgress" else each for each in jobs]

    return {
        "status": status,
        "error": error,
        "cause": reason or f"The execution {'timed out' if status == 'TIMED_OUT' else 'was stopped'}.",
        "run": values.get("run", {}).get("name", description["name"]),
        "attempts": cut_short(attempts_of(values)),
        **values["release"],
        "steps": cut_short(values["release"]["steps"]),
    }
