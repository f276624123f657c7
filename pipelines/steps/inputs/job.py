"""Puts a template's own training job into variables, and lets a run's input override its settings."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, concat
from pipelines.errors import InvalidTemplate
from pipelines.graph.run_input import InputCheck
from pipelines.graph.sizes import MAX_STATE, size_of, size_when_built
from pipelines.graph.variables import DEFAULTS, INPUT, SETTINGS, AttemptSettings
from pipelines.specs.jobs.channels import s3_source
from pipelines.specs.jobs.references import Reference, check_is_intact
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.steps.inputs.overrides import (
    OVERRIDES,
    first_settings,
    merged_hyperparameters,
    override_checks,
)
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

_ADVICE = "Put long values in a file, and give it as a channel."


class JobInput(Stage):
    """It adds no state: `Prepare` assigns `DEFAULTS`, and `Check Input` assigns `SETTINGS`."""

    def __init__(self, job: TrainingJob) -> None:
        self._job = job

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        job = self._job
        flow.declare(DEFAULTS, defaults_of(job))
        flow.inputs.if_valid[flow.declare(SETTINGS)] = first_settings(job)
        for key in OVERRIDES:
            flow.inputs.add_key(key)
        flow.inputs.checks += override_checks(job)
        flow.later(lambda: self._refuse_beside_shortcuts(flow))
        for name, uri in replaceable_channels(job).items():
            flow.data.add_name(name, uri)
            flow.data.channel_names.add(name)
        flow.data.more_names.append(DEFAULTS.limits.get("channels"))
        flow.notifier.environments.append(DEFAULTS.request.get("Environment"))
        flow.later(lambda: self._limit_size(flow))
        return model

    def _refuse_beside_shortcuts(self, flow: Builder) -> None:
        """Where a later stage reads data too, as an evaluation does, `inputs` is checked name by name."""
        allowed = ["inputs"] if flow.data.names_without_training else []
        flow.inputs.training_keys[:0] = [key for key in OVERRIDES if key not in allowed]

    def _limit_size(self, flow: Builder) -> None:
        limit = check_hyperparameters_fit(flow, self._job)
        size = size_of(merged_hyperparameters(self._job))
        if flow.sizes.passes_on_input:
            size = size.plus(Expr("<<input>> / 2", input=size_of(INPUT)))
        message = f"The run's hyperparameters take more than the {limit:,} bytes that fit beside its result. {_ADVICE}"
        flow.inputs.checks.append(
            InputCheck(~Expr("<<size>> <= <<limit>>", size=size, limit=limit), concat(message))
        )


@dataclass
class LocateChannels(Stage):
    """Runs the steps that the template's job needs."""

    job: TrainingJob
    step = "Training"

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        locate_channels(flow, self.job, SETTINGS)
        return model


def locate_channels(flow: Builder, job: TrainingJob, settings: AttemptSettings, prefix: str = "") -> None:
    """Points the job's channels at this run's data. `prefix` goes before their names in a run's `inputs`."""
    if not flow.scope.frame.path:
        flow.data.run_jobs_here()
    # The template's own job has a run's plain data in its settings already.
    plain = {} if settings is SETTINGS else replaceable_channels(job)
    sources = plain | {name: uri for name, uri in addresses_of(job).items() if isinstance(uri, Reference)}
    located = {name: flow.data.locate(prefix + name, uri, for_training=True) for name, uri in sources.items()}
    if located:
        inputs = Expr("$merge([<<given>>, <<located>>])", given=settings.inputs, located=located)
        flow.assign("Locate Channels", {settings: settings.updated(inputs=inputs)})


def check_hyperparameters_fit(flow: Builder, job: TrainingJob) -> int:
    """Once every stage has reserved its part of the result. Gives the limit."""
    limit = max(flow.sizes.room // (2 if flow.sizes.passes_on_input else 1), 0)
    if not limit and len(flow.data.steps) > 1:
        raise InvalidTemplate(
            f"The result of {len(flow.data.steps)} steps may take {MAX_STATE - flow.sizes.room:,} bytes, and Step "
            f"Functions allows {MAX_STATE:,}. Split them among several pipelines."
        )
    if (size := size_when_built(job.hyperparameters)) > limit:
        raise InvalidTemplate(
            f"The job's hyperparameters take {size:,} bytes, and {limit:,} fit beside the result of a run "
            f"of this template. {_ADVICE}"
        )
    return limit


def replaceable_channels(job: TrainingJob) -> dict[str, str]:
    """Those that hold plain data in S3, and no code or model."""
    return {
        name: uri
        for name, uri in addresses_of(job).items()
        if name not in job.traits.protected_channels and not isinstance(uri, Reference)
    }


def known_addresses(job: TrainingJob) -> list[str]:
    """Of its data and its code, but for those that only a run knows."""
    code = [job.code_uri] if job.code_uri and not job.code_uri.startswith("/") else []
    return [*code, *(uri for uri in addresses_of(job).values() if not isinstance(uri, Reference))]


def defaults_of(job: TrainingJob) -> dict[str, Any]:
    request = copy.deepcopy(job.request)
    resources, channels = request["ResourceConfig"], request.get("InputDataConfig", ())
    if not job.takes_metric_definitions:
        request["AlgorithmSpecification"].pop("MetricDefinitions", None)
    request.pop("Tags", None)
    return {
        "settings": {
            "hyperparameters": request.pop("HyperParameters", {}),
            "inputs": {},
            "instance_type": job.instance_type,
            "instance_count": resources.get("InstanceCount", 1),
            "volume_size": resources.get("VolumeSizeInGB", 0),
            "spot": request.pop("EnableManagedSpotTraining", False),
            "resumes": None,
        },
        "request": request,
        "metrics": job.metrics,
        "images": job.images,
        "checkpoints": {
            "per_job": job.traits.checkpoints_per_job,
            "for_spot": job.traits.spot_needs_checkpoints or not job.request.get("EnableManagedSpotTraining"),
        },
        "limits": {
            "protected": sorted(job.traits.protected_channels & {each["ChannelName"] for each in channels}),
            "channels": list(replaceable_channels(job)),
        },
        "holds_job_name": {
            name: {"before": before, "after": after}
            for name, (before, after) in job.traits.holds_job_name.items()
        },
    }


def addresses_of(job: TrainingJob) -> Mapping[str, str]:
    sources = {each["ChannelName"]: s3_source(each) for each in job.request.get("InputDataConfig", ())}
    return {name: check_is_intact(name, source["S3Uri"]) for name, source in sources.items() if source}
