"""moto: the interpreter of machines, and every service that we do not supply. Only this package imports it."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from moto.core import utils as moto_utils
from moto.core.base_backend import AccountSpecificBackend, BackendDict
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.moto_server.werkzeug_app import MotoRequestHandler as RequestHandler
from werkzeug.wrappers import Request, Response

from pipelines.local.engine.imports import import_interpreter
from pipelines.local.isolation import new_session
from pipelines.specs.aws.shapes import api_model

import_interpreter()

from pipelines.local.engine.buckets import Buckets  # noqa: E402
from pipelines.local.engine.interpretation import Interpretation  # noqa: E402
from pipelines.local.engine.parser import syntax_problems  # noqa: E402
from pipelines.local.engine.patches import interpreting  # noqa: E402
from pipelines.local.engine.patches.patcher import Patcher  # noqa: E402
from pipelines.local.engine.uploads import PersistentS3  # noqa: E402

__all__ = [
    "Interpretation",
    "PersistentS3",
    "RequestHandler",
    "application",
    "fresh_backends",
    "interpreting",
    "syntax_problems",
]

_session_for_regions = cache(new_session)


def application() -> Callable[[Request], Response]:
    dispatcher = DomainDispatcherApplication(create_backend_app)

    def answer(request: Request) -> Response:
        body = request.get_data()  # Routing may have read it already.
        environ = request.environ | {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        response = Response.from_app(dispatcher, environ, buffered=True)
        if response.status_code == 404 and b"<title>404 Not Found</title>" in response.get_data():
            raise NotImplementedError  # Flask's own page: moto has no route for the call.
        return response

    return answer


@contextmanager
def fresh_backends(region: str, partition: str) -> Iterator[Buckets]:
    """moto keeps its state in globals, which one cloud must not pass on to the next."""
    BackendDict.reset()
    try:
        with Patcher() as patch:  # moto reads botocore's models twice more, and slowly.
            patch.wrap(moto_utils)(_load_service_model)
            patch.set(AccountSpecificBackend, "get_session", staticmethod(_session_for_regions))
            yield Buckets(region, partition)
    finally:
        BackendDict.reset()


def _load_service_model(original: Callable[[str, str], Any], service: str, kind: str) -> Any:
    """A copy of its own, since a client changes the paths in S3's model, by which moto routes."""
    return api_model.__wrapped__(service) if kind == "service-2" else original(service, kind)
