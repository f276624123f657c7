"""Faults of an endpoint's creation or update."""

from dataclasses import KW_ONLY, dataclass

from pipelines.local.api import ApiError
from pipelines.local.faults.calls import limit_exceeded
from pipelines.local.faults.fault import Fault


@dataclass(eq=False)
class EndpointFails(Fault):
    """The next change of an endpoint, or of the one called `endpoint_name`, fails for `reason`."""

    reason: str = (
        "Unable to provision requested ML compute capacity due to InsufficientInstanceCapacity error."
    )
    endpoint_name: str | None = None


@dataclass(eq=False)
class AlarmFires(Fault):
    """The alarm goes off during the next update that lists it for rollback."""

    alarm_name: str


@dataclass(eq=False)
class EndpointQuota(Fault):
    """Endpoints may use `instances` instances of each type in all. This lasts until the cloud is healed.

    An update needs its old and its new instances at once. A deleted endpoint stays `Deleting` for
    `deleting_seconds`, which take no real time, and its instances count until it is gone.
    """

    instances: int
    deleting_seconds: float = 120
    _: KW_ONLY
    times: int | None = None

    def error(self, instance_type: str, in_use: int, wanted: int) -> ApiError:
        return limit_exceeded(f"{instance_type} for endpoint usage", self.instances, in_use, wanted)
