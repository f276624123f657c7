"""The few calls of MLflow's REST API that tracking needs. botocore has no client for them."""

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import HTTPRedirectHandler, Request, build_opener

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

_PATIENCE = 10
_ID = "pipelines.id"
_IN_A_BATCH = {"params": 100, "tags": 100, "metrics": 800}
_LONGEST_KEY, _LONGEST_TEXT = 250, 4000
# By the type in the ARN: the host, the name to sign with, and the header that has the ARN.
_SAGEMAKER = {
    "mlflow-tracking-server": (
        "{}.experiments.sagemaker.aws",
        "sagemaker-mlflow",
        "x-mlflow-sm-tracking-server-arn",
    ),
    "mlflow-app": ("mlflow.sagemaker.{}.app.aws", "sagemaker", "x-sm-mlflow-app-arn"),
}
_STAND_IN = "SAGEMAKER_MLFLOW_CUSTOM_ENDPOINT"


class MLflowError(Exception):
    """`status` is HTTP's, or 0 if no reply came."""

    def __init__(self, message: str, status: int = 0, *, is_transient: bool = False) -> None:
        super().__init__(message)
        self.status, self.is_transient = status, is_transient


class _NoRedirects(HTTPRedirectHandler):
    """A signed call must not go on to another host, and urllib would turn a POST into a GET."""

    def redirect_request(self, *_: Any) -> None:
        return None


def key_for(name: str) -> str:
    """A name that every version of MLflow takes. It must also do as a path."""
    key = re.sub(r"[^\w\-. /]", "_", name)[:_LONGEST_KEY]
    is_path = posixpath.normpath(key) == key and not key.startswith(("/", "."))
    return key if is_path else re.sub(r"/|^\.", "_", key)


def request_for(uri: str, path: str, body: Mapping[str, Any], method: str = "POST") -> Request:
    data = json.dumps(body, allow_nan=False).encode() if method == "POST" else None
    path = f"/api/2.0/mlflow/{path}" + ("" if data else f"?{urlencode(body, quote_via=quote)}")
    headers = {"Content-Type": "application/json"}
    if not uri.startswith("arn:"):
        return Request(uri.rstrip("/") + path, data, headers, method=method)
    region, resource = uri.split(":")[3], uri.split(":")[5]
    host, service, header = _SAGEMAKER[resource.partition("/")[0]]
    if "AWS_ENDPOINT_URL" in os.environ and not os.environ.get(_STAND_IN):
        raise MLflowError(f"the local cloud never calls AWS. Set {_STAND_IN} to a server's URL")
    url = (os.environ.get(_STAND_IN) or f"https://{host.format(region)}").rstrip("/") + path
    headers |= {header: uri, "X-Amz-Content-SHA256": hashlib.sha256(data or b"").hexdigest()}
    signed = AWSRequest(method, url, headers, data)
    SigV4Auth(
        boto3._get_default_session().get_credentials().get_frozen_credentials(), service, region
    ).add_auth(signed)
    return Request(url, data, dict(signed.headers), method=method)


class Experiment:
    """The constructor finds or creates it."""

    def __init__(self, uri: str, name: str) -> None:
        self._uri = uri
        try:
            found = self.call("experiments/get-by-name", {"experiment_name": name}, "GET")["experiment"]
        except MLflowError as error:
            if error.status != 404:
                raise
            try:
                found = self.call("experiments/create", {"name": name})
            except MLflowError as refusal:
                refusal.is_transient |= "RESOURCE_ALREADY_EXISTS" in str(refusal)  # Another run was quicker.
                raise
        if found.get("lifecycle_stage") == "deleted":
            raise MLflowError(f"the experiment {name} is deleted. Restore it, or name another")
        self.id: str = found["experiment_id"]

    def call(self, path: str, body: Mapping[str, Any], method: str = "POST") -> Any:
        request = request_for(self._uri, path, body, method)
        try:
            with build_opener(_NoRedirects).open(request, timeout=_PATIENCE) as reply:
                return json.load(reply)
        except HTTPError as error:
            said = " ".join(error.read(300).decode(errors="replace").split())
            said = error.reason if said.startswith("<") else said  # A page for browsers.
            is_busy = error.code == 429 or error.code >= 500
            raise MLflowError(
                f"{path} answered {error.code}: {said}", error.code, is_transient=is_busy
            ) from None
        except (OSError, HTTPException, ValueError) as error:
            # After a time-out the server may still be at work, so a second try could make a second run.
            is_reset = isinstance(getattr(error, "reason", error), ConnectionError)
            raise MLflowError(f"{path} got no reply from MLflow: {error}", is_transient=is_reset) from None

    def find(self, identity: str) -> "Run | None":
        search = {
            "experiment_ids": [self.id],
            "filter": f"tags.`{_ID}` = '{identity}'",
            "run_view_type": "ALL",
        }
        found = self.call("runs/search", search).get("runs")
        return Run(self, found[-1]) if found else None

    def run(self, identity: str, name: str, start: int, tags: Mapping[str, object]) -> "Run":
        """`runs/create` has no token that would make it safe to repeat, so the run is first sought by a tag."""
        new = {
            "experiment_id": self.id,
            "run_name": name,
            "start_time": start,
            "tags": _pairs({_ID: identity, **tags}),
        }
        return self.find(identity) or Run(self, self.call("runs/create", new)["run"])


class Run:
    def __init__(self, experiment: Experiment, found: Mapping[str, Any]) -> None:
        self._experiment, self.id = experiment, str(found["info"]["run_id"])
        self.tags, self.params, self.metrics = (
            {each["key"]: each.get("value") for each in found.get("data", {}).get(kind, ())}
            for kind in ("tags", "params", "metrics")
        )
        """As they were when it was found."""

    def log(
        self,
        *,
        metrics: Sequence[tuple[str, float | str, int, int]] = (),
        params: Mapping[str, object] | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> None:
        """A metric is a key, a value, a time and a step. MLflow stores one that is sent twice only once.

        A param cannot change, so one that the script has logged stays as it is. The tags go last.
        """
        entries: dict[str, list[Any]] = {
            "metrics": [
                dict(zip(("key", "value", "timestamp", "step"), each, strict=True)) for each in metrics
            ],
            "params": [each for each in _pairs(params or {}) if each["key"] not in self.params],
            "tags": _pairs(tags or {}),
        }
        for kind, some in entries.items():
            for start in range(0, len(some), size := _IN_A_BATCH[kind]):
                self._experiment.call("runs/log-batch", {"run_id": self.id, kind: some[start : start + size]})

    def end(self, status: str, at: int) -> None:
        self._experiment.call("runs/update", {"run_id": self.id, "status": status, "end_time": at})


def _pairs(values: Mapping[str, object]) -> list[dict[str, str]]:
    texts = {
        key_for(key): each if isinstance(each, str) else json.dumps(each) for key, each in values.items()
    }
    return [{"key": key, "value": text[:_LONGEST_TEXT]} for key, text in texts.items() if text != "null"]
