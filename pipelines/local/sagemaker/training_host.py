"""One host of a training job, with the folders and config files that SageMaker puts under /opt/ml."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from pipelines.specs.jobs.channels import s3_source

OPT_ML = "/opt/ml"

_MAX_HOSTS = 32
_ONE_GROUP = "homogeneousCluster"


class CannotRunLocally(Exception):
    """The job is valid, but needs something that only AWS has."""


@dataclass(frozen=True)
class LaunchSpec:
    """How one host's program is started."""

    command: list[str]
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    code: Path | None = None
    """The folder of the user's code. None for an image's own program."""
    program: Path | None = None
    requirements: Path | None = None
    distribution: str | None = None
    """`torch`, or `other` for a distributed launcher that the local cloud does not imitate."""


def first_hosts(count: int) -> list[str]:
    if count > _MAX_HOSTS:
        raise CannotRunLocally(f"Each instance is a process here, and it starts at most {_MAX_HOSTS}.")
    return [f"algo-{number}" for number in range(1, count + 1)]


def _groups_of(job: dict[str, Any]) -> list[dict[str, Any]]:
    resources = job["ResourceConfig"]
    groups, first = [], 1
    for group in resources.get("InstanceGroups") or [resources]:
        end = first + max(group.get("InstanceCount", 1), 1)
        groups.append(
            {
                "instance_group_name": group.get("InstanceGroupName", _ONE_GROUP),
                "instance_type": group.get("InstanceType"),
                "hosts": first_hosts(end - 1)[first - 1 :],
            }
        )
        first = end
    return groups


def host_names(job: dict[str, Any], groups: list[str] | None = None) -> list[str]:
    """All the job's hosts, or those of some instance groups."""
    chosen = (each for each in _groups_of(job) if not groups or each["instance_group_name"] in groups)
    return [host for group in chosen for host in group["hosts"]]


def decoded(value: str) -> Any:
    """A hyperparameter as the toolkit and the SDK's drivers read it."""
    try:
        return json.loads(value)
    except ValueError:
        return value


def hardware() -> dict[str, int]:
    gpus = len(list(Path("/dev").glob("nvidia[0-9]*")))
    return {"num_cpus": os.cpu_count() or 1, "num_gpus": gpus, "num_neurons": 0}


@dataclass(frozen=True)
class TrainingHost:
    """One instance of a job. `base` stands in for /opt/ml."""

    job: dict[str, Any]
    name: str
    base: Path

    @property
    def model_dir(self) -> Path:
        return self.base / "model"

    @property
    def input_dir(self) -> Path:
        return self.base / "input"

    @property
    def output_dir(self) -> Path:
        return self.base / "output"

    @property
    def checkpoint_dir(self) -> Path | None:
        return self.folder_for(self.job.get("CheckpointConfig", {}).get("LocalPath", f"{OPT_ML}/checkpoints"))

    @property
    def tensorboard_dir(self) -> Path | None:
        config = self.job.get("TensorBoardOutputConfig", {})
        return self.folder_for(config.get("LocalPath", f"{OPT_ML}/output/tensorboard"))

    def folder_for(self, in_container: str) -> Path | None:
        """The local folder for a path in the container. None if the path is outside /opt/ml."""
        path = PurePosixPath(os.path.normpath(in_container))
        return self.base / path.relative_to(OPT_ML) if path.is_relative_to(OPT_ML) else None

    def channel_dir(self, name: str) -> Path:
        if not name.strip("."):
            raise CannotRunLocally(f"A channel named {name!r} has no folder.")
        return self.input_dir / "data" / name

    def hyperparameters(self) -> dict[str, Any]:
        return {name: decoded(value) for name, value in self.job.get("HyperParameters", {}).items()}

    def channels(self) -> dict[str, dict[str, Any]]:
        return {
            channel["ChannelName"]: channel
            for channel in self.job.get("InputDataConfig", [])
            if self.name in host_names(self.job, s3_source(channel).get("InstanceGroupNames"))
        }

    def input_data_config(self) -> dict[str, dict[str, str]]:
        default_mode = self.job["AlgorithmSpecification"]["TrainingInputMode"]
        return {
            name: {
                "TrainingInputMode": channel.get("InputMode", default_mode),
                "S3DistributionType": s3_source(channel).get("S3DataDistributionType", "FullyReplicated"),
                "RecordWrapperType": channel.get("RecordWrapperType", "None"),
            }
            | ({"ContentType": channel["ContentType"]} if "ContentType" in channel else {})
            for name, channel in self.channels().items()
        }

    def resource_config(self) -> dict[str, Any]:
        groups = _groups_of(self.job)
        own = next(group for group in groups if self.name in group["hosts"])
        return {
            "current_host": self.name,
            "current_instance_type": own["instance_type"],
            "current_group_name": own["instance_group_name"],
            "hosts": host_names(self.job),
            "instance_groups": groups,
            "network_interface_name": "lo",
        }

    def create_folders(self) -> None:
        for folder in ("model", "output/data", "output/intermediate", "input/config", "input/data"):
            (self.base / folder).mkdir(parents=True)
        configs = {
            "hyperparameters": self.job.get("HyperParameters", {}),
            "inputdataconfig": self.input_data_config(),
            "resourceconfig": self.resource_config(),
        }
        for name, config in configs.items():
            (self.input_dir / "config" / f"{name}.json").write_text(json.dumps(config))
