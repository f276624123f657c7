"""The API of endpoints. An update is blue/green: the old model serves until the new one answers pings."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from http.client import HTTPException
from typing import Any

from werkzeug.wrappers import Request as HttpRequest
from werkzeug.wrappers import Response

from pipelines.constants import MAX_REQUEST_BYTES
from pipelines.local.api import ACCOUNT, ApiError, Request, invalid, unsupported
from pipelines.local.clock import Work
from pipelines.local.container.model_server import PASSED_ON
from pipelines.local.faults.endpoints import AlarmFires, EndpointFails, EndpointQuota
from pipelines.local.sagemaker.async_requests import AsyncRequests
from pipelines.local.sagemaker.capture import capture
from pipelines.local.sagemaker.instance import EndpointInstance, StartupFailed
from pipelines.local.sagemaker.models import Models, containers_of
from pipelines.local.sagemaker.records import Backends, Records, RecordType
from pipelines.resource_kinds import ENDPOINT

_ENDPOINT = RecordType(
    ENDPOINT,
    "Endpoints",
    missing='Could not find endpoint "{arn}".',
    exists='Cannot create already existing endpoint "{arn}".',
)
_BUSY = ("Creating", "Updating", "Deleting")
_TARGET_VARIANT = "X-Amzn-SageMaker-Target-Variant"


class Endpoints:
    def __init__(self, backends: Backends, models: Models) -> None:
        self._backends, self._models = backends, models
        self.records = Records(backends, _ENDPOINT)
        self._serving: dict[str, EndpointInstance] = {}
        self._changes: list[threading.Thread] = []
        self._restart_lock = threading.Lock()
        self._closing = threading.Event()
        self._queue = AsyncRequests(backends, self.records, self._answer_queued)
        self._gone_at: dict[str, float] = {}
        self._pending: dict[str, dict[str, Any]] = {}
        # Kept apart from the configs, because an endpoint's config may be deleted before the endpoint is.
        self._instance_types: dict[str, str | None] = {}
        for endpoint in self.records.all():
            if endpoint["EndpointStatus"] == "Deleting":
                self.records.delete(endpoint)
            elif endpoint["EndpointStatus"] in _BUSY:
                self._fail_change(endpoint["EndpointName"], "The local cloud was killed during the change.")
            with suppress(ApiError):
                config = models.configs.get(endpoint["EndpointConfigName"])
                self._instance_types[endpoint["EndpointName"]] = config["ProductionVariants"][0].get(
                    "InstanceType"
                )

    def create(self, request: Request) -> dict[str, Any]:
        name = request["EndpointName"]
        with self.records.lock:
            self.records.check_free(name)
            instance = self._instance(name, request["EndpointConfigName"])
            self._check_quota(instance.variant)
            reply = self.records.create(
                request, EndpointStatus="Creating", LastModifiedTime=self._backends.clock.now()
            )
            self._begin_change(name, request["EndpointConfigName"], instance, {})
        return reply

    def update(self, request: Request) -> dict[str, Any]:
        config = request["EndpointConfigName"]
        with self.records.lock:
            endpoint = self._require_idle(request)
            name, arn = endpoint["EndpointName"], endpoint["EndpointArn"]
            if endpoint["EndpointStatus"] == "Failed":
                raise invalid(f'Cannot update failed endpoint "{arn}".')
            if config == endpoint["EndpointConfigName"]:
                raise invalid(
                    f'Cannot update endpoint "{arn}" with the currently in use endpoint configuration.'
                )
            self._models.configs.get(endpoint["EndpointConfigName"])  # AWS needs the old config too.
            instance = self._instance(name, config)
            self._check_update(endpoint, request, instance)
            self._check_quota(instance.variant)
            self.records.update(
                name, EndpointStatus="Updating", PendingDeploymentSummary={"EndpointConfigName": config}
            )
            self._begin_change(name, config, instance, request.get("DeploymentConfig", {}))
        return {"EndpointArn": arn}

    def scale(self, request: Request) -> dict[str, Any]:
        """UpdateEndpointWeightsAndCapacities. It records the count, but one process still serves all requests."""
        with self.records.lock:
            endpoint = self._require_idle(request)
            variants = {each["VariantName"]: each for each in endpoint.get("ProductionVariants", ())}
            for wanted in request["DesiredWeightsAndCapacities"]:
                if wanted["VariantName"] not in variants:
                    raise invalid(f'The variant name(s) "{wanted["VariantName"]}" is/are not present.')
                if (count := wanted.get("DesiredInstanceCount")) is not None:
                    if count == 0 and "AsyncInferenceConfig" not in endpoint:
                        raise invalid("Only an asynchronous endpoint may have no instance.")
                    variants[wanted["VariantName"]] |= {
                        "CurrentInstanceCount": count,
                        "DesiredInstanceCount": count,
                    }
            self.records.update(endpoint["EndpointName"], ProductionVariants=list(variants.values()))
            self._queue.catch_up()
        return {"EndpointArn": endpoint["EndpointArn"]}

    def delete(self, request: Request) -> dict[str, Any]:
        with self.records.lock:
            if self.records.describe(request)["EndpointStatus"] == "Deleting":
                return {}
            name = self._require_idle(request)["EndpointName"]
            instance = self._serving.pop(name, None)
            if quota := self._backends.faults.find(EndpointQuota):
                self.records.update(name, EndpointStatus="Deleting")
                self._gone_at[name] = self._backends.clock.now() + quota.deleting_seconds
            else:
                self.records.delete(request)
        if instance:
            instance.stop()
        return {}

    def catch_up(self) -> None:
        """Remove the endpoints that have been `Deleting` for long enough, and see to the asynchronous ones."""
        with self.records.lock:
            self._queue.catch_up()
            for name, moment in list(self._gone_at.items()):
                if moment <= self._backends.clock.now():
                    self.records.delete({"EndpointName": name})
                    del self._gone_at[name]

    def invoke(self, name: str, request: HttpRequest, *, is_async: bool) -> Response:
        body, endpoint = request.get_data(), self._invokable(name)
        if is_async != ("AsyncInferenceConfig" in endpoint):
            raise ApiError("ValidationError", f"Endpoint {name} does not support this inference type.")
        if is_async:
            return self._queue.add(endpoint, request)
        if len(body) > MAX_REQUEST_BYTES:
            raise ApiError(
                "ValidationError", f"The body must have length less than or equal to {MAX_REQUEST_BYTES}."
            )
        headers = {key: request.headers[key] for key in PASSED_ON if key in request.headers}
        with ExitStack() as stack:
            instance = self._running_instance(name, stack)
            if (wanted := request.headers.get(_TARGET_VARIANT)) not in (None, instance.variant_name):
                raise ApiError("ValidationError", f"Variant {wanted} not found for Request.")
            content_type, reply = _answer(instance, body, headers)
        halves = {"Input": (headers.get("Content-Type", ""), body), "Output": (content_type, reply)}
        inference_id = request.headers.get("X-Amzn-SageMaker-Inference-Id")
        capture(self._backends, instance.capture, f"{name}/{instance.variant_name}", halves, inference_id)
        return Response(
            reply,
            content_type=content_type,
            headers={"x-Amzn-Invoked-Production-Variant": instance.variant_name},
        )

    def instance_type(self, name: str) -> str | None:
        return self._instance_types.get(name)

    def close(self) -> None:
        self._closing.set()
        for change in self._changes:
            change.join()
        with self._restart_lock:
            for instance in list(self._serving.values()):  # A run may still be deleting one.
                instance.stop()
        self._queue.close()

    def _answer_queued(self, name: str, body: bytes, headers: dict[str, str], seconds: float) -> bytes:
        with ExitStack() as stack:
            return _answer(self._running_instance(name, stack), body, headers, seconds)[1]

    def _running_instance(self, name: str, stack: ExitStack) -> EndpointInstance:
        """The endpoint's instance. It is restarted if it has died, or if the cloud has been reopened."""
        while True:
            if self._closing.is_set():
                raise ApiError("ServiceUnavailable", "The local cloud is closing.", 503)
            with self.records.lock:
                endpoint = self._invokable(name)
                if (instance := self._serving.get(name)) and instance.is_alive():
                    stack.enter_context(instance.in_use())
                    return instance
            with self._restart_lock:
                if self._serving.get(name) is instance:
                    self._restart(name, endpoint["EndpointConfigName"], instance)

    def _restart(self, name: str, config: str, dead: EndpointInstance | None) -> None:
        fresh = self._instance(name, config)
        try:
            fresh.start(self._closing.is_set)
        except StartupFailed as error:
            raise ApiError("ModelError", str(error), 424) from None
        with self.records.lock:
            # An update may have ended meanwhile, and its model wins.
            is_wanted = self._serving.get(name) is dead and not self._closing.is_set()
            if is_wanted:
                self._serving[name] = fresh
        if unwanted := dead if is_wanted else fresh:
            unwanted.stop()

    def _invokable(self, name: str) -> dict[str, Any]:
        for endpoint in self.records.all():
            if endpoint["EndpointName"] == name and endpoint["EndpointStatus"] in ("InService", "Updating"):
                return endpoint
        raise ApiError("ValidationError", f"Endpoint {name} of account {ACCOUNT} not found.")

    def _require_idle(self, request: Request) -> dict[str, Any]:
        endpoint = self.records.describe(request)
        if endpoint["EndpointStatus"] in _BUSY:
            raise invalid(f'Cannot update in-progress endpoint "{endpoint["EndpointArn"]}".')
        return endpoint

    def _check_quota(self, variant: dict[str, Any]) -> None:
        if not (instance_type := variant.get("InstanceType")):  # Serverless
            return
        in_use = sum(count for kind, count in self._instances_in_use() if kind == instance_type)
        wanted = variant.get("InitialInstanceCount", 1)
        if quota := self._backends.faults.take(
            EndpointQuota, lambda fault: in_use + wanted > fault.instances
        ):
            raise quota.error(instance_type, in_use, wanted)

    def _instances_in_use(self) -> Iterator[tuple[str | None, int]]:
        """The type and the count of each fleet. An endpoint that is being updated has two."""
        for endpoint in self.records.all():
            name = endpoint["EndpointName"]
            for variant in endpoint.get("ProductionVariants", ()):
                yield self._instance_types.get(name), variant.get("CurrentInstanceCount", 0)
            if endpoint["EndpointStatus"] in ("Creating", "Updating"):
                yield (
                    self._pending[name].get("InstanceType"),
                    self._pending[name].get("InitialInstanceCount", 0),
                )

    def _check_update(self, endpoint: dict[str, Any], request: Request, new: EndpointInstance) -> None:
        """Refuse an update that AWS would refuse, and apply `RetainAllVariantProperties` to the new variant."""
        (old,), variant = endpoint["ProductionVariants"], new.variant
        if "ServerlessConfig" in variant and "CurrentServerlessConfig" not in old:
            raise invalid("Cannot update an instance-based endpoint to a serverless one.")
        if ("AsyncInferenceConfig" in endpoint) != bool(self._async_config(request["EndpointConfigName"])):
            raise invalid("An update cannot add AsyncInferenceConfig to an endpoint, or remove it.")
        if "ScalableTarget" in endpoint and variant.get("InstanceType") != self.instance_type(
            endpoint["EndpointName"]
        ):
            raise invalid(
                f'The variant name(s) "{old["VariantName"]}" must be deregistered as scalable targets with '
                "Application Auto Scaling before they can be removed or have their instance type updated."
            )
        if not request.get("RetainAllVariantProperties"):
            return
        if old["VariantName"] != variant["VariantName"]:
            raise invalid("RetainAllVariantProperties needs the new config to have the same variants.")
        excluded = [
            each["VariantPropertyType"] for each in request.get("ExcludeRetainedVariantProperties", ())
        ]
        capture = self._models.configs.get(endpoint["EndpointConfigName"]).get("DataCaptureConfig", {})
        if "DataCaptureConfig" not in excluded and capture != new.capture:
            raise unsupported("retaining a DataCaptureConfig. Name it in ExcludeRetainedVariantProperties")
        if "DesiredInstanceCount" in old and "DesiredInstanceCount" not in excluded:
            variant["InitialInstanceCount"] = old["DesiredInstanceCount"]

    def _instance(self, name: str, config: str) -> EndpointInstance:
        described = self._models.configs.get(config)
        variant, *others = described["ProductionVariants"]
        if others:
            raise unsupported("an endpoint with several variants")
        model = self._models.models.get(variant["ModelName"])
        if (asynchronous := described.get("AsyncInferenceConfig")) and len(containers_of(model)) > 1:
            raise invalid("An asynchronous endpoint cannot run several containers.")
        if asynchronous and "S3OutputPath" not in asynchronous["OutputConfig"]:
            raise unsupported("an asynchronous endpoint with no S3OutputPath")
        return EndpointInstance(self._backends, name, variant, model, described.get("DataCaptureConfig", {}))

    def _async_config(self, config: str) -> dict[str, Any] | None:
        return self._models.configs.get(config).get("AsyncInferenceConfig")

    def _begin_change(self, name: str, config: str, instance: EndpointInstance, deployment: Request) -> None:
        faults, alarms = (
            self._backends.faults,
            deployment.get("AutoRollbackConfiguration", {}).get("Alarms", ()),
        )
        injected_failure = None
        if fails := faults.take(EndpointFails, lambda fault: fault.endpoint_name in (None, name)):
            injected_failure = fails.reason
        elif alarm := faults.take(AlarmFires, lambda fault: {"AlarmName": fault.alarm_name} in alarms):
            injected_failure = (
                "One or more configured alarm for automatic rollback deployment is in ALARM state: "
            )
            injected_failure += f"[{alarm.alarm_name}]."
        self._pending[name], asynchronous = instance.variant, self._async_config(config)
        work = self._backends.clock.begin(is_job=False)
        change = threading.Thread(
            target=self._change,
            args=(name, config, asynchronous, instance, work, injected_failure),
            daemon=True,
        )
        self._changes = [*filter(threading.Thread.is_alive, self._changes), change]
        change.start()

    def _change(
        self,
        name: str,
        config: str,
        asynchronous: Request | None,
        instance: EndpointInstance,
        work: Work,
        injected_failure: str | None,
    ) -> None:
        old = None
        try:
            if injected_failure:
                raise StartupFailed(injected_failure)
            instance.start(self._closing.is_set)
            count, serverless = (
                instance.variant.get(key) for key in ("InitialInstanceCount", "ServerlessConfig")
            )
            capacity = {"CurrentInstanceCount": count, "DesiredInstanceCount": count}
            variant = {"VariantName": instance.variant_name} | (
                {"CurrentServerlessConfig": serverless} if serverless else capacity
            )
            with self.records.lock:
                old, self._serving[name] = self._serving.get(name), instance
                self._instance_types[name] = instance.variant.get("InstanceType")
                self.records.update(
                    name,
                    EndpointStatus="InService",
                    EndpointConfigName=config,
                    ProductionVariants=[variant],
                    AsyncInferenceConfig=asynchronous,
                    PendingDeploymentSummary=None,
                    FailureReason=None,
                )
        except Exception as error:  # Otherwise the endpoint would stay in progress, and its run would hang.
            self._fail_change(name, str(error))
        finally:
            self._backends.clock.end(work)
        if old:
            old.stop(drain=not self._closing.is_set())

    def _fail_change(self, name: str, reason: str) -> None:
        """A failed create ends `Failed`. A failed update ends `InService`, on the old config."""
        status = "Failed" if self.records.get(name)["EndpointStatus"] == "Creating" else "InService"
        self.records.update(
            name, EndpointStatus=status, FailureReason=reason[:1024], PendingDeploymentSummary=None
        )


def _answer(
    instance: EndpointInstance, body: bytes, headers: dict[str, str], seconds: float | None = None
) -> tuple[str, bytes]:
    """The content type and the body of the model's reply."""
    try:
        status, content_type, reply = instance.request("POST", "/invocations", body, headers, seconds)
    except (OSError, HTTPException) as error:
        status, content_type, reply = 0, "", f"The model did not answer: {error}".encode()
    if status != 200:
        text, side = reply.decode(errors="replace")[:2048], "client" if 400 <= status < 500 else "server"
        message = f'Received {side} error ({status}) from primary with message "{text}".'
        raise ApiError("ModelError", message, 424, OriginalStatusCode=status, OriginalMessage=text)
    return content_type, reply
