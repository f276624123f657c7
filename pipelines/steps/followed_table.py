"""Leaves a record in the releases table of the pipeline that is followed."""

from collections.abc import Mapping
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.functions.lib.lineage import FORMAT_VERSION
from pipelines.specs.release.followed import Followed
from pipelines.steps.stage import Builder


def put_record(
    flow: Builder, state: str, followed: Followed, pk: str, sk: str, record: Mapping[str, Any]
) -> None:
    """It never fails a run: the table is missing while that pipeline is not deployed."""
    item = {
        "pk": {"S": pk},
        "sk": {"S": sk},
        "format": {"N": str(FORMAT_VERSION)},
        "record": {"S": Expr("$string(<<record>>)", record=record)},
    }
    put = flow.call(state, "dynamodb:putItem", {"TableName": followed.table.name, "Item": item}, on=[])
    put.statements = [followed.to_use_items(pk, "dynamodb:PutItem")]
    put.on_any_error(flow.next())
