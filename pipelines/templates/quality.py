"""Does another pipeline's live model still predict well, now that the labels have come?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from pipelines.constants import METRIC_NAMESPACE
from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.aws.resources import Alarm
from pipelines.specs.aws.uploads import PathLike
from pipelines.specs.jobs.channels import data_uri
from pipelines.specs.jobs.table_format import Column, checked_column, table_format
from pipelines.specs.names import deployed_name
from pipelines.specs.release.evaluation import Evaluation, in_pieces
from pipelines.specs.release.gate import Gate
from pipelines.specs.release.metric import EvaluationMetric
from pipelines.specs.release.serving import Batch
from pipelines.specs.values import check_whole, listed
from pipelines.steps.quality import DEGRADED_METRIC, CheckQuality
from pipelines.steps.stage import Stage
from pipelines.templates.following import DAY, FollowingPipeline, check_settings
from pipelines.templates.options import MachineOptions
from pipelines.templates.releasing import ReleasingTemplate
from pipelines.templates.scoring import ScoringPipeline, default_scores

_INFERENCE_ID = "inference_id"
_PERIODS, _MOST_PERIODS = (60, 600, 3600, 6 * 3600, DAY, 7 * DAY, 30 * DAY), 20


class QualityPipeline(FollowingPipeline):
    """Joins the predictions of `pipeline` to `labels`, and holds its live model against `gate`.

    Args:
        pipeline: A template with `data_capture` or `Batch` serving, or the name under which one is deployed. Or a
            `ScoringPipeline`, for its scores.
        labels: An S3 prefix, a local path or a processing job's output, with a table or Model Monitor's ground-truth
            lines. Of several labels for one key, the last to be uploaded counts.
        label: The name or the index of the table's column.
        on: The column that the labels share with the requests or the scores. By default the labels' column
            `inference_id` holds each request's InferenceId.
        gate: One or several, each with a `minimum` or a `maximum`, on a metric's name or an `Evaluation`'s metric.
        wait: How many seconds a label may take. Younger predictions are not judged.
        window: How many seconds of predictions before that a run looks at.
        min_rows: With fewer labelled predictions than this, a run gives no verdict.
        group: A column of the labels, such as a customer's id, whose rows are resampled together.
        classes, prediction: As for an `Evaluation`. By default those of the gate's, or else of the pipeline's.
        sep, decimal, thousands, header: As in pandas, for labels in CSV that could be read in two ways.
        retrain, pause, volume_size, endpoint_name, options: As for a `DriftPipeline`.
    """

    default_input = "labels"

    def __init__(
        self,
        pipeline: ReleasingTemplate | ScoringPipeline | str,
        labels: PathLike,
        *,
        label: Column | None = None,
        on: Column = _INFERENCE_ID,
        gate: Gate | Sequence[Gate],
        wait: int = 30 * DAY,
        window: int = 14 * DAY,
        min_rows: int = 100,
        group: Column | None = None,
        classes: Sequence[str | int] | None = None,
        prediction: str | int | None = None,
        sep: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        header: bool | None = None,
        retrain: bool = False,
        pause: int = 3 * DAY,
        volume_size: int = 30,
        endpoint_name: str | None = None,
        **options: Unpack[MachineOptions],
    ) -> None:
        self._scoring = pipeline if isinstance(pipeline, ScoringPipeline) else None
        if isinstance(pipeline, ScoringPipeline):
            endpoint_name, pipeline = endpoint_name or pipeline.followed_endpoint, pipeline.pipeline
        super().__init__(pipeline, endpoint_name, "quality", **options)
        check_whole("wait", wait, 0, 3660 * DAY)
        self._settings = check_settings(window, min_rows, retrain, pause, volume_size)
        self.labels, self.on = data_uri("labels", labels), checked_column("on", on)
        if on in (label, group):
            raise InvalidTemplate(f"on is {on!r}, and so is the label or the group. Give two columns.")
        gates = listed("gate", gate, Gate, 'a Gate, such as Gate("auc", minimum=0.8)')
        evaluation, gates = self._on_one_evaluation(gates)
        statistics = evaluation.statistics(gates)
        given = Evaluation(self.labels, 0, classes=classes, prediction=prediction).statistics([])
        self.job_settings = settings = {
            **statistics,
            **{key: given[key] for key in ("classes", "prediction") if given[key] is not None},
            **table_format(sep, decimal, thousands, header),
            **{
                key: None if each is None else checked_column(key, each)
                for key, each in (("label", label), ("group", group))
            },
            "metrics": _held_together(statistics["metrics"]),
            "by": list(dict.fromkeys(each.by for each in gates if each.by is not None)),
            "gates": [each.to_dict() | {"name": _metric_of(each).full_name} for each in gates],
            "on": on,
            "min_rows": min_rows,
            "period": next(each for each in _PERIODS if window <= _MOST_PERIODS * each),
        }
        self._settings |= {"wait": wait, "gates": settings["gates"], "arguments": in_pieces(settings)}
        self.plan()

    def stages(self, job: None) -> list[Stage]:
        followed, source = self._followed(), self.pipeline
        is_batch = self._scoring or (
            not isinstance(source, str) and isinstance(source.release_options().serving, Batch)
        )
        if is_batch and self.on == _INFERENCE_ID:
            raise InvalidTemplate(
                "Scores have no InferenceId. Give the QualityPipeline on=..., their key column."
            )
        if self._scoring and not self._scoring.keeps_rows:
            raise InvalidTemplate(
                f"{self._scoring.name} keeps no key beside its scores. Give it keep_input=True."
            )
        if not (is_batch or followed.capture):
            raise self._no_capture("its predictions are not kept")
        # A pipeline that is given by its name may have either kind of serving.
        may_score = is_batch or (isinstance(source, str) and self.on != _INFERENCE_ID)
        followed = replace(followed, capture=None) if is_batch else followed
        scores = self._scores() if may_score else None
        return [CheckQuality(followed, labels=self.labels, scores=scores, on=self.on, **self._settings)]

    def _alarms(self) -> list[Alarm]:
        description = (
            f"The live model of {self.follows} has degraded. The last run of {self.name} has its metrics."
        )
        return [Alarm("Quality", METRIC_NAMESPACE, DEGRADED_METRIC, {"Pipeline": self.name}, description)]

    def _scores(self) -> str:
        if self._scoring:
            return self._scoring.scores
        source = self.pipeline
        name = source if isinstance(source, str) else source.pipeline_name
        return default_scores(self.s3_bucket, deployed_name(f"{name}-scores", self.stage))

    def _on_one_evaluation(self, gates: list[Gate]) -> tuple[Evaluation, list[Gate]]:
        """It knows the metrics, and how to read the model's replies. Its own rows play no part."""
        if not gates:
            raise InvalidTemplate('A QualityPipeline needs a gate, such as Gate("auc", minimum=0.8).')
        own = list(dict.fromkeys(each.evaluation for each in gates if each.evaluation))
        if len(own) > 1 or any(each.script for each in own):
            raise InvalidTemplate("A QualityPipeline's gates may use one Evaluation, and not a script's.")
        theirs = [] if isinstance(self.pipeline, str) else self.pipeline.release_options().evaluation_gates
        known = [
            *own,
            *(each.evaluation for each in theirs if each.evaluation and not each.evaluation.script),
        ]
        evaluation = known[0] if known else Evaluation(self.labels, 0)
        for each in gates:
            if each.beat_live:
                raise InvalidTemplate(
                    f"Gate({each.metric!r}): a QualityPipeline judges the live model itself, so leave out beat_live. "
                    "Give a minimum or a maximum."
                )
            if each.metric not in evaluation.better:
                hint = (
                    did_you_mean(each.metric, evaluation.better)
                    or f" There are: {', '.join(evaluation.better)}."
                )
                raise InvalidTemplate(f"Gate({each.metric!r}): there is no such metric.{hint}")
        return evaluation, [
            each if each.evaluation else replace(each, metric=evaluation.metric(each.metric))
            for each in gates
        ]


def _metric_of(gate: Gate) -> EvaluationMetric:
    assert isinstance(gate.metric, EvaluationMetric)
    return gate.metric


def _held_together(metrics: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each gate, and each gate's slices, could raise a false alarm. By Bonferroni, they share one chance of it."""
    count = sum(1 + (each["by"] is not None) for each in metrics)
    return [
        {**each, "is_alone": True, "confidence": 1 - (1 - each["confidence"]) / count} for each in metrics
    ]
