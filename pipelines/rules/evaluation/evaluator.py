"""Applies rules to a job, one check at a time."""

import copy
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pipelines.rules.builtin.fell_behind import FellBehind
from pipelines.rules.evaluation import setup
from pipelines.rules.evaluation.curve import Curve
from pipelines.rules.evaluation.diagnosis import context_of, evidence_of, summary_of, why_unchecked
from pipelines.rules.evaluation.held_out_score import is_at_chance, main_score
from pipelines.rules.evaluation.host import Host, Schedule
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.parsing import Reader, Wanted
from pipelines.rules.repairs.history import Attempt
from pipelines.rules.repairs.rate_search import SearchRate
from pipelines.rules.repairs.results import COMPLETED
from pipelines.rules.rule import Finding, Memory, Rule
from pipelines.rules.settings import Settings

# Bounds the state. Further hosts are still read, but what they printed in earlier checks is forgotten.
_MOST_HOSTS = 16
# A restart opens a new stream, `<job>/algo-<n>-<time>`, but carries on the same host's curve.
_STREAM = re.compile(r"(?:^|/)(algo-\d+)-\d+$")
_DEFINITION_NAMES = {
    "loss": ("loss", "train:loss", "train_loss", "training_loss"),
    "validation_loss": ("validation_loss", "validation:loss", "val_loss", "eval_loss"),
}

_Observer = Callable[[str, float, bytes, Memory, Host], Finding | None]


class Evaluator:
    """The rules' view of one job. `state` carries it from one check to the next, as JSON.

    `hyperparameters` are the job's, as in its request. `metric_definitions` maps the names of its
    metrics to their expressions. `search` is given if another rate may be tried after this job, and holds the
    `leader`'s curves once there is an attempt to keep up with.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        state: Mapping[str, Any] | None = None,
        *,
        hyperparameters: Mapping[str, str] | None = None,
        metric_definitions: Mapping[str, str] | None = None,
        search: Mapping[str, Any] | None = None,
    ) -> None:
        state = copy.deepcopy(dict(state or {}))
        if search and search.get("leader"):
            rules = [*rules, FellBehind(search["leader"])]
        self._rules, self._may_search = rules, search is not None
        self.suspicion: Finding | None = None
        """After `check` of a completed job: a reason to try another rate, but not to refuse the model."""
        self._settings = Settings(hyperparameters or {})
        self._schedule = Schedule.of(self._settings)
        self._hosts = {name: Host(self._schedule, host) for name, host in state.get("hosts", {}).items()}
        self._noticed: list[str] = state.get("noticed", [])
        sources = {each.series: each for rule in rules for each in rule.sources if each.series != "loss"}
        self._unseen = {
            series: sources[series] for series in state.get("unseen", sources) if series in sources
        }
        self.notices: list[Finding] = []
        """What rules that do not stop the job have found since this object was made."""

        wanted, definitions = Wanted(), _compiled(metric_definitions or {})
        self._series = [rule.subscribe(wanted) for rule in rules]
        for rule in rules:
            for source in rule.sources:
                source.ask(wanted, definitions)
        self._reader = Reader(wanted)
        self.patterns = wanted.patterns
        """The users' expressions that run over each line, by series."""
        own = [series for rule in rules for series in rule.loss_series]
        self._losses = list(dict.fromkeys([*own, "loss", "validation_loss"]))

    @property
    def state(self) -> dict[str, Any]:
        busiest = sorted(self._hosts.items(), key=lambda item: (not item[1].curves, not item[1].values))
        return {
            "hosts": {name: host.state for name, host in busiest[:_MOST_HOSTS]},
            "noticed": list(self._noticed),
            "unseen": list(self._unseen),
        }

    @property
    def saw_loss(self) -> bool:
        """False means that the log held nothing to check, not that the job is healthy."""
        return any(host.values or "mean_loss" in host.place for host in self._hosts.values())

    @property
    def never_seen(self) -> list[str]:
        """What rules look at beside the loss, and the log has not held."""
        return [source.description for source in self._unseen.values()]

    @property
    def last_loss(self) -> float | None:
        """The latest finite loss of the host that is followed."""
        curves = (host.curves.get(series) for host in self._hosts.values() for series in self._losses)
        return next((curve.last for curve in curves if curve), self._mean_loss())

    @property
    def share_done(self) -> float | None:
        """How far the job has got, where its log and its settings tell."""
        return next((min(share, 1) for host in self._hosts.values() if (share := host.share_done())), None)

    def read(self, stream: str, messages: Iterable[str]) -> Finding | None:
        """Take in the next events of one host's stream, up to the first finding that stops the job."""
        return next(self.findings(stream, messages), None)

    def findings(self, stream: str, messages: Iterable[str]) -> Iterator[Finding]:
        """Like `read`, but goes on to the end. Each rule fires at most once."""
        match = _STREAM.search(stream)
        host = self._hosts.setdefault(match[1] if match else stream, Host(self._schedule))
        observers = self._observers(host)
        at_a_level = {
            series: observers.get(series, []) + observers.get(f"level:{series}", [])
            for series in self._losses
        }
        curves, unseen = host.curves, self._unseen
        may_lead = not any(other.curves for other in self._hosts.values() if other is not host)
        fired: set[str] = set()
        for series, value, line in self._reader.read(messages, host.place):
            listeners = observers
            if unseen:
                unseen.pop(series, None)
            if series in at_a_level:
                host.values += 1
                if may_lead:
                    if series not in curves:
                        curves[series] = Curve()
                        if b"v_num" in line:
                            host.place["lightning"] = True
                    if curves[series].add(value):
                        listeners = at_a_level
                        setup.note_loss(line, host.place)
                    elif not math.isfinite(value):
                        setup.note_loss(line, host.place)
            elif series == "mean_loss" and math.isfinite(value):
                host.place.update(mean_loss=value, trainer=True)
            elif series == "new_loss":
                curves.pop("loss", None)
            for on_value, memory, rule in listeners.get(series, ()):
                finding = on_value(series, value, line, memory, host)
                if finding and rule.name not in fired:
                    fired.add(rule.name)
                    if self._stops(rule, finding):
                        yield finding

    def check(self, job: JobFacts) -> Finding | None:
        """Call once a check, after reading. Gives the first finding that stops the job."""
        for rule in self._rules:
            of_hosts = (
                rule.check_host(job, host.memories.setdefault(rule.name, {}), host)
                for host in self._hosts.values()
            )
            finding = rule.check_job(job) or next(filter(None, of_hosts), None)
            if self._may_search and job.has_completed and _searches(rule):
                if finding and finding.evidence.get("is_suspicion"):
                    self.suspicion, finding = finding, None
                self.suspicion = self.suspicion or next(filter(None, self._suspicions(rule)), None)
            if finding and self._stops(rule, finding):
                return finding
        return None

    def evidence(self) -> dict[str, Any]:
        """What the log showed, for comparing a job that no rule objected to with others.

        `result` has its final `loss`, `validation_loss` and `score`, and `scores` the last value of each score.
        A `suspicion` says whether the rate seems "high" or "low", or that this is "unclear".
        """
        evidence: dict[str, Any] = {}
        if followed := self._followed():
            evidence = evidence_of(*followed) | summary_of(*followed) | context_of(followed[0])
        has_training_curve = any("loss" in host.curves for host in self._hosts.values())
        if not has_training_curve and (mean := self._mean_loss()) is not None:
            evidence["result"] = evidence.get("result", {}) | {"loss": float(f"{mean:.6g}")}
            evidence["trainer"] = True
        if place := next((host.place for host in self._hosts.values() if host.place.get("scores")), None):
            evidence["scores"] = {
                name: value and float(f"{value:.6g}") for name, value in place["scores"].items()
            }
            if score := main_score(place):
                evidence["result"] = evidence.get("result", {}) | {"score": evidence["scores"][score[0]]}
            if is_at_chance(place):
                evidence["at_chance"] = True
        if evidence.get("result") and self.suspicion:
            evidence["suspicion"] = self.suspicion.evidence.get("rate", "unclear")
        return evidence

    def _followed(self) -> tuple[Host, str] | None:
        """The host and the series of the curve that stands for the job."""
        found = (
            (host, series)
            for host in self._hosts.values()
            for series in self._losses
            if series in host.curves
        )
        return next(found, None)

    def _mean_loss(self) -> float | None:
        places = (host.place for host in self._hosts.values())
        return next((place["mean_loss"] for place in places if "mean_loss" in place), None)

    def with_context(self, finding: Finding) -> Finding:
        """Adds how far the job had come to a finding about its rate."""
        host = next((host for host in self._hosts.values() if host.curves), None)
        if host is None or not {"rate", "fall"} & set(finding.evidence):
            return finding
        return replace(finding, evidence=context_of(host) | dict(finding.evidence))

    @property
    def why_unchecked(self) -> str | None:
        """Why the log cannot show whether the job learned, with the change that would let it."""
        if not self.saw_loss:
            return "the log has no loss. If the fit has epochs, print one for each, as loss=0.25"
        if followed := self._followed():
            return why_unchecked(*followed)
        if self._mean_loss() is not None:
            return "the log has only the mean loss of the whole job. Give Trainer a smaller logging_steps"
        return None

    def _suspicions(self, rule: Rule) -> Iterator[Finding | None]:
        attempt = Attempt(self._settings, COMPLETED, self.evidence())
        for detail in filter(None, (each.suspect(attempt) for each in _searches(rule))):
            yield rule.finding(detail, rate="high")
        yield from map(rule.suspect, self._hosts.values())

    def _observers(self, host: Host) -> dict[str, list[tuple[_Observer, Memory, Rule]]]:
        observers: dict[str, list[tuple[_Observer, Memory, Rule]]] = {}
        for rule, subscribed in zip(self._rules, self._series, strict=True):
            for series in dict.fromkeys(subscribed):
                memory = host.memories.setdefault(rule.name, {})
                observers.setdefault(series, []).append((rule.on_value, memory, rule))
        return observers

    def _stops(self, rule: Rule, finding: Finding) -> bool:
        if not rule.stops and rule.name not in self._noticed:
            self._noticed.append(rule.name)
            self.notices.append(finding)
        return rule.stops


def _searches(rule: Rule) -> list[SearchRate]:
    return [repair for repair in rule.repairs if isinstance(repair, SearchRate)]


def _compiled(definitions: Mapping[str, str]) -> dict[str, re.Pattern[str]]:
    patterns = {}
    for name, expression in definitions.items():
        # SageMaker accepts some expressions that Python does not. The name is then sought in the log.
        with suppress(re.error):
            if (pattern := re.compile(expression)).groups:
                patterns[name] = pattern
    for series, names in _DEFINITION_NAMES.items():
        if usual := next((name for name in names if name in patterns), None):
            patterns[series] = patterns[usual]
    return patterns
