"""Scores the new model and the live one on the same rows, and holds the scores against the gates.

Choose Live Model ─┬─ Predict (candidate), the first time ─┬→ Metrics → Judge Evaluation → the judge
        ↑          └─ Predict (live), if there is one ─────┘                                   │
        └────────────── under the endpoint's lock, if another model is live by then ←──────────┘
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.asl.states import Route
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.fingerprints import fingerprint
from pipelines.graph.records import record_of
from pipelines.graph.reuse import Reuse
from pipelines.graph.variables import RUN_RESULT, STEPS
from pipelines.release.data_checks import Rows, by_evaluation, check_before_training
from pipelines.release.evaluation_jobs import ERROR, EvaluationJobs
from pipelines.release.judge import OF_EVALUATIONS, Judge
from pipelines.release.model import containers_of
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.resources import releases_table
from pipelines.specs.jobs.references import with_samples
from pipelines.specs.release.evaluation import Evaluation
from pipelines.specs.release.gate import Gate
from pipelines.specs.release.metric import EvaluationMetric
from pipelines.steps.sagemaker.access import to_read
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

_RECORD = "(Evaluation)"
_ROOM_FOR_A_GATE, _ROOM_FOR_SLICES, _ROOM_FOR_JOBS = 1200, 24_000, 2000

_RESULT_KEYS = Expr(
    """$merge([{"evaluation": <<all>>[0]}, $count(<<all>>) > 1 ? {"evaluations": <<all>>} : {}])""",
    all=PAYLOAD.get("evaluations"),
)
_FLOORS = Expr(
    """$merge([<<release>>, <<keys>>, {"gate": [<<release.gate>>[$not($exists(evaluation))], <<gated>>.verdict]}])""",
    release=RUN_RESULT,
    keys=_RESULT_KEYS,
    gated=PAYLOAD.get("gated"),
)
# A sentence for each gate that was met. The note has the others.
_NEWS = Expr(
    '$join([<<verdicts>>[passed and ($not($exists(live)) or live != null)].("\\n" & detail & ". ")])',
    verdicts=OF_EVALUATIONS,
)

_JOBS_SINCE = "[$filter(<<steps>>, function($step, $n) { $n >= <<before>> and $step.job_name != null })]"


class Evaluate(Stage):
    """Without a `judge`, or where no model is ever live, only floors and ceilings apply.

    `rows` are those that a step has read already. `label` goes before the names of its jobs' records.
    """

    notifies = True

    def __init__(
        self,
        gates: Sequence[Gate],
        judge: Judge | None,
        readable: Sequence[str],
        rows: Mapping[Evaluation, Rows] | None = None,
        label: str = "",
    ) -> None:
        self._gates, self._judge, self._readable = by_evaluation(gates), judge, readable
        self._given_rows, self._label = rows, label

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        for key in ("evaluation", "evaluations")[: len(self._gates)]:
            flow.result_key(key, None)
        for gates in self._gates.values():
            flow.sizes.reserve(
                sum(_ROOM_FOR_A_GATE + _ROOM_FOR_SLICES * (gate.by is not None) for gate in gates)
            )
        place, given = self._judge.place if self._judge else None, self._given_rows
        self._rows = (
            check_before_training(flow, self._gates, place, self._readable) if given is None else given
        )
        self._jobs = EvaluationJobs(flow, self._gates, self._rows, model, self._label, has_live=bool(place))
        flow.ending.news.append(_NEWS)

        self._again = flow.next()
        if self._judge and place:
            flow.assign("Choose Live Model", {self._jobs.live: self._judge.reply.live})
        with self._unless_resumed(flow, model):
            self._jobs.add_states()
        self._check_floors(flow, model)
        if self._judge:
            self._judge.ask(
                flow, model, "Judge with Evaluation", "Does the live model stay after the evaluation?"
            )
        return model

    def score_again(self, flow: Builder) -> list[tuple[Expr, Route, str]]:
        """For the verdict under the lock, which is added next: its branches for when another model is live by then."""
        assert self._judge
        self._passed.when(self._jobs.round.equals(2), flow.next(), "scored again")
        is_due = self._judge.reply.action.equals("score")
        unsteady = "The live model changed while the run held its lock. Start another run."
        return [
            (
                is_due & self._jobs.round.equals(1),
                self._again.assigning({self._jobs.round: 2}),
                "score again",
            ),
            (is_due, flow.fail("DeployFailed", unsteady), "changed again"),
        ]

    def files(self) -> dict[str, Any] | None:
        """Where the first evaluation of rows has left the features, their names and the candidate's replies.

        `profiles` has each evaluation's folder, for the data checks of later runs.
        """
        for each, rows in self._rows.items():
            return {
                "features": rows.features,
                "columns": concat(rows.labels, "columns.json"),
                "predictions": concat(self._jobs.predictions(each), "candidate/"),
                "content_type": rows.content_type,
                "profiles": {other.name: its.labels for other, its in self._rows.items()},
            }
        return None

    @contextmanager
    def _unless_resumed(self, flow: Builder, model: TrainedModel) -> Iterator[None]:
        """The jobs hold for as long as both models and the rows are the same. They share one folder."""
        if self._label or not flow.can_resume:  # A candidate's step is resumed as a whole.
            yield
            return
        requests = [
            flow.defaults.for_processing(each.metrics_job(gates)) for each, gates in self._gates.items()
        ]
        data: list[Any] = [
            [rows.features, each.transform_request(rows.content_type, "", "", "")]
            for each, rows in self._rows.items()
        ]
        for script in filter(None, (each.script for each in self._gates)):
            requests.append(with_samples(flow.defaults.for_processing(script)))
            located = [flow.data.locate(name, uri) for name, uri in script.inputs.items()]
            data += [
                located,
                flow.values.of(script.references),
                fingerprint(flow, script.name, script.inputs),
            ]
        served = containers_of(model) if self._rows else model.artifact
        settings = [flow.variable("jobs", requests), data, served, self._jobs.live]
        reuse, done = Reuse(flow, _RECORD, settings), flow.label()
        before = flow.variable("steps before", None)
        begun = {before: if_else(before.equals(None), Expr("$count(<<steps>>)", steps=STEPS), before)}
        reuse.unless_resumed(
            lambda earlier: done.assigning({**begun, self._jobs.earlier_stem: earlier.get("stem")}),
            {**begun, **reuse.started()},
        )
        yield
        jobs = Expr(_JOBS_SINCE, steps=STEPS, before=before)
        flow.assign("Finish Scoring", reuse.completed(stem=self._jobs.stem, jobs=jobs))
        flow.goto(scored := flow.label())
        flow.place(done)
        earlier_jobs = Expr('[<<record>>.jobs.$merge([$, {"cached": true}])]', record=record_of(_RECORD))
        flow.assign(
            "Take Earlier Scores", {STEPS: Expr("[<<steps>>, <<more>>]", steps=STEPS, more=earlier_jobs)}
        )
        flow.place(scored)
        flow.sizes.reserve(_ROOM_FOR_JOBS * len(self._gates))

    def _check_floors(self, flow: Builder, model: TrainedModel) -> None:
        payload = {
            "evaluations": [
                {"name": each.name, "gates": flow.values.of(_described(gates))}
                | {key: Expr("$join([<<uri>>])", uri=uri) for key, uri in self._jobs.reports[each].items()}
                for each, gates in self._gates.items()
            ],
            "live": self._jobs.live,
        }
        statements = to_read(flow, flow.defaults.output_path)
        if any("columns" in each for each in self._jobs.reports.values()):
            payload["table"] = (table := releases_table(flow.naming)).name
            statements.append(Statement(["dynamodb:GetItem"], [table.arn]))
        missed = flow.variable("missed")
        for_judge = (
            {self._judge.evaluated: {key: PAYLOAD.get(key) for key in ("live", "gated")}}
            if self._judge
            else {}
        )
        judge = flow.invoke(
            "Judge Evaluation",
            Function("judge_evaluation", statements=statements),
            payload,
            {missed: PAYLOAD.get("missed"), RUN_RESULT: _FLOORS, **for_judge},
        )
        judge.on_error(["LiveNotScored"], flow.fail(ERROR, *self._jobs.skip_comparison_hint, FUNCTION_ERROR))
        judge.on_any_error(flow.fail(ERROR, "The new model could not be scored. ", FUNCTION_ERROR))

        self._passed = verdict = flow.choice("What does the evaluation say?")
        failed = flow.fail("GateFailed", "The model of ", model.job_name, " missed its gate. ", missed, ".")
        verdict.when(missed.differs_from(None), failed, "missed")
        verdict.otherwise(flow.next())


def _described(gates: Sequence[Gate]) -> list[dict[str, Any]]:
    """A metric goes by its plain name, unless an earlier gate has that name with other options."""
    first: dict[str, str] = {}
    described = []
    for gate in gates:
        metric = gate.metric
        assert isinstance(metric, EvaluationMetric)
        is_first = first.setdefault(metric, metric.full_name) == metric.full_name
        key = str(metric) if is_first else metric.full_name if metric.options else f"{metric} with no option"
        described.append(gate.to_dict() | {"metric": key, "full_name": metric.full_name})
    return described
