"""`TrainingJob`: the request from which a pipeline makes each training job."""

import copy
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.rules.settings import Settings, unquote
from pipelines.specs.aws.placeholders import REGION, derive, is_deferred, join, role_arn
from pipelines.specs.aws.shapes import check_request
from pipelines.specs.aws.uploads import Code, PathLike
from pipelines.specs.jobs import entry_point
from pipelines.specs.jobs import hyperparameters as hp
from pipelines.specs.jobs.channels import s3_source
from pipelines.specs.jobs.images import (
    EXAMPLE_INSTANCES,
    OFFLINE_PIP,
    TRAINS_ON_GPU,
    FrameworkImage,
    framework_of,
    instance_kind,
    is_amazon_algorithm,
)
from pipelines.specs.jobs.search import Search
from pipelines.specs.values import check_flag, check_whole

ONE_DAY = 86_400


@dataclass(frozen=True)
class Traits:
    """What is known about a job beyond its request."""

    images: Mapping[str, str] = field(default_factory=dict)
    """The training image for each other kind of instance that a run may move the job to."""
    serving_image: Callable[[str], str] | None = None
    """The image that serves the model on an instance type. By default, the training image."""
    code_uri: str | None = None
    """Where in S3 the script is, if `sagemaker_submit_directory` does not say."""
    program: str | None = None
    """The script's name, if `sagemaker_program` does not say."""
    decodes_json: bool = False
    """A `ModelTrainer`'s drivers decode the hyperparameters as JSON, although there is no toolkit."""
    serves_script: bool = True
    """False where the serving image has handlers of its own, and the SDK gives it no script."""
    serves_code_from_artifact: bool = False
    """The serving image looks for the script in the artifact's `code/`, and does not download it."""
    serial_position: Literal["first", "last"] | None = None
    """Its model's place in an endpoint that runs two containers in a row."""
    holds_job_name: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Hyperparameters that hold the job's own name, each with the text before and after it."""
    resumes: bool = False
    """The script saves and loads checkpoints, so a job may go on from an earlier one's."""
    checkpoints_per_job: bool = False
    """The user chose no checkpoint URI, so each job gets its own folder under the default, as in the SDK."""
    spot_needs_checkpoints: bool = False
    """Add a checkpoint URI if the request uses spot. False for an estimator, whose user sets the URI."""
    protected_channels: frozenset[str] = frozenset({"code", "model"})
    """Channels that carry code or a model, which a run's input may not replace."""
    stopping_rules: frozenset[str] = frozenset()
    """Debugger rules for which the machine stops the job, in place of their own stop action."""
    region: str | None = None
    """The region that the job was built for, if it is tied to one."""
    search: Search | None = None
    """With one, the job is the pattern of a tuning job's trials."""
    script: tuple[str | None, str | None] | None = None
    """A `ModelTrainer`'s script and an archive that holds it, for a toolkit to run in a trial."""
    releases_warm_pool: bool = False
    """False for an estimator, whose user may keep the pool for the next run."""


class TrainingJob:
    """A CreateTrainingJob request, from which a pipeline makes each attempt's job.

    The name is ignored. `RoleArn` and `OutputDataConfig` may be left to the target, and `InputDataConfig`
    to the template's `inputs`.
    """

    def __init__(self, request: Mapping[str, Any], *, traits: Traits | None = None) -> None:
        if not isinstance(request, Mapping):
            raise InvalidTemplate(
                f"TrainingJob takes a CreateTrainingJob request as a dict, not {request!r}. "
                "For a script, use TrainingJob.from_script()."
            )
        self.request: dict[str, Any] = copy.deepcopy(dict(request))
        self.request.pop("TrainingJobName", None)
        if isinstance(role := self.request.get("RoleArn"), str | None):
            self.request["RoleArn"] = role_arn(role)
        self.request.setdefault("StoppingCondition", {"MaxRuntimeInSeconds": ONE_DAY})
        _check(self.request)
        if self._installs_script_offline():
            self.request["Environment"] = OFFLINE_PIP | self.request.get("Environment", {})
        self.traits = traits or _traits_of(self.request)

    def _installs_script_offline(self) -> bool:
        """The XGBoost image runs `pip install .` on a script before it trains, too."""
        is_offline = self.request.get("VpcConfig") or self.request.get("EnableNetworkIsolation")
        return (
            bool(is_offline) and hp.PROGRAM in self.hyperparameters and framework_of(self.image) == "xgboost"
        )

    @classmethod
    def from_script(
        cls,
        script: PathLike,
        *,
        framework: str | None = None,
        version: str | None = None,
        image: str | None = None,
        instance_type: str = "ml.m5.large",
        instance_count: int = 1,
        source_dir: PathLike | None = None,
        hyperparameters: Mapping[str, object] | None = None,
        metrics: Mapping[str, str] | None = None,
        environment: Mapping[str, str] | None = None,
        max_run: int = ONE_DAY,
        spot: bool = False,
        volume_size: int = 30,
        role: str | None = None,
        dependencies: Sequence[PathLike] = (),
        input_mode: str = "File",
        checkpoints: bool = False,
        checkpoint_uri: str | None = None,
        subnets: Sequence[str] | None = None,
        security_groups: Sequence[str] | None = None,
        distribution: str | Mapping[str, Any] | None = None,
        keep_alive: int | None = None,
        serving_version: str | None = None,
    ) -> "TrainingJob":
        """A job that runs `script` in one of AWS's framework images, or in an `image` that has the toolkit.

        The same script serves the model, through its `model_fn`. `metrics` maps a name to a regular
        expression whose first group is the value. `max_run` is in seconds and `volume_size` in GB.
        `dependencies` are files and folders that are put beside the script. `distribution="torchrun"` starts
        one process for each GPU. `keep_alive` keeps the instances for that many seconds, for a run's next attempt.
        `serving_version` is the version of the framework's image that serves, if it is not `version`.
        `checkpoints=True` says that the script saves to `/opt/ml/checkpoints`, and goes on from what it finds there.
        """
        code = Code(script, source_dir, dependencies)
        encoded = hp.encode_all(hyperparameters, script_mode=True)
        hp.check_one_letter_names(encoded, code.script)
        training_image, traits = image_and_traits(
            framework, version, image, str(instance_type), serving_version
        )
        check_flag("checkpoints", checkpoints)
        code, program, variables = entry_point.for_training(
            code, framework_of(training_image), checkpoints=checkpoints
        )
        if program != code.program:
            traits = replace(traits, program=code.program)
        if instance_count == 0:  # The API's model lets this through, for jobs with instance groups.
            raise InvalidTemplate("instance_count is 0. Give 1 or more.")
        check_flag("spot", spot)
        request: dict[str, Any] = {
            "AlgorithmSpecification": {"TrainingImage": training_image, "TrainingInputMode": input_mode},
            "RoleArn": role,
            "HyperParameters": encoded
            | {
                hp.PROGRAM: json.dumps(program),
                hp.SUBMIT_DIRECTORY: join('"', code, '"'),
                hp.JOB_NAME: '""',
                "sagemaker_region": join('"', REGION, '"'),
                "sagemaker_container_log_level": "20",
            },
            "ResourceConfig": {
                "InstanceType": instance_type,
                "InstanceCount": instance_count,
                "VolumeSizeInGB": volume_size,
            },
            "StoppingCondition": {"MaxRuntimeInSeconds": max_run},
        }
        if metrics:
            request["AlgorithmSpecification"]["MetricDefinitions"] = _metric_definitions(metrics)
        if environment or variables:
            request["Environment"] = {**(environment or {}), **variables} if variables else environment
        if spot:
            request["EnableManagedSpotTraining"] = True
        if checkpoint_uri is not None:
            request["CheckpointConfig"] = {"S3Uri": checkpoint_uri}
        if subnets or security_groups:
            request["VpcConfig"] = vpc_config(subnets, security_groups)
        request["HyperParameters"] |= hp.for_distribution(
            distribution, framework_of(training_image), instance_type
        )
        if distribution and (code.is_package or not program.endswith(".py")):
            raise InvalidTemplate(
                "The image's toolkit starts only a Python script with torchrun, and none whose source_dir has a "
                "setup.py. List its packages in a requirements.txt instead."
            )
        if keep_alive is not None:
            check_whole("keep_alive", keep_alive, 1, 3600)
            if spot:
                raise InvalidTemplate(
                    "SageMaker keeps no spot instances alive. Give spot or keep_alive, not both."
                )
            request["ResourceConfig"]["KeepAlivePeriodInSeconds"] = keep_alive
        traits = replace(
            traits, spot_needs_checkpoints=True, releases_warm_pool=bool(keep_alive), resumes=checkpoints
        )
        return cls(request, traits=traits)

    @property
    def hyperparameters(self) -> dict[str, str]:
        """Encoded, as in the request."""
        return dict(self.request.get("HyperParameters", {}))

    @property
    def metrics(self) -> dict[str, str]:
        """The regular expression of each metric that the job defines, by name."""
        definitions = self.request["AlgorithmSpecification"].get("MetricDefinitions", ())
        return {each["Name"]: each["Regex"] for each in definitions}

    def why_no_metric(self, name: str) -> str | None:
        """None if the job may report it."""
        known = list(self.metrics)
        # Amazon's algorithms define their metrics themselves.
        if name in known or (not known and (not self.script_mode or "xgboost" in str(self.image))):
            return None
        hint = did_you_mean(name, known) or " Add it to the job's metrics."
        return f"the job has no such metric. It has: {', '.join(known) or 'none'}.{hint}"

    @property
    def takes_metric_definitions(self) -> bool:
        """False for Amazon's own algorithms: CreateTrainingJob refuses `MetricDefinitions` for those."""
        return not is_amazon_algorithm(self.image)

    @property
    def script_mode(self) -> bool:
        """Whether a toolkit in the image runs a script, and so decodes hyperparameters as JSON."""
        return hp.PROGRAM in self.hyperparameters or self.traits.decodes_json

    @property
    def serving_program(self) -> str | None:
        """The script in `code_uri` whose hooks serve the model, for a job that has one."""
        named = self.hyperparameters.get(hp.PROGRAM)
        program = self.traits.program or (derive(unquote, named) if named else None)
        return program if self.traits.serves_script else None

    @property
    def settings(self) -> Settings:
        return Settings(hp.sample_hyperparameters(self.hyperparameters, self.script_mode), self.script_mode)

    @property
    def instance_type(self) -> str | None:
        """None for a job that uses instance groups."""
        instance_type: str | None = self.request["ResourceConfig"].get("InstanceType")
        return instance_type

    @property
    def image(self) -> str | None:
        """None for a Marketplace algorithm."""
        image: str | None = self.request["AlgorithmSpecification"].get("TrainingImage")
        return image

    @property
    def images(self) -> dict[str, str | None]:
        """The training image for each kind of instance that the job can run on."""
        return {**self.traits.images, instance_kind(self.instance_type or ""): self.image}

    @property
    def code_uri(self) -> str | None:
        """Where the script is, for a job that has one."""
        directory = self.hyperparameters.get(hp.SUBMIT_DIRECTORY)
        return self.traits.code_uri or (derive(unquote, directory) if directory else None)


def _check(request: Mapping[str, Any]) -> None:
    """Validate a request as SageMaker does. The name and the output path may be missing: a run adds them."""
    output = request.get("OutputDataConfig", {})
    complete = {
        "AlgorithmSpecification": None,
        "ResourceConfig": None,
        **request,
        "TrainingJobName": "job",
        "OutputDataConfig": {"S3OutputPath": "s3://bucket"} | output if isinstance(output, dict) else output,
    }
    check_request("CreateTrainingJob", complete, "this job")


def _traits_of(request: Mapping[str, Any]) -> Traits:
    """The traits of a plain request. Under network isolation, its code is in one of its channels."""
    directory = unquote(request.get("HyperParameters", {}).get(hp.SUBMIT_DIRECTORY, ""))
    for channel in request.get("InputDataConfig", []):
        name, uri = channel["ChannelName"], s3_source(channel).get("S3Uri", "")
        if directory.startswith(f"/opt/ml/input/data/{name}/") and uri.endswith(".tar.gz"):
            return Traits(
                code_uri=uri,
                serves_code_from_artifact=bool(request.get("EnableNetworkIsolation")),
                protected_channels=Traits.protected_channels | {name},
            )
    return Traits()


def image_and_traits(
    framework: str | None,
    version: str | None,
    image: str | None,
    instance_type: str,
    serving_version: str | None = None,
) -> tuple[str, Traits]:
    if image is not None:
        if serving_version is not None:
            raise InvalidTemplate("serving_version goes with framework and version. Give Serving an image.")
        if framework is not None or version is not None:
            raise InvalidTemplate("framework and version only choose an image. Give them or image, not both.")
        return image, Traits()
    if framework is None or version is None:
        raise InvalidTemplate(
            'Say what the script runs in: framework and version, as in framework="sklearn", '
            'version="1.9-0"; or an image of your own.'
        )
    kinds = ["gpu"] if framework in TRAINS_ON_GPU else EXAMPLE_INSTANCES
    return FrameworkImage(framework, version, "training", instance_kind(instance_type)), Traits(
        images={kind: FrameworkImage(framework, version, "training", kind) for kind in kinds},
        serving_image=lambda instance: FrameworkImage(
            framework, serving_version or version, "inference", instance_kind(instance)
        ),
        serves_script=framework != "tensorflow",
        serves_code_from_artifact=framework in ("huggingface", "pytorch"),
    )


def vpc_config(subnets: Sequence[str] | None, security_groups: Sequence[str] | None) -> dict[str, list[str]]:
    if not subnets or not security_groups or isinstance(subnets, str) or isinstance(security_groups, str):
        raise InvalidTemplate(
            f"subnets is {subnets!r} and security_groups is {security_groups!r}. A VPC needs a list of ids for each."
        )
    return {"Subnets": list(subnets), "SecurityGroupIds": list(security_groups)}


def _metric_definitions(metrics: Mapping[str, str]) -> list[dict[str, str]]:
    example = r'{"accuracy": r"accuracy=(\S+)"}'
    if not isinstance(metrics, Mapping):
        raise InvalidTemplate(f"metrics is {metrics!r}. Give a dict, such as {example}.")
    for name, pattern in metrics.items():
        try:
            problem = (
                None
                if is_deferred(pattern) or re.compile(pattern).groups
                else "it has no group to capture the value"
            )
        except (re.error, TypeError) as error:
            problem = str(error)
        if problem:
            raise InvalidTemplate(f"The pattern of metric {name!r} is {pattern!r}: {problem}. Try {example}.")
    return [{"Name": name, "Regex": pattern} for name, pattern in metrics.items()]
