"""What a run takes from the one that it resumes. `Find Run to Resume` and `execute()` both use this."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from pipelines.functions.lib.clients import client
from pipelines.functions.lib.live_model import FollowedDict, live_or_none
from pipelines.functions.lib.run_history import RELEASE, finished_steps, last_values, newest_first

# These describe one execution, or waive a check for a model and data that may have changed since.
_NOT_KEPT = ("Comment", "commit", "job_name", "resume", "accept_data", "compare")
_MERGED_BY_NAME = ("hyperparameters", "inputs", "parameters")
_NEVER_RESTORED = ("lineage", "trials")


class NotResumable(Exception):
    """The message says why."""


class Resuming(TypedDict):
    given: dict[str, Any]
    execution: str
    """The ARN of the run that asks."""
    followed: FollowedDict | None


class PastRun(NamedTuple):
    status: str
    input: Any
    values: dict[str, Any]


def describe_run(states: Any, execution: str) -> dict[str, Any] | None:
    """AWS keeps a run for 90 days."""
    try:
        return dict(states.describe_execution(executionArn=execution))
    except (states.exceptions.ExecutionDoesNotExist, states.exceptions.InvalidArn):
        return None


def read_run(states: Any, execution: str) -> PastRun | None:
    if not (description := describe_run(states, execution)):
        return None
    values = last_values(newest_first(states, execution, 1000))
    return PastRun(description["status"], values["run_input"] or json.loads(description["input"]), values)


def resumed(states: Any, runs: str, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The new run's whole input, the `steps` and `result` that it may take over, and when their first run `started`.

    `runs` is what the ARNs of the machine's executions start with. `given["resume"]` is one, or the rest of it.
    """
    name = str(given["resume"]).removeprefix(runs)
    if ":" in name or not (run := read_run(states, runs + name)):
        raise NotResumable(
            f"resume is {name[:200]!r}, which is not a run of this pipeline. See `pipelines runs`."
        )
    if run.status == "RUNNING":
        raise NotResumable(f"{name} is still running. Wait for it, or stop it.")
    before = run.input if isinstance(run.input, dict) else {}
    if any(
        str(each.get(key)).lower() == "true" for each in (before, given) for key in ("rollback", "restore")
    ):
        raise NotResumable(
            "A rollback is never resumed, since it could go back twice. See `pipelines status`."
        )
    run_input = {key: value for key, value in before.items() if key not in _NOT_KEPT} | dict(given)
    for key in _MERGED_BY_NAME:
        if isinstance(before.get(key), dict) and isinstance(given.get(key), dict):
            run_input[key] = before[key] | given[key]
    steps = [
        {key: value for key, value in each.items() if key != "pinned"} for each in finished_steps(run.values)
    ]
    result = {key: value for key, value in run.values["release"].items() if key not in _NEVER_RESTORED}
    started = run.values["earlier_run"].get("started") or run.values.get("run", {}).get("start")
    return run_input, {"inputs": {}, "steps": steps, "result": result, "started": started}


def resumed_by_machine(event: Resuming) -> dict[str, Any]:
    """A release whose model has been replaced or rolled back since is not taken over."""
    runs = event["execution"].rpartition(":")[0] + ":"
    run_input, earlier = resumed(client("stepfunctions"), runs, event["given"])

    def is_in_force(record: Mapping[str, Any]) -> bool:
        followed = event["followed"]
        if record.get("kind") != RELEASE or not followed:
            return True
        histories = [record["endpoint_name"]] if "item" in record else followed["histories"]
        live = live_or_none(followed | {"histories": histories})
        return bool(live and live.name == record.get("model_name", earlier["result"]["model_name"]))

    return {"input": run_input, "earlier": earlier | {"steps": list(filter(is_in_force, earlier["steps"]))}}
