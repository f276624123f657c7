"""Turns a sagemaker 2 estimator into a `TrainingJob`, by letting a copy of it write its own request."""

import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.settings import unquote
from pipelines.specs.aws.placeholders import BUCKET, join
from pipelines.specs.aws.uploads import Code
from pipelines.specs.jobs import entry_point
from pipelines.specs.jobs.channels import add_channels, channels_from
from pipelines.specs.jobs.images import EXAMPLE_INSTANCES, ONE_IMAGE_FOR_ALL, is_amazon_algorithm
from pipelines.specs.jobs.offline import OUTPUT_MARK, offline_session, unmark
from pipelines.specs.jobs.sagemaker_sdk import is_instance
from pipelines.specs.jobs.training_job import TrainingJob, Traits

_JOB_MARK = "pipelines-job-5d41402a"
_CODE_MARK = "s3://pipelines-code-5d41402a/sourcedir.tar.gz"
_ANY_BUCKET = join("s3://", BUCKET)


def is_estimator(value: object) -> bool:
    return is_instance(value, "EstimatorBase")


def job_from_estimator(estimator: Any, inputs: object = None, output_path: str = _ANY_BUCKET) -> TrainingJob:
    """The job that `fit(inputs)` would start, less the Debugger defaults that nobody asked for."""
    channels = channels_from(inputs)
    twin, code = _offline_copy(estimator)
    try:
        request = _request_of(twin, inputs)
    except InvalidTemplate:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidTemplate(
            f"The {type(estimator).__name__} estimator cannot start a job: {error}"
        ) from error
    _drop_unasked_debugger(request, estimator)
    if not twin.entry_point and is_amazon_algorithm(request["AlgorithmSpecification"].get("TrainingImage")):
        # A framework's estimator writes JSON for a script. The built-in algorithm would see the quotes.
        for name, value in request.get("HyperParameters", {}).items():
            request["HyperParameters"][name] = unquote(value)
    if estimator.output_path is None or estimator._is_output_path_set_from_default_bucket_and_prefix:
        del request["OutputDataConfig"]["S3OutputPath"]
    request["RoleArn"] = estimator.role
    marks = {OUTPUT_MARK: output_path} | ({_CODE_MARK: code} if code else {})
    traits = _traits(twin, request, marks, code)
    request = unmark(request, marks)
    add_channels(request, channels, managed=request.pop("InputDataConfig", []))
    if is_instance(inputs, "TrainingInput") and "InputMode" in channels[0]:
        request["AlgorithmSpecification"]["TrainingInputMode"] = channels[0]["InputMode"]
    return TrainingJob(request, traits=traits)


def refuse_stop_action(job: TrainingJob) -> TrainingJob:
    """For a job that no rules watch. Where they do, the machine stops it in the action's place."""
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
    twin = copy.deepcopy(estimator, shared)
    _check_supported(twin)
    twin.code_uri = None if twin.entry_point else twin.code_uri  # An earlier fit() leaves its own here.

    source_dir = twin.source_dir = twin.source_dir and str(twin.source_dir)
    if not twin.entry_point:
        return twin, None
    if source_dir and source_dir.lower().startswith("s3://"):
        twin._stage_user_code_in_s3 = lambda: UploadedCode(source_dir, twin.entry_point)
        return twin, None
    code = Code(twin.entry_point, source_dir or None, twin.dependencies or ())
    code, program, variables = entry_point.for_training(code, getattr(twin, "_framework_name", None))
    if variables:
        twin.environment = {**(twin.environment or {}), **variables}
    twin._stage_user_code_in_s3 = lambda: UploadedCode(_CODE_MARK, program)
    return twin, code


def _request_of(twin: Any, inputs: object) -> dict[str, Any]:
    """The two steps of `fit()`, which itself would also send telemetry."""
    from sagemaker.estimator import _TrainingJob

    request: dict[str, Any] = {}
    twin.sagemaker_session._intercept_create_request = lambda sent, *_: request.update(sent)
    if is_instance(twin, "AmazonAlgorithmEstimatorBase"):
        batch_size = getattr(twin, "mini_batch_size", None)
        twin._prepare_for_training(_record_sets(twin, inputs), mini_batch_size=batch_size, job_name=_JOB_MARK)
    else:
        twin._prepare_for_training(job_name=_JOB_MARK)
    twin.latest_training_job = _TrainingJob.start_new(twin, None, None)
    return request


def _record_sets(twin: Any, inputs: object) -> Any:
    given = list(inputs.values()) if isinstance(inputs, Mapping) else inputs
    records = list(given) if isinstance(given, list | tuple) else [given]
    if not all(hasattr(each, "feature_dim") for each in records):
        raise InvalidTemplate(
            f"inputs is {inputs!r}, but {type(twin).__name__} takes the shape of its data from a RecordSet. "
            "Give one, or a list of them."
        )
    return records if len(records) != 1 else records[0]


def _drop_unasked_debugger(request: dict[str, Any], estimator: Any) -> None:
    """Debugger is closed to new accounts, and what they get for sending its fields is unknown."""
    if not estimator.debugger_hook_config and "DebugRuleConfigurations" not in request:
        request.pop("DebugHookConfig", None)
    if not estimator.profiler_config and "ProfilerRuleConfigurations" not in request:
        request.pop("ProfilerConfig", None)


def _traits(twin: Any, request: dict[str, Any], marks: Mapping[str, str], code: Code | None) -> Traits:
    framework = getattr(twin, "_framework_name", None)
    serves_script = bool(twin.uploaded_code) and framework not in ("huggingface", "tensorflow")
    has_image = "TrainingImage" in request["AlgorithmSpecification"]
    return Traits(
        images=_training_images(twin, framework),
        serving_image=(lambda instance: _serving_image(twin, framework, instance)) if has_image else None,
        code_uri=unmark(twin.uploaded_code.s3_prefix, marks) if twin.uploaded_code else None,
        program=code.program if code and code.program != twin.uploaded_code.script_name else None,
        serves_script=serves_script,
        serves_code_from_artifact=serves_script
        and (framework in ("mxnet", "pytorch") or bool(twin.enable_network_isolation())),
        holds_job_name={
            name: (unmark(before, marks), unmark(after, marks))
            for name, value in request.get("HyperParameters", {}).items()
            for before, found, after in [str(value).partition(_JOB_MARK)]
            if found
        },
        protected_channels=Traits.protected_channels | {twin.model_channel_name, twin.code_channel_name},
        region=twin.sagemaker_session.boto_region_name,
    )


def _training_images(twin: Any, framework: str | None) -> dict[str, str]:
    if framework in ONE_IMAGE_FOR_ALL:
        return dict.fromkeys(EXAMPLE_INSTANCES, twin.training_image_uri())
    images = {}
    for kind, instance_type in EXAMPLE_INSTANCES.items() if framework and not twin.image_uri else ():
        moved = copy.copy(twin)
        moved.instance_type = instance_type
        try:
            images[kind] = moved.training_image_uri()
        except ValueError:  # The SDK has no image for this kind of instance.
            continue
    return images


def _serving_image(twin: Any, framework: str | None, instance_type: str) -> str:
    if framework is None or framework in ONE_IMAGE_FOR_ALL or twin.image_uri:
        return str(twin.training_image_uri())
    session = twin.sagemaker_session
    described = {"ModelArtifacts": {"S3ModelArtifacts": f"{OUTPUT_MARK}/model.tar.gz"}}
    session.sagemaker_client = SimpleNamespace(describe_training_job=lambda **_: described)
    try:
        image: str = twin.create_model().serving_image_uri(session.boto_region_name, instance_type)
    except ValueError as error:
        raise InvalidTemplate(
            f"The SDK has no image to serve this model on {instance_type}: {error}"
        ) from error
    return image
