"""Chooses the best of several models."""

from collections.abc import Sequence
from typing import Any, Literal

from pipelines.asl.expressions import Expr
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.run_history import CHOICE
from pipelines.graph.recorded import recorded
from pipelines.graph.records import amend_record, record_of
from pipelines.graph.variables import RUN, RUN_RESULT, SERVING, STEPS, own_identity
from pipelines.release.data_checks import CheckRows, address_of
from pipelines.release.evaluation import Evaluate
from pipelines.specs.jobs.references import Reference, references_in
from pipelines.specs.node import Node, needs
from pipelines.specs.release.evaluation import Evaluation
from pipelines.specs.release.gate import Gate
from pipelines.specs.release.metric import BETTER, EvaluationMetric
from pipelines.steps.model import Model
from pipelines.steps.stage import Builder, Step
from pipelines.steps.train.step import Train

_ROOM_FOR_MODEL, _ROOM_FOR_A_SCORE, _EVENTS_OF_A_SCORE = 3500, 60, 70
_OF_THE_WINNER = ("job_name", "metrics", "data", "settings", "image")

_WHY_NOT = """$join([$map(<<names>>, function($name) {(
    $steps := <<steps>>[name in [$name, <<prefix>> & $name]]; $failed := $steps[$exists(cause)][0];
    "\\n" & $name & ": " & ($exists($failed) ? $failed.outcome & ". " & $failed.cause
      : "Skipped" in $steps[0].outcome ? "It was skipped." : "It has no such value."))})])"""


class Best(Model):
    """The best of `models`, which are `Train` steps. One that fails, or cannot be scored, is left out.

    `by` is `evaluation.metric(...)`, or the name of one of the jobs' own metrics. `better` is "higher" or "lower",
    and needed only for a metric that is not built in. Of equal models, the first wins.
    """

    def __init__(
        self,
        models: Sequence[Train],
        *,
        by: str,
        better: Literal["higher", "lower"] | None = None,
        name: str = "best",
        after: Sequence[Node] = (),
    ) -> None:
        super().__init__(name, after=after)
        if not (
            isinstance(models, list | tuple) and models and all(isinstance(each, Train) for each in models)
        ):
            raise InvalidTemplate(f"{self!r}: models is {models!r:.200}. Give a list of Train steps.")
        if not (isinstance(by, str) and by):
            raise InvalidTemplate(
                f"{self!r}: by is {by!r}. Give evaluation.metric(...), or the name of a job's metric."
            )
        self._trains = list(dict.fromkeys(models))
        self._evaluation = by.evaluation if isinstance(by, EvaluationMetric) else None
        known: Any = self._evaluation.better[by] if self._evaluation else BETTER.get(by.rpartition(":")[2])
        if (better or known) not in ("higher", "lower") or (better and known and better != known):
            right = f'better="{known}"' if known else 'better="higher" or better="lower"'
            raise InvalidTemplate(f"{self!r}: say which {by} is better, with {right}.")
        self._gate = Gate(by, beat_live=better or known)
        self.check = CheckRows.of(self, self, [self._gate] if self._evaluation else [])
        self._scores = [_Score(self, each, self._gate) for each in self._trains if self._evaluation]
        self.candidates = [*self._trains, *self._scores]
        self.after = [*self.after, *self.candidates]

    @property
    def trains(self) -> list[Train]:
        return self._trains

    @property
    def references(self) -> list[Reference]:
        return []

    def chooses_on(self, evaluation: Evaluation) -> bool:
        own = self._evaluation.sources if self._evaluation else ()
        return not {*map(address_of, own)}.isdisjoint(map(address_of, evaluation.sources))

    def add_with_record(self, flow: Builder) -> None:
        metric, names = str(self._gate.metric), [each.name for each in self._trains]
        for each in () if self._evaluation else self._trains:
            try:
                self._gate.check(each.job_in(flow))
            except InvalidTemplate as error:
                raise InvalidTemplate(
                    f"{self!r} cannot rank {each.name}. {str(error).partition(': ')[2]}"
                ) from None
        values = [record_of(each.name).get("value") for each in self._scores] or [
            record_of(name).get("metrics").get(metric) for name in names
        ]
        scores = flow.variable("scores")
        sound = [
            Expr(
                '<<outcome>> = "Completed" and $type(<<value>>) = "number" ? {"name": <<name>>, "value": <<value>>}',
                outcome=record_of(scored.name).get("outcome"),
                value=value,
                name=name,
            )
            for name, scored, value in zip(names, self._scores or self._trains, values, strict=True)
        ]
        pick = "$max" if self._gate.beat_live == "higher" else "$min"
        best = Expr(f"<<scores>>[value = {pick}(<<scores>>.value)][0].name", scores=scores)
        winner = Expr("($best := <<best>>; <<steps>>[name = $best][-1])", best=best, steps=STEPS)
        flow.assign("Collect Scores", {scores: Expr("<<all>>", all=sound)})
        with recorded(
            flow, self.name, [each.name for each in needs(self)], settings=[scores, winner.get("job_name")]
        ) as outputs:
            why_not = Expr(_WHY_NOT, names=names, steps=STEPS, prefix=f"{self.name}-")
            has_any = flow.choice("Is any model sound?")
            has_any.when(scores.has_items(), flow.next(), "yes")
            has_any.otherwise(
                flow.fail("TrainingFailed", f"{self.name} has no model with a value of {metric}.", why_not)
            )
            value = {"best": best, "scores": Expr("$merge([<<scores>>.{name: value}])", scores=scores)}
            facts = {key: winner.get(key) for key in _OF_THE_WINNER}
            flow.assign("Choose", amend_record(self.name, kind=CHOICE, value=value, **facts))
            outputs["model"] = winner.get("outputs").get("model")
        flow.sizes.reserve_in_record(_ROOM_FOR_MODEL + _ROOM_FOR_A_SCORE * len(names))
        flow.sizes.events += 15


class _Score(Step):
    """One candidate's value of the metric."""

    needs_own_scope = is_part = True

    def __init__(self, best: Best, model: Train, gate: Gate) -> None:
        self.name, self.after = f"{best.name}-{model.name}", [best.check] if best.check else []
        self._model, self._gate, self._check = model, gate, best.check

    @property
    def references(self) -> list[Reference]:
        script = self._gate.evaluation and self._gate.evaluation.script
        return list(references_in([self._model.result, script.references if script else []]))

    def add_with_record(self, flow: Builder) -> None:
        evaluation, rows = self._gate.evaluation, self._check.rows if self._check else {}
        assert evaluation
        how = flow.variable("how", flow.defaults.for_processing(evaluation.metrics_job([self._gate])))
        settings = [self._model.trained.artifact, how, [each.features for each in rows.values()]]
        # A script's data has no step of its own, by which a resumed run could tell that it has changed.
        with recorded(
            flow, self.name, [self._model.name], resumable=not evaluation.script, settings=settings
        ):
            own, model = {RUN: own_identity(flow.naming, self.name)}, self._model.trained
            if evaluation.script:
                flow.assign("Start Scoring", own)
            else:
                serving = self._model.how_to_transform(flow, evaluation.instance_type)
                flow.assign("Start Scoring", {**own, SERVING: serving})
                model = self._model.with_its_code(flow, evaluation.instance_type)
            flow.add_stage(Evaluate([self._gate], None, [], rows, label=f"{self.name}."), model)
            flow.assign(
                "Keep Score",
                amend_record(self.name, value=Expr("<<gates>>[-1].value", gates=RUN_RESULT.gate)),
            )
        flow.sizes.events += _EVENTS_OF_A_SCORE
