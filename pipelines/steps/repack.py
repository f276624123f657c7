"""Puts the serving code into an artifact, for an image that looks for it only there.

The SDK does this on the client. A machine has no client, so it runs a short job, as SageMaker Pipelines does.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.graph.recorded import recorded
from pipelines.graph.records import output_of
from pipelines.graph.variables import RUN, SERVING, tags
from pipelines.resource_kinds import TRAINING_JOB
from pipelines.specs.aws.permissions import pass_role
from pipelines.specs.jobs import hyperparameters as hp
from pipelines.specs.jobs.images import HelperImage
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.release.container import cpu_instance
from pipelines.steps.sagemaker.jobs import JobCall, run_job
from pipelines.steps.sagemaker.requests import can_sync, sagemaker_statements
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

_SCRIPT = Path(__file__).with_name("repack_script.py")


class Repack(Stage):
    """Hands on a model whose artifact holds the serving code, if its container needs that."""

    def __init__(self, job: TrainingJob) -> None:
        self._job = job

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        packed = flow.variable("model")
        name = f"({flow.named('Repack')})"
        with recorded(flow, name, settings=[model.artifact, SERVING.container]) as outputs:
            repack(flow, self._job, SERVING.container, packed, "model", model.artifact)
            outputs["model"] = packed.get("artifact")
        return replace(model, artifact=output_of(name, "model"))


def repack(
    flow: Builder,
    source: TrainingJob,
    container: Expr,
    packed: Variable,
    what: str,
    artifact: Expr | None = None,
) -> None:
    """Leaves the `artifact` to serve in `packed`, and the `job_name` that made it. By default it starts from that."""
    job, done = _repack_job(source, flow.defaults.helper_image), flow.label()
    before = {} if artifact is None else {packed: {"artifact": artifact}}
    is_needed = flow.choice(f"Does the {what} need its code?")
    is_needed.when(container.get("code_to_add").differs_from(None), flow.next(before), "yes")
    is_needed.otherwise(done.assigning(before))

    request, name = flow.variable(f"{what} repack request", job.request), concat(RUN.stem, f"-repack-{what}")
    channels = [
        request.get("InputDataConfig"),
        _channel("artifact", packed.get("artifact")),
        _channel("source", container.get("code_to_add")),
    ]
    call = JobCall(
        TRAINING_JOB,
        f"{what.title()} Repack Job",
        name,
        flow.naming.patterns()[:1],
        request.updated(Tags=tags(), InputDataConfig=channels),
        sync=can_sync(job.request),
        error="DeployFailed",
        statements=[pass_role(job.request["RoleArn"])],
        sagemaker_statements=sagemaker_statements(job),
    )
    run_job(
        flow,
        f"Repack {what.title()}",
        call,
        lambda job: {packed: {"artifact": job.artifact, "job_name": name}},
    )
    flow.place(done)


def _channel(name: str, uri: object) -> dict[str, Any]:
    location = {"S3DataType": "S3Prefix", "S3Uri": uri, "S3DataDistributionType": "FullyReplicated"}
    return {"ChannelName": name, "DataSource": {"S3DataSource": location}}


def _repack_job(source: TrainingJob, image: str | None) -> TrainingJob:
    """It runs with the role, the keys and the network of the job whose artifact it reads."""
    given = source.request
    job = TrainingJob.from_script(
        _SCRIPT,
        image=image or HelperImage(),
        instance_type=cpu_instance(source),
        volume_size=max(given["ResourceConfig"].get("VolumeSizeInGB", 0), 30),
        max_run=3 * 3600,
    )
    kept = ("RoleArn", "OutputDataConfig", "VpcConfig", "EnableNetworkIsolation")
    request: dict[str, Any] = job.request | {key: given[key] for key in kept if given.get(key)}
    del request["HyperParameters"][hp.JOB_NAME]
    if key := given["ResourceConfig"].get("VolumeKmsKeyId"):
        request["ResourceConfig"]["VolumeKmsKeyId"] = key
    # An isolated container cannot download its script, so a channel brings it.
    if given.get("EnableNetworkIsolation"):
        request["InputDataConfig"] = [_channel("code", job.code_uri)]
        request["HyperParameters"][hp.SUBMIT_DIRECTORY] = json.dumps(
            "/opt/ml/input/data/code/sourcedir.tar.gz"
        )
    return TrainingJob(request)
