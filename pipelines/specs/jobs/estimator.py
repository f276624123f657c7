"""Turns a sagemaker 2 estimator into a `TrainingJob`, by letting a copy of it write its own request."""

import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.settings import unquote
from pipelines.specs.aws.uploads import Code
from pipelines.specs.jobs import entry_point
from pipelines.specs.jobs.channels import add_channels, channels_from
from pipelines.specs.jobs.images import EXAMPLE_INSTANCES, ONE_IMAGE_FOR_ALL, is_amazon_algorithm
from pipelines.specs.jobs.offline import OUTPUT_MARK, offline_session, unmark
from pipelines.specs.jobs.sagemaker_sdk import is_instance
from pipelines.specs.jobs.training_job import TrainingJob, Traits

_JOB_MARK = "pipelines-job-5d41402a"
_CODE_MARK = "s3://pipelines-code-5d41402a/sourcedir.tar.gz"


def is_estimator(value: object) -> bool:
    return is_instance(value, "EstimatorBase")


def job_from_estimator(estimator: Any, inputs: object, output_path: str) -> TrainingJob:
    """The job that `fit(inputs)` would start, without the Debugger fields that the SDK adds by default."""
    channels = channels_from(inputs)
    clone, code = _offline_copy(estimator)
    try:
        request = _request_of(clone, inputs)
    except InvalidTemplate:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidTemplate(
            f"The {type(estimator).__name__} estimator cannot start a job: {error}"
        ) from error
    _drop_default_debugger(request, estimator)
    if not clone.entry_point and is_amazon_algorithm(request["AlgorithmSpecification"].get("TrainingImage")):
        # A framework's estimator writes JSON for a script. The built-in algorithm would see the quotes.
        for name, value in request.get("HyperParameters", {}).items():
            request["HyperParameters"][name] = unquote(value)
    if estimator.output_path is None or estimator._is_output_path_set_from_default_bucket_and_prefix:
        del request["OutputDataConfig"]["S3OutputPath"]
    request["RoleArn"] = estimator.role
    marks = {OUTPUT_MARK: output_path} | ({_CODE_MARK: code} if code else {})
    traits = _traits(clone, request, marks, code)
    request = unmark(request, marks)
    add_channels(request, channels, managed=request.pop("InputDataConfig", []))
    if is_instance(inputs, "TrainingInput") and "InputMode" in channels[0]:
        request["AlgorithmSpecification"]["TrainingInputMode"] = channels[0]["InputMode"]
    return TrainingJob(request, traits=traits)


def refuse_stop_action(job: TrainingJob) -> TrainingJob:
    """Refuse Debugger's StopTraining action, for a job that the machine does not watch and so cannot stop."""
    if _JOB_MARK in str(job.request.get("DebugRuleConfigurations")):
        raise InvalidTemplate(
            "A Debugger rule has the action StopTraining, which needs the job's name before a run has chosen "
            "it. Use a RetrainingPipeline, which stops the job itself, or leave the action out."
        )
    return job


def _check_supported(estimator: Any) -> None:
    if estimator.sagemaker_session.local_mode:
        raise InvalidTemplate(
            f"instance_type is {estimator.instance_type!r}, the SDK's Docker mode. Give the type to use on "
            "AWS, such as ml.m5.large: LocalCloud runs it on this computer all the same."
        )
    if estimator.git_config:
        raise InvalidTemplate("git_config is not supported. Clone the repository and give it as source_dir.")
    # Their own fit() adds channels that it fetches or uploads.
    if is_instance(estimator, "JumpStartEstimator") or getattr(estimator, "training_recipe_file", None):
        raise InvalidTemplate(
            "JumpStart and training_recipe estimators call AWS to write their request, and building a template "
            "must not. Describe the job with TrainingJob(request)."
        )


def _offline_copy(estimator: Any) -> tuple[Any, Code | None]:
    from sagemaker.fw_utils import UploadedCode

    # The session and the TensorBoard helper hold clients, and the jobs hold the session.
    shared = {
        id(estimator.sagemaker_session): offline_session(estimator.sagemaker_session),
        id(getattr(estimator, "tensorboard_app", None)): None,
    }
    clone = copy.deepcopy(estimator, shared)
    _check_supported(clone)
    clone.code_uri = None if clone.entry_point else clone.code_uri  # An earlier fit() leaves its own here.

    source_dir = clone.source_dir = clone.source_dir and str(clone.source_dir)
    if not clone.entry_point:
        return clone, None
    if source_dir and source_dir.lower().startswith("s3://"):
        clone._stage_user_code_in_s3 = lambda: UploadedCode(source_dir, clone.entry_point)
        return clone, None
    code = Code(clone.entry_point, source_dir or None, clone.dependencies or ())
    code, program, variables = entry_point.for_training(code, getattr(clone, "_framework_name", None))
    if variables:
        clone.environment = {**(clone.environment or {}), **variables}
    clone._stage_user_code_in_s3 = lambda: UploadedCode(_CODE_MARK, program)
    return clone, code


def _request_of(clone: Any, inputs: object) -> dict[str, Any]:
    """Capture the request by running the two steps of `fit()`. Calling `fit()` would send telemetry."""
    from sagemaker.estimator import _TrainingJob

    request: dict[str, Any] = {}
    clone.sagemaker_session._intercept_create_request = lambda sent, *_: request.update(sent)
    if is_instance(clone, "AmazonAlgorithmEstimatorBase"):
        batch_size = getattr(clone, "mini_batch_size", None)
        clone._prepare_for_training(
            _record_sets(clone, inputs), mini_batch_size=batch_size, job_name=_JOB_MARK
        )
    else:
        clone._prepare_for_training(job_name=_JOB_MARK)
    clone.latest_training_job = _TrainingJob.start_new(clone, None, None)
    return request


def _record_sets(clone: Any, inputs: object) -> Any:
    given = list(inputs.values()) if isinstance(inputs, Mapping) else inputs
    records = list(given) if isinstance(given, list | tuple) else [given]
    if not all(hasattr(each, "feature_dim") for each in records):
        raise InvalidTemplate(
            f"inputs is {inputs!r}, but {type(clone).__name__} takes the shape of its data from a RecordSet. "
            "Give one, or a list of them."
        )
    return records if len(records) != 1 else records[0]


def _drop_default_debugger(request: dict[str, Any], estimator: Any) -> None:
    """Remove the SDK's default Debugger fields. Debugger is closed to new accounts, which may be refused."""
    if not estimator.debugger_hook_config and "DebugRuleConfigurations" not in request:
        request.pop("DebugHookConfig", None)
    if not estimator.profiler_config and "ProfilerRuleConfigurations" not in request:
        request.pop("ProfilerConfig", None)


def _traits(clone: Any, request: dict[str, Any], marks: Mapping[str, str], code: Code | None) -> Traits:
    framework = getattr(clone, "_framework_name", None)
    serves_script = bool(clone.uploaded_code) and framework not in ("huggingface", "tensorflow")
    has_image = "TrainingImage" in request["AlgorithmSpecification"]
    return Traits(
        images=_training_images(clone, framework),
        serving_image=(lambda instance: _serving_image(clone, framework, instance)) if has_image else None,
        code_uri=unmark(clone.uploaded_code.s3_prefix, marks) if clone.uploaded_code else None,
        program=code.program if code and code.program != clone.uploaded_code.script_name else None,
        serves_script=serves_script,
        serves_code_from_artifact=serves_script
        and (framework in ("mxnet", "pytorch") or bool(clone.enable_network_isolation())),
        holds_job_name={
            name: (unmark(before, marks), unmark(after, marks))
            for name, value in request.get("HyperParameters", {}).items()
            for before, found, after in [str(value).partition(_JOB_MARK)]
            if found
        },
        protected_channels=Traits.protected_channels | {clone.model_channel_name, clone.code_channel_name},
        region=clone.sagemaker_session.boto_region_name,
    )


def _training_images(clone: Any, framework: str | None) -> dict[str, str]:
    if framework in ONE_IMAGE_FOR_ALL:
        return dict.fromkeys(EXAMPLE_INSTANCES, clone.training_image_uri())
    images = {}
    for kind, instance_type in EXAMPLE_INSTANCES.items() if framework and not clone.image_uri else ():
        moved = copy.copy(clone)
        moved.instance_type = instance_type
        try:
            images[kind] = moved.training_image_uri()
        except ValueError:  # The SDK has no image for this kind of instance.
            continue
    return images


def _serving_image(clone: Any, framework: str | None, instance_type: str) -> str:
    if framework is None or framework in ONE_IMAGE_FOR_ALL or clone.image_uri:
        return str(clone.training_image_uri())
    session = clone.sagemaker_session
    described = {"ModelArtifacts": {"S3ModelArtifacts": f"{OUTPUT_MARK}/model.tar.gz"}}
    session.sagemaker_client = SimpleNamespace(describe_training_job=lambda **_: described)
    try:
        image: str = clone.create_model().serving_image_uri(session.boto_region_name, instance_type)
    except ValueError as error:
        raise InvalidTemplate(
            f"The SDK has no image to serve this model on {instance_type}. Give Serving an image, or give "
            f"deploy=False. It says: {error}"
        ) from error
    return image
