"""Provides a job's channels to one host: as files, as a mounted folder or as pipes."""

import io
import json
import random
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from pipelines.local.aws.s3 import Objects, StorageError, Stored, lay_out
from pipelines.local.sagemaker.pipes import PipeFeeder
from pipelines.local.sagemaker.records import Backends
from pipelines.local.sagemaker.training_host import TrainingHost, host_names
from pipelines.specs.jobs.channels import s3_source

Example = list[Stored]
"""The unit of shuffling and sharding: one object, or the attributes of one line of an augmented manifest."""


def provide(host: TrainingHost, backends: Backends) -> list[PipeFeeder]:
    """Download or mount the host's channels. Returns the feeders of Pipe channels, not yet started."""
    pipes, modes = [], host.input_data_config()
    for name, channel in host.channels().items():
        folder = host.channel_dir(name)
        if not (source := s3_source(channel)):
            mounted = channel["DataSource"]["FileSystemDataSource"]
            _mount(backends.file_systems.folder_of(mounted), folder, mounted["FileSystemAccessMode"])
        elif modes[name]["TrainingInputMode"] == "Pipe":
            share = partial(_share, host, channel, _examples(backends.objects, source))
            wrap = channel.get("RecordWrapperType") == "RecordIO"
            pipes.append(PipeFeeder(folder, share, compression=channel.get("CompressionType"), wrap=wrap))
        else:
            lay_out(_share(host, channel, _examples(backends.objects, source), 0), folder)
    if "CheckpointConfig" in host.job and host.checkpoint_dir:
        # A plain key prefix: without a final "/", `attempt-1` also matches `attempt-10`.
        backends.objects.fetch_prefix(host.job["CheckpointConfig"]["S3Uri"], host.checkpoint_dir)
    return pipes


def _mount(own: Path, folder: Path, access: str) -> None:
    """A folder cannot be made read-only for one process, so a job that may not write gets a copy."""
    if access == "rw":
        folder.symlink_to(own)
    else:
        shutil.copytree(own, folder, ignore_dangling_symlinks=True, copy_function=shutil.copyfile)


def _share(host: TrainingHost, channel: dict[str, Any], examples: list[Example], epoch: int) -> list[Stored]:
    """The objects that a host reads in an epoch. All hosts use one shuffle, so shards never overlap."""
    source, examples = s3_source(channel), list(examples)
    if "ShuffleConfig" in channel:
        random.Random(f"{channel['ShuffleConfig']['Seed']} {epoch}").shuffle(examples)
    if source.get("S3DataDistributionType") == "ShardedByS3Key":
        hosts = host_names(host.job, source.get("InstanceGroupNames"))
        examples = examples[hosts.index(host.name) :: len(hosts)]
    return [each for example in examples for each in example]


def _examples(objects: Objects, source: dict[str, Any]) -> list[Example]:
    if source["S3DataType"] != "AugmentedManifestFile":
        return [[each] for each in objects.named_by(source)]
    uri, names, examples = source["S3Uri"], source.get("AttributeNames", []), []
    if not names:
        raise StorageError(f"{uri} is an AugmentedManifestFile, which needs AttributeNames.")
    with objects.get(uri).open() as manifest:
        for number, line in enumerate(manifest, 1):
            try:
                if line.strip():
                    fields = json.loads(line)
                    examples.append([_attribute(objects, uri, name, fields[name]) for name in names])
            except (ValueError, KeyError, TypeError, AttributeError):
                raise StorageError(
                    f"Line {number} of {uri} is not a JSON object with {', '.join(names)}."
                ) from None
    return examples


def _attribute(objects: Objects, manifest: str, name: str, value: Any) -> Stored:
    if name.endswith("-ref"):
        return objects.get(value)
    text = value if isinstance(value, str) else json.dumps(value)
    return Stored(manifest, name, partial(io.BytesIO, text.encode()))
