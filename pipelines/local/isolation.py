"""Points every AWS client that is made inside a LocalCloud at that cloud, and refuses any other host."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError
from botocore.loaders import Loader

from pipelines.errors import TargetError
from pipelines.local.aws.iam import assume_role, pass_on_role
from pipelines.specs.aws.shapes import api_model

LOOPBACK = "127.0.0.1"

_AWS_HOST = re.compile(r"\.(amazonaws\.(com|com\.cn|eu)|api\.aws)$")


class _SharedModels(Loader):  # type: ignore[misc]
    """Gives the models of the APIs that building a template has read already. SageMaker's takes 0.1 s."""

    def load_service_model(self, service_name: str, type_name: str, api_version: str | None = None) -> Any:
        if type_name == "service-2" and api_version is None:
            return api_model(service_name)
        return super().load_service_model(service_name, type_name, api_version)


_loader = cache(_SharedModels)


def configured_region() -> str:
    """The user's own region, in which their estimators are built, or else us-east-1."""
    try:
        session = boto3.DEFAULT_SESSION or boto3.Session(botocore_session=botocore.session.get_session())
        region: str = session.region_name or "us-east-1"
    except BotoCoreError:  # A missing profile or a broken config file is no concern of a local run.
        region = os.environ.get("AWS_DEFAULT_REGION", "us-east-1")
    return region


def new_session() -> Any:
    session = botocore.session.get_session()
    session.register_component("data_loader", _loader())
    return boto3.Session(botocore_session=session)


def settings_for(url: str, key: str, region: str) -> dict[str, str]:
    """The environment that points boto3 and the AWS CLI at a local cloud, whatever their files say."""
    no_proxy = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "").split(",")
    direct = ",".join(dict.fromkeys(filter(None, [*no_proxy, LOOPBACK])))
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_DEFAULT_REGION": region,
        "AWS_REGION": region,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": direct,
        "NO_PROXY": direct,
    }


class Redirection:
    """Leads boto3 to one local cloud."""

    def __init__(self, url: str, key: str, region: str) -> None:
        self.url, self._key, self._region = url, key, region
        self.is_closed = False
        """Set once nothing listens at `url` any more."""
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()  # A session is not safe between threads, though its clients are.

    @property
    def settings(self) -> dict[str, str]:
        return settings_for(self.url, self._key, self._region)

    def client(self, service: str) -> Any:
        """One shared client for each service. It never reaches AWS, even if it is made after the block."""
        with self._lock:
            if service not in self._clients:
                client = self._clients[service] = self._session.client(
                    service, endpoint_url=self.url, config=Config(retries={"mode": "standard"})
                )
                self._guard(client)
            return self._clients[service]

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Child processes inherit the settings, so a job's own boto3 calls stay local too."""
        settings = self.settings
        saved = {
            name: os.environ.pop(name)
            for name in list(os.environ)
            if name.startswith("AWS_") or name in settings
        }
        default_session, create_client = boto3.DEFAULT_SESSION, botocore.session.Session.create_client
        start_thread = threading.Thread.start

        def start_with_role(self: threading.Thread) -> None:
            pass_on_role(self)
            start_thread(self)

        def create_local_client(*args: Any, **kwargs: Any) -> Any:
            # The SageMaker SDK names AWS's own address for STS.
            if _AWS_HOST.search(urlsplit(kwargs.get("endpoint_url") or "").hostname or ""):
                kwargs["endpoint_url"] = self.url
            self._guard(client := create_client(*args, **kwargs))
            assume_role(client)
            return client

        os.environ.update(settings)
        botocore.session.Session.create_client = create_local_client
        threading.Thread.start = start_with_role  # type: ignore[method-assign]
        try:
            boto3.DEFAULT_SESSION, self._session = new_session(), new_session()
            self._session.get_credentials()  # The session keeps them, and the environment will not.
            self._session._session.set_config_variable("region", self._region)
            yield
        finally:
            boto3.DEFAULT_SESSION, botocore.session.Session.create_client = default_session, create_client
            threading.Thread.start = start_thread  # type: ignore[method-assign]
            for name in settings:
                os.environ.pop(name, None)
            os.environ.update(saved)

    def _guard(self, client: Any) -> None:
        client.meta.events.register_first("before-send", self._check_request, unique_id="local-cloud")

    def _check_request(self, request: Any, **_: object) -> None:
        if (host := urlsplit(request.url).hostname) not in (LOOPBACK, "localhost"):
            raise TargetError(
                f"A client made inside LocalCloud may not call {host}. Leave out its endpoint_url to use the "
                "local cloud."
            )
        if self.is_closed and request.url.startswith(f"{self.url}/"):
            raise TargetError(
                "The LocalCloud of this run or client is closed. To keep one open across notebook cells, use "
                "`cloud = LocalCloud().start()` and later `cloud.stop()`. In a new one, "
                "pipeline.workflow.list_executions() finds the earlier runs."
            )
