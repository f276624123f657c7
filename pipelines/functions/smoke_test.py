"""`Smoke Test`: sends an endpoint the requests that its model must answer."""

import base64
import re
from typing import Any

from botocore.exceptions import ClientError

from pipelines.functions.lib.clients import client, retried_by_the_machine


class SmokeTestFailed(Exception):
    """The model gave an error, or not the reply that was expected."""


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    tests = event["tests"]
    for number, test in enumerate(tests, start=1):
        with retried_by_the_machine():
            problem = _problem(event["endpoint"], test)
        if problem:
            raise SmokeTestFailed(
                f"request {number} of {len(tests)}: {problem}" if len(tests) > 1 else problem
            )
    return {"passed": len(tests)}


def _problem(endpoint: str, test: dict[str, Any]) -> str | None:
    try:
        reply = client("sagemaker-runtime").invoke_endpoint(
            EndpointName=endpoint,
            ContentType=test["content_type"],
            Body=base64.b64decode(test["body"]),
            **({"Accept": test["accept"]} if test["accept"] else {}),
        )
    except ClientError as error:
        if error.response["Error"]["Code"] != "ModelError":
            raise
        return str(error.response["Error"]["Message"])[:2000]
    text = reply["Body"].read().decode(errors="replace")
    if test["expect"] is not None and not re.search(test["expect"], text):
        return f"the reply {text[:500]!r} does not match {test['expect']!r}"
    return None
