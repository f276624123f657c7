"""Puts a template's own training job into variables, and lets a run's input override its settings."""

import copy
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, concat
from pipelines.errors import InvalidTemplate
from pipelines.graph.compile import expect_values
from pipelines.graph.run_input import InputCheck
from pipelines.graph.sizes import MAX_STATE, size_of, size_when_built
from pipelines.graph.variables import DEFAULTS, INPUT, SETTINGS, AttemptSettings
from pipelines.specs.jobs.addresses import addresses_of, replaceable_channels
from pipelines.specs.jobs.channels import known_prefixes, s3_source
from pipelines.specs.jobs.hyperparameters import sample_hyperparameters
from pipelines.specs.jobs.references import Reference, references_in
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
    flow.data.readable += [
        each for uri in sources.values() if isinstance(uri, Reference) for each in known_prefixes(uri)
    ]
    changes = (
        {"inputs": Expr("$merge([<<given>>, <<located>>])", given=settings.inputs, located=located)}
        if located
        else {}
    )
    if chosen := {name: text for name, text in job.hyperparameters.items() if any(references_in(text))}:
        flow.data.require_for(chosen, for_training=True)
        if not flow.scope.is_in_graph:
            expect_values(flow, "Training", references_in(chosen))
        encode = flow.values.in_json if job.script_mode else flow.values.as_text
        values = Expr(
            "$sift(<<values>>, function($value, $name) { $not($exists($lookup(<<given>>, $name))) })",
            values={name: encode(text) for name, text in chosen.items()},
            given=INPUT.get("hyperparameters") if settings is SETTINGS else {},
        )
        changes["hyperparameters"] = Expr(
            "$merge([<<own>>, <<new>>])", own=settings.hyperparameters, new=values
        )
    if changes:
        flow.assign("Locate Channels", {settings: settings.updated(**changes)})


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


def defaults_of(job: TrainingJob) -> dict[str, Any]:
    request = copy.deepcopy(job.request)
    resources, channels = request["ResourceConfig"], request.get("InputDataConfig", ())
    if not job.takes_metric_definitions:
        request["AlgorithmSpecification"].pop("MetricDefinitions", None)
    request.pop("Tags", None)
    for source in (source for source in map(s3_source, channels) if any(references_in(source))):
        source["S3Uri"] = ""  # `Locate Channels` supplies it.
    request.pop("HyperParameters", None)
    return {
        "settings": {
            "hyperparameters": sample_hyperparameters(job.hyperparameters, job.script_mode),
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
