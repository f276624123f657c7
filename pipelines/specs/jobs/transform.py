"""The request of a batch transform job."""

from collections.abc import Mapping
from typing import Any

from pipelines.specs.aws.shapes import check_request
from pipelines.specs.jobs.server_limits import raised_limits

TABLE_TYPES = ("text/csv", "application/jsonlines", "application/x-jsonlines")
"""The content types in which a model can be sent a table's rows, one to a line."""


def transform_request(
    model: str, data: str, output: str, resources: Any, content_type: str, accept: str
) -> dict[str, Any]:
    """Each file is one request, byte for byte: SageMaker may end a split one with a newline, which XGBoost refuses."""
    return {
        "ModelName": model,
        "TransformInput": {
            "DataSource": {"S3DataSource": {"S3DataType": "S3Prefix", "S3Uri": data}},
            "ContentType": content_type,
            "SplitType": "None",
        },
        "TransformOutput": {"S3OutputPath": output, "Accept": accept},
        "TransformResources": resources,
        **raised_limits(),
    }


def check_transform(
    resources: Mapping[str, Any], content_type: str = "text/csv", accept: str = "text/csv"
) -> None:
    request = transform_request("model", "s3://in/", "s3://out/", resources, content_type, accept)
    check_request("CreateTransformJob", {"TransformJobName": "job", **request}, "the transform job")
