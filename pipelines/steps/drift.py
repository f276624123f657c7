"""Checks whether another pipeline's traffic has moved away from what its live model knows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pipelines.asl.expressions import concat
from pipelines.constants import DRIFT_METRIC
from pipelines.functions.lib.lineage import DRIFT
from pipelines.functions.lib.report_limits import LEAST_REFERENCE_ROWS, MOST_COLUMNS
from pipelines.specs.jobs.own_scripts import own_job, read_as
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Located, Reference
from pipelines.steps.check import Check, Found
from pipelines.steps.process import run_processing_job
from pipelines.steps.stage import Builder

_ROOM_FOR_A_COLUMN = 150


class _DriftJob(ProcessingJob):
    error = "DriftCheckFailed"


@dataclass
class CheckDrift(Check):
    reference: str | None
    reading: Mapping[str, Any]
    """How the reference is read."""
    min_distance: float

    kind, verdict, headline, error = DRIFT, "drifted", "drift", _DriftJob.error
    unknown: ClassVar[Mapping[str, object]] = {"columns": [], "drifted_columns": 0}
    questions = "Is there traffic to check?", "Has the traffic drifted?"

    def _find(self, flow: Builder) -> Found:
        settings = {
            **self.reading,
            "min_rows": self.min_rows,
            "min_reference_rows": min(self.min_rows, LEAST_REFERENCE_ROWS),
            "min_distance": self.min_distance,
        }
        payload = {"has_reference": self.reference is not None, "settings": settings}
        reads = [self.reference] if self.reference and not isinstance(self.reference, Reference) else []
        return self._ask_finder(flow, "traffic", payload, [], [self.followed.output_path, *reads])

    def _judge(self, flow: Builder, found: Found) -> None:
        flow.sizes.reserve(MOST_COLUMNS * _ROOM_FOR_A_COLUMN)
        inputs = {name: found.inputs.get(name) for name in ("reference", "predictions", "settings")}
        if self.reference is not None:
            inputs["reference"] = flow.data.locate("reference", self.reference)
        manifest = {"captured": Located(found.inputs.get("captured"))}
        job = own_job(
            _DriftJob, "drift", "drift", inputs=manifest, outputs=["drift"], volume_size=self.volume_size
        )
        read_as(job, "captured", S3DataType="ManifestFile")
        done = run_processing_job(flow, "Process drift", job, inputs, step="drift")
        self._ask_judge(flow, found, {"report": concat(done.output("drift"), "drift.json")})

    def _metric_data(self, pipeline: Mapping[str, str]) -> Any:
        moved = self._outcome.get("drifted_columns")
        return [{"MetricName": DRIFT_METRIC, "Dimensions": [pipeline], "Value": moved}]
