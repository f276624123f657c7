"""Labelled rows on which a new model and the live one are both scored."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.aws.uploads import Code, PathLike, uploads_in
from pipelines.specs.jobs.channels import data_uri
from pipelines.specs.jobs.images import framework_of
from pipelines.specs.jobs.own_scripts import own_job
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.table_format import Column, checked_column, excluded_columns, table_format
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.jobs.transform import TABLE_TYPES, check_transform, transform_request
from pipelines.specs.release.metric import BETTER, EvaluationMetric, Metric, checked_options
from pipelines.specs.values import check_type, check_whole

if TYPE_CHECKING:
    from pipelines.specs.release.gate import Gate

_CSV, _JSON = "text/csv", "application/json"
_LONGEST_ARGUMENT, _MOST_ARGUMENTS = 256, 100
# AWS's usual evaluation scripts look for model/, test/ and evaluation/ right below /opt/ml/processing.
_LAY_OUT = (
    '(cd "$SM_CHANNEL_MODEL" && { [ ! -f model.tar.gz ] || tar -xzf model.tar.gz; }'
    ' && cd ../.. && for f in output/* input/*; do [ -e "${f#*/}" ] || ln -s "$f" .; done) && exec "$0" "$@"'
)


class EvaluationJob(ProcessingJob):
    error = "EvaluationFailed"


class Evaluation:
    """Labelled rows, as CSV, JSON Lines or Parquet. Each model predicts them as it is served, by batch transform.

    Args:
        data: An S3 prefix, a local path, or a processing job's output.
        label: The name of its column, if the files have a header, or else its index. With a `content_type`,
            "folder" makes each file a request, whose label is the name of its subfolder.
        name: Under which a run's `inputs` may replace the data.
        exclude: Columns that models are not sent, such as an id.
        group: A column, such as a customer's id, whose rows are resampled together. Models are not sent it.
        classes: The labels in the order of the model's probabilities, with the positive class last.
        metrics: Your own, each a `Metric` under its name.
        prediction: The key or the index of the value to read, where a reply has several for a row.
        content_type: In which models are sent the features: "text/csv", "application/jsonlines", or
            "application/json" for text as Hugging Face takes it. By default CSV, or JSON for a Hugging Face job.
        accept: In which they are asked to reply. By default `content_type`, or JSON for files.
        sep, decimal, thousands, header: As in pandas, for CSV that could be read in two ways.
        instance_type: On which models predict.
        seed: Of the bootstrap.
    """

    script: ProcessingJob | None = None

    def __init__(
        self,
        data: PathLike,
        label: Column,
        *,
        name: str = "test",
        exclude: Column | Sequence[Column] = (),
        group: Column | None = None,
        classes: Sequence[str | int] | None = None,
        metrics: Mapping[str, Metric] | None = None,
        prediction: str | int | None = None,
        content_type: str | None = None,
        accept: str | None = None,
        sep: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        header: bool | None = None,
        instance_type: str = "ml.m5.large",
        seed: int = 0,
    ) -> None:
        self.name, self._own = _checked_name(name), _checked_metrics(metrics)
        self.better: Mapping[str, str | None] = BETTER | {key: each.better for key, each in self._own.items()}
        """Its metrics, and the side on which each is better if that is known."""
        check_type("Evaluation: classes", classes, (list, tuple), 'a list, such as ["stayed", "left"]')
        if classes is not None and not 2 <= len(set(map(str, classes))) == len(classes):
            raise InvalidTemplate(f"Evaluation: classes is {classes!r}. Give two or more, each once.")
        check_type("Evaluation: prediction", prediction, (str, int), 'a key, such as "score", or an index')
        check_whole("Evaluation: seed", seed, 0, 2**32)
        self._reading: dict[str, Any] = {
            "label": checked_column("Evaluation: label", label),
            "group": None if group is None else checked_column("Evaluation: group", group),
            "exclude": excluded_columns(exclude),
            "is_folder": label == "folder" and content_type is not None,
            **table_format(sep, decimal, thousands, header),
        }
        self._check_reading(content_type)
        self._content_type, self._accept = content_type, accept
        self.instance_type = instance_type
        self._hardware = {"InstanceType": instance_type, "InstanceCount": 1}
        check_transform(self._hardware, content_type or _CSV, accept or _CSV)
        self._statistics = {
            "classes": classes and list(map(str, classes)),
            "prediction": prediction,
            "seed": seed,
        }
        self.sources = [data_uri(name, data)]
        """The data that it reads."""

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
        `SM_OUTPUT_EVALUATION`. If it also writes `scores.jsonl`, with an object for each row, they get an interval.
        """
        is_list = isinstance(metrics, list | tuple) and all(
            isinstance(each, str) and each for each in metrics
        )
        if not (is_list and metrics):
            raise InvalidTemplate(
                f'Evaluation: metrics is {metrics!r}. Give a list of names, such as ["mse"].'
            )
        self = cls.__new__(cls)
        self.name, self.better = _checked_name(name), dict.fromkeys(metrics)
        job = ProcessingJob.from_script(script, name=name, inputs=inputs, outputs=["evaluation"], **options)
        if "model" in (inputs or ()):
            raise InvalidTemplate("Evaluation: the input 'model' is the model to be scored. Rename yours.")
        job.request["AppSpecification"]["ContainerEntrypoint"][:0] = ["/bin/bash", "-c", _LAY_OUT]
        self.script = EvaluationJob(job.request, name=name)
        self.sources = list(self.script.inputs.values())
        return self

    def metric(self, name: str, **options: float) -> EvaluationMetric:
        """A reference for a `Gate`. A template that is given that gate runs this evaluation.

        `recall` takes `at_precision`, and `precision` takes `at_recall`. Both, `f1` and `accuracy` take a `threshold`.
        """
        if name not in self.better:
            raise InvalidTemplate(
                f"The evaluation {self.name} has no metric {name!r}. It has: {', '.join(self.better)}."
                + did_you_mean(str(name), self.better)
            )
        metric = EvaluationMetric(name)
        metric.evaluation, metric.options = self, checked_options(name, options, is_built_in=not self.script)
        return metric

    def check_slices(self, column: Column) -> None:
        if self.script and not isinstance(column, str):
            raise InvalidTemplate(f"by is {column!r}. For a script's metric, give a key of its scores.jsonl.")
        if not self.script and self._reading["is_folder"] and column != "folder":
            raise InvalidTemplate(f'by is {column!r}, and a folder of files can be sliced only by "folder".')

    def content_type(self, job: TrainingJob | None) -> str:
        return self._content_type or (_JSON if job and _is_plain_hugging_face(job) else _CSV)

    def rows_job(self, gates: Sequence["Gate"], job: TrainingJob | None) -> ProcessingJob:
        """It parts the features from the labels, and checks the data."""
        by = list(dict.fromkeys(gate.by for gate in gates if gate.by is not None))
        keeps_rows = any(gate.metric in self._own for gate in gates)
        settings = {
            "name": self.name,
            "content_type": self.content_type(job),
            "by": by,
            "keeps_rows": keeps_rows,
        }
        return _own_job(
            "rows",
            self.name,
            inputs={self.name: self.sources[0]},
            outputs=["features", "labels"],
            arguments=in_pieces(self._reading | settings),
        )

    def metrics_job(self, gates: Sequence["Gate"]) -> ProcessingJob:
        """It works out each gate's metric and interval: from predictions, or from a script's scores for each row."""
        what = "scores" if self.script else "metrics"
        return _own_job(what, self.name, outputs=["evaluation"], arguments=in_pieces(self.statistics(gates)))

    def statistics(self, gates: Sequence["Gate"]) -> dict[str, Any]:
        """What a job needs to work out these gates' metrics."""
        settings: dict[str, Any] = {"metrics": [_wanted(gate) for gate in gates]}
        if not self.script:
            own = {key: each for key, each in self._own.items() if any(gate.metric == key for gate in gates)}
            settings |= self._statistics | {
                "functions": {key: [each.module, each.name] for key, each in own.items()},
                "code": {module: source for each in own.values() for module, source in each.code.items()},
            }
        return settings

    def transform_request(self, content_type: str, model: str, features: str, output: str) -> dict[str, Any]:
        accept = self._accept or (_JSON if self._reading["is_folder"] else content_type)
        return transform_request(model, features, output, self._hardware, content_type, accept)

    def __repr__(self) -> str:
        return f"Evaluation({self.name!r})"

    def _check_reading(self, content_type: str | None) -> None:
        label, group, exclude = (self._reading[key] for key in ("label", "group", "exclude"))
        if group == label:
            raise InvalidTemplate(f"Evaluation: label and group are both {label!r}. Give two columns.")
        if self._reading["is_folder"]:
            given = [
                key
                for key in ("group", "sep", "decimal", "thousands", "header")
                if self._reading[key] is not None
            ]
            if given := given + ["exclude"] * bool(exclude):
                raise InvalidTemplate(
                    f"Evaluation: a folder of files has no columns, so leave out {given[0]}."
                )
        elif content_type not in (None, _JSON, *TABLE_TYPES):
            raise InvalidTemplate(
                f"Evaluation: content_type is {content_type!r}. Rows are sent as {', '.join(TABLE_TYPES)} or {_JSON}, "
                'however they are stored. For files, with a subfolder for each class, give label="folder".'
            )
        elif self._reading["header"] is False and any(
            isinstance(each, str) for each in (label, group, *exclude)
        ):
            raise InvalidTemplate("Evaluation: with header=False, columns have no names. Give their indexes.")


def _is_plain_hugging_face(job: TrainingJob) -> bool:
    """The image's default hooks take text in JSON, and no CSV without a header."""
    if framework_of(job.image) != "huggingface":
        return False
    scripts = [path for code in uploads_in(job.request) if isinstance(code, Code) for _, path in code.files()]
    return not any(
        re.search(rb"\b(input|transform)_fn\b", each.read_bytes()) for each in scripts if each.suffix == ".py"
    )


def _wanted(gate: "Gate") -> dict[str, Any]:
    assert isinstance(gate.metric, EvaluationMetric)
    wanted = {"metric": gate.metric, "options": gate.metric.options, "confidence": gate.confidence}
    return wanted | {"by": gate.by, "has_bounds": (gate.minimum, gate.maximum) != (None, None)}


def _own_job(what: str, name: str, **arguments: Any) -> ProcessingJob:
    return own_job(EvaluationJob, f"evaluation_{what}", f"{name}-{what}", **arguments)


def in_pieces(settings: Mapping[str, Any]) -> list[str]:
    """SageMaker limits the length of each argument."""
    text = json.dumps(settings)
    if len(text) > (most := _LONGEST_ARGUMENT * _MOST_ARGUMENTS):
        raise InvalidTemplate(
            f"Evaluation: its classes and the code of its metrics take {len(text):,} characters, and a job's "
            f"arguments hold {most:,}. Shorten them, or use Evaluation.from_script."
        )
    return [text[n : n + _LONGEST_ARGUMENT] for n in range(0, len(text), _LONGEST_ARGUMENT)]


def _checked_metrics(metrics: Mapping[str, Metric] | None) -> Mapping[str, Metric]:
    example = '{"cost": Metric(cost, better="lower")}'
    check_type("Evaluation: metrics", metrics, Mapping, f"a dict, such as {example}")
    for name, metric in (metrics or {}).items():
        if not (
            isinstance(name, str) and re.fullmatch(r"[\w .-]{1,60}", name) and isinstance(metric, Metric)
        ):
            raise InvalidTemplate(
                f"Evaluation: metrics has {name!r}: {metric!r}. Give a dict such as {example}."
            )
        if name in BETTER:
            raise InvalidTemplate(f"Evaluation: {name} is a built-in metric. Give yours another name.")
    return metrics or {}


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
