"""The API of models and endpoint configs."""

from typing import Any

from pipelines.local.api import Request, invalid
from pipelines.local.sagemaker.records import Backends, Records, RecordType
from pipelines.resource_kinds import ENDPOINT_CONFIG, MODEL

_MODEL = RecordType(
    MODEL,
    "Models",
    missing='Could not find model "{arn}".',
    exists='Cannot create already existing model "{arn}".',
)
_CONFIG = RecordType(
    ENDPOINT_CONFIG,
    "EndpointConfigs",
    missing='Could not find endpoint configuration "{arn}".',
    exists='Cannot create already existing endpoint configuration "{arn}".',
)


def containers_of(model: dict[str, Any]) -> list[dict[str, Any]]:
    return [model["PrimaryContainer"]] if "PrimaryContainer" in model else model.get("Containers", [])


def data_source_of(container: dict[str, Any]) -> dict[str, Any]:
    """A container's `ModelDataUrl` or `ModelDataSource`, as an `S3DataSource`. Empty if it has neither."""
    if "ModelDataUrl" in container:
        return {"S3Uri": container["ModelDataUrl"], "CompressionType": "Gzip"}
    source: dict[str, Any] = container.get("ModelDataSource", {}).get("S3DataSource", {})
    return source


class Models:
    def __init__(self, backends: Backends) -> None:
        self._backends = backends
        self.models, self.configs = Records(backends, _MODEL), Records(backends, _CONFIG)

    def create_model(self, request: Request) -> dict[str, Any]:
        if ("PrimaryContainer" in request) == ("Containers" in request):
            raise invalid("Exactly one of PrimaryContainer and Containers must be given.")
        for source in filter(None, map(data_source_of, containers_of(request))):
            if not self._backends.objects.has_any(source["S3Uri"]):
                raise invalid(f"Could not find model data at {source['S3Uri']}.")
        return self.models.create(request)

    def create_config(self, request: Request) -> dict[str, Any]:
        for variant in request["ProductionVariants"]:
            containers = containers_of(self.models.get(variant.get("ModelName", "")))
            if "ServerlessConfig" in variant and any("ModelDataSource" in each for each in containers):
                raise invalid("A serverless endpoint cannot use a model that has a ModelDataSource.")
        return self.configs.create(request)
