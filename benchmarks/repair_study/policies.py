"""Ways to get from a bad start to an accepted model. None of them sees a test score."""

import json
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from benchmarks.repair_study.train import EPOCHS
from pipelines.rules import Finding, SearchRate, default_rules, gate_rule
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.repairs.comparison import best_of, next_trial
from pipelines.rules.repairs.planner import Attempt, Budget, Change, plan_repair
from pipelines.rules.repairs.results import COMPLETED
from pipelines.rules.settings import Settings

MAX_ATTEMPTS = 6
FIXED_LIST = (0.01, 0.1, 0.001, 1.0)


@dataclass(frozen=True)
class Output:
    """All that a policy may see of a run. The log has a line for each epoch."""

    log: Sequence[str]
    validation_score: float


@dataclass(frozen=True)
class Outcome:
    rates: list[float]
    accepted: bool
    epochs: int
    kept: int = -1
    """The index of the attempt whose model is released."""

    @property
    def accepted_rate(self) -> float | None:
        return self.rates[self.kept] if self.accepted else None


Policy = Generator[float, Output, Outcome]
"""Yields each rate that it wants trained, so that many policies' runs can be trained together."""


def settings_for(rate: float, optimizer: str | None = None) -> Settings:
    named = {"optimizer": json.dumps(optimizer)} if optimizer else {}
    return Settings({"learning_rate": repr(rate), "epochs": str(EPOCHS)} | named)


def watched(settings: Settings, log: Sequence[str]) -> tuple[Evaluator, Finding | None, int]:
    """The default rules' first finding, and how many lines the job had printed by then."""
    evaluator = Evaluator(default_rules(settings), hyperparameters=settings.hyperparameters)
    for count, line in enumerate(log, 1):
        if finding := evaluator.read("algo-1", [line]):
            return evaluator, finding, count
    return evaluator, evaluator.check(JobFacts(status="Completed")), len(log)


def ours(start: float, gate: float | None, optimizer: str | None = None) -> Policy:
    """What a `RetrainingPipeline` with no rules given does."""
    settings = settings_for(start, optimizer)
    rules = {rule.name: rule for rule in (*default_rules(settings), gate_rule(settings))}
    history: list[Attempt] = []
    rates, epochs = [], 0
    while True:
        rates.append(float(settings.hyperparameters["learning_rate"]))
        output = yield rates[-1]
        evaluator, finding, spent = watched(settings, output.log)
        epochs += spent
        evidence = evaluator.evidence()
        if finding:
            finding = evaluator.with_context(finding)
        elif gate is None:
            finding = Finding(COMPLETED, "", evidence)
        elif output.validation_score >= gate:
            return Outcome(rates, True, epochs)
        else:
            result = evidence.get("result", {}) | {"score": output.validation_score}
            finding = Finding("GateMissed", "", evidence | {"result": result})
        history.append(Attempt(settings, finding.rule, finding.evidence))
        plan = (
            next_trial(SearchRate("learning_rate"), history, Budget(MAX_ATTEMPTS), "fault")
            if finding.rule == COMPLETED
            else plan_repair(rules[finding.rule], finding, settings, history, Budget(MAX_ATTEMPTS))
        )
        if not isinstance(plan, Change):
            best = best_of(history)
            return Outcome(rates, bool(best), epochs, history.index(best) if best else -1)
        settings = plan.settings


def baseline(start: float, gate: float, rates: Sequence[float], *, early_stopping: bool) -> Policy:
    """Try the start and then `rates`, until one passes the gate."""
    epochs = 0
    # It does not waste an attempt on the rate that it started from.
    plan = [start, *(rate for rate in rates if rate != start)][:MAX_ATTEMPTS]
    for attempt, rate in enumerate(plan, 1):
        output = yield rate
        finding, spent = None, EPOCHS
        if early_stopping:
            _, finding, spent = watched(settings_for(rate), output.log)
        epochs += spent
        if not finding and output.validation_score >= gate:
            return Outcome(plan[:attempt], True, epochs)
    return Outcome(plan, False, epochs)
