"""A job that turns data into other data."""

import copy
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.aws.placeholders import role_arn
from pipelines.specs.aws.shapes import check_request
from pipelines.specs.aws.uploads import Code, CodeFolder, PathLike
from pipelines.specs.jobs.channels import data_uri
from pipelines.specs.jobs.processor import request_of, run_arguments
from pipelines.specs.jobs.references import Output, Reference, references_in
from pipelines.specs.jobs.training_job import ONE_DAY, image_and_traits, vpc_config
from pipelines.specs.node import Node, checked_name, checked_steps
from pipelines.specs.parameter import Parameter
from pipelines.specs.values import check_is_known, check_type

INPUT_FOLDER, OUTPUT_FOLDER = "/opt/ml/processing/input", "/opt/ml/processing/output"

MOST_INPUTS = _MOST_OUTPUTS = 10
_CODE = "code"
_CARRY_CODE = (_CODE, "entrypoint", "model")
# A processing job has no toolkit to unpack and start the script. Each word may have 256 characters.
_START_SCRIPT = (
    'cd "$SM_CHANNEL_CODE" && tar -xzf sourcedir.tar.gz'
    " && { [ ! -f requirements.txt ] || pip install -r requirements.txt; }"
    ' && PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" exec python3 -u "./$0" "$@"'
)
# A script with no files beside it starts where its image does, as under AWS's ScriptProcessor.
_START_LONE_SCRIPT = (
    '(cd "$SM_CHANNEL_CODE" && tar -xzf sourcedir.tar.gz) && exec python3 -u "$SM_CHANNEL_CODE/$0" "$@"'
)


class ProcessingJob(Node):
    """A CreateProcessingJob request. `name` stands in the names of its states and jobs, and in the result.

    `ProcessingJobName` is ignored. `RoleArn` may be left to the target. An output with no `S3Uri` gets a new
    folder in each run. An input's `S3Uri` may be a local path, or another job's `output(...)`. It also waits for
    the steps in `after`.
    """

    error = "ProcessingFailed"
    """How a run ends if the job fails."""

    def __init__(
        self, request: Mapping[str, Any], *, name: str = "process", after: Sequence[Node] = ()
    ) -> None:
        if not isinstance(request, Mapping):
            raise InvalidTemplate(
                f"ProcessingJob takes a CreateProcessingJob request as a dict, not {request!r}. Use "
                "ProcessingJob.from_script() for a script, and from_processor() for one of the SDK's processors."
            )
        self.name = checked_name("A processing job's name", name)
        self.after = checked_steps(f"{name}: after", after)
        self.request: dict[str, Any] = copy.deepcopy(dict(request))
        self.request.pop("ProcessingJobName", None)
        self.request["RoleArn"] = role_arn(self.request.get("RoleArn"))
        self.request.setdefault("StoppingCondition", {"MaxRuntimeInSeconds": ONE_DAY})
        self._check()
        for field, value in self.request["AppSpecification"].items():
            check_is_known(f"The command of {name}", value, takes_values=field == "ContainerArguments")
        check_is_known(f"The environment of {name}", self.request.get("Environment"), takes_values=True)
        self.inputs: dict[str, str] = {}
        """Its data, by name. A run's `inputs` may replace what is not another job's output."""
        self.code: list[str] = []
        """The addresses of the inputs that carry code or a model, which a run may not replace."""
        command = " ".join(self.request["AppSpecification"].get("ContainerEntrypoint", ())) + " "
        for each in self.request.get("ProcessingInputs", ()):
            if source := each.get("S3Input"):
                key = each["InputName"]
                uri = source["S3Uri"] = data_uri(key, source["S3Uri"])
                is_run = re.search(re.escape(source.get("LocalPath", "\0").rstrip("/")) + "[/ ]", command)
                is_code = key in _CARRY_CODE or is_run or isinstance(uri, CodeFolder)
                if is_code and any(isinstance(each, Parameter) for each in references_in(uri)):
                    raise InvalidTemplate(
                        f"The input {key} of {name} is {uri!r}, and a run may not choose its code."
                    )
                if is_code and not isinstance(uri, Reference):
                    self.code.append(uri)
                else:
                    self.inputs[key] = uri
        self._in_request = list(references_in(self.request))

    @classmethod
    def from_script(
        cls,
        script: PathLike,
        *,
        name: str | None = None,
        inputs: Mapping[str, PathLike] | None = None,
        outputs: Sequence[str] = (),
        arguments: Sequence[object] = (),
        framework: str | None = None,
        version: str | None = None,
        image: str | None = None,
        instance_type: str = "ml.m5.large",
        instance_count: int = 1,
        source_dir: PathLike | None = None,
        dependencies: Sequence[PathLike] = (),
        environment: Mapping[str, str] | None = None,
        max_run: int = ONE_DAY,
        volume_size: int = 30,
        role: str | None = None,
        subnets: Sequence[str] | None = None,
        security_groups: Sequence[str] | None = None,
        after: Sequence[Node] = (),
    ) -> "ProcessingJob":
        """A job that runs a Python `script`. The other arguments are those of `TrainingJob.from_script`.

        The script finds each input in the folder `SM_CHANNEL_<NAME>`, and writes each output to `SM_OUTPUT_<NAME>`.
        """
        code = script if isinstance(script, Code) else Code(script, source_dir, dependencies)
        check_type("inputs", inputs, Mapping, 'a dict, such as {"raw": "data/raw"}')
        check_type("environment", environment, Mapping, "a dict of strings")
        for argument, given in (("outputs", outputs), ("arguments", arguments)):
            check_type(argument, given, (list, tuple), "a list")
        check_is_known("arguments", arguments, takes_values=True)
        name = _named_after(code.program) if name is None else name
        for each in outputs:
            checked_name(f"An output of {name}", each)
        start = _START_SCRIPT if source_dir or dependencies or script is code else _START_LONE_SCRIPT
        request: dict[str, Any] = {
            "AppSpecification": {
                "ImageUri": image_and_traits(framework, version, image, str(instance_type))[0],
                "ContainerEntrypoint": ["/bin/bash", "-c", start, code.program],
                **({"ContainerArguments": list(map(str, arguments))} if arguments else {}),
            },
            "ProcessingResources": {
                "ClusterConfig": {
                    "InstanceType": instance_type,
                    "InstanceCount": instance_count,
                    "VolumeSizeInGB": volume_size,
                }
            },
            "ProcessingInputs": [_input(_CODE, code)],
            "Environment": {
                **(environment or {}),
                _variable("CHANNEL", _CODE): f"{INPUT_FOLDER}/{_CODE}",
                **{_variable("OUTPUT", each): f"{OUTPUT_FOLDER}/{each}" for each in outputs},
            },
            "RoleArn": role,
            "StoppingCondition": {"MaxRuntimeInSeconds": max_run},
        }
        if outputs:
            request["ProcessingOutputConfig"] = {"Outputs": [_output(each) for each in outputs]}
        if subnets or security_groups:
            request["NetworkConfig"] = {"VpcConfig": vpc_config(subnets, security_groups)}
        return cls(request, name=name, after=after).with_inputs(inputs or {})

    @classmethod
    def from_processor(
        cls, processor: Any, *, name: str | None = None, after: Sequence[Node] = (), **arguments: Any
    ) -> "ProcessingJob":
        """The job that `processor.run(**arguments)` would start, in sagemaker 2 or 3.

        An input's source may be a local path, or another job's `output(...)`. `name` is by default the script's.
        """
        arguments = run_arguments(processor, arguments)
        name = _named_after(str(arguments.get("code", "process"))) if name is None else name
        return cls(request_of(processor, arguments), name=name, after=after)

    @property
    def outputs(self) -> dict[str, str | None]:
        """Each output in S3, with its address if it has a fixed one."""
        listed = self.request.get("ProcessingOutputConfig", {}).get("Outputs", ())
        return {each["OutputName"]: each["S3Output"].get("S3Uri") for each in listed if "S3Output" in each}

    @property
    def references(self) -> list[Reference]:
        return [*references_in(self.inputs), *self._in_request]

    @property
    def data(self) -> Mapping[str, str]:
        return self.inputs

    def output(self, name: str) -> Output:
        """A reference to one of its outputs. A template that is given it runs this job first."""
        if name not in self.outputs:
            raise InvalidTemplate(
                f"The processing job {self.name} has no output {name!r}. It has: {', '.join(self.outputs) or 'none'}."
                + did_you_mean(str(name), self.outputs)
            )
        return Output(self, name, "folder")

    def with_inputs(self, inputs: Mapping[str, PathLike]) -> "ProcessingJob":
        """The same job with more data, or with other data under a name that it has."""
        if not inputs:
            return self
        request = copy.deepcopy(self.request)
        entries = {each["InputName"]: each for each in request.get("ProcessingInputs", ())}
        for name, source in inputs.items():
            if checked_name(f"An input of {self.name}", name) == _CODE:
                raise InvalidTemplate(
                    f"{self.name} has an input {name!r}, the name of the job's own code. Rename it."
                )
            entries.setdefault(name, _input(name, source))["S3Input"]["S3Uri"] = source
            request.setdefault("Environment", {})[_variable("CHANNEL", name)] = entries[name]["S3Input"][
                "LocalPath"
            ]
        return type(self)(
            request | {"ProcessingInputs": list(entries.values())}, name=self.name, after=self.after
        )

    def _check(self) -> None:
        complete: dict[str, Any] = {
            "AppSpecification": None,
            "ProcessingResources": None,
            **copy.deepcopy(self.request),
        }
        inputs = complete.get("ProcessingInputs", [])
        outputs = complete.get("ProcessingOutputConfig", {}).get("Outputs", [])
        for what, entries, most in (("Input", inputs, MOST_INPUTS), ("Output", outputs, _MOST_OUTPUTS)):
            if len(entries) > most:
                raise InvalidTemplate(
                    f"{self.name} has {len(entries)} {what.lower()}s, and SageMaker takes {most}, the job's code "
                    "among the inputs. Put several under one prefix."
                )
            seen: dict[str, str] = {}
            for each in entries:
                name = each.get(f"{what}Name", "")
                if (variable := _variable(what, name)) in seen:
                    raise InvalidTemplate(
                        f"{self.name} has the {what.lower()}s {seen[variable]!r} and {name!r}. Rename one."
                    )
                seen[variable] = name
                if isinstance(place := each.get(f"S3{what}"), dict) and (
                    what == "Input" or "S3Uri" not in place
                ):
                    place["S3Uri"] = "s3://bucket/"
        named = complete | {"ProcessingJobName": "job"}
        check_request("CreateProcessingJob", named, f"the processing job {self.name}")

    def __repr__(self) -> str:
        return f"ProcessingJob({self.name!r})"


def _named_after(script: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_]+", "-", Path(script).stem).strip("-_")[:30]


def _variable(kind: str, name: str) -> str:
    return f"SM_{kind}_{re.sub('[^A-Z0-9]', '_', name.upper())}"


def _input(name: str, source: PathLike) -> dict[str, Any]:
    place = {
        "S3Uri": source,
        "LocalPath": f"{INPUT_FOLDER}/{name}",
        "S3DataType": "S3Prefix",
        "S3InputMode": "File",
        "S3DataDistributionType": "FullyReplicated",
    }
    return {"InputName": name, "S3Input": place}


def _output(name: str) -> dict[str, Any]:
    return {
        "OutputName": name,
        "S3Output": {"LocalPath": f"{OUTPUT_FOLDER}/{name}", "S3UploadMode": "EndOfJob"},
    }
