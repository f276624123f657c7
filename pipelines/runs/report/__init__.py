"""One HTML page on a run, which needs no other file, script or network."""

from collections.abc import Callable
from typing import Any

from pipelines.runs.report.data import ReportData
from pipelines.runs.report.page import page

__all__ = ["report_html"]


def report_html(client: Callable[[str], Any], execution_arn: str) -> str:
    """The report on a run that has ended or is still going. `client` is a function such as `boto3.client`."""
    return page(ReportData.of(client, execution_arn))
