"""Reads a run's variables, and so its result, from its execution history."""

import json
import re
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
    },
    "steps": [],
    "run_input": None,
    "earlier_run": {"inputs": {}, "steps": [], "result": {}},
    "failure": None,
    "result": None,
    "leftovers": [],
    "record": None,
    "autoscaling_due": None,
    "registry_due": None,
    "switch": None,
    "dues": [],
}
"""With `run`, all that can be asked of a run that has ended.

`steps` has a record for each step, as `graph/records.py` says. `leftovers` has a `kind` and a `name` for each side
job and temporary resource that may exist. `record` says where the run of a recipe is recorded.
`autoscaling_due` has what an endpoint must yet be registered with.
`registry_due` names a version whose status is not final. `switch` has the `endpoint` that was to take the run's
model, and the `alarm` that it may have made for that. `dues` has these three of each release that took place in a
branch, with its `run` and whether it `deployed`.
"""

RESULT_KEYS = ("status", "error", "cause", "run", "attempts", "steps", *INITIAL_VARIABLES["release"])
"""Those that every run's result has."""

TRAINING, RELEASE, CHOICE, CALL = "training", "release", "choice", "call"
"""The `kind` in a step's record. A processing job's has none."""
UNSHOWN_FIELDS = ["key", "resumed", "pinned", "data", "settings", "image", "released", "news", "hint"]
"""Those of a step's record that are not in the run's result."""

_IN_BRANCH = re.compile(r"([bpm]\d+(?:_[bpm]\d+)*)__(.+)")
"""A branch's path, and the variable's name. An `m` is an item of a Map. Only a `b` shares its part of the result."""
DUES = ("switch", "registry_due", "autoscaling_due")
_UNHANDLED = {"ABORTED": "Aborted", "TIMED_OUT": "TimedOut"}


def newest_first(client: Any, execution_arn: str, page_size: int = 100) -> Iterator[Event]:
    pages = client.get_paginator("get_execution_history").paginate(
        executionArn=execution_arn, reverseOrder=True, PaginationConfig={"PageSize": page_size}
    )
    for page in pages:
        yield from page["events"]


def assigned(event: Event) -> tuple[str, dict[str, Any]]:
    """The variables that a state assigned as it was left, and the path of its branch, which is empty outside any."""
    path, variables = "", {}
    for name, value in event.get("stateExitedEventDetails", {}).get("assignedVariables", {}).items():
        if found := _IN_BRANCH.fullmatch(name):
            path, name = found.groups()
        variables[name] = json.loads(value)
    if "m" in path:  # All items have the same names.
        path = re.sub(r"m\d+", rf"\g<0>.{int(variables.get('item_index') or 0)}", path)
    return path, migrations.run_variables(variables)


def last_values(events: Iterable[Event]) -> dict[str, Any]:
    """Those variables as the run left them, from events that come newest first.

    Branches that were still running are joined, as their Parallel state would have done.
    """
    wanted = {"run", *INITIAL_VARIABLES}
    scopes: dict[str, dict[str, Any]] = {"": {}}
    for event in events:
        path, variables = assigned(event)
        # Whatever lies around a branch assigns nothing until that has ended.
        has_ended = any(scopes.get(outer) for outer in _around(path))
        if variables and not has_ended:
            scopes[path] = variables | scopes.get(path, {})
        if scopes[""].keys() >= wanted:
            break
    values = INITIAL_VARIABLES | {name: value for name, value in scopes.pop("").items() if name in wanted}
    for path in sorted(scopes):
        seen = {
            name: value for each in (*_around(path)[1:], path) for name, value in scopes.get(each, {}).items()
        }
        own = [dues_of(values | seen)] if any(scopes[path].get(name) for name in DUES) else []
        values = _joined(values, scopes[path], shares_result=not re.search("[pm]", path))
        values["dues"] = [
            *values["dues"],
            *(each for each in [*scopes[path].get("dues", ()), *own] if each not in values["dues"]),
        ]
    return values


def dues_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """What the clean-up must settle of the release in one scope."""
    return {name: values[name] for name in DUES} | {
        "run": values.get("run"),
        "deployed": values["release"]["deployed"],
    }


def _around(path: str) -> list[str]:
    parts = path.split("_") if path else []
    return ["_".join(parts[:length]) for length in range(len(parts))]


def _joined(outer: dict[str, Any], branch: Mapping[str, Any], *, shares_result: bool) -> dict[str, Any]:
    steps = {(label_of(each), each["job_name"]): each for each in (*outer["steps"], *branch.get("steps", ()))}
    result = branch.get("release", {}) if shares_result else {}
    return outer | {
        "steps": list(steps.values()),
        "earlier": [*outer["earlier"], *attempts_of(branch)],
        "leftovers": [*outer["leftovers"], *branch["leftovers"]],
        "release": outer["release"] | {key: value for key, value in result.items() if value},
    }


def label_of(record: Mapping[str, Any]) -> str:
    """What people call a step, with its item if it has one."""
    return f"{record['name']}[{record['item']}]" if "item" in record else str(record["name"])


def step_of(attempt: Mapping[str, Any]) -> str | None:
    """The label of its step. A template's own training has none."""
    return label_of({**attempt, "name": attempt["step"]}) if attempt.get("step") else None


def shown_steps(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {key: value for key, value in each.items() if key not in UNSHOWN_FIELDS}
        for each in values["steps"]
        if not each["name"].startswith("(")
    ]


def finished_steps(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Those that a later run may resume from."""
    return [each for each in values["steps"] if each["outcome"] == "Completed" and each.get("key")]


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
        "steps": cut_short(shown_steps(values)),
    }
