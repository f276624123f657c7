"""Turns a job and a `Serving` into the model and endpoint settings that a release uses."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.instances import INSTANCES, gpu_count
from pipelines.specs.aws.placeholders import REGION, derive
from pipelines.specs.aws.shapes import check_request
from pipelines.specs.aws.uploads import Code, uploads_in
from pipelines.specs.jobs import entry_point
from pipelines.specs.jobs.image_packages import warn_of_missing_packages
from pipelines.specs.jobs.images import OFFLINE_PIP, SERVED_BY_FLASK, framework_of, instance_kind
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.release.request_keys import request_keys
from pipelines.specs.release.serving import Serving

CODE_IN_ARTIFACT = "/opt/ml/model/code"
_DEFAULT_CPU, _DEFAULT_GPU = "ml.m5.large", "ml.g5.xlarge"


@dataclass(frozen=True)
class Container:
    """The container that serves one job's artifact."""

    definition: dict[str, Any]
    """CreateModel's `ContainerDefinition`, without the location of the model's data."""
    code_to_add: str | None
    """The archive that must first go into the artifact's `code/`, for an image that looks only there."""
    is_archive: bool

    @classmethod
    def of(cls, job: TrainingJob, serving: Serving) -> "Container":
        instance_type = serving.instance_type or _DEFAULT_CPU
        image = serving.image or (
            job.traits.serving_image(instance_type) if job.traits.serving_image else job.image
        )
        if image is None:
            raise InvalidTemplate(
                "The job names no TrainingImage to serve with. Give Serving an image, or deploy=False."
            )
        program = serving.code.program if serving.code else job.serving_program
        code = serving.code or job.code_uri
        warn_of_missing_packages(image, serving.code)
        environment: dict[str, str] = {}
        in_artifact = False
        if program:
            framework = framework_of(image)
            code, environment = _entry_point(program, code, framework, job.traits.serial_position)
            isolated = job.request.get("EnableNetworkIsolation")
            in_artifact = bool(code and (isolated or job.traits.serves_code_from_artifact))
            environment |= {
                "SAGEMAKER_SUBMIT_DIRECTORY": CODE_IN_ARTIFACT if in_artifact or not code else code,
                "SAGEMAKER_CONTAINER_LOG_LEVEL": "20",
                "SAGEMAKER_REGION": REGION,
            }
            if framework in SERVED_BY_FLASK and (isolated or job.request.get("VpcConfig")):
                environment |= OFFLINE_PIP
        environment |= serving.container_environment(framework_of(image))
        definition = {"Image": image} | ({"Environment": environment} if environment else {})
        check_request("CreateModel", {"ModelName": "x", "PrimaryContainer": definition}, "this model")
        is_archive = job.request["OutputDataConfig"].get("CompressionType") != "NONE"
        if serving.serverless and not is_archive:
            raise InvalidTemplate(
                "A serverless endpoint takes no uncompressed model. Drop the job's CompressionType NONE."
            )
        return cls(definition, code if in_artifact else None, is_archive)

    def check_for_registry(self) -> None:
        request = {"InferenceSpecification": {"Containers": [self.definition]}}
        check_request("CreateModelPackage", request, "to register this model")

    def to_dict(self) -> dict[str, Any]:
        return {"definition": self.definition, "code_to_add": self.code_to_add, "is_archive": self.is_archive}


def _entry_point(
    program: str, code: str | None, framework: str | None, position: str | None
) -> tuple[str | None, dict[str, str]]:
    """The code to serve from, and the variables that name its program.

    The script itself is the program wherever the toolkit can serve it. Otherwise our entry point is.
    """
    if framework not in (SERVED_BY_FLASK if position == "first" else ("sklearn",)):
        position = None
    if not position and "/" not in program:
        return code, {"SAGEMAKER_PROGRAM": program}
    local = next((each for each in uploads_in(code) if isinstance(each, Code)), None)
    if local and not local.is_package:
        wrapped = entry_point.wrap(local, program)
        variables = {"SAGEMAKER_PROGRAM": wrapped.program, **wrapped.environment}
        variables |= {"PIPELINES_SERIAL_POSITION": position} if position else {}
        return wrapped.code, variables
    if position == "first":
        warnings.warn(
            f"The {framework} image labels a CSV reply 'text/csv; charset=utf-8', which the next container's "
            f"default input_fn refuses. That cannot be corrected for {program}, because its code is in S3 or "
            'has a setup.py. Give accept="application/json", or give the estimator an input_fn.',
            stacklevel=2,
        )
    return code, {"SAGEMAKER_PROGRAM": derive(lambda path: path.replace("/", "."), program)}


def on_training_hardware(job: TrainingJob) -> Serving:
    """One instance, with at most one GPU: an endpoint is billed until somebody deletes it."""
    advice = 'Say where to serve it, as in serving=Serving("ml.m5.large"), or give deploy=False.'
    if job.instance_type is None:
        raise InvalidTemplate(f"The job has no single instance type. {advice}")
    try:
        return Serving(_with_one_gpu(job.instance_type))
    except InvalidTemplate:
        raise InvalidTemplate(f"No endpoint can run on the job's {job.instance_type}. {advice}") from None


def _with_one_gpu(instance_type: str) -> str:
    if gpu_count(instance_type) <= 1:
        return instance_type
    family = INSTANCES[instance_type].family
    return next(
        (each.name for each in INSTANCES.values() if (each.family, each.gpus) == (family, 1)), _DEFAULT_GPU
    )


def cpu_instance(job: TrainingJob) -> str:
    """The instance type for a small helper job: the job's own if it is a CPU, since that has a quota."""
    return (
        job.instance_type if job.instance_type and instance_kind(job.instance_type) == "cpu" else _DEFAULT_CPU
    )


def model_fields(job: TrainingJob) -> dict[str, Any]:
    """The fields of CreateModel that are copied from the job: its role and its network."""
    kept = {key: job.request[key] for key in ("VpcConfig", "EnableNetworkIsolation") if job.request.get(key)}
    return {"ExecutionRoleArn": job.request["RoleArn"], **kept}


def capture_uri(job: TrainingJob) -> str:
    return derive(
        lambda output: f"{output.rstrip('/')}/captured", job.request["OutputDataConfig"]["S3OutputPath"]
    )


def serving_data(job: TrainingJob, serving: Serving, endpoint: str | None) -> dict[str, Any]:
    """The machine's variable `serving`. With no `endpoint`, each run makes its own."""
    model = model_fields(job)
    if serving.serverless and (kept := sorted(set(model) - {"ExecutionRoleArn"})):
        raise InvalidTemplate(f"A model keeps its job's {kept[0]}, which a serverless endpoint cannot have.")
    return {
        "container": Container.of(job, serving).to_dict(),
        "model": model,
        "variant": serving.variant(),
        "config": serving.config(capture_uri(job), job.request["OutputDataConfig"]["S3OutputPath"]),
        "update": serving.update(),
        "smoke_tests": [test.to_dict() for test in serving.smoke_tests()],
        "endpoint": endpoint,
        "autoscaling": serving.autoscaling and asdict(serving.autoscaling),
        "keep": serving.keep,
        "take_over": serving.take_over,
    } | ({"request_keys": keys} if (keys := request_keys(serving.code or job.code_uri)) else {})
