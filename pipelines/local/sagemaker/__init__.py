"""The local SageMaker API. Jobs and endpoints run the user's scripts in local processes."""

import re
from collections.abc import Callable
from typing import Any

from werkzeug import wrappers

from pipelines.local.api import (
    Request,
    RoutedCall,
    body_of,
    invalid,
    json_reply,
    page,
    signed_for,
    target_of,
    unsupported,
    validate,
)
from pipelines.local.sagemaker import autoscaling
from pipelines.local.sagemaker.endpoints import Endpoints
from pipelines.local.sagemaker.fields import refuse_unsupported
from pipelines.local.sagemaker.jobs import Jobs
from pipelines.local.sagemaker.models import Models
from pipelines.local.sagemaker.processing import ProcessingJobs
from pipelines.local.sagemaker.records import Backends, Records
from pipelines.local.sagemaker.registry import Registry
from pipelines.local.sagemaker.transforms import Transforms
from pipelines.local.sagemaker.tuning import TuningJobs
from pipelines.specs.aws.shapes import service_model

__all__ = ["Backends", "SageMaker"]

_INVOKE = re.compile(r"/endpoints/([^/]+)/([\w-]+)")
_INVOCATIONS = {
    "invocations": "InvokeEndpoint",
    "async-invocations": "InvokeEndpointAsync",
    "invocations-response-stream": "InvokeEndpointWithResponseStream",
}


class SageMaker:
    def __init__(self, backends: Backends) -> None:
        models, registry = Models(backends), Registry(backends)
        self.jobs, self.endpoints = Jobs(backends), Endpoints(backends, models)
        self.transforms = Transforms(backends, models)
        self.processing = ProcessingJobs(backends)
        self._autoscaling = autoscaling.AutoScaling(self.endpoints)
        self.tuning = TuningJobs(backends, self.jobs)
        self._tagged = [
            self.tuning.records,
            self.processing.records,
            self.transforms.records,
            self.jobs.records,
            models.models,
            models.configs,
            self.endpoints.records,
            registry.groups,
        ]
        self._operations: dict[str, Callable[[Request], dict[str, Any]]] = {
            "CreateTrainingJob": self.jobs.create,
            "DescribeTrainingJob": self.jobs.describe,
            "StopTrainingJob": self.jobs.stop,
            "UpdateTrainingJob": self.jobs.warm_pools.update,
            "ListTrainingJobs": self.jobs.records.listing,
            "CreateTransformJob": self.transforms.create,
            "DescribeTransformJob": self.transforms.records.describe,
            "StopTransformJob": self.transforms.stop,
            "ListTransformJobs": self.transforms.records.listing,
            "CreateProcessingJob": self.processing.create,
            "DescribeProcessingJob": self.processing.records.describe,
            "StopProcessingJob": self.processing.stop,
            "ListProcessingJobs": self.processing.records.listing,
            "CreateModel": models.create_model,
            "DescribeModel": models.models.describe,
            "DeleteModel": models.models.delete,
            "ListModels": models.models.listing,
            "CreateEndpointConfig": models.create_config,
            "DescribeEndpointConfig": models.configs.describe,
            "DeleteEndpointConfig": models.configs.delete,
            "ListEndpointConfigs": models.configs.listing,
            "CreateEndpoint": self.endpoints.create,
            "UpdateEndpoint": self.endpoints.update,
            "UpdateEndpointWeightsAndCapacities": self.endpoints.scale,
            "DescribeEndpoint": self.endpoints.records.describe,
            "DeleteEndpoint": self.endpoints.delete,
            "ListEndpoints": self.endpoints.records.listing,
            "AddTags": self._add_tags,
            "ListTags": self._list_tags,
            **self.tuning.operations,
            **registry.operations,
        }

    def route(self, request: wrappers.Request) -> RoutedCall | None:
        service, operation = target_of(request)
        if service == "SageMaker":
            return operation, lambda: json_reply(self.call(operation, body_of(request)))
        if service == autoscaling.SERVICE:
            return operation, lambda: json_reply(self._autoscaling.call(operation, body_of(request)))
        if signed_for(request, "sagemaker") and (endpoint := _INVOKE.fullmatch(request.path)):
            operation = _INVOCATIONS.get(endpoint[2], endpoint[2])
            return operation, lambda: self._invoke(operation, endpoint[1], request)
        return None

    def call(self, operation: str, request: Request) -> dict[str, Any]:
        if operation not in self._operations:
            raise unsupported(f"SageMaker's {operation}")
        validate("sagemaker", operation, request)
        refuse_unsupported("sagemaker", operation, request)
        self.endpoints.catch_up()
        return self._operations[operation](request)

    def close(self) -> None:
        self.tuning.close()
        self.jobs.close()
        self.processing.close()
        self.transforms.close()
        self.endpoints.close()

    def _invoke(self, operation: str, endpoint: str, request: wrappers.Request) -> wrappers.Response:
        if operation not in ("InvokeEndpoint", "InvokeEndpointAsync"):
            raise unsupported(f"SageMaker's {operation}")
        members = service_model("sagemaker-runtime").operation_model(operation).input_shape.members
        fields = {
            name: request.headers.get(each.serialization.get("name", "")) for name, each in members.items()
        }
        refuse_unsupported("sagemaker-runtime", operation, fields)
        return self.endpoints.invoke(endpoint, request, is_async=operation == "InvokeEndpointAsync")

    def _list_tags(self, request: Request) -> dict[str, Any]:
        records, name = self._owner_of(request["ResourceArn"])
        return page(records.tags(name), "Tags", "NextToken", request, request.get("MaxResults", 100))

    def _add_tags(self, request: Request) -> dict[str, Any]:
        records, name = self._owner_of(request["ResourceArn"])
        records.add_tags(name, request["Tags"])
        return {"Tags": request["Tags"]}

    def _owner_of(self, arn: str) -> tuple[Records, str]:
        resource_type, _, name = arn.rpartition(":")[2].partition("/")
        for records in self._tagged:
            if records.kind.arn_type == resource_type:
                return records, name
        raise invalid(f"Invalid resource ARN: {arn}")
