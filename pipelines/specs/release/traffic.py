"""The options of an endpoint: its kind, autoscaling, data capture, and how traffic moves to a new model."""

import re
from dataclasses import dataclass
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import derive, is_deferred
from pipelines.specs.values import check_whole


@dataclass(frozen=True)
class Serverless:
    memory_mb: int = 2048
    max_concurrency: int = 5
    provisioned_concurrency: int | None = None

    def __post_init__(self) -> None:
        if self.memory_mb not in range(1024, 6145, 1024):
            raise InvalidTemplate(
                f"Serverless: memory_mb is {self.memory_mb!r}. Give 1024, 2048, ... or 6144."
            )
        check_whole("Serverless: max_concurrency", self.max_concurrency, 1, 200)
        if self.provisioned_concurrency is not None:
            check_whole(
                "Serverless: provisioned_concurrency", self.provisioned_concurrency, 1, self.max_concurrency
            )

    def to_dict(self) -> dict[str, Any]:
        config = {"MemorySizeInMB": self.memory_mb, "MaxConcurrency": self.max_concurrency}
        return config | (
            {"ProvisionedConcurrency": self.provisioned_concurrency} if self.provisioned_concurrency else {}
        )


@dataclass(frozen=True)
class Async:
    """Requests and replies are files in S3, and wait in a queue. One may take an hour, and have 1 GB.

    Args:
        output: The S3 prefix for replies. By default one beside the pipeline's models.
        input: An S3 prefix from which the endpoint may read requests, as it may from below `output`.
    """

    output: str | None = None
    input: str | None = None

    def __post_init__(self) -> None:
        for name in ("output", "input"):
            uri = getattr(self, name)
            if not (
                uri is None or is_deferred(uri) or (isinstance(uri, str) and re.match(r"s3://[^/\s]+", uri))
            ):
                raise InvalidTemplate(
                    f"Async: {name} is {uri!r}. Give an S3 prefix, such as s3://lake/replies/."
                )

    def folder(self, jobs_output: str) -> str:
        """For replies. It ends in a slash."""
        if self.output:
            return derive(lambda uri: f"{uri.rstrip('/')}/", self.output)
        return derive(lambda uri: f"{uri.rstrip('/')}/async/", jobs_output)


@dataclass(frozen=True)
class DataCapture:
    """Saves `percent` of requests and replies under `s3_uri`, by default beside the pipeline's models."""

    percent: int = 100
    s3_uri: str | None = None

    def __post_init__(self) -> None:
        check_whole("DataCapture: percent", self.percent, 1, 100)


@dataclass(frozen=True)
class Canary:
    """Moves `percent` of the capacity first, and the rest after `wait` seconds."""

    percent: int = 10
    wait: int = 300

    def __post_init__(self) -> None:
        check_whole("Canary: percent", self.percent, 1, 50)
        check_whole("Canary: wait", self.wait, 0, 3600)

    @property
    def total_wait(self) -> int:
        return 2 * self.wait

    def to_dict(self) -> dict[str, Any]:
        size = {"Type": "CAPACITY_PERCENT", "Value": self.percent}
        return {"Type": "CANARY", "CanarySize": size, "WaitIntervalInSeconds": self.wait}


@dataclass(frozen=True)
class Linear:
    """Moves `percent` of the capacity every `wait` seconds."""

    percent: int = 25
    wait: int = 300

    def __post_init__(self) -> None:
        check_whole("Linear: percent", self.percent, 10, 50)
        check_whole("Linear: wait", self.wait, 0, 3600)

    @property
    def total_wait(self) -> int:
        return -(-100 // self.percent) * self.wait

    def to_dict(self) -> dict[str, Any]:
        size = {"Type": "CAPACITY_PERCENT", "Value": self.percent}
        return {"Type": "LINEAR", "LinearStepSize": size, "WaitIntervalInSeconds": self.wait}


@dataclass(frozen=True)
class Autoscaling:
    """Keeps from `minimum` to `maximum` instances, so that each has about `invocations_per_instance`.

    Those are requests a minute, by default 1,000. With `Async` they are requests in the queue, by default 5, and the
    `minimum` may be 0.
    """

    minimum: int
    maximum: int
    invocations_per_instance: int | None = None

    def __post_init__(self) -> None:
        check_whole("Autoscaling: minimum", self.minimum, 0, 1000)
        check_whole("Autoscaling: maximum", self.maximum, max(self.minimum, 1), 1000)
        if self.invocations_per_instance is not None:
            check_whole("Autoscaling: invocations_per_instance", self.invocations_per_instance, 1, 10**7)
