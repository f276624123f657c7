"""Checks, with labels that came later, whether another pipeline's live model still passes its gates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.functions.lib.lineage import QUALITY, SCORES
from pipelines.functions.lib.report_limits import MOST_RELEASES
from pipelines.graph.reuse import listing
from pipelines.graph.s3_uris import below
from pipelines.specs.aws.uploads import LocalData
from pipelines.specs.jobs.own_scripts import own_job, read_as
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Located, Reference
from pipelines.steps.check import Check, Found
from pipelines.steps.process import run_processing_job
from pipelines.steps.sagemaker.access import to_read, to_write
from pipelines.steps.stage import Builder

DEGRADED_METRIC, VALUE_METRIC = "Degraded", "Quality"

_ROOM_FOR_A_SCORE, _MOST_SLICES = 200, 100


class _QualityJob(ProcessingJob):
    error = "QualityCheckFailed"


@dataclass
class CheckQuality(Check):
    labels: str
    scores: str | None
    """Below which the scores lie that may be judged."""
    on: str | int
    wait: int
    gates: Sequence[Mapping[str, Any]]
    arguments: Sequence[str]
    """Of the job."""

    kind, verdict, headline, error = QUALITY, "degraded", "degraded model", _QualityJob.error
    unknown: ClassVar[Mapping[str, object]] = {
        **dict.fromkeys(["unmatched", "duplicates", "unmatched_labels"], 0),
        "metrics": {},
        "slices": {},
        "releases": [],
    }
    questions = "Is there anything to judge?", "Has the model degraded?"

    def _find(self, flow: Builder) -> Found:
        self._labels = flow.data.locate("labels", self.labels)
        output = flow.variable("output", flow.defaults.output_path)
        self._timeline = concat(below(output, "timeline"), "points.json")
        is_in_s3 = not isinstance(self.labels, LocalData | Reference)
        payload = {
            "wait": self.wait,
            "timeline": self._timeline,
            "has_ids": self.on == "inference_id",
            "reads_capture": self.followed.capture is not None,
            "scores": self.scores and flow.variable("scores", self.scores),
            # When local files were uploaded says nothing of their order.
            "labels": self._labels if is_in_s3 else None,
        }
        scores = [self.scores] if self.scores else []
        statements = listing(scores + [self.labels] * is_in_s3)
        statements += [self.followed.to_use_items(SCORES, "dynamodb:Query")] * bool(scores)
        statements += to_read(flow, flow.defaults.output_path)
        reads = scores + [self.labels] * (not isinstance(self.labels, Reference))
        return self._ask_finder(flow, "predictions", payload, statements, reads)

    def _judge(self, flow: Builder, found: Found) -> None:
        sliced = sum("by" in gate for gate in self.gates)
        flow.sizes.reserve(
            _ROOM_FOR_A_SCORE * ((len(self.gates) + 1) * MOST_RELEASES + sliced * _MOST_SLICES)
        )
        job = own_job(
            _QualityJob,
            "quality",
            "quality",
            inputs={"predictions": Located(found.inputs.get("predictions"))},
            outputs=["quality"],
            arguments=self.arguments,
            volume_size=self.volume_size,
        )
        read_as(job, "predictions", S3DataType="ManifestFile")
        inputs = {"labels": self._labels, "settings": found.inputs.get("settings")}
        done = run_processing_job(flow, "Process quality", job, inputs, step="quality")
        payload = {
            "report": concat(done.output("quality"), "quality.json"),
            "timeline": self._timeline,
            "key": flow.variable("timeline key", flow.defaults.kms_key),
        }
        self._ask_judge(flow, found, payload, to_write(flow.defaults.output_path, flow.defaults.kms_key))

    def _metric_data(self, pipeline: Mapping[str, str]) -> Any:
        degraded = if_else(self._outcome.get("degraded"), 1, 0)
        return Expr(
            """[<<degraded>>, $each(<<metrics>>, function($score, $name) {
              {"MetricName": <<name>>, "Value": $score.value,
               "Dimensions": [<<pipeline>>, {"Name": "Metric", "Value": $replace($name, /[^ -~]/, "_")}]} })]""",
            degraded={"MetricName": DEGRADED_METRIC, "Dimensions": [pipeline], "Value": degraded},
            metrics=self._outcome.get("metrics"),
            name=VALUE_METRIC,
            pipeline=pipeline,
        )
