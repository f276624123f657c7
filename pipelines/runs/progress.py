"""Tells a person what a run is doing, from its history."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from pipelines.functions.lib.measures import INITIAL_LOSS
from pipelines.functions.lib.run_history import assigned, label_of, step_of
from pipelines.runs import trials
from pipelines.text import printable

if TYPE_CHECKING:
    from pipelines.runs.result import RunResult

_LONGEST_LOOP = 4
_REPEATS_A_LINE = ("Notify Finding", "Notify Retrain")
# On AWS each of these takes minutes.
_MILESTONES = {
    "Create Staging Endpoint": "Testing the model on a staging endpoint",
    "Create Endpoint": "Creating the endpoint",
    "Update Endpoint": "Updating the endpoint",
}

DETAILS = ("state", "loss", "echo")
"""The kinds of line that only a verbose reader wants. An echo is a notification of what another line has said."""
IN_SUMMARY = "ending"
"""The kind of line that `summary` repeats."""

_claims: list[Callable[[str], bool]] = []


@contextmanager
def claiming_notifications(is_mine: Callable[[str], bool] = lambda message: True) -> Iterator[None]:
    """Meanwhile the local cloud does not print these, because the caller tells of them in their place."""
    _claims.append(is_mine)
    try:
        yield
    finally:
        _claims.remove(is_mine)


def is_claimed(message: str) -> bool:
    return any(is_mine(message) for is_mine in list(_claims))


class Line(NamedTuple):
    kind: str
    """attempt, finding, repair, good, verdict or note; one of `DETAILS`; or `IN_SUMMARY`."""
    text: str


class ProgressFormatter:
    """Turns events into lines: each state as it is entered, each attempt, finding, repair and notification."""

    def __init__(self) -> None:
        self.state = ""
        self.attempts = 0
        self.loss: str | None = None
        self.share_done: float | None = None
        """Of the job or the search that is running, where that is known."""
        self._running: str | None = None
        self._recent: list[str] = []
        self._job: str | None = None
        self._logged: dict[str, float] = {}
        self._steps: dict[tuple[str, str | None], str] = {}
        self._branches: dict[str, ProgressFormatter] = {}
        """Each tells of the training in one branch."""
        self._step: str | None = None
        self._said: set[Line] = set()
        self._of_trials: set[Line] = set()
        self._trials: dict[str, int] = {}
        self._publishing: dict[str, str] = {}
        self._kind_of_notification = "note"
        self._news: set[str] = set()

    @property
    def activity(self) -> str:
        """The jobs that are running, or else the state."""
        steps = [
            name for (name, _), outcome in self._steps.items() if outcome == "InProgress" and name[0] != "("
        ]
        return ", ".join(steps) if len(steps) > 1 else self._running or next(iter(steps), self.state)

    def news(self, event: Mapping[str, Any]) -> Iterator[Line]:
        # A Choice only decides which state is shown next.
        if (entered := event.get("stateEnteredEventDetails")) and event["type"] != "ChoiceStateEntered":
            self.state = entered["name"]
            if self.state not in self._recent:  # A polling loop is shown once.
                self._recent = [*self._recent, self.state][-_LONGEST_LOOP * (1 + len(self._branches)) :]
                yield Line("state", printable(f"  {self.state}"))
                if milestone := _MILESTONES.get(self.state.rpartition(": ")[2]):
                    yield Line("note", milestone)
        match event:
            case {"taskScheduledEventDetails": {"resourceType": "aws-sdk:sns", "parameters": parameters}}:
                self._publishing = json.loads(parameters)
                is_echo, is_last = self.state.endswith(_REPEATS_A_LINE), self.state == "Notify Ending"
                self._kind_of_notification = "echo" if is_echo else IN_SUMMARY if is_last else "note"
            case {"taskSucceededEventDetails": {"resourceType": "aws-sdk:sns", "resource": "publish"}}:
                texts = (str(self._publishing.get(key, "")) for key in ("Subject", "Message"))
                yield Line(self._kind_of_notification, notification(*texts))
        # A user's own states may assign our names too, with values of any type.
        path, variables = assigned(event)
        teller = self._of_branch(path) if path else self
        lines = [*self._of_steps(variables.get("steps")), *teller._new_lines(variables)]
        yield from (Line(line.kind, printable(line.text)) for line in lines)

    def _of_branch(self, path: str) -> "ProgressFormatter":
        if path not in self._branches:
            self._branches[path] = branch = ProgressFormatter()
            branch._of_trials = self._of_trials  # A branch starts with a copy of the run's result.
        return self._branches[path]

    def _of_steps(self, records: Any) -> Iterator[Line]:
        for record in records if isinstance(records, list) else ():
            match record:
                case {"name": str(), "job_name": job, "outcome": str(outcome)}:
                    key = (label_of(record), None if "kind" in record else job)
                    before, self._steps[key] = self._steps.get(key), outcome
                    yield from _step_lines(record, before) if before != outcome else ()
            match record:
                case {"news": str(news)} if news.strip() and news not in self._news:
                    self._news.add(news)
                    yield Line("note", f"    {news.strip()}")

    def _new_lines(self, variables: dict[str, Any]) -> Iterator[Line]:
        for line in self._changes(variables):
            if line not in self._said:
                self._said.add(line)
                yield Line(line.kind, f"[{self._step}] {line.text}" if self._step else line.text)

    def _changes(self, variables: dict[str, Any]) -> Iterator[Line]:
        match variables:
            case {"release": {"tuning": {"job_name": job, "planned": _} as tuning, "trials": [*ended]}}:
                yield from self._of_search(job, tuning, ended)
        match variables:
            case {"check": {"loss": str(loss)}}:
                self.loss, self.share_done = loss, variables["check"].get("done")
                yield Line("loss", f"    loss {loss}")
        match variables:
            case {"check": {"logged": dict(logged)}}:
                self._logged = {
                    name: value
                    for name, value in logged.items()
                    if name != INITIAL_LOSS and value is not None
                }
        match variables:
            case {"finding": {"rule": rule, "detail": detail}}:
                yield Line("finding", f"    found {rule}: {detail}")
        match variables:
            case {"earlier": [*_, {"job_name": self._job, "repair": str(repair)}]}:
                yield Line("repair", f"    repair: {repair}")
        match variables:
            case {"attempt": {"job_name": job} as attempt} if job != self._job:
                self._job, self._recent, self._said, self._logged = job, [], set(), {}
                self._step = step_of(attempt)
                self.attempts += 1
                self._start(f"attempt {self.attempts}")
                settings = pairs(attempt.get("hyperparameters", {})) + "  (cached)" * bool(
                    attempt.get("cached")
                )
                title = (
                    f"Best is trial {self._trials[job]}"
                    if job in self._trials
                    else f"Attempt {self.attempts}"
                )
                yield Line("attempt", f"{title}: {job}  {settings}".rstrip())
            case {"attempt": {"outcome": "Completed"} as attempt}:
                self._start(None)
                yield Line("good", f"    completed  {pairs(attempt.get('metrics') or self._logged)}".rstrip())
                # That the run's own model is unchecked is in the result's note.
                if (detail := attempt.get("detail")) and (self._step or not detail.startswith("unchecked")):
                    yield Line("note", f"    {detail}")
        match variables:
            case {"release": {"gate": [*verdicts], "deployed": deployed} as release}:
                yield from (
                    Line(IN_SUMMARY, f"Gate: {each['detail']}") for each in verdicts if "live" in each
                )
                yield from [Line("verdict", f"Released: {release['model_name']}")] * (deployed is True)

    def _start(self, job: str | None) -> None:
        self._running, self.loss, self.share_done = job, None, None

    def _of_search(self, job: str, tuning: Mapping[str, Any], ended: list[dict[str, Any]]) -> Iterator[Line]:
        if self._job is None:
            self._running, self.share_done = (
                trials.headline(tuning),
                tuning["done"] / max(tuning["planned"], 1),
            )
        self._trials |= {each["job_name"]: trials.number(each) for each in ended}
        lines = [Line("attempt", f"Search: {job}")]
        for each in (each for each in ended if each["outcome"] != "Completed"):
            text = ": ".join(filter(None, [each["outcome"], each.get("detail")]))
            lines.append(Line("finding", f"    trial {trials.number(each)}: {text}"))
        lines += [Line("note", f"    {trials.headline(tuning)}")] * bool(tuning["done"])
        lines += [Line("note", f"    {tuning['note']}")] * bool(tuning["note"])
        yield from (line for line in lines if line not in self._of_trials)
        self._of_trials.update(lines)


def _step_lines(record: Mapping[str, Any], before: str | None) -> Iterator[Line]:
    """A template's own steps are told of by their attempts and states, unless they are skipped."""
    name, outcome = label_of(record).strip("()"), record["outcome"]
    is_own, has_job = record["name"].startswith("("), record["job_name"] and "kind" not in record
    if outcome == "Skipped":
        yield from [Line("note", f"Step {name} is skipped")] * (not is_own)
        return
    if before is None and not is_own:
        yield Line("attempt", f"Step {name}: {record['job_name']}" if has_job else f"Step {name}")
    if outcome == "Completed" and record.get("resumed") and record.get("key"):
        yield Line("good", f"    {name} was done by the earlier run")
    elif outcome == "Completed" and not is_own:
        yield Line("good", f"    {name} {'was cached' if record.get('cached') else 'completed'}")
    elif outcome != "InProgress" and not is_own:
        yield Line("finding", f"    {name} ended as {outcome}")


def facts_of_step(record: Mapping[str, Any]) -> dict[str, str]:
    """What it has given. A function's JSON is shown in place of the folder that holds it."""
    outputs = record["outputs"] if record["outcome"] == "Completed" else {}
    facts = {name: str(value) for name, value in outputs.items()}
    if "value" in record:
        facts["value"] = json.dumps(record["value"], ensure_ascii=False)
    return facts | ({"cause": record["cause"]} if "cause" in record else {})


def unfinished_steps(result: "RunResult") -> list[dict[str, Any]]:
    return [each for each in result.steps if each["outcome"] not in ("Completed", "Skipped")]


def summary(result: "RunResult", *, is_rollback: bool = False) -> str:
    """How a run ended, in a few lines."""
    count = len(result.attempts)
    after = f" after {count} attempt{'' if count == 1 else 's'}" if count else ""
    if any("step" in each for each in result.attempts):
        after = ""
    elif count == 1 and result.attempts[0].get("cached"):
        after = " with a cached job"
    elif tried := result.other_keys.get("trials") if "tuning" in result.other_keys else None:
        after = f" after {len(tried)} trial{'' if len(tried) == 1 else 's'}"
    if result.error:
        failed = [f"{label_of(each)} ({each['outcome']})" for each in unfinished_steps(result)]
        more = f"\n\nThese steps did not complete: {', '.join(failed)}." if len(failed) > 1 else ""
        return printable(f"{result.error}{after}: {result.cause}{more}")
    if (verdict := result.other_keys.get("verdict") or {}) and not verdict["release"]:
        after += ", but the live model stays" if verdict["live_model"] else ", but the model is not released"
    elif verdict.get("refusal"):
        after += ", but the model has answered no request"
    facts = {
        "model": result.model_data,
        "package": result.model_package,
        "endpoint": result.endpoint_name if result.deployed else None,
        "live": result.model_name
        if not result.endpoint_name and (result.deployed or "output" in result.other_keys)
        else None,
        **{key: value for key, value in result.other_keys.items() if isinstance(value, str | int | float)},
        "note": result.note,
        "refusal": verdict.get("refusal"),
    }
    lines = [
        f"  {name + ':':<9} {value}".replace("\n", "\n" + " " * 12) for name, value in facts.items() if value
    ]
    data = (result.other_keys.get("lineage") or {}).get("data", {})
    lines += [f"  {'data:':<9} {each['uri']} {each['note']}." for each in data.values() if "note" in each]
    lines += [
        f"  {label_of(each)}: "
        + " ".join(
            filter(
                None,
                [each["deployed"] and f"{each['endpoint_name']} serves {each['model_name']}.", each["note"]],
            )
        )
        for each in result.steps
        if "item" in each and "deployed" in each
    ]
    lines += [
        f"  {label_of(each)} was left out, as {each['outcome']}" for each in result.steps if "cause" in each
    ]
    if problem := (result.other_keys.get("tracking") or {}).get("problem"):
        lines.append(f"  MLflow could not be reached when the run began: {problem}")
    evidence = [each["detail"] for each in result.gate if "evaluation" in each or "live" in each]
    lines += [f"  {'gate:':<9} {each}" for each in evidence if each not in (result.note or "")]
    return printable("\n".join(["Rolled back." if is_rollback else f"Succeeded{after}.", *lines]))


def notification(subject: str, message: str) -> str:
    """Less the links, which lead to AWS's console."""
    lines = message.partition("\n\n")[0].splitlines()
    return printable("\n      ".join([f"    notification: {subject}", *lines]))


def pairs(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
