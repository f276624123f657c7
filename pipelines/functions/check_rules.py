"""`Check Rules`: looks at a job and at what it has printed, and raises the error of a rule that fires.

The reply comes back as `check` in the next call, so the function keeps no state of its own.
"""

import json
import math
from dataclasses import asdict, replace
from typing import Any, NoReturn, NotRequired, TypedDict

from pipelines.functions.lib.clients import client, retried_by_the_machine
from pipelines.functions.lib.final_values import final_values
from pipelines.functions.lib.gate import GateDict
from pipelines.functions.lib.gpu_metrics import gpu_utilization
from pipelines.functions.lib.job_log import JobLog
from pipelines.functions.lib.last_values import LastValues
from pipelines.functions.lib.log_pass import LogPass, read_new_events
from pipelines.functions.lib.resumed_job import KeptOldRate, first_state
from pipelines.rules import Debugger, Finding, Rule
from pipelines.rules.builtin import non_finite_loss  # noqa: F401  (`Rule.from_dict` finds a rule by its class.)
from pipelines.rules.builtin.platform import PLATFORM_RULES
from pipelines.rules.evaluation import pacing
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.rule import quoted

_ENDED = ("Completed", "Failed", "Stopped", "Deleting")

# Lines reach CloudWatch late, and a script's last one may be its first NaN. So after the job's end, a
# verdict takes two reads with nothing new, each after a wait.
_QUIET_READS = 2
_SETTLING_WAIT = 15
_MOST_FAILED_READS = 20
# AWS gives no bound for how long after a job's end a Debugger rule reports, or FinalMetricDataList fills.
_LATE_WAIT = 30
_LATE_READS = 20
# A checkpoint is secured after each check, and a fault costs the work since then.
_SHARE_AT_RISK, _QUICKEST = 0.04, 1


class Unchecked(Exception):
    """A job completed, but whether it is sound is unknown, so its model must not be deployed."""


class Event(TypedDict):
    job_name: str
    rules: list[dict[str, Any]]
    metrics: dict[str, str]
    """The regular expression of each metric."""
    gated: list[str]
    floors: list[GateDict]
    is_evaluated: NotRequired[bool]
    check: dict[str, Any]
    now: int
    """In milliseconds."""
    rounds: int
    time_limit: int
    attempts_left: int
    search: NotRequired[dict[str, Any] | None]
    start: NotRequired[dict[str, Any]]
    """For a job with checkpoints: the `curves`, `place` and `last_values` that it goes on from, any change of
    `rate` to confirm, and whether it `must_train` because it inherits none of those."""


def handler(event: Event, context: Any) -> dict[str, Any]:
    with retried_by_the_machine():
        job = client("sagemaker").describe_training_job(TrainingJobName=event["job_name"])
    check = _Check(event, job)
    return check.run(context) | check.state()


class _Check:
    def __init__(self, event: Event, job: dict[str, Any]) -> None:
        self._event, self._job, self._before = event, job, event["check"]
        self._now = event["now"] / 1000
        self._rules = [Rule.from_dict(rule) for rule in event["rules"]]
        self._facts = JobFacts(
            status=job["TrainingJobStatus"],
            secondary_status=job.get("SecondaryStatus", ""),
            failure_reason=job.get("FailureReason", ""),
            instance_type=job["ResourceConfig"].get("InstanceType", ""),
            hyperparameters=job.get("HyperParameters", {}),
        )
        start = event.get("start", {})
        self._last_values = LastValues(
            job,
            event.get("metrics"),
            self._before.get("last_values", start.get("last_values")),
            event.get("floors", ()),
        )
        self._evaluator = Evaluator(
            # It comes first, or the fault that the old rate brings back would be blamed on the new one.
            [*([KeptOldRate(start["rate"])] if "rate" in start else []), *self._rules],
            self._before.get("watch") or (first_state(start, self._rules) if start.get("curves") else None),
            hyperparameters=self._facts.hyperparameters,
            metric_definitions=self._last_values.expressions,
            search=event.get("search"),
        )
        self._log = JobLog(client("logs"), event["job_name"], self._before.get("cursors"))
        self._notices: list[Finding] = []
        self._notified: list[str] = list(self._before.get("notified", ()))

    def state(self) -> dict[str, Any]:
        return {
            "watch": self._evaluator.state,
            "cursors": self._log.cursors,
            "last_values": self._last_values.state,
            "notified": self._notified,
            "notices": [
                {"rule": each.rule, "detail": each.detail} for each in self._evaluator.notices + self._notices
            ],
            "loss": None if (loss := self._evaluator.last_loss) is None else f"{loss:.6g}",
            "done": self._evaluator.share_done,
        }

    def run(self, context: Any) -> dict[str, Any]:
        facts = self._facts
        for rule in PLATFORM_RULES:
            self._raise_if(rule.check_job(facts))
        if facts.status == "Stopped" and facts.secondary_status != "MaxRuntimeExceeded":
            return {"ended": True}  # A person stopped it, and would not want it retrained.
        if facts.status == "Stopping":  # Who is stopping it only shows once it has stopped.
            return {"ended": False, "wait": pacing.SHORTEST_WAIT}

        has_ended = facts.status in _ENDED
        read = read_new_events(
            self._log, self._evaluator, self._last_values, context, None if has_ended else self._event["now"]
        )
        self._raise_if(read.finding)
        without_verdict = self._check_debugger_rules()
        reply = self._after_the_end(read, without_verdict) if has_ended else self._while_it_runs(read)
        return {"ended": False, "behind": read.behind} | reply

    def _while_it_runs(self, read: LogPass) -> dict[str, Any]:
        # Both times start again after an interruption, which is no stall.
        since = self._before.get("training_since", self._now) if self._facts.is_training else self._now
        last_event_at = max(since, self._before.get("last_event_at", 0), (read.last_event or 0) / 1000)
        facts = replace(
            self._facts,
            training_seconds=self._now - since,
            silent_seconds=max(self._now - last_event_at, 0),
            caught_up=not (read.behind or read.problem),
        )
        if minutes := max(
            (getattr(rule, "minutes", 60) for rule in self._rules if rule.needs_gpu_metrics), default=0
        ):
            start = max(since, self._now - 60 * (minutes + 5))
            if facts.is_training and self._now - start >= 60:
                facts = replace(facts, gpu_utilization=gpu_utilization(self._job, start, self._now))
        self._raise_if(self._evaluator.check(facts))

        age = max(self._now - self._job["CreationTime"].timestamp(), 0)
        needed = (self._event["attempts_left"] + 1) * self._event["time_limit"] - age
        wait = pacing.next_wait(0 if read.behind else age, self._event["rounds"], needed)
        if "start" in self._event and facts.is_training and self._event["rounds"] < pacing.ROUNDS / 4:
            wait = min(wait, max(math.ceil(facts.training_seconds * _SHARE_AT_RISK), _QUICKEST))
        return {"wait": wait} | (
            {"training_since": since, "last_event_at": last_event_at} if facts.is_training else {}
        )

    def _after_the_end(self, read: LogPass, without_verdict: dict[Debugger, str | None]) -> dict[str, Any]:
        completed = self._facts.status == "Completed"
        if read.problem and not read.last_event:
            failed_reads = self._before.get("failed_reads", 0) + 1
            # A job that failed has no model to protect, and may have done so before it could log.
            if failed_reads <= (_MOST_FAILED_READS if completed else _QUIET_READS):
                return {"wait": _SETTLING_WAIT, "failed_reads": failed_reads}
            if completed:
                raise Unchecked(f"its log could not be read, so its model is not trusted: {read.problem}")
        else:
            quiet = 0 if read.last_event or read.behind else self._before.get("quiet", -1) + 1
            if quiet < _QUIET_READS:
                return {"wait": _SETTLING_WAIT, "quiet": quiet}
            is_pending = None in without_verdict.values() or self._awaits_metrics()
            if completed and is_pending and quiet < _QUIET_READS + _LATE_READS:
                return {"wait": _LATE_WAIT, "quiet": quiet}
        self._raise_if(self._evaluator.check(self._facts))
        return {"ended": True} | (self._verdict(without_verdict) if completed else {})

    def _verdict(self, without_verdict: dict[Debugger, str | None]) -> dict[str, Any]:
        if self._event.get("start", {}).get("must_train") and self._evaluator.last_loss is None:
            raise Unchecked(
                "it printed no loss, so it has added nothing to the weights of from_checkpoint. Give it more epochs "
                "or steps, or release a completed job with from_job."
            )
        unchecked = []
        for rule, reason in without_verdict.items():
            unchecked.append(f"{rule.name} {reason or f'reached no verdict in {_LATE_WAIT * _LATE_READS} s'}")
            if rule.stops and rule.required:
                raise Unchecked(
                    f"{unchecked[-1]} Its model is not trusted, unless the rule has required=False."
                )
            self._notify_once(rule, unchecked[-1])
        reads_loss = any("loss" in rule.loss_series for rule in self._rules)
        # A fit with no epochs has no loss to print.
        is_left_to_gate = (
            self._event.get("gated") or self._event.get("is_evaluated")
        ) and not self._evaluator.saw_loss
        if reads_loss and not is_left_to_gate and (reason := self._evaluator.why_unchecked):
            unchecked.append(reason)
        unchecked += [f"no {each} was found in the log" for each in self._evaluator.never_seen]

        # Of two floors on one metric, the higher comes last and counts.
        minimums = dict(
            sorted((each["metric"], each.get("minimum") or 0) for each in self._event.get("floors", ()))
        )
        evidence = self._evaluator.evidence()
        # A gate takes a metric only as the job declares it.
        declared = {*self._last_values.expressions, *self._event.get("gated", ())}
        logged = {name: value for name, value in final_values(evidence).items() if name not in declared}
        reply = {
            "metrics": self._last_values.values,
            "logged": logged | dict.fromkeys(self._last_values.unreadable),
            "unreadable": self._last_values.unreadable | self._last_values.too_low_as_fractions(minimums),
            "evidence": evidence,
        }
        notes = [f"unchecked: {'; '.join(unchecked)}"] if unchecked else []
        if suspicion := self._evaluator.suspicion:
            notes.append(f"in doubt: {suspicion.detail}")
        return reply | ({"note": ". It is also ".join(notes)} if notes else {})

    def _awaits_metrics(self) -> bool:
        return any(map(self._last_values.may_arrive, self._event.get("gated", ())))

    def _check_debugger_rules(self) -> dict[Debugger, str | None]:
        """Gives the rules that have no verdict, each with its reason, or None while it may still reach one."""
        without_verdict: dict[Debugger, str | None] = {}
        for rule in self._rules:
            if not isinstance(rule, Debugger):
                continue
            status, details = rule.status_in(self._job)
            if status == "IssuesFound":
                detail = quoted(details) or f"Debugger's {rule.native_name} found issues"
                self._raise_if(rule.finding(detail) if rule.stops else None)
                self._notify_once(rule, detail)
            elif status in ("Error", "Stopped"):
                without_verdict[rule] = f"ended as {status}: {quoted(details) or 'AWS gave no reason.'}"
                self._notify_once(rule, f"{rule.name} {without_verdict[rule]}")
            elif status != "NoIssuesFound":
                without_verdict[rule] = None
        return without_verdict

    def _notify_once(self, rule: Rule, detail: str) -> None:
        if rule.name not in self._notified:
            self._notified.append(rule.name)
            self._notices.append(rule.finding(detail))

    def _raise_if(self, finding: Finding | None) -> None:
        if finding:
            self._raise(finding)

    def _raise(self, finding: Finding) -> NoReturn:
        """Lambda reports an exception's class as the error, which is what the rule's Catch matches."""
        context = {"notices": self.state()["notices"], "metrics": self._last_values.values}
        message = asdict(self._evaluator.with_context(finding)) | context
        raise type(finding.rule, (Exception,), {})(json.dumps(message))
