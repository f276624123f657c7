"""What the lock and the rollout both know of an endpoint: its ARNs, and how long to wait for it."""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr
from pipelines.graph.variables import ITEM
from pipelines.specs.aws.permissions import arn

# From 15 s up to 300 s a poll, which gives the longest deployment that AWS allows (8 hours) time to end.
MAX_POLLS = 200


def endpoint_arns(patterns: Sequence[str]) -> list[str]:
    return [arn("sagemaker", f"endpoint/{each}") for each in patterns]


def poll_seconds(polls: Expr) -> Expr:
    """The items of a `ForEach` share one history, so they look less often."""
    return Expr(
        "<<item>> = null ? $min([300, 15 + 3 * <<polls>>]) : $ceil($min([3600, 20 * $power(1.5, <<polls>>)]))",
        polls=polls,
        item=ITEM,
    )
