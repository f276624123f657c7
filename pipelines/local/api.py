"""What the local services share: the account, errors as AWS sends them, and paging."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from werkzeug import wrappers

ACCOUNT = "123456789012"

Request = dict[str, Any]
RoutedCall = tuple[str, Callable[[], "wrappers.Response"]]
"""The name of the operation that an HTTP request asks for, and how to answer it."""


class Service(Protocol):
    def route(self, request: "wrappers.Request") -> RoutedCall | None:
        """None if the request is for another service."""


class ApiError(Exception):
    """Becomes an error reply. `fields` are further members of its body."""

    def __init__(self, code: str, message: str, status: int = 400, **fields: Any) -> None:
        super().__init__(message)
        self.code, self.message, self.status, self.fields = code, message, status, fields


def invalid(message: str) -> ApiError:
    return ApiError("ValidationException", message)


def unsupported(what: str) -> ApiError:
    return ApiError("UnsupportedOperation", f"The local cloud does not support {what}.")


def partition_of(region: str) -> str:
    partitions = {"cn-": "aws-cn", "us-gov-": "aws-us-gov", "eusc-": "aws-eusc"}
    return next((name for start, name in partitions.items() if region.startswith(start)), "aws")


def signed_for(request: "wrappers.Request", service: str) -> bool:
    return f"/{service}/aws4_request" in request.headers.get("Authorization", "")


def target_of(request: "wrappers.Request") -> tuple[str, str]:
    """The service and the operation of a call in AWS's JSON protocol."""
    service, _, operation = request.headers.get("X-Amz-Target", "").rpartition(".")
    return service, operation


def body_of(request: "wrappers.Request") -> Any:
    try:
        return json.loads(request.get_data() or b"{}")
    except ValueError:
        raise ApiError("SerializationException", "The body is not JSON.") from None


def json_reply(body: Any, status: int = 200) -> "wrappers.Response":
    from werkzeug.wrappers import Response

    return Response(json.dumps(body), status, content_type="application/x-amz-json-1.1")


def validate(service: str, operation: str, request: Request, code: str = "ValidationException") -> None:
    from pipelines.specs.aws.shapes import request_problems

    if problems := request_problems(service, operation, request):
        count = f"{len(problems)} validation error{'s' if len(problems) > 1 else ''} detected"
        raise ApiError(code, f"{count}: {'; '.join(problems)}")


def page(
    items: Sequence[Any], key: str, token_key: str, request: Mapping[str, Any], size: int
) -> dict[str, Any]:
    """One page of a listing, under `key`, with a token if there is more."""
    token = request.get(token_key, "0")
    if not token.isdecimal():
        raise invalid("The specified token is invalid.")
    end = int(token) + size
    return {key: items[int(token) : end]} | ({token_key: str(end)} if end < len(items) else {})
