"""Turns the SDK's `HyperparameterTuner` into a `TrainingJob` that has a search, and adds a search to a job."""

import copy
import json
from dataclasses import replace
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.shapes import refuse
from pipelines.specs.aws.tags import merge_tags
from pipelines.specs.jobs import hyperparameters as hp
from pipelines.specs.jobs.estimator import job_from_estimator
from pipelines.specs.jobs.sagemaker_sdk import import_sagemaker, is_instance
from pipelines.specs.jobs.search import Search, built_in_expression, definition_problems
from pipelines.specs.jobs.trainer import job_from_trainer
from pipelines.specs.jobs.training_job import TrainingJob

_ALGORITHM_FIELDS = {"AlgorithmName", "MetricDefinitions", "TrainingImage", "TrainingInputMode"}


def with_search(job: TrainingJob, search: Search) -> TrainingJob:
    """Refuses a job that could not be a trial of this search."""
    if job.traits.search:
        raise InvalidTemplate("The job is a HyperparameterTuner, and tuning is given too. Give one of them.")
    if job.traits.decodes_json and hp.PROGRAM not in job.hyperparameters:
        job = _started_by_the_toolkit(job)
    request = copy.deepcopy(job.request)
    algorithm = request["AlgorithmSpecification"]
    algorithm.pop("EnableSageMakerMetricsTimeSeries", None)
    lacking = [*(algorithm.keys() - _ALGORITHM_FIELDS), *(request.keys() & {"DebugRuleConfigurations"})]
    if lacking:
        raise InvalidTemplate(f"The job has {min(lacking)}, which a tuning job's trials cannot have.")
    if (own := built_in_expression(job.image, search.objective)) and search.objective not in job.metrics:
        algorithm.setdefault("MetricDefinitions", []).append({"Name": search.objective, "Regex": own})
    search = search.with_max_resource(job.hyperparameters)
    refuse("this tuning job", definition_problems(search.config, request))
    # A tuning job reuses its trials' instances by itself.
    request["ResourceConfig"].pop("KeepAlivePeriodInSeconds", None)
    return TrainingJob(request, traits=replace(job.traits, search=search))


def job_from_tuner(tuner: Any, inputs: object, output_path: str) -> TrainingJob:
    """The job that the tuner's `fit(inputs)` or `tune(inputs)` would search over."""
    trains = getattr(tuner, "estimator", None) or getattr(tuner, "model_trainer", None)
    unsupported = {
        "several estimators, or a named one": trains is None,
        "autotune": tuner.autotune,
        "instance_configs": tuner.instance_configs,
    }
    if found := next((what for what, given in unsupported.items() if given), None):
        raise InvalidTemplate(f"The HyperparameterTuner has {found}, which a pipeline does not support.")
    is_version_3 = is_instance(trains, "ModelTrainer")
    job = (job_from_trainer if is_version_3 else job_from_estimator)(trains, inputs, output_path)
    request = job.request
    if tuner.metric_definitions:
        request["AlgorithmSpecification"]["MetricDefinitions"] = tuner.metric_definitions
    if tuner.tags:
        request["Tags"] = merge_tags(request.get("Tags"), tuner.tags)
    if is_instance(trains, "Framework"):  # With these, the SDK's attach() finds the estimator's class.
        request["HyperParameters"] |= {
            tuner.SAGEMAKER_ESTIMATOR_CLASS_NAME: json.dumps(type(trains).__name__),
            tuner.SAGEMAKER_ESTIMATOR_MODULE: json.dumps(trains.__module__),
        }
    search = _search_in_version_3(tuner) if is_version_3 else _search_in_version_2(tuner)
    return with_search(TrainingJob(request, traits=job.traits), search)


def _search_in_version_2(tuner: Any) -> Search:
    from sagemaker.session import Session

    def fields(config: Any) -> Any:
        return config and config.to_input_req()

    config = Session._map_tuning_config(
        strategy=tuner.strategy,
        max_jobs=tuner.max_jobs,
        max_parallel_jobs=tuner.max_parallel_jobs,
        max_runtime_in_seconds=tuner.max_runtime_in_seconds,
        early_stopping_type=tuner.early_stopping_type,
        objective_type=tuner.objective_type,
        objective_metric_name=tuner.objective_metric_name,
        parameter_ranges=tuner.hyperparameter_ranges(),
        random_seed=tuner.random_seed,
        strategy_config=fields(tuner.strategy_config),
        completion_criteria_config=fields(tuner.completion_criteria_config),
    )
    if tuner.max_jobs is None:
        del config["ResourceLimits"]["MaxNumberOfTrainingJobs"]
    more = {"WarmStartConfig": fields(tuner.warm_start_config)} if tuner.warm_start_config else {}
    return Search(config, more, "HyperParameterTuningResourceConfig")


def _search_in_version_3(tuner: Any) -> Search:
    serialize = import_sagemaker("sagemaker.core.utils.utils", "sagemaker.core.utils.utils").serialize
    more = {"WarmStartConfig": serialize(tuner.warm_start_config)} if tuner.warm_start_config else {}
    return Search(serialize(tuner._build_tuning_job_config()), more)


def _started_by_the_toolkit(job: TrainingJob) -> TrainingJob:
    """A trial cannot have a `ModelTrainer`'s entrypoint. As in the SDK's tuner, the image's toolkit runs the script."""
    program, code = job.traits.script or (None, None)
    if not (program and code):
        raise InvalidTemplate(
            "A tuning job's trials cannot run a ModelTrainer's own command. Give its SourceCode an entry_script, "
            "and a source_dir that is local or a .tar.gz."
        )
    request = copy.deepcopy(job.request)
    for key in ("ContainerEntrypoint", "ContainerArguments"):
        request["AlgorithmSpecification"].pop(key, None)
    request["InputDataConfig"] = [
        each for each in request["InputDataConfig"] if each["ChannelName"] != "code"
    ]
    request["HyperParameters"] = job.hyperparameters | {hp.PROGRAM: program, hp.SUBMIT_DIRECTORY: code}
    return TrainingJob(request, traits=job.traits)
