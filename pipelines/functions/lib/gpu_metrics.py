"""A job's GPU utilization, from CloudWatch."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.constants import TRAINING_LOGS
from pipelines.functions.lib.clients import client

_MOST_HOSTS = 64


def gpu_utilization(job: Mapping[str, Any], start: float, end: float) -> dict[str, list[float]]:
    """By host, a value a minute, oldest first. Nothing if CloudWatch does not answer: the next check asks again."""
    count = min(job["ResourceConfig"].get("InstanceCount", 1), _MOST_HOSTS)
    queries = [_query(job["TrainingJobName"], number) for number in range(1, count + 1)]
    pages = (
        client("cloudwatch")
        .get_paginator("get_metric_data")
        .paginate(
            MetricDataQueries=queries,
            StartTime=datetime.fromtimestamp(start, UTC),
            EndTime=datetime.fromtimestamp(end, UTC),
            ScanBy="TimestampAscending",
        )
    )
    values: dict[str, list[float]] = {}
    try:
        for result in pages.search("MetricDataResults[]"):
            values.setdefault(result["Id"].replace("_", "-"), []).extend(result["Values"])
    except (BotoCoreError, ClientError):
        return {}
    return values


def _query(job_name: str, number: int) -> dict[str, Any]:
    host = {"Name": "Host", "Value": f"{job_name}/algo-{number}"}
    metric = {"Namespace": TRAINING_LOGS, "MetricName": "GPUUtilization", "Dimensions": [host]}
    return {"Id": f"algo_{number}", "MetricStat": {"Metric": metric, "Period": 60, "Stat": "Average"}}
