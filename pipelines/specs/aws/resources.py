"""What a plan may need beside its machine and functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import arn, machine_arn
from pipelines.specs.names import Naming

KEYS = ("pk", "sk")
"""Every table's partition key and sort key. Both are strings."""


@dataclass(frozen=True)
class Table:
    """A DynamoDB table. Its name follows from the pipeline's, so plain Python finds it with no look-up."""

    role: str
    """What it is for, as one word that may serve as a construct id."""
    name: str

    @property
    def arn(self) -> str:
        return arn("dynamodb", f"table/{self.name}")

    def create_request(self) -> dict[str, Any]:
        return {
            "TableName": self.name,
            "KeySchema": [
                {"AttributeName": KEYS[0], "KeyType": "HASH"},
                {"AttributeName": KEYS[1], "KeyType": "RANGE"},
            ],
            "AttributeDefinitions": [{"AttributeName": key, "AttributeType": "S"} for key in KEYS],
            "BillingMode": "PAY_PER_REQUEST",
        }


def releases_table(naming: Naming) -> Table:
    """It holds a pipeline's release histories, their lineage and its cache."""
    return Table("Releases", f"{naming.prefix}-releases")


@dataclass(frozen=True)
class EventRule:
    """Calls a function with each event that matches an EventBridge pattern, which may hold placeholders."""

    name: str
    pattern: Mapping[str, Any]
    function: Function

    @classmethod
    def on_ending(cls, name: str, pipeline: str, statuses: list[str], function: Function) -> "EventRule":
        pattern = {
            "source": ["aws.states"],
            "detail-type": ["Step Functions Execution Status Change"],
            "detail": {"stateMachineArn": [machine_arn(pipeline)], "status": statuses},
        }
        return cls(name, pattern, function)


@dataclass(frozen=True)
class Alarm:
    """Goes off when runs publish 1 or more as a CloudWatch metric, and stays so until they publish 0."""

    name: str
    namespace: str
    metric: str
    dimensions: Mapping[str, str]
    description: str
