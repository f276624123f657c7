"""Tracks a run in MLflow: a parent run, and a child for each job.

Every call first looks at what the server has, so it is safe to repeat, and makes up for calls that failed.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NotRequired, TypedDict

from pipelines.functions.lib import run_history
from pipelines.functions.lib.clients import client, ignoring, retried_by_the_machine
from pipelines.functions.lib.clock import sleep
from pipelines.functions.lib.mlflow_api import Experiment, MLflowError, Run, key_for
from pipelines.functions.lib.tracked_curves import copy_curves
from pipelines.rules.settings import Settings, unquote

_WAITS = (1, 4)
_TIME_TO_SPARE_MS = 120_000
_PARENT, _OUTCOME = "mlflow.parentRunId", "pipelines.outcome"
_KILLED = ("Aborted", "FellBehind", "Stopped", "TimedOut")
_SECRET = re.compile(
    r"password|passwd|secret|credential|api.?key|access.?key|(?<!pad.)(?<![be]os.)token$", re.I
)
# A cause quotes the log, and so may hold a job's secrets.
_NOT_COPIED = ("attempts", "cause", "run", "tracking", "trials")
_MEASURES = ("drift", "evaluation", "gate", "quality", "tuning", "verdict")
_MOST_VALUES = 2000


class Event(TypedDict):
    tracking: NotRequired[dict[str, str]]
    """The server's `uri`, the `experiment` and the `pipeline`."""
    run: NotRequired[dict[str, Any]]
    """Its `id`, `name` and `start`."""
    execution: NotRequired[str]
    now: NotRequired[int]
    # `Track Attempt`, `Track Curves`, `Track Search` and `Track Trials`
    jobs: NotRequired[list[dict[str, Any]]]
    """Records of attempts or trials."""
    attach: NotRequired[bool]
    """Whether the next job's script may be given its run's id."""
    # `Finish Tracking`
    result: NotRequired[dict[str, Any]]
    # From EventBridge, for a run that was cut short
    detail: NotRequired[dict[str, Any]]


def handler(event: Event, context: Any) -> dict[str, Any]:
    with retried_by_the_machine():
        if "detail" in event and not (event := _of_run_cut_short(event["detail"])):
            return {}
        for wait in _WAITS:
            try:
                return _Tracker(event, context).track()
            except MLflowError as error:
                if not error.is_transient:
                    raise
                sleep(wait)
        return _Tracker(event, context).track()


def _of_run_cut_short(ending: dict[str, Any]) -> Event:
    states, execution = client("stepfunctions"), ending["executionArn"]
    first = states.get_execution_history(executionArn=execution, maxResults=10)["events"]
    prepared = next((values for _, values in map(run_history.assigned, first) if "tracking" in values), None)
    if not prepared:
        return {}
    values = run_history.last_values(run_history.newest_first(states, execution, 1000))
    return {
        "tracking": prepared["tracking"],
        "run": prepared["run"],
        "execution": execution,
        "now": ending["stopDate"],
        "result": run_history.result_of(ending, values),
    }


class _Tracker:
    def __init__(self, event: Event, context: Any) -> None:
        self._event, self._context, self._run, self._now = event, context, event["run"], event["now"]
        self._uri, self._name = event["tracking"]["uri"], event["tracking"]["experiment"]
        self._experiment = Experiment(self._uri, self._name)
        self._tags = {"pipelines.pipeline": event["tracking"]["pipeline"], "pipelines.run": self._run["name"]}

    def track(self) -> dict[str, Any]:
        event, run = self._event, self._run
        if "jobs" in event:
            # Branches side by side could each make a parent. One that is missing is made at the run's end.
            parent = self._experiment.find(run["id"])
            children = [self._child(each, parent) for each in event["jobs"]]
            return {"environment": self._environment(children[-1] if children else None, parent)}
        tags = self._tags | {"pipelines.execution": event["execution"]}
        parent = self._experiment.run(run["id"], run["name"], run["start"], tags)
        if "result" in event:
            self._finish(parent, event["result"])
        page = f"{self._uri.rstrip('/')}/#/experiments/{self._experiment.id}/runs/{parent.id}"
        url = None if self._uri.startswith("arn:") else page
        return {"experiment_id": self._experiment.id, "run_id": parent.id, "url": url}

    def _environment(self, child: Run | None, parent: Run | None) -> dict[str, str]:
        """A run that the script makes all the same, as Lightning's logger does, goes below the one that it is given."""
        above = child or parent
        return {
            "MLFLOW_TRACKING_URI": self._uri,
            "MLFLOW_EXPERIMENT_NAME": self._name,
            **({"MLFLOW_RUN_ID": child.id} if child and self._event.get("attach") else {}),
            **({"MLFLOW_RUN_CONTEXT": json.dumps({_PARENT: above.id})} if above else {}),
        }

    def _finish(self, parent: Run, result: dict[str, Any]) -> None:
        jobs = {each["job_name"]: each for each in (*(result.get("trials") or ()), *result["attempts"])}
        leaves = list(_leaves({key: value for key, value in result.items() if key not in _NOT_COPIED}))
        numbers = {
            key: value for key, value in leaves if key.startswith(_MEASURES) and type(value) in (int, float)
        }
        kept = (
            each.get("metrics", {})
            for name, each in jobs.items()
            if f"/{name}/" in (result["model_data"] or "")
        )
        tags = {key: value for key, value in leaves if key not in numbers}
        numbers = {**next(kept, {}), **numbers}
        parent.log(
            metrics=[(key_for(key), value, self._now, 0) for key, value in numbers.items()][:_MOST_VALUES],
            tags={
                "mlflow.source.git.commit": tags.get("lineage.commit"),
                **dict(list(tags.items())[:_MOST_VALUES]),
            },
        )
        parent.end(_status(result["error"] or "Completed"), self._now)
        for each in jobs.values():
            # The clean-up stops a job that its run has left running.
            self._child(each | {"outcome": "Stopped"} if each["outcome"] == "InProgress" else each, parent)

    def _child(self, record: Mapping[str, Any], parent: Run | None) -> Run:
        name, outcome = record["job_name"], record["outcome"]
        job = _describe(name)
        tags = self._tags | {"pipelines.step": run_history.step_of(record), _PARENT: parent and parent.id}
        child = self._experiment.run(f"{self._run['id']}/{name}", name, self._time(job, "CreationTime"), tags)
        if parent and _PARENT not in child.tags:
            child.log(tags={_PARENT: parent.id})
        is_running = outcome == "InProgress"
        if child.tags.get(_OUTCOME) == outcome:
            return child
        has_curves = job and self._has_time()
        logged = (
            copy_curves(child, job, self._now if is_running else None, self._has_time)
            if has_curves
            else set()
        )
        if not is_running:
            self._close(child, record, job, logged)
        return child

    def _close(self, child: Run, record: Mapping[str, Any], job: Mapping[str, Any], logged: set[str]) -> None:
        """The params wait until now, since a script fails if it logs another spelling of one that is there."""
        given, end = job.get("HyperParameters", {}), self._time(job, "TrainingEndTime")
        names = (name for name in Settings(given).own_names() if not name.startswith("_tuning_"))
        params = {name: "***" if _SECRET.search(name) else unquote(given[name]) for name in names}
        final = {key_for(name): value for name, value in record.get("metrics", {}).items()}
        facts = (
            "instance_type",
            "spot",
            "billable_seconds",
            "repair",
            "resumed_from",
            "checkpoint",
            "cached",
        )
        detail = record.get("detail")
        for secret in sorted(job.get("Environment", {}).values(), key=len, reverse=True):
            detail = detail.replace(secret, "***") if detail and len(secret) >= 4 else detail
        child.end(_status(record["outcome"]), end)
        child.log(
            metrics=[(key, value, end, 0) for key, value in final.items() if key not in logged],
            params=params,
            tags={
                **{f"pipelines.{name}": record.get(name) for name in facts},
                "pipelines.detail": detail,
                "pipelines.model_data": job.get("ModelArtifacts", {}).get("S3ModelArtifacts"),
                _OUTCOME: record["outcome"],
            },
        )

    def _time(self, job: Mapping[str, Any], field: str) -> int:
        return int(job[field].timestamp() * 1000) if field in job else self._now

    def _has_time(self) -> bool:
        return bool(self._context.get_remaining_time_in_millis() > _TIME_TO_SPARE_MS)


def _describe(name: str) -> dict[str, Any]:
    """Empty for a job that has not been started."""
    with ignoring("ValidationException"):
        return dict(client("sagemaker").describe_training_job(TrainingJobName=name))
    return {}


def _status(outcome: str) -> str:
    return "FINISHED" if outcome == "Completed" else "KILLED" if outcome in _KILLED else "FAILED"


def _leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """With their dotted paths. An entry of a list goes by its name, or by its metric's."""
    if isinstance(tree, list):
        names = [each.get("name") or each.get("metric") if isinstance(each, dict) else None for each in tree]
        is_named = all(names) and len(set(names)) == len(names)
        tree = dict(zip(names if is_named else range(len(tree)), tree, strict=True))
    if not isinstance(tree, dict):
        yield path, tree
        return
    for key, value in tree.items():
        yield from _leaves(value, f"{path}.{key}" if path else key)
