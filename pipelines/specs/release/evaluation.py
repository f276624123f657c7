"""Labelled rows on which a new model and the live one are both scored."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.aws.uploads import PathLike
from pipelines.specs.jobs.own_scripts import own_job
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.transform import TABLE_TYPES, check_transform, transform_request
from pipelines.specs.values import check_type, check_whole

BETTER = {
    **dict.fromkeys(["accuracy", "f1", "auc", "r2"], "higher"),
    **dict.fromkeys(["log_loss", "mae", "rmse"], "lower"),
}
"""The built-in metrics, and the side on which each is better."""

_LONGEST_ARGUMENT = 256
_UNPACK_MODEL = (
    'cd "$SM_CHANNEL_MODEL" && { [ ! -f model.tar.gz ] || tar -xzf model.tar.gz; } && exec "$0" "$@"'
)


class EvaluationJob(ProcessingJob):
    error = "EvaluationFailed"


class EvaluationMetric(str):
    """One metric of an evaluation, for a `Gate`. It reads as the metric's name."""

    evaluation: "Evaluation"

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Evaluation:
    """Labelled rows, as CSV or JSON Lines. Each model predicts them as it is served, by batch transform.

    Args:
        data: An S3 prefix, a local path, or a processing job's output.
        label: The name of its column, if the files have a header, or else its index.
        name: Under which a run's `inputs` may replace the data.
        group: A column, such as a customer's id, whose rows are resampled together. Models are not sent it.
        classes: The labels in the order of the model's probabilities, with the positive class last.
        content_type: In which models are sent the features: "text/csv" or "application/jsonlines".
        accept: In which they are asked to reply. By default `content_type`.
        instance_type: On which they predict.
        seed: Of the bootstrap.
    """

    script: ProcessingJob | None = None
    metrics: Sequence[str] = tuple(BETTER)

    def __init__(
        self,
        data: PathLike,
        label: str | int,
        *,
        name: str = "test",
        group: str | int | None = None,
        classes: Sequence[str | int] | None = None,
        content_type: str = "text/csv",
        accept: str | None = None,
        instance_type: str = "ml.m5.large",
        seed: int = 0,
    ) -> None:
        self.name = _checked_name(name)
        for argument, column in (("label", label), ("group", 0 if group is None else group)):
            if isinstance(column, bool) or not isinstance(column, str | int) or column == "":
                raise InvalidTemplate(f"Evaluation: {argument} is {column!r}. Give a column's name or index.")
        if group == label:
            raise InvalidTemplate(f"Evaluation: label and group are both {label!r}. Give two columns.")
        check_type("Evaluation: classes", classes, (list, tuple), 'a list, such as ["stayed", "left"]')
        if classes is not None and not 2 <= len(set(map(str, classes))) == len(classes):
            raise InvalidTemplate(f"Evaluation: classes is {classes!r}. Give two or more, each once.")
        if content_type not in TABLE_TYPES:
            raise InvalidTemplate(
                f"Evaluation: content_type is {content_type!r}. Give one of {', '.join(TABLE_TYPES)}, "
                "or use Evaluation.from_script."
            )
        check_whole("Evaluation: seed", seed, 0, 2**32)
        self.content_type, self.accept = content_type, accept or content_type
        self._hardware = {"InstanceType": instance_type, "InstanceCount": 1}
        check_transform(self._hardware, content_type, self.accept)
        self._statistics = {"classes": classes and list(map(str, classes)), "seed": seed}
        settings = {"label": label, "group": group, "content_type": content_type}
        self.rows = _own_job(
            "rows",
            name,
            inputs={name: data},
            outputs=["features", "labels"],
            arguments=[f"SM_CHANNEL_{name.upper().replace('-', '_')}", *_in_pieces(settings)],
        )
        """The job that parts the features from the labels."""

    @classmethod
    def from_script(
        cls,
        script: PathLike,
        *,
        inputs: Mapping[str, PathLike],
        metrics: Sequence[str],
        name: str = "test",
        **options: Any,
    ) -> "Evaluation":
        """Your own script scores each model. `options` are those of `ProcessingJob.from_script`.

        It finds the model under `SM_CHANNEL_MODEL`, and writes `evaluation.json`, which holds `metrics`, to
        `SM_OUTPUT_EVALUATION`.
        """
        is_list = isinstance(metrics, list | tuple) and all(
            isinstance(each, str) and each for each in metrics
        )
        if not (is_list and metrics):
            raise InvalidTemplate(
                f'Evaluation: metrics is {metrics!r}. Give a list of names, such as ["mse"].'
            )
        self = cls.__new__(cls)
        self.name, self.metrics = _checked_name(name), metrics
        job = ProcessingJob.from_script(script, name=name, inputs=inputs, outputs=["evaluation"], **options)
        if "model" in (inputs or ()):
            raise InvalidTemplate("Evaluation: the input 'model' is the model to be scored. Rename yours.")
        job.request["AppSpecification"]["ContainerEntrypoint"][:0] = ["/bin/bash", "-c", _UNPACK_MODEL]
        self.script = EvaluationJob(job.request, name=name)
        return self

    def metric(self, name: str) -> EvaluationMetric:
        """A reference for a `Gate`. A template that is given that gate runs this evaluation."""
        if name not in self.metrics:
            raise InvalidTemplate(
                f"The evaluation {self.name} has no metric {name!r}. It has: {', '.join(self.metrics)}."
                + did_you_mean(str(name), self.metrics)
            )
        metric = EvaluationMetric(name)
        metric.evaluation = self
        return metric

    def statistics(self, metrics: Sequence[tuple[str, float]]) -> ProcessingJob:
        """The job that works out each metric, and its interval at the confidence beside it."""
        arguments = _in_pieces(self._statistics | {"metrics": metrics})
        return _own_job("metrics", self.name, outputs=["evaluation"], arguments=arguments)

    def transform_request(self, model: str, features: str, output: str) -> dict[str, Any]:
        return transform_request(model, features, output, self._hardware, self.content_type, self.accept)

    def __repr__(self) -> str:
        return f"Evaluation({self.name!r})"


def _own_job(what: str, name: str, **arguments: Any) -> ProcessingJob:
    return own_job(EvaluationJob, f"evaluation_{what}", f"{name}-{what}", **arguments)


def _in_pieces(settings: Mapping[str, Any]) -> list[str]:
    """SageMaker limits the length of each argument."""
    text = json.dumps(settings)
    return [text[n : n + _LONGEST_ARGUMENT] for n in range(0, len(text), _LONGEST_ARGUMENT)]


def _checked_name(name: str) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"[a-zA-Z][\w-]{0,19}", name, re.ASCII)):
        raise InvalidTemplate(
            f"Evaluation: name is {name!r}. Use 1 to 20 letters, digits, hyphens and underscores, starting "
            "with a letter."
        )
    if name in ("code", "entrypoint", "model"):
        raise InvalidTemplate(
            f"Evaluation: name is {name!r}, which jobs use for their own inputs. Rename it."
        )
    return name
