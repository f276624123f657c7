"""The instance behind an endpoint: one served model, and a count of the requests in flight."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pipelines.constants import ENDPOINT_LOGS
from pipelines.local.sagemaker.records import Backends
from pipelines.local.sagemaker.served_model import Reply, ServedModel, StartupFailed, Unhealthy

__all__ = ["EndpointInstance", "StartupFailed"]

_STARTUP_SECONDS = 480
_REPLY_SECONDS = 60


class EndpointInstance:
    def __init__(
        self,
        backends: Backends,
        endpoint: str,
        variant: dict[str, Any],
        model: dict[str, Any],
        capture: dict[str, Any],
    ) -> None:
        self.variant, self.capture = variant, capture
        self.variant_name: str = variant["VariantName"]
        instance_id = f"i-{secrets.token_hex(8)}"
        folder, stream = (
            backends.root / "work" / "endpoints" / instance_id,
            f"{self.variant_name}/{instance_id}",
        )
        self._served = ServedModel(backends, model, folder, ENDPOINT_LOGS + endpoint, stream)
        self._calls = 0
        self._idle = threading.Condition()

    def start(self, cancelled: Callable[[], bool]) -> None:
        """Return once the model answers pings."""
        seconds = self.variant.get("ContainerStartupHealthCheckTimeoutInSeconds", _STARTUP_SECONDS)
        try:
            self._served.start(seconds, cancelled)
        except Unhealthy:
            raise StartupFailed(
                f"The primary container for production variant {self.variant_name} did not pass the "
                "ping health check. Please check CloudWatch logs for this endpoint."
            ) from None

    def is_alive(self) -> bool:
        return self._served.is_alive()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Marks a request in flight. `stop(drain=True)` waits for it."""
        with self._idle:
            self._calls += 1
        try:
            yield
        finally:
            with self._idle:
                self._calls -= 1
                self._idle.notify_all()

    def request(
        self, method: str, path: str, body: bytes, headers: dict[str, str], seconds: float | None = None
    ) -> Reply:
        return self._served.request(method, path, body, headers, seconds or _REPLY_SECONDS)

    def stop(self, *, drain: bool = False) -> None:
        with self._idle:
            self._idle.wait_for(lambda: not self._calls, _REPLY_SECONDS if drain else 0)
        self._served.stop()
