"""Scores the new model and the live one on the same rows, and holds the scores against the gates.

Predict (candidate) → Is there a live model to score? → Predict (live) → Metrics → Judge Evaluation → a verdict
                                  ↑                                                                      │
                                  └───── under the endpoint's lock, if another model is live by then ←───┘
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.asl.states import Route
from pipelines.errors import InvalidTemplate
from pipelines.resource_kinds import MODEL
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, pass_role
from pipelines.specs.aws.resources import releases_table
from pipelines.specs.release.evaluation import Evaluation
from pipelines.specs.release.gate import Gate
from pipelines.stages.core.access import to_read
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import CAUSE, FUNCTION_ERROR, PAYLOAD
from pipelines.stages.core.data import GIVEN_INPUTS
from pipelines.stages.core.processing import name_suffix, run_processing_job
from pipelines.stages.core.s3_uris import below
from pipelines.stages.core.stage import Stage, TrainedModel, is_promoted
from pipelines.stages.core.transforms import run_transform, temporary_model
from pipelines.stages.core.variables import RELEASE, RUN, SERVING, tags
from pipelines.stages.release.model import containers_of
from pipelines.stages.release.verdicts import (
    HAS_LOST,
    LIVE_MODEL_STAYS,
    NEWS,
    SKIPS_COMPARISON,
    WHY_NOT_COMPARED,
    with_verdicts,
)

ERROR = "EvaluationFailed"

_CANDIDATE = concat(RUN.stem, "-candidate")
_ROOM_FOR_A_GATE = 1200

_RESULT_KEYS = Expr(
    """$merge([{"evaluation": <<all>>[0]}, $count(<<all>>) > 1 ? {"evaluations": <<all>>} : {}])""",
    all=PAYLOAD.get("evaluations"),
)
_JUDGED = Expr(
    "$merge([<<release>>, <<keys>>])",
    release=with_verdicts(of_evaluations=PAYLOAD.get("gate")),
    keys=_RESULT_KEYS,
)

_LIVE_ARTIFACT = Expr("""($last := [$states.result.PrimaryContainer, $states.result.Containers][-1];
    [$last.ModelDataUrl, $last.ModelDataSource.S3DataSource.S3Uri, ""][0])""")


class LiveModel(NamedTuple):
    name: Expr
    """Of a SageMaker model. It is null where none is live."""
    may_end: Expr
    """Whether a run whose model loses to it has nothing left to do."""


class Evaluate(Stage):
    """`find_live` adds the states that look for the live model. Without it, only floors and ceilings apply."""

    notifies = True

    def __init__(self, gates: Sequence[Gate], find_live: Callable[[Builder], LiveModel] | None) -> None:
        self._gates: dict[Evaluation, list[Gate]] = {}
        for gate in gates:
            if gate.evaluation:
                self._gates.setdefault(gate.evaluation, []).append(gate)
        names = [each.name for each in self._gates]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InvalidTemplate(f"Two evaluations are called {twice[0]!r}. Give one another name.")
        self._compared = [each for each, own in self._gates.items() if any(gate.beat_live for gate in own)]
        self._find_live = find_live if self._compared else None

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        self._live, self._round = flow.variable("live model", None), flow.variable("round", 1)
        self._output = flow.variable("output", flow.defaults.output_path)
        self._reports: dict[Evaluation, dict[str, Expr]] = {each: {} for each in self._gates}
        self._way_on = (
            *("The live model ", self._live, " could not be scored. To release the new one on its floors "),
            *('alone, start a run with {"', if_else(is_promoted(model.job_name), "from_model", "from_job")),
            *('": "', model.job_name, '", "compare": false}'),
            if_else(GIVEN_INPUTS.exists(), ", and give its evaluation this run's inputs again. ", ". "),
        )
        for key in ("evaluation", "evaluations")[: len(self._gates)]:
            flow.result_key(key, None)
        flow.sizes.reserve(_ROOM_FOR_A_GATE * sum(map(len, self._gates.values())))
        flow.ending.news.append(NEWS)

        self._score_candidate(flow, model)
        may_end = Expr("true")
        if self._find_live:
            live = self._find_live(flow)
            may_end = live.may_end
            flow.assign("Choose Live Model", {self._live: if_else(SKIPS_COMPARISON, None, live.name)})
            self._again = flow.next()
            self._score_live(flow)
        self._judge(flow, model, may_end)
        return model

    def compare_again(self, flow: Builder, live: Expr, not_better: Route) -> None:
        """For a later stage that holds the lock: the verdict must be about `live`, which no run can change now."""
        if not self._find_live:
            return
        judged, has_changed = flow.label(), flow.choice("Has the live model changed?")
        again = self._again.assigning({self._live: live, self._round: 2})
        has_changed.when(~SKIPS_COMPARISON & live.differs_from(self._live), again, "yes")
        has_changed.otherwise(judged)
        self._verdict.when(self._round.equals(2), judged, "compared again")
        flow.place(judged)
        is_better = flow.choice("Does the evidence still hold?")
        is_better.when(HAS_LOST, not_better.assigning({RELEASE: LIVE_MODEL_STAYS}), "no")
        is_better.otherwise(flow.next())

    def files(self, flow: Builder) -> dict[str, Any] | None:
        """Where the first evaluation of rows has left the features, their names and the candidate's replies."""
        for each in self._gates:
            if not each.script:
                features, labels = (self._rows(flow, each, name) for name in ("features", "labels"))
                return {
                    "features": features,
                    "columns": concat(labels, "columns.json"),
                    "predictions": concat(self._predictions(each), "candidate/"),
                    "content_type": each.content_type,
                }
        return None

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
        if any(each.script for each in self._compared):
            find = flow.call(
                "Find Live Artifact",
                "sagemaker:describeModel",
                {"ModelName": self._live},
                on=flow.arns(MODEL),
                assign={artifact: _LIVE_ARTIFACT},
            )
            find.on_any_error(flow.fail(ERROR, *self._way_on, CAUSE))
        for each in self._compared:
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
            step=step,
            repeat=self._round if is_live else None,
            preface=self._way_on if is_live else (),
        )
        self._reports[evaluation][whose] = done.output("evaluation")

    def _predict(self, flow: Builder, evaluation: Evaluation, whose: str, model_name: Expr) -> None:
        step, is_live = f"{evaluation.name}-{whose}", whose == "live"
        number = ("-", self._round) if is_live else ()
        name = concat(RUN.stem, f"-{name_suffix(step, repeats=is_live)}", *number)
        output = concat(self._predictions(evaluation), whose, *number, "/")
        request = evaluation.transform_request(model_name, self._rows(flow, evaluation, "features"), output)
        preface = self._way_on if is_live else ()
        run_transform(flow, f"Predict {step}", f"{step} Job", name, request, error=ERROR, preface=preface)

    def _judge(self, flow: Builder, model: TrainedModel, may_end: Expr) -> None:
        for each, gates in self._gates.items():
            if not each.script:
                job = each.statistics([(gate.metric, gate.confidence) for gate in gates])
                inputs = {"labels": self._rows(flow, each, "labels"), "predictions": self._predictions(each)}
                done = run_processing_job(
                    flow, f"Process {job.name}", job, inputs, step=job.name, repeat=self._round
                )
                self._reports[each]["report"] = done.output("evaluation")
                if self._find_live and each.content_type == "text/csv":
                    self._reports[each]["columns"] = concat(inputs["labels"], "columns.json")
        payload = {
            "evaluations": [
                {"name": each.name, "gates": [gate.to_dict() for gate in gates]}
                | {key: Expr("$join([<<uri>>])", uri=uri) for key, uri in self._reports[each].items()}
                for each, gates in self._gates.items()
            ],
            "live": self._live,
            "why_not": WHY_NOT_COMPARED,
        }
        statements = to_read(flow, flow.defaults.output_path)
        if any("columns" in each for each in self._reports.values()):
            payload["table"] = (table := releases_table(flow.naming)).name
            statements.append(Statement(["dynamodb:GetItem"], [table.arn]))
        missed = flow.variable("missed")
        judge = flow.invoke(
            "Judge Evaluation",
            Function("judge_evaluation", statements=statements),
            payload,
            {missed: PAYLOAD.get("missed"), RELEASE: _JUDGED},
        )
        judge.on_error(["LiveNotScored"], flow.fail(ERROR, *self._way_on, FUNCTION_ERROR))
        judge.on_any_error(flow.fail(ERROR, "The new model could not be scored. ", FUNCTION_ERROR))

        self._verdict = verdict = flow.choice("What does the evaluation say?")
        failed = flow.fail("GateFailed", "The model of ", model.job_name, " missed its gate. ", missed, ".")
        verdict.when(missed.differs_from(None), failed, "missed")
        if self._find_live:
            is_final = HAS_LOST & self._round.equals(1) & may_end
            verdict.when(is_final, flow.end({RELEASE: LIVE_MODEL_STAYS}), "not better")
        verdict.otherwise(flow.next())

    def _rows(self, flow: Builder, evaluation: Evaluation, output: str) -> Expr:
        """The job that reads the rows runs before the training, so bad rows cost none."""
        return flow.data.locate(output, evaluation.rows.output(output))

    def _predictions(self, evaluation: Evaluation) -> Expr:
        return below(self._output, RUN.stem, f"-predictions/{evaluation.name}")
