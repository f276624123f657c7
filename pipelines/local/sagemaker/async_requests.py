"""The queue of asynchronous endpoints. A request waits while its endpoint has no instance, and ends as a file in S3."""

import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from werkzeug.wrappers import Request as HttpRequest
from werkzeug.wrappers import Response

from pipelines.local.api import ApiError, json_reply
from pipelines.local.aws.s3 import StorageError
from pipelines.local.clock import Work
from pipelines.local.sagemaker.records import Backends, Records

_HEADER = "X-Amzn-SageMaker-"
_IDLE_SECONDS = 900
"""As long as target tracking takes to scale in."""

_Ask = Callable[[str, bytes, dict[str, str], float], bytes]
"""Takes an endpoint's name, a body, its headers and a time limit. Raises `ApiError`."""


@dataclass(frozen=True, eq=False)
class _Queued:
    endpoint: str
    source: str | bytes
    headers: dict[str, str]
    seconds: int
    expires: float
    output: str
    failure: str | None


class AsyncRequests:
    def __init__(self, backends: Backends, endpoints: Records, ask: _Ask) -> None:
        self._backends, self._endpoints, self._ask = backends, endpoints, ask
        self._waiting: list[_Queued] = []
        self._running: set[_Queued] = set()
        self._last_used: dict[str, float] = {}
        self._workers = ThreadPoolExecutor(4)

    def add(self, endpoint: Mapping[str, Any], request: HttpRequest) -> Response:
        def given(name: str, default: Any = None) -> Any:
            return request.headers.get(_HEADER + name, default)

        uri, body, name = given("InputLocation"), request.get_data(), uuid.uuid4()
        if bool(uri) == bool(body):
            raise ApiError("ValidationError", "Provide exactly one of Body and InputLocation.")
        config = endpoint["AsyncInferenceConfig"]["OutputConfig"]
        headers = {
            "Content-Type": given("Content-Type"),
            "Accept": given("Accept"),
            f"{_HEADER}Custom-Attributes": given("Custom-Attributes"),
        }
        queued = _Queued(
            endpoint["EndpointName"],
            uri or body,
            {key: value for key, value in headers.items() if value},
            int(given("InvocationTimeoutSeconds", 900)),
            self._backends.clock.now() + int(given("RequestTTLSeconds", 21_600)),
            f"{config['S3OutputPath'].rstrip('/')}/{name}.out",
            config.get("S3FailurePath") and f"{config['S3FailurePath'].rstrip('/')}/{name}-error.out",
        )
        with self._endpoints.lock:
            self._waiting.append(queued)
            self.catch_up()
        response = json_reply({"InferenceId": given("Inference-Id", str(name))}, 202)
        response.headers[f"{_HEADER}OutputLocation"] = queued.output
        if queued.failure:
            response.headers[f"{_HEADER}FailureLocation"] = queued.failure
        return response

    def catch_up(self) -> None:
        """Does what AWS would have done by now: scales to and from zero, starts requests, and lets them expire."""
        clock = self._backends.clock
        with self._endpoints.lock:
            counts = {
                each["EndpointName"]: self._scale(each)
                for each in self._endpoints.all()
                if "AsyncInferenceConfig" in each and "ProductionVariants" in each
            }
            for each in list(self._waiting):
                if clock.now() > each.expires or each.endpoint not in counts:
                    self._fail(each, "The request expired in the queue.")
                elif counts[each.endpoint]:
                    self._running.add(each)
                    self._workers.submit(self._serve, each, clock.begin(is_job=False))
                else:
                    continue
                self._waiting.remove(each)

    def close(self) -> None:
        """The endpoints' instances have been stopped, so no request takes long."""
        self._workers.shutdown()
        for each in self._waiting:
            self._fail(each, "The local cloud was closed while the request was in the queue.")

    def _scale(self, endpoint: Mapping[str, Any]) -> int:
        """Gives the number of instances. Target tracking can remove the last one, and only a step policy adds it."""
        name, (variant,) = endpoint["EndpointName"], endpoint["ProductionVariants"]
        target, count = endpoint.get("ScalableTarget", {}), variant["DesiredInstanceCount"]
        policies = {each.get("PolicyType") for each in target.get("Policies", {}).values()}
        last_used = max(self._last_used.get(name, 0), endpoint["LastModifiedTime"])
        is_idle = self._backends.clock.now() > last_used + _IDLE_SECONDS and not _any_for(name, self._running)
        if is_idle and target.get("MinCapacity") == 0 and "TargetTrackingScaling" in policies:
            count = 0
        if not count and "StepScaling" in policies and _any_for(name, self._waiting):
            count = 1
        if endpoint["EndpointStatus"] == "InService" and count != variant["DesiredInstanceCount"]:
            counts = {"CurrentInstanceCount": count, "DesiredInstanceCount": count}
            self._endpoints.update(name, ProductionVariants=[variant | counts])
        return int(count)

    def _serve(self, queued: _Queued, work: Work) -> None:
        try:
            reply = self._ask(queued.endpoint, self._body(queued.source), queued.headers, queued.seconds)
            self._write(queued.output, reply)
        except (ApiError, StorageError, OSError) as error:
            self._fail(queued, str(error))
        finally:
            with self._endpoints.lock:
                self._running.discard(queued)
                self._last_used[queued.endpoint] = self._backends.clock.now()
            self._backends.clock.end(work)

    def _body(self, source: str | bytes) -> bytes:
        if isinstance(source, bytes):
            return source
        with self._backends.objects.get(source).open() as file:
            return file.read()

    def _fail(self, queued: _Queued, reason: str) -> None:
        if queued.failure:
            with suppress(StorageError, OSError):
                self._write(queued.failure, reason.encode())

    def _write(self, uri: str, body: bytes) -> None:
        with self._backends.objects.writing(uri) as path:
            path.write_bytes(body)


def _any_for(endpoint: str, requests: Any) -> bool:
    return any(each.endpoint == endpoint for each in requests)
