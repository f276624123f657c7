"""The cloud's HTTP gateway. It checks the key, and hands each call to our service or to moto's."""

import errno
import hmac
import os
import re
import socket
import threading
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from xml.sax.saxutils import escape

from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

from pipelines.errors import TargetError
from pipelines.local.api import ApiError, RoutedCall, Service, json_reply, signed_for, target_of, unsupported
from pipelines.local.faults.calls import CallFault
from pipelines.local.faults.fault import Faults
from pipelines.local.isolation import LOOPBACK

_CREDENTIAL = re.compile(r"Credential=([^/\s]+)/")
_SERVICE = re.compile(r"/([\w-]+)/aws4_request")
_RELIED_ON = ("", "dynamodb", "s3", "sns")
"""A failure in these is a bug of ours, or of the disk."""


class Gateway:
    """The WSGI application."""

    def __init__(self, key: str, faults: Faults) -> None:
        self.key, self.faults = key, faults

    def open(self, services: Sequence[Service], moto: Callable[[Request], Response]) -> None:
        """Attach the services. No request can authenticate until then."""
        self.services, self.moto = services, moto

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = Request(environ, populate_request=False)
        try:
            response = self._answer(request)
        except ApiError as error:
            response = _error_response(request, error)
        except TargetError as error:
            response = _error_response(request, ApiError("LocalCloudError", str(error)))
        except Exception as error:
            response = _error_response(request, ApiError("LocalCloudError", _explanation(error)))
        if "x-amzn-RequestId" not in response.headers:
            response.headers["x-amzn-RequestId"] = str(uuid.uuid4())
        return response(environ, start_response)

    def _answer(self, request: Request) -> Response:
        # The cloud runs code on request, and any user or web page on this computer can reach the port.
        if not hmac.compare_digest(_key_of(request).encode(), self.key.encode()):
            message = (
                "This is a local cloud, and the key is not its own. Make clients inside its `with` block, "
                "or use the settings that `pipelines up` prints."
            )
            raise ApiError("UnrecognizedClientException", message, 403)
        operation, call = self._route(request)
        fault = self.faults.take(CallFault, lambda fault: fault.operation == operation)
        if fault is None:
            return call()
        if fault.takes_effect:
            call()
        raise fault.error()

    def _route(self, request: Request) -> RoutedCall:
        routes = (service.route(request) for service in self.services)
        return next(filter(None, routes), (target_of(request)[1], lambda: self._ask_moto(request)))

    def _ask_moto(self, request: Request) -> Response:
        # moto would answer with success, although it knows none of our jobs and endpoints.
        if "/sagemaker" in request.headers.get("Authorization", "").partition("/aws4_request")[0]:
            raise unsupported(f"SageMaker's {request.method} {request.path}")
        try:
            return self.moto(request)
        except Exception as error:
            service = found[1] if (found := _SERVICE.search(request.headers.get("Authorization", ""))) else ""
            if service in _RELIED_ON and not isinstance(error, NotImplementedError):
                raise
            # moto lacks the service or the call, or a package that it needs for them.
            call = target_of(request)[1] or f"{request.method} {request.path}"
            missing = f", for which moto needs {error.name}" if isinstance(error, ImportError) else ""
            raise unsupported(f"{service}'s {call}{missing}") from error


def _explanation(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "The local cloud's disk is full. `pipelines clean` frees space."
    return traceback.format_exc()  # A bug of ours. The caller is the only one who can show it.


def _key_of(request: Request) -> str:
    """The access key, from a signed header or from a presigned URL of either version."""
    signed = _CREDENTIAL.search(request.headers.get("Authorization", ""))
    presigned = request.args.get("X-Amz-Credential") or request.args.get("AWSAccessKeyId", "")
    return signed[1] if signed else presigned.partition("/")[0]


def _error_response(request: Request, error: ApiError) -> Response:
    xml = f"<Error><Code>{error.code}</Code><Message>{escape(error.message)}</Message></Error>"
    if signed_for(request, "s3"):
        return Response(xml, error.status, content_type="text/xml")
    if request.mimetype == "application/x-www-form-urlencoded":
        inner = f"<Errors>{xml}</Errors>" if signed_for(request, "ec2") else xml
        return Response(f"<ErrorResponse>{inner}</ErrorResponse>", error.status, content_type="text/xml")
    response = json_reply({"__type": error.code, "message": error.message, **error.fields}, error.status)
    response.headers["x-amzn-ErrorType"] = error.code
    return response


@contextmanager
def listening(
    app: Callable[..., Iterable[bytes]], handler: type[WSGIRequestHandler], port: int
) -> Iterator[str]:
    """Serve `app` on loopback, on any free port if `port` is 0, and give its URL."""

    class Quiet(handler):  # type: ignore[valid-type, misc]
        disable_nagle_algorithm = True

        def log(self, *_: object) -> None:
            """Requests are not worth a line in the user's terminal."""

    try:
        listener = socket.create_server((LOOPBACK, port), backlog=512)
    except OSError as error:
        raise TargetError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Choose another."
        ) from None
    with listener:
        server = make_server(LOOPBACK, port, app, threaded=True, request_handler=Quiet, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://{LOOPBACK}:{server.port}"
    finally:
        server.shutdown()
