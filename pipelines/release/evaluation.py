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
from pipelines.graph.branches import Branch
from pipelines.graph.calls import CAUSE, FUNCTION_ERROR, PAYLOAD
from pipelines.graph.fingerprints import fingerprint
from pipelines.graph.records import record_of
from pipelines.graph.reuse import Reuse
from pipelines.graph.s3_uris import below, bucket_and_key
from pipelines.graph.variables import RUN, RUN_RESULT, SERVING, STEPS, tags
from pipelines.release.data_checks import Rows, by_evaluation, check_before_training
from pipelines.release.judge import OF_EVALUATIONS, Judge, without_comparison
from pipelines.release.model import containers_of
from pipelines.resource_kinds import MODEL
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, pass_role, s3_access
from pipelines.specs.aws.resources import releases_table
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import with_samples
from pipelines.specs.release.evaluation import Evaluation
from pipelines.specs.release.gate import Gate
from pipelines.specs.release.metric import EvaluationMetric
from pipelines.steps.process import name_suffix, run_processing_job
from pipelines.steps.sagemaker.access import to_read
from pipelines.steps.sagemaker.transforms import run_transform, temporary_model
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

ERROR = "EvaluationFailed"

_CANDIDATE = concat(RUN.stem, "-candidate")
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
_LIVE_ARTIFACT = Expr("""($last := [$states.result.PrimaryContainer, $states.result.Containers][-1];
    [$last.ModelDataUrl, $last.ModelDataSource.S3DataSource.S3Uri, ""][0])""")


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
        self._gates, self._readable, self._given_rows, self._label = (
            by_evaluation(gates),
            readable,
            rows,
            label,
        )
        self._judge, self._has_live = judge, bool(judge and judge.place)

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        self._live, self._round = flow.variable("live model", None), flow.variable("round", 1)
        self._output, self._stem = (
            flow.variable("output", flow.defaults.output_path),
            flow.variable("stem", None),
        )
        self._reports: dict[Evaluation, dict[str, Expr]] = {each: {} for each in self._gates}
        self._skip_comparison_hint = (
            *(
                "The live model ",
                self._live,
                " could not be scored. To release the new one on its floors alone, ",
            ),
            *("start a run with ", without_comparison(model), " "),
        )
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
        flow.ending.news.append(_NEWS)

        self._again = flow.next()
        if self._judge and self._has_live:
            flow.assign("Choose Live Model", {self._live: self._judge.reply.live})
        with self._unless_resumed(flow, model):
            if self._has_live:
                candidate = Branch("the new model", lambda: self._score_candidate_once(flow, model))
                flow.branches.side_by_side(
                    [candidate, Branch("the live model", lambda: self._score_live(flow))]
                )
            else:
                self._score_candidate(flow, model)
            self._work_out_metrics(flow)
        self._check_floors(flow, model)
        if self._judge:
            self._judge.ask(
                flow, model, "Judge with Evaluation", "Does the live model stay after the evaluation?"
            )
        return model

    def score_again(self, flow: Builder) -> list[tuple[Expr, Route, str]]:
        """For the verdict under the lock, which is added next: its branches for when another model is live by then."""
        assert self._judge
        self._passed.when(self._round.equals(2), flow.next(), "scored again")
        is_due, unsteady = (
            self._judge.reply.action.equals("score"),
            "The live model changed while the run held its lock.",
        )
        return [
            (is_due & self._round.equals(1), self._again.assigning({self._round: 2}), "score again"),
            (is_due, flow.fail("DeployFailed", unsteady), "changed again"),
        ]

    def files(self, flow: Builder) -> dict[str, Any] | None:
        """Where the first evaluation of rows has left the features, their names and the candidate's replies.

        `profiles` has each evaluation's folder, for the data checks of later runs.
        """
        for each, rows in self._rows.items():
            return {
                "features": rows.features,
                "columns": concat(rows.labels, "columns.json"),
                "predictions": concat(self._predictions(each), "candidate/"),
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
        settings = [flow.variable("jobs", requests), data, served, self._live]
        reuse, done = Reuse(flow, _RECORD, settings), flow.label()
        before = flow.variable("steps before", None)
        begun = {before: if_else(before.equals(None), Expr("$count(<<steps>>)", steps=STEPS), before)}
        reuse.unless_resumed(
            lambda earlier: done.assigning({**begun, self._stem: earlier.get("stem")}),
            {**begun, **reuse.started()},
        )
        yield
        jobs = Expr(_JOBS_SINCE, steps=STEPS, before=before)
        stem = if_else(self._stem.equals(None), RUN.stem, self._stem)
        flow.assign("Finish Scoring", reuse.completed(stem=stem, jobs=jobs))
        flow.goto(scored := flow.label())
        flow.place(done)
        earlier_jobs = Expr('[<<record>>.jobs.$merge([$, {"cached": true}])]', record=record_of(_RECORD))
        flow.assign(
            "Take Earlier Scores", {STEPS: Expr("[<<steps>>, <<more>>]", steps=STEPS, more=earlier_jobs)}
        )
        flow.place(scored)
        flow.sizes.reserve(_ROOM_FOR_JOBS * len(self._gates))

    def _score_candidate_once(self, flow: Builder, model: TrainedModel) -> None:
        done, is_first = flow.label(), flow.choice("Is the new model still to be scored?")
        is_first.when(self._round.equals(1), flow.next(), "yes")
        is_first.otherwise(done)
        self._score_candidate(flow, model)
        flow.place(done)

    def _score_candidate(self, flow: Builder, model: TrainedModel) -> None:
        for each in self._gates:
            if each.script:
                self._run_script(flow, each, "candidate", model.artifact)
        if not (served := [each for each in self._gates if not each.script]):
            return
        only, *more = containers = containers_of(model)
        request = SERVING.model.updated(
            ModelName=_CANDIDATE,
            Tags=tags(),
            **({"Containers": containers} if more else {"PrimaryContainer": only}),
        )
        also = [pass_role(flow.defaults.role)]
        with temporary_model(flow, "Candidate Model", _CANDIDATE, request, error=ERROR, also=also):
            for each in served:
                self._predict(flow, each, "candidate", _CANDIDATE)

    def _score_live(self, flow: Builder) -> None:
        done, is_live = flow.label(), flow.choice("Is there a live model to score?")
        is_live.when(self._live.equals(None), done, "no")
        is_live.otherwise(flow.next())
        artifact = flow.variable("live artifact")
        if any(each.script for each in self._gates):
            find = flow.call(
                "Find Live Artifact",
                "sagemaker:describeModel",
                {"ModelName": self._live},
                on=flow.arns(MODEL),
                assign={artifact: _LIVE_ARTIFACT},
            )
            find.on_any_error(flow.fail(ERROR, *self._skip_comparison_hint, CAUSE))
        for each in self._gates:
            if each.script:
                self._run_script(flow, each, "live", artifact)
            else:
                self._predict(flow, each, "live", self._live)
        flow.place(done)

    def _run_script(self, flow: Builder, evaluation: Evaluation, whose: str, artifact: Expr) -> None:
        assert evaluation.script
        step, is_live = f"{evaluation.name}-{whose}", whose == "live"
        done = run_processing_job(
            flow,
            f"Process {step}",
            evaluation.script,
            {"model": artifact},
            step=self._label + step,
            repeat=self._round if is_live else None,
            preface=self._skip_comparison_hint if is_live else (),
        )
        self._reports[evaluation][whose] = done.output("evaluation")

    def _predict(self, flow: Builder, evaluation: Evaluation, whose: str, model_name: Expr) -> None:
        step, is_live = f"{evaluation.name}-{whose}", whose == "live"
        number = ("-", self._round) if is_live else ()
        name = concat(RUN.stem, f"-{name_suffix(step, digits=is_live)}", *number)
        output = concat(self._predictions(evaluation), whose, *number, "/")
        rows = self._rows[evaluation]
        request = evaluation.transform_request(rows.content_type, model_name, rows.features, output)
        preface = self._skip_comparison_hint if is_live else ()
        run_transform(
            flow,
            f"Predict {step}",
            f"{step} Job",
            name,
            request,
            error=ERROR,
            preface=preface,
            advice=rows.hint,
        )

    def _work_out_metrics(self, flow: Builder) -> None:
        for each, gates in self._gates.items():
            job = each.metrics_job(gates)
            if each.script:
                self._resample_scores(flow, each, job)
            else:
                inputs = {"labels": self._rows[each].labels, "predictions": self._predictions(each)}
                done = run_processing_job(
                    flow, f"Process {job.name}", job, inputs, step=self._label + job.name, repeat=self._round
                )
                self._reports[each]["report"] = done.output("evaluation")
                if self._has_live and self._rows[each].content_type == "text/csv":
                    self._reports[each]["columns"] = concat(inputs["labels"], "columns.json")

    def _check_floors(self, flow: Builder, model: TrainedModel) -> None:
        payload = {
            "evaluations": [
                {"name": each.name, "gates": flow.values.of(_described(gates))}
                | {key: Expr("$join([<<uri>>])", uri=uri) for key, uri in self._reports[each].items()}
                for each, gates in self._gates.items()
            ],
            "live": self._live,
        }
        statements = to_read(flow, flow.defaults.output_path)
        if any("columns" in each for each in self._reports.values()):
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
        judge.on_error(["LiveNotScored"], flow.fail(ERROR, *self._skip_comparison_hint, FUNCTION_ERROR))
        judge.on_any_error(flow.fail(ERROR, "The new model could not be scored. ", FUNCTION_ERROR))

        self._passed = verdict = flow.choice("What does the evaluation say?")
        failed = flow.fail("GateFailed", "The model of ", model.job_name, " missed its gate. ", missed, ".")
        verdict.when(missed.differs_from(None), failed, "missed")
        verdict.otherwise(flow.next())

    def _resample_scores(self, flow: Builder, evaluation: Evaluation, job: ProcessingJob) -> None:
        """Only if the script wrote a score for each row."""
        reports, name, done = self._reports[evaluation], evaluation.name, flow.label()
        has_scores = flow.variable(f"{name} has scores")
        bucket, folder = bucket_and_key(reports["candidate"])
        listing = flow.call(
            f"List {name} Scores",
            "s3:listObjectsV2",
            {"Bucket": bucket, "Prefix": concat(folder, "scores.jsonl"), "MaxKeys": 1},
            on=s3_access([], [flow.defaults.output_path])[1].resources,
            assign={has_scores: Expr("$exists($states.result.Contents[0])")},
        )
        listing.on_any_error(flow.fail(ERROR, f"The output of {name} could not be listed: ", CAUSE))
        is_there = flow.choice(f"Has {name} a score for each row?")
        is_there.when(~has_scores, done, "no")
        is_there.otherwise(flow.next())
        live = if_else(self._live.equals(None), reports["candidate"], reports.get("live", ""))
        inputs = {"candidate": reports["candidate"], "live": live}
        ended = run_processing_job(
            flow, f"Process {job.name}", job, inputs, step=self._label + job.name, repeat=self._round
        )
        flow.place(done)
        reports["report"] = ended.output("evaluation")

    def _predictions(self, evaluation: Evaluation) -> Expr:
        stem = if_else(self._stem.equals(None), RUN.stem, self._stem)
        return below(self._output, stem, f"-predictions/{evaluation.name}")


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
