"""The options of an endpoint: serverless hardware, autoscaling, data capture, and how traffic moves to a new model."""

from dataclasses import dataclass
from typing import Any

from pipelines.errors import InvalidTemplate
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
    """Keeps from `minimum` to `maximum` instances, so that each gets about `invocations_per_instance` a minute."""

    minimum: int
    maximum: int
    invocations_per_instance: int = 1000

    def __post_init__(self) -> None:
        check_whole("Autoscaling: minimum", self.minimum, 1, 1000)
        check_whole("Autoscaling: maximum", self.maximum, self.minimum, 1000)
        check_whole("Autoscaling: invocations_per_instance", self.invocations_per_instance, 1, 10**7)
