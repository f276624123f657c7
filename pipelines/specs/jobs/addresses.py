"""Where a training job finds its data and its code."""

from pipelines.specs.jobs.channels import known_prefixes, s3_source
from pipelines.specs.jobs.references import Reference, restored
from pipelines.specs.jobs.training_job import TrainingJob


def addresses_of(job: TrainingJob) -> dict[str, str]:
    """Of its channels in S3, by name."""
    sources = {each["ChannelName"]: s3_source(each) for each in job.request.get("InputDataConfig", ())}
    return {name: restored(source["S3Uri"]) for name, source in sources.items() if source}


def data_channels(job: TrainingJob) -> dict[str, str]:
    """Those that hold no code or model."""
    return {name: uri for name, uri in addresses_of(job).items() if name not in job.traits.protected_channels}


def replaceable_channels(job: TrainingJob) -> dict[str, str]:
    """Those that hold plain data."""
    return {name: uri for name, uri in data_channels(job).items() if not isinstance(uri, Reference)}


def code_of(job: TrainingJob) -> list[str]:
    """The address of its code, unless that is in its image."""
    return [job.code_uri] if job.code_uri and not job.code_uri.startswith("/") else []


def known_data(job: TrainingJob) -> list[str]:
    """The addresses of its channels, but for what only a run knows."""
    return [each for uri in addresses_of(job).values() for each in known_prefixes(uri)]


def known_addresses(job: TrainingJob) -> list[str]:
    return [*code_of(job), *known_data(job)]
