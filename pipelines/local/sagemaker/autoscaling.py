"""Application Auto Scaling for endpoints. It keeps targets and policies, and refuses as AWS does.

Only `async_requests.py` scales: to zero instances, and back to one.
"""

import re
from collections.abc import Callable
from typing import Any

from pipelines.local.api import ACCOUNT, ApiError, Request, invalid, page, unsupported, validate
from pipelines.local.sagemaker.endpoints import Endpoints
from pipelines.local.sagemaker.fields import refuse_unsupported

SERVICE = "AnyScaleFrontendService"
_IDS = ("ServiceNamespace", "ResourceId", "ScalableDimension")


class AutoScaling:
    """A target is kept in its endpoint's record, and so goes with the endpoint."""

    def __init__(self, endpoints: Endpoints) -> None:
        self._endpoints, self._records = endpoints, endpoints.records
        self._operations: dict[str, Callable[[Request], dict[str, Any]]] = {
            "RegisterScalableTarget": self._register,
            "DeregisterScalableTarget": self._deregister,
            "PutScalingPolicy": self._put_policy,
            "DescribeScalableTargets": lambda sent: _page(
                self._targets(sent.get("ResourceIds")), "ScalableTargets", sent
            ),
            "DescribeScalingPolicies": self._policies,
        }

    def call(self, operation: str, request: Request) -> dict[str, Any]:
        if operation not in self._operations or request.get("ServiceNamespace") != "sagemaker":
            raise unsupported(f"Auto Scaling's {operation} for {request.get('ServiceNamespace')}")
        validate("application-autoscaling", operation, request)
        refuse_unsupported("application-autoscaling", operation, request)
        with self._records.lock:
            return self._operations[operation](request)

    def _register(self, request: Request) -> dict[str, Any]:
        endpoint = self._endpoint(request)
        name, (variant,) = endpoint["EndpointName"], endpoint.get("ProductionVariants") or [{}]
        if endpoint["EndpointStatus"] != "InService":
            raise invalid(
                f"The status of the endpoint should be InService, and is {endpoint['EndpointStatus']}."
            )
        if not request["ResourceId"].endswith(f"/variant/{variant['VariantName']}"):
            raise invalid(f"Endpoint {name} has no such variant.")
        if not (kind := self._endpoints.instance_type(name)) or kind.startswith(("ml.t2", "ml.t3")):
            raise invalid(
                "You cannot register a variant with a burstable instance type, or a serverless one."
            )
        given = {
            key: request[key]
            for key in (*_IDS, "MinCapacity", "MaxCapacity", "SuspendedState")
            if key in request
        }
        role = f"arn:aws:iam::{ACCOUNT}:role/AWSServiceRoleForApplicationAutoScaling_SageMakerEndpoint"
        new = {"RoleARN": role, "CreationTime": endpoint["LastModifiedTime"], "Policies": {}}
        target = new | endpoint.get("ScalableTarget", {}) | given
        least = 0 if "AsyncInferenceConfig" in endpoint else 1
        if not least <= target.get("MinCapacity", -1) <= target.get("MaxCapacity", 0):
            raise invalid(f"MinCapacity must be at least {least}, and at most MaxCapacity.")
        count = min(max(variant["DesiredInstanceCount"], target["MinCapacity"]), target["MaxCapacity"])
        variant |= {"CurrentInstanceCount": count, "DesiredInstanceCount": count}
        self._records.update(name, ScalableTarget=target, ProductionVariants=[variant])
        return {}

    def _deregister(self, request: Request) -> dict[str, Any]:
        self._records.update(self._registered(request)["EndpointName"], ScalableTarget=None)
        return {}

    def _put_policy(self, request: Request) -> dict[str, Any]:
        endpoint, name = self._registered(request), request["PolicyName"]
        target, reply = (
            endpoint["ScalableTarget"],
            {"PolicyARN": f"{endpoint['EndpointArn']}:policyName/{name}"},
        )
        target["Policies"][name] = request | reply | {"CreationTime": target["CreationTime"]}
        self._records.update(endpoint["EndpointName"], ScalableTarget=target)
        return reply

    def _policies(self, request: Request) -> dict[str, Any]:
        targets = self._targets([request["ResourceId"]] if "ResourceId" in request else None)
        names = request.get("PolicyNames")
        found = [
            each
            for target in targets
            for name, each in target["Policies"].items()
            if not names or name in names
        ]
        return _page(found, "ScalingPolicies", request)

    def _targets(self, ids: list[str] | None) -> list[dict[str, Any]]:
        targets = filter(None, (each.get("ScalableTarget") for each in self._records.all()))
        return [target for target in targets if not ids or target["ResourceId"] in ids]

    def _endpoint(self, request: Request) -> dict[str, Any]:
        if not (found := re.fullmatch(r"endpoint/([^/]+)/variant/[^/]+", request["ResourceId"])):
            raise invalid(f"Unsupported resource: {request['ResourceId']}")
        return self._records.get(found[1])

    def _registered(self, request: Request) -> dict[str, Any]:
        if not self._targets([request["ResourceId"]]):
            raise ApiError(
                "ObjectNotFoundException", f"No scalable target registered for {request['ResourceId']}"
            )
        return self._endpoint(request)


def _page(found: list[dict[str, Any]], key: str, request: Request) -> dict[str, Any]:
    kept = [each for each in found if request.get("ScalableDimension") in (None, each["ScalableDimension"])]
    return page(kept, key, "NextToken", request, request.get("MaxResults", 50))
