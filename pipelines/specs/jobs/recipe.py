"""A job that is stored by name, for a `RecipePipeline`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, is_dataclass, replace
from typing import Any

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.aws.placeholders import Placeholder
from pipelines.specs.aws.uploads import PathLike
from pipelines.specs.jobs import hyperparameters as hp
from pipelines.specs.jobs.channels import channels_from, s3_source
from pipelines.specs.jobs.file_system import FileSystem
from pipelines.specs.jobs.training_job import ONE_DAY, TrainingJob
from pipelines.specs.names import name_problem
from pipelines.specs.release.gate import Gate, SmokeTest
from pipelines.specs.release.serving import Serving
from pipelines.specs.release.traffic import Autoscaling, Canary, DataCapture, Linear, Serverless
from pipelines.specs.values import check_type, listed

_ARCHIVES = (".tar.gz", ".tgz")
_JOB_FIELDS = (
    *("framework", "version", "image", "instance_type", "instance_count", "hyperparameters", "metrics"),
    *("environment", "max_run", "spot", "volume_size", "serving_version"),
)


@dataclass(frozen=True)
class Recipe:
    """Fields that `TrainingJob.from_script` has too mean the same here.

    Args:
        script: A file in S3, an archive in S3 with the script `entry_point` in it, or a local file.
        inputs: Channels, as a template takes them.
        serving: A `Serving`, or True for the pipeline's own. By default the recipe only trains.
        gate: By default the pipeline's.
    """

    name: str
    script: PathLike
    _: KW_ONLY
    entry_point: str | None = None
    source_dir: PathLike | None = None
    framework: str | None = None
    version: str | None = None
    serving_version: str | None = None
    image: str | None = None
    instance_type: str = "ml.m5.large"
    instance_count: int = 1
    hyperparameters: Mapping[str, object] | None = None
    inputs: Any = None
    metrics: Mapping[str, str] | None = None
    environment: Mapping[str, str] | None = None
    max_run: int = ONE_DAY
    spot: bool = False
    volume_size: int = 30
    serving: Serving | bool = False
    gate: Gate | Sequence[Gate] | None = None

    def __post_init__(self) -> None:
        if problem := name_problem("A recipe's name", self.name):
            raise InvalidTemplate(problem)
        if not isinstance(self.script, str | os.PathLike):
            raise InvalidTemplate(
                f"Recipe {self.name}: script is {self.script!r}. Give an S3 URI or a local path."
            )
        check_type("serving", self.serving, (Serving, bool), "a Serving, or True for the pipeline's own")
        if self._is_archive != (self.entry_point is not None):
            raise InvalidTemplate(
                f"Recipe {self.name}: entry_point names the script inside a .tar.gz in S3. "
                f"Give it {'with this' if self._is_archive else 'only with such an'} archive."
            )
        if self.single_file and not self.single_file.endswith((".py", ".sh")):
            raise InvalidTemplate(
                f"Recipe {self.name}: script is {self.script!r}. Give a .py, a .sh or a .tar.gz."
            )

    @property
    def _in_s3(self) -> bool:
        return isinstance(self.script, str) and self.script.startswith("s3://")

    @property
    def _is_archive(self) -> bool:
        return self._in_s3 and str(self.script).endswith(_ARCHIVES)

    @property
    def single_file(self) -> str | None:
        """The script's URI, if each run must first pack it into an archive."""
        return str(self.script) if self._in_s3 and not self._is_archive else None

    def gates(self) -> list[Gate]:
        gates = listed("gate", self.gate, Gate, "a Gate")
        if any(gate.evaluation for gate in gates):
            raise InvalidTemplate("A recipe's gate cannot use an Evaluation. Name one of its job's metrics.")
        return gates

    def job(self) -> TrainingJob:
        given = {name: getattr(self, name) for name in _JOB_FIELDS}
        # `from_script` wants a file that exists, and for a script in S3 any will do.
        job = TrainingJob.from_script(
            __file__ if self._in_s3 else self.script, source_dir=self.source_dir, **given
        )
        request: dict[str, Any] = job.request | (
            {"InputDataConfig": channels} if (channels := channels_from(self.inputs)) else {}
        )
        if not self._in_s3:
            return TrainingJob(request, traits=job.traits)
        program = self.entry_point or str(self.script).rpartition("/")[2]
        request["HyperParameters"] |= {
            hp.PROGRAM: json.dumps(program),
            hp.SUBMIT_DIRECTORY: json.dumps(self.script),
        }
        return TrainingJob(request, traits=replace(job.traits, code_uri=None, program=None))

    def describe(self) -> dict[str, Any]:
        """As JSON, with the S3 addresses of what was local."""
        job = self.job()
        channels = job.request.get("InputDataConfig", ())
        sources = {each["ChannelName"]: s3_source(each).get("S3Uri") for each in channels}
        given = self.inputs if isinstance(self.inputs, Mapping) else dict.fromkeys(sources, self.inputs)
        program = job.traits.program or json.loads(job.hyperparameters[hp.PROGRAM])
        described: dict[str, Any] = _to_json(self)
        return described | {
            "script": self.script if self._in_s3 else job.code_uri,
            "entry_point": None if self.single_file else program,
            "source_dir": None,
            "inputs": {name: uri or _to_json(given[name]) for name, uri in sources.items()},
        }


_NESTED = {
    "serving": Serving,
    "gate": Gate,
    "smoke_test": SmokeTest,
    "serverless": Serverless,
    "autoscaling": Autoscaling,
    "data_capture": DataCapture,
}


def fields_from_json(given: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's fields, from the form that `describe` gives. Its name is left out."""
    own = _fields_from_json(Recipe, given)
    own.pop("name", None)
    if isinstance(inputs := own.get("inputs"), Mapping):
        own["inputs"] = {
            name: _from_json(FileSystem, source)
            if isinstance(source, Mapping) and "DataSource" not in source
            else source
            for name, source in inputs.items()
        }
    return own


def _fields_from_json(kind: type[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    known = [each.name for each in fields(kind) if each.init]
    if unknown := [key for key in given if key not in known]:
        hint = did_you_mean(unknown[0], known) or f" It has: {', '.join(known)}."
        raise InvalidTemplate(f"{kind.__name__} has no field {unknown[0]!r}.{hint}")
    parts = {
        key: _from_json(_NESTED[key], value) if key in _NESTED else value for key, value in given.items()
    }
    if isinstance(traffic := parts.get("traffic"), Mapping):
        shift = Linear if traffic.get("type") == "Linear" else Canary
        parts["traffic"] = _from_json(shift, {key: value for key, value in traffic.items() if key != "type"})
    return parts


def _from_json(kind: type[Any], value: Any) -> Any:
    if isinstance(value, list):
        return [_from_json(kind, each) for each in value]
    try:
        return kind(**_fields_from_json(kind, value)) if isinstance(value, Mapping) else value
    except TypeError as error:
        raise InvalidTemplate(f"{json.dumps(value)} is no {kind.__name__}: {error}.") from None


def _to_json(value: Any) -> Any:
    if is_dataclass(value):
        own = {each.name: _to_json(getattr(value, each.name)) for each in fields(value) if each.init}
        return own | ({"type": type(value).__name__} if isinstance(value, Canary | Linear) else {})
    if isinstance(value, Mapping):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return value if isinstance(value, Placeholder | str | int | float | None) else str(value)
