"""The jobs of a model's evaluations: each model's predictions or script, and then the metrics."""

from collections.abc import Mapping, Sequence

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.graph.branches import Branch
from pipelines.graph.calls import CAUSE
from pipelines.graph.s3_uris import below, bucket_and_key
from pipelines.graph.variables import RUN
from pipelines.release.data_checks import Rows
from pipelines.release.judge import as_typed, without_comparison
from pipelines.release.model import model_request
from pipelines.resource_kinds import MODEL
from pipelines.specs.aws.permissions import pass_role, s3_access
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.release.evaluation import Evaluation
from pipelines.specs.release.gate import Gate
from pipelines.steps.process import name_suffix, run_processing_job
from pipelines.steps.sagemaker.transforms import run_transform, temporary_model
from pipelines.steps.stage import Builder
from pipelines.steps.trained_model import TrainedModel

ERROR = "EvaluationFailed"
_CANDIDATE = concat(RUN.stem, "-candidate")
_LIVE_ARTIFACT = Expr("""($last := [$states.result.PrimaryContainer, $states.result.Containers][-1];
    [$last.ModelDataUrl, $last.ModelDataSource.S3DataSource.S3Uri, ""][0])""")


class EvaluationJobs:
    """`rows` are those that have been read. `label` goes before the names of the jobs' records."""

    def __init__(
        self,
        flow: Builder,
        gates: Mapping[Evaluation, Sequence[Gate]],
        rows: Mapping[Evaluation, Rows],
        model: TrainedModel,
        label: str,
        *,
        has_live: bool,
    ) -> None:
        self._flow, self._gates, self._rows, self._model = flow, gates, rows, model
        self._label, self._has_live = label, has_live
        self.live, self.round = flow.variable("live model", None), flow.variable("round", 1)
        self._output = flow.variable("output", flow.defaults.output_path)
        self.earlier_stem = flow.variable("stem", None)
        self.stem = if_else(self.earlier_stem.equals(None), RUN.stem, self.earlier_stem)
        """Of the run whose folder has the predictions. A resumed run may take over an earlier one's."""
        self.reports: dict[Evaluation, dict[str, Expr]] = {each: {} for each in gates}
        """The addresses that `Judge Evaluation` reads, once the states have been added."""
        self.skip_comparison_hint = (
            *(
                "The live model ",
                self.live,
                " could not be scored. To release the new one on its floors alone, ",
            ),
            *("start a run with ", as_typed(without_comparison(model)), ". "),
        )

    def add_states(self) -> None:
        if self._has_live:
            self._flow.branches.side_by_side(
                [
                    Branch("the new model", self._score_candidate_once),
                    Branch("the live model", self._score_live),
                ]
            )
        else:
            self._score_candidate()
        self._work_out_metrics()

    def predictions(self, evaluation: Evaluation) -> Expr:
        return below(self._output, self.stem, f"-predictions/{evaluation.name}")

    def _score_candidate_once(self) -> None:
        done, is_first = self._flow.label(), self._flow.choice("Is the new model still to be scored?")
        is_first.when(self.round.equals(1), self._flow.next(), "yes")
        is_first.otherwise(done)
        self._score_candidate()
        self._flow.place(done)

    def _score_candidate(self) -> None:
        for each in self._gates:
            if each.script:
                self._run_script(each, "candidate", self._model.artifact)
        if not (served := [each for each in self._gates if not each.script]):
            return
        request = model_request(self._model, _CANDIDATE)
        also = [pass_role(self._flow.defaults.role)]
        with temporary_model(self._flow, "Candidate Model", _CANDIDATE, request, error=ERROR, also=also):
            for each in served:
                self._predict(each, "candidate", _CANDIDATE)

    def _score_live(self) -> None:
        done, is_live = self._flow.label(), self._flow.choice("Is there a live model to score?")
        is_live.when(self.live.equals(None), done, "no")
        is_live.otherwise(self._flow.next())
        artifact = self._flow.variable("live artifact")
        if any(each.script for each in self._gates):
            find = self._flow.call(
                "Find Live Artifact",
                "sagemaker:describeModel",
                {"ModelName": self.live},
                on=self._flow.arns(MODEL),
                assign={artifact: _LIVE_ARTIFACT},
            )
            find.on_any_error(self._flow.fail(ERROR, *self.skip_comparison_hint, CAUSE))
        for each in self._gates:
            if each.script:
                self._run_script(each, "live", artifact)
            else:
                self._predict(each, "live", self.live)
        self._flow.place(done)

    def _run_script(self, evaluation: Evaluation, whose: str, artifact: Expr) -> None:
        assert evaluation.script
        step, is_live = f"{evaluation.name}-{whose}", whose == "live"
        done = run_processing_job(
            self._flow,
            f"Process {step}",
            evaluation.script,
            {"model": artifact},
            step=self._label + step,
            repeat=self.round if is_live else None,
            preface=self.skip_comparison_hint if is_live else (),
        )
        self.reports[evaluation][whose] = done.output("evaluation")

    def _predict(self, evaluation: Evaluation, whose: str, model_name: Expr) -> None:
        step, is_live = f"{evaluation.name}-{whose}", whose == "live"
        number = ("-", self.round) if is_live else ()
        name = concat(RUN.stem, f"-{name_suffix(step, digits=is_live)}", *number)
        output = concat(self.predictions(evaluation), whose, *number, "/")
        rows = self._rows[evaluation]
        request = evaluation.transform_request(rows.content_type, model_name, rows.features, output)
        preface = self.skip_comparison_hint if is_live else ()
        run_transform(
            self._flow,
            f"Predict {step}",
            f"{step} Job",
            name,
            request,
            error=ERROR,
            preface=preface,
            advice=rows.hint,
        )

    def _work_out_metrics(self) -> None:
        for each, gates in self._gates.items():
            job = each.metrics_job(gates)
            if each.script:
                self._resample_scores(each, job)
            else:
                inputs = {"labels": self._rows[each].labels, "predictions": self.predictions(each)}
                self._run_metrics(each, job, inputs)
                if self._has_live and self._rows[each].content_type == "text/csv":
                    self.reports[each]["columns"] = concat(inputs["labels"], "columns.json")

    def _resample_scores(self, evaluation: Evaluation, job: ProcessingJob) -> None:
        """Only if the script wrote a score for each row."""
        reports, name, done = self.reports[evaluation], evaluation.name, self._flow.label()
        has_scores = self._flow.variable(f"{name} has scores")
        bucket, folder = bucket_and_key(reports["candidate"])
        listing = self._flow.call(
            f"List {name} Scores",
            "s3:listObjectsV2",
            {"Bucket": bucket, "Prefix": concat(folder, "scores.jsonl"), "MaxKeys": 1},
            on=s3_access([], [self._flow.defaults.output_path])[1].resources,
            assign={has_scores: Expr("$exists($states.result.Contents[0])")},
        )
        listing.on_any_error(self._flow.fail(ERROR, f"The output of {name} could not be listed: ", CAUSE))
        is_there = self._flow.choice(f"Has {name} a score for each row?")
        is_there.when(~has_scores, done, "no")
        is_there.otherwise(self._flow.next())
        live = if_else(self.live.equals(None), reports["candidate"], reports.get("live", ""))
        self._run_metrics(evaluation, job, {"candidate": reports["candidate"], "live": live})
        self._flow.place(done)

    def _run_metrics(self, evaluation: Evaluation, job: ProcessingJob, inputs: dict[str, Expr]) -> None:
        done = run_processing_job(
            self._flow, f"Process {job.name}", job, inputs, step=self._label + job.name, repeat=self.round
        )
        self.reports[evaluation]["report"] = done.output("evaluation")
