"""What a pipeline knows of the one whose live model it uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.functions.lib.lineage import FOR_BATCH
from pipelines.specs.aws.permissions import Statement, arn
from pipelines.specs.aws.placeholders import BUCKET, join
from pipelines.specs.aws.resources import Table, releases_table
from pipelines.specs.names import Naming


@dataclass(frozen=True)
class Followed:
    naming: Naming
    histories: Sequence[str]
    """The release histories in which to look for the live model: an endpoint's name, or `FOR_BATCH`."""
    output_path: str
    """Below which its jobs write."""
    capture: str | None
    """Below which its endpoint's requests are captured."""
    listing: Sequence[Statement]
    """What it takes to list its data."""

    @classmethod
    def by_name(cls, name: str, endpoint: str | None, bucket: str | None) -> "Followed":
        """All that is not given is taken to be as by default."""
        output = join("s3://", bucket or BUCKET, f"/{name}/models")
        naming = Naming(name, original_names=False, retries=True)
        return cls(naming, [endpoint or name.lower(), FOR_BATCH], output, output, [])

    @property
    def name(self) -> str:
        return self.naming.pipeline

    @property
    def table(self) -> Table:
        return releases_table(self.naming)

    def to_dict(self) -> dict[str, Any]:
        """For `functions.lib.live_model`."""
        return {
            "name": self.name,
            "prefix": self.naming.prefix,
            "table": self.table.name,
            "histories": self.histories,
        }

    def to_find_live_model(self) -> list[Statement]:
        names = {
            spelling for each in self.histories if each != FOR_BATCH for spelling in (each, each.lower())
        }
        endpoints = [arn("sagemaker", f"endpoint/{name}") for name in sorted(names)]
        described = [Statement(["sagemaker:DescribeEndpoint"], endpoints)] if endpoints else []
        return [Statement(["dynamodb:GetItem"], [self.table.arn]), *described]

    def to_describe(self, action: str, arn_type: str) -> Statement:
        return Statement(
            [action], [arn("sagemaker", f"{arn_type}/{each}") for each in self.naming.patterns()]
        )

    def to_use_items(self, pk: str, *actions: str) -> Statement:
        """On one kind of item in its table: its release history stays its own."""
        condition = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [pk]}}
        return Statement(actions, [self.table.arn], condition)
