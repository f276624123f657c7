"""Turns a sagemaker 3 `ModelTrainer` into a `TrainingJob`, by letting a copy of it write its own request."""

import copy
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import join
from pipelines.specs.aws.uploads import NOT_CODE, Code, CodeFolder, LocalData
from pipelines.specs.jobs.channels import add_channels, channels_from, s3_source
from pipelines.specs.jobs.images import EXAMPLE_INSTANCES, FrameworkImage, instance_kind
from pipelines.specs.jobs.offline import OUTPUT_MARK, offline_session, scratch_folder, unmark
from pipelines.specs.jobs.training_job import TrainingJob, Traits

MANAGED_OUTPUT = "s3://pipelines_managed"
"""Give this to a `ModelTrainer` as its output path, to use the target's bucket. No real bucket has the name."""

_CODE, _DRIVERS = "code", "sm_drivers"
_MANAGED = (_CODE, _DRIVERS, "recipe")
_AWS_IMAGE = re.compile(
    r"/(?P<framework>[a-z-]+?)(-training(-neuronx?)?:|:(?=.+-amzn2023-sagemaker$))(?P<version>[0-9.]+)-"
)
_ONE_FOR_ALL = re.compile(r"/sagemaker-(scikit-learn|xgboost):")


def job_from_trainer(trainer: Any, inputs: object, output_path: str) -> TrainingJob:
    """The job that `train(inputs)` would start."""
    if trainer.training_mode.name != "SAGEMAKER_TRAINING_JOB":
        raise InvalidTemplate(
            f"training_mode is {trainer.training_mode.name}, the SDK's Docker mode. Leave it out: LocalCloud "
            "runs the job on this computer all the same."
        )
    if not hasattr(trainer, "_create_training_job_args"):
        raise InvalidTemplate(
            "This ModelTrainer is from an older SDK. Upgrade to sagemaker 3, or use an estimator."
        )
    marks = {OUTPUT_MARK: output_path}
    request = _request_of(trainer, marks)
    if _has_default_output(trainer):
        del request["OutputDataConfig"]["S3OutputPath"]
    checkpoints_per_job = request.get("CheckpointConfig", {}).get("S3Uri", "").startswith(OUTPUT_MARK)
    if checkpoints_per_job:
        request["CheckpointConfig"]["S3Uri"] = f"{OUTPUT_MARK}/checkpoints"
    request = unmark(request, marks)

    uses_drivers, own = trainer.source_code is not None, request.pop("InputDataConfig", [])
    managed = [each for each in own if uses_drivers and each["ChannelName"] in _MANAGED]
    request["InputDataConfig"] = [each for each in own if each not in managed]
    add_channels(request, channels_from(inputs), managed=managed)
    if any("InstanceGroupNames" in s3_source(each) for each in request.get("InputDataConfig", [])):
        groups = [each["InstanceGroupName"] for each in request["ResourceConfig"].get("InstanceGroups", [])]
        for channel in managed if groups else ():
            s3_source(channel)["InstanceGroupNames"] = groups
    return TrainingJob(request, traits=_traits(trainer, request, checkpoints_per_job))


def _request_of(trainer: Any, marks: dict[str, str]) -> dict[str, Any]:
    """Build the request as `train()` does, without its telemetry. Adds each upload to `marks`."""

    def upload_data(path: str, key_prefix: str, **_: object) -> str:
        channel, mark = key_prefix.rpartition("/")[2], f"s3://pipelines-upload-5d41402a/{len(marks)}/"
        if channel == _DRIVERS:
            marks[mark] = _copy_drivers(LocalData(channel, path, NOT_CODE))
        elif channel == _CODE:
            marks[mark] = CodeFolder(channel, path, _ignored(trainer))
        else:
            marks[mark] = LocalData(channel, path)
        return mark

    session = offline_session(trainer.sagemaker_session)
    session.upload_data = upload_data
    fields = {
        name: value
        for name, value in vars(trainer).items()
        if name not in ("sagemaker_session", "config_mgr")
    }
    clone = trainer.model_copy(update=copy.deepcopy(fields) | {"sagemaker_session": session})
    clone._tensorboard_output_config = copy.deepcopy(clone._tensorboard_output_config)
    clone._temp_code_dir = None
    if clone.source_code:
        clone.source_code.ignore_patterns = None  # Or the SDK would copy the whole folder, to apply them.
    try:
        request: dict[str, Any] = clone._create_training_job_args(boto3=True)
    except InvalidTemplate:
        raise
    except (TypeError, ValueError) as error:
        raise InvalidTemplate(f"The ModelTrainer cannot start a job: {error}") from error
    finally:
        clone._temp_recipe_train_dir = None  # It is the original's, and a trainer deletes it when it goes.
    return request


def _ignored(trainer: Any) -> list[str]:
    source = trainer.source_code
    return [*NOT_CODE, *(source.ignore_patterns or ())] if source else []


def _copy_drivers(drivers: LocalData) -> LocalData:
    """Copy the SDK's drivers, because it deletes their folder with the trainer, before they are uploaded."""
    folder = scratch_folder() / drivers.digest()
    if not folder.exists():
        shutil.copytree(drivers.path, folder, ignore=shutil.ignore_patterns(*NOT_CODE))
    return CodeFolder(drivers.channel, folder)


def _has_default_output(trainer: Any) -> bool:
    """Whether the user chose no output path. The constructor then fills in one in the default bucket."""
    path, session = trainer.output_data_config.s3_output_path, trainer.sagemaker_session
    parts = (session._default_bucket, session.default_bucket_prefix, trainer.base_job_name)
    return path in (MANAGED_OUTPUT, f"s3://{'/'.join(filter(None, parts))}")


def _traits(trainer: Any, request: dict[str, Any], checkpoints_per_job: bool) -> Traits:
    image = trainer.training_image or ""
    found = _AWS_IMAGE.search(image)
    framework = found["framework"] if found else None
    script = _serving_code(trainer)
    program, code_uri = script if framework in (None, "pytorch") else (None, None)
    return Traits(
        images=dict.fromkeys(EXAMPLE_INSTANCES, image) if _ONE_FOR_ALL.search(image) else {},
        serving_image=_serving_image(found) if found else None,
        code_uri=code_uri,
        program=program,
        script=script,
        decodes_json=trainer.source_code is not None,
        serves_code_from_artifact=bool(program and (framework or request.get("EnableNetworkIsolation"))),
        checkpoints_per_job=checkpoints_per_job,
        protected_channels=Traits.protected_channels | set(_MANAGED),
        region=trainer.sagemaker_session.boto_region_name,
    )


def _serving_code(trainer: Any) -> tuple[str | None, str | None]:
    """The script, and an archive that holds it. A serving image cannot download a folder."""
    source = trainer.source_code
    if not (source and (source.entry_script or "").endswith(".py")):
        return None, None
    folder, in_s3 = source.source_dir, source.source_dir.startswith("s3://")
    if folder.endswith(".tar.gz"):
        return source.entry_script, folder if in_s3 else join(CodeFolder(_CODE, folder), Path(folder).name)
    if in_s3:
        return None, None
    code = Code(source.entry_script, folder, ignore=_ignored(trainer))
    return code.program, code


def _serving_image(training: re.Match[str]) -> Callable[[str], str]:
    """Find the inference image that matches a training image, which cannot serve."""

    def image_for(instance_type: str) -> str:
        try:
            return FrameworkImage(
                training["framework"], training["version"], "inference", instance_kind(instance_type)
            )
        except InvalidTemplate as error:
            raise InvalidTemplate(
                f"No image is known to serve a model from {training.string} on {instance_type}. "
                "Give Serving an image. A model that is not deployed, registered or evaluated needs none."
            ) from error

    return image_for
