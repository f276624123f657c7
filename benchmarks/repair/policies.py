"""Ways to get from a start to a released model, replayed over a sweep. None of them sees a test score."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from benchmarks.repair.sweeps import Run, Sweep
from pipelines.rules import Change, Finding, SearchRate, default_rules, gate_rule
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.repairs.comparison import best_of, curves_to_beat, next_trial
from pipelines.rules.repairs.history import Attempt, Budget
from pipelines.rules.repairs.planner import plan_repair
from pipelines.rules.repairs.results import COMPLETED, FELL_BEHIND, GATE_MISSED
from pipelines.rules.settings import Settings

ATTEMPTS = 6
FIXED_LIST = (0.01, 0.1, 0.001, 1.0, 0.0001)


@dataclass(frozen=True)
class Outcome:
    released: Run | None
    cost: float
    """In whole training runs."""
    rates: list[float]


def settings_of(sweep: Sweep, rate: float) -> Settings:
    values = sweep.hyperparameters | {sweep.rate_name: rate}
    return Settings({name: str(value) for name, value in values.items()}, script_mode=False)


def watch(settings: Settings, log: Sequence[str], leader: Any = None) -> tuple[Finding, float]:
    """How the job ends under the default rules, and the share of it that runs."""
    return _watch(json.dumps([settings.hyperparameters, leader]), tuple(log))


@lru_cache(maxsize=100_000)  # Most searches of a sweep try the same few rates.
def _watch(job: str, log: tuple[str, ...]) -> tuple[Finding, float]:
    hyperparameters, leader = json.loads(job)
    settings = Settings(hyperparameters, script_mode=False)
    rules, search = default_rules(settings), {"leader": leader}
    evaluator = Evaluator(rules, hyperparameters=settings.hyperparameters, search=search)
    for count, line in enumerate(log, 1):
        if finding := evaluator.read("algo-1", [line]):
            return evaluator.with_context(finding), count / len(log)
    finding = evaluator.check(JobFacts(status="Completed"))
    return evaluator.with_context(finding) if finding else Finding(COMPLETED, "", evaluator.evidence()), 1


def ours(
    sweep: Sweep, start: float, *, gated: bool = False, search_on: str = "fault", live: Run | None = None
) -> Outcome:
    """What a `RetrainingPipeline` with the default rules does. `live` is the pipeline's last good model."""
    settings, name, budget = settings_of(sweep, start), sweep.rate_name, Budget(ATTEMPTS)
    rules = {rule.name: rule for rule in (*default_rules(settings), gate_rule(settings))}
    (search,) = rules[GATE_MISSED].repairs
    assert isinstance(search, SearchRate)
    history, rates, cost = list[Attempt](), list[float](), 0.0
    while True:
        rates.append(settings.number(name) or start)
        run = sweep.at(rates[-1])
        finding, share = watch(settings, run.log, curves_to_beat(name, settings, history))
        cost += share
        if gated and finding.rule == COMPLETED:
            if run.validation >= sweep.gate:
                return Outcome(run, cost, rates)
            result = finding.evidence.get("result", {}) | {"score": run.validation}
            finding = replace(finding, rule=GATE_MISSED, evidence={**finding.evidence, "result": result})
        if live and not history:
            result = watch(settings_of(sweep, live.rate), live.log)[0].evidence.get("result", {})
            finding = replace(finding, evidence={**finding.evidence, "last_good": (live.rate, result)})
        history.append(Attempt(settings, finding.rule, finding.evidence))
        plan = (
            next_trial(search, history, budget, search_on)
            if finding.rule in (COMPLETED, FELL_BEHIND)
            else plan_repair(rules[finding.rule], history, budget)
        )
        if not isinstance(plan, Change):
            best = best_of(history)
            return Outcome(sweep.at(rates[history.index(best)]) if best else None, cost, rates)
        settings = plan.settings


def first_to_pass(sweep: Sweep, rates: Sequence[float], *, stops_early: bool = False) -> Outcome:
    """Trains at each rate in turn, until one passes the gate. With `stops_early`, our rules watch each job."""
    cost = 0.0
    for count, run in enumerate(map(sweep.at, rates), 1):
        finding, share = watch(settings_of(sweep, run.rate), run.log) if stops_early else (None, 1)
        cost += share
        if run.validation >= sweep.gate and (finding is None or finding.rule == COMPLETED):
            return Outcome(run, cost, list(rates[:count]))
    return Outcome(None, cost, list(rates))


def best_of_all(sweep: Sweep, rates: Sequence[float]) -> Outcome:
    """Trains at every rate, and keeps the model that validation picks."""
    return Outcome(max(map(sweep.at, rates), key=lambda run: run.merit), len(rates), list(rates))


def fixed_list(sweep: Sweep, start: float) -> list[float]:
    return [start, *(rate for rate in FIXED_LIST if sweep.at(rate) is not sweep.at(start))]
