"""A job and a `Serving`, worked out into the data that the stages of a release read."""

from dataclasses import dataclass
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import REGION, derive
from pipelines.specs.aws.shapes import request_problems
from pipelines.specs.jobs.images import instance_kind
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.release.serving import Serving

CODE_IN_ARTIFACT = "/opt/ml/model/code"
_A_CPU = "ml.m5.large"


@dataclass(frozen=True)
class Container:
    """What serves one job's artifact."""

    definition: dict[str, Any]
    """As in CreateModel, but for the model's data."""
    code_to_add: str | None
    """The archive that must first go into the artifact's `code/`, for an image that looks only there."""
    is_archive: bool

    @classmethod
    def of(cls, job: TrainingJob, serving: Serving) -> "Container":
        instance_type = serving.instance_type or _A_CPU
        image = serving.image or (
            job.traits.serving_image(instance_type) if job.traits.serving_image else job.image
        )
        if image is None:
            raise InvalidTemplate(
                "The job names no TrainingImage to serve with. Give Serving an image, or deploy=False."
            )
        program = serving.code.program if serving.code else job.serving_program
        code = serving.code or job.code_uri
        cannot_download = job.traits.serves_code_from_artifact or job.request.get("EnableNetworkIsolation")
        in_artifact = bool(program and code and cannot_download)
        environment = {
            "SAGEMAKER_PROGRAM": program,
            "SAGEMAKER_SUBMIT_DIRECTORY": CODE_IN_ARTIFACT if in_artifact or not code else code,
            "SAGEMAKER_CONTAINER_LOG_LEVEL": "20",
            "SAGEMAKER_REGION": REGION,
        }
        environment = (environment if program else {}) | dict(serving.environment or {})
        definition = {"Image": image} | ({"Environment": environment} if environment else {})
        if problems := request_problems(
            "sagemaker", "CreateModel", {"ModelName": "x", "PrimaryContainer": definition}
        ):
            raise InvalidTemplate("SageMaker would refuse this model:\n  " + "\n  ".join(problems))
        is_archive = job.request["OutputDataConfig"].get("CompressionType") != "NONE"
        return cls(definition, code if in_artifact else None, is_archive)

    def to_dict(self) -> dict[str, Any]:
        return {"definition": self.definition, "code_to_add": self.code_to_add, "is_archive": self.is_archive}


def on_training_hardware(job: TrainingJob) -> Serving:
    advice = 'Say where to serve it, as in serving=Serving("ml.m5.large"), or give deploy=False.'
    if job.instance_type is None:
        raise InvalidTemplate(f"The job has no single instance type. {advice}")
    try:
        return Serving(job.instance_type, job.request["ResourceConfig"].get("InstanceCount", 1))
    except InvalidTemplate:
        raise InvalidTemplate(f"No endpoint can run on the job's {job.instance_type}. {advice}") from None


def cpu_instance(job: TrainingJob) -> str:
    """For small side jobs. The account is known to have a quota for the job's own type."""
    return job.instance_type if job.instance_type and instance_kind(job.instance_type) == "cpu" else _A_CPU


def model_fields(job: TrainingJob) -> dict[str, Any]:
    """What a model keeps of its job."""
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
        "config": serving.config(capture_uri(job)),
        "update": serving.update(),
        "smoke_tests": [test.to_dict() for test in serving.smoke_tests()],
        "endpoint": endpoint,
        "keep": serving.keep,
        "take_over": serving.take_over,
    }
