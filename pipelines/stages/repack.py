"""Puts the serving code into an artifact, for an image that looks for it only there.

The SDK does this on the client. A machine has no client, so it runs a short job, as SageMaker Pipelines does.
"""

import json
from pathlib import Path
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Route, State
from pipelines.specs.aws.permissions import pass_role
from pipelines.specs.jobs import hyperparameters as hp
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.release.container import cpu_instance
from pipelines.stages.attempt import TAGS
from pipelines.stages.job_request import can_sync, sagemaker_statements
from pipelines.stages.side_job import SideJob
from pipelines.stages.stage import Context, Stage

_SCRIPT = Path(__file__).with_name("repack_script.py")


class Repack(Stage):
    """Replaces the variable `artifact` by a new one, if the container `of` has `code_to_add`."""

    def __init__(self, job: TrainingJob, *, of: str = "$serving.container", role: str = "model") -> None:
        self._job, self._container, self._role = job, Expr(of), role

    def build(self, context: Context, then: State) -> State:
        job, variable = _repack_job(self._job), f"repack_{self._role}"
        context.declare({variable: job.request})
        request = Expr(
            f"""(
            $channel := function($name, $uri) {{ {{"ChannelName": $name, "DataSource": {{"S3DataSource":
              {{"S3DataType": "S3Prefix", "S3Uri": $uri, "S3DataDistributionType": "FullyReplicated"}}}}}} }};
            $merge([${variable}, {{"Tags": <<tags>>, "InputDataConfig": [
              ${variable}.InputDataConfig, $channel("artifact", $artifact), $channel("source", <<of>>.code_to_add)]}}])
            )""",
            tags=TAGS,
            of=self._container,
        )
        title = self._role.title()
        repack = SideJob(
            f"Repack {title}",
            f"{title} Repack Job",
            "TrainingJob",
            Expr("$run.stem & <<suffix>>", suffix=f"-repack-{self._role}"),
            request,
            context.name_patterns()[:1],
            sync=can_sync(job.request),
            error="DeployFailed",
            also=[pass_role(job.request["RoleArn"])],
            sagemaker_statements=sagemaker_statements(job),
            assign={"artifact": Expr("$job.artifact"), "artifact_job": Expr("$request.TrainingJobName")},
        )
        is_needed = Choice(f"Does the {self._role} need its code?")
        is_needed.when(
            Expr("<<of>>.code_to_add != null", of=self._container), Route(repack.build(context, then)), "yes"
        )
        is_needed.default_choice(then)
        return is_needed


def _repack_job(source: TrainingJob) -> TrainingJob:
    """It runs with the role, the keys and the network of the job whose artifact it reads."""
    given = source.request
    job = TrainingJob.from_script(
        _SCRIPT,
        framework="sklearn",
        version="1.2-1",
        instance_type=cpu_instance(source),
        volume_size=max(given["ResourceConfig"].get("VolumeSizeInGB", 0), 30),
        max_run=3 * 3600,
    )
    kept = ("RoleArn", "OutputDataConfig", "VpcConfig", "EnableNetworkIsolation")
    request: dict[str, Any] = job.request | {key: given[key] for key in kept if given.get(key)}
    del request["HyperParameters"][hp.JOB_NAME]
    if key := given["ResourceConfig"].get("VolumeKmsKeyId"):
        request["ResourceConfig"]["VolumeKmsKeyId"] = key
    if given.get(
        "EnableNetworkIsolation"
    ):  # The container cannot download its script, so a channel brings it.
        location = {
            "S3DataType": "S3Prefix",
            "S3Uri": job.code_uri,
            "S3DataDistributionType": "FullyReplicated",
        }
        request["InputDataConfig"] = [{"ChannelName": "code", "DataSource": {"S3DataSource": location}}]
        request["HyperParameters"][hp.SUBMIT_DIRECTORY] = json.dumps(
            "/opt/ml/input/data/code/sourcedir.tar.gz"
        )
    return TrainingJob(request)
