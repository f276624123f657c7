"""Finds a pipeline's live model: its last release that has passed its live test."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypedDict

from botocore.exceptions import ClientError

from pipelines.functions.lib.clients import client, unless_refused
from pipelines.functions.lib.lineage import FOR_BATCH, read_lineage, read_releases, read_rolled_back
from pipelines.functions.lib.replies import CLEAR_FIT
from pipelines.functions.lib.s3 import read_json, read_json_or_none


class NoLiveModel(Exception):
    """The message says why."""


class FollowedDict(TypedDict):
    name: str
    prefix: str
    table: str
    histories: list[str]
    """Each is an endpoint's name, or `FOR_BATCH`."""


class LiveRelease(NamedTuple):
    name: str
    """Of its model, and of its endpoint config."""
    endpoint: str | None
    entry: Mapping[str, Any]
    """In the release history."""
    lineage: Mapping[str, Any]
    is_settled: bool = True
    """False while its endpoint changes, or serves a model that is not verified."""

    def is_of(self, followed: FollowedDict) -> bool:
        """False for somebody else's model, on an endpoint that the pipeline takes over."""
        return bool(self.lineage) or "count" in self.entry or self.name.startswith(followed["prefix"])

    @property
    def since(self) -> datetime:
        return datetime.fromtimestamp(self.entry.get("since", 0) // 1000, UTC)

    @property
    def evaluation_files(self) -> Mapping[str, Any]:
        return self.lineage.get("evaluation_files") or {}

    @property
    def answers(self) -> Mapping[str, Any]:
        """What its staging test found."""
        return self.lineage.get("answers") or {}

    def answered_requests(self) -> list[Any]:
        """Those of its staging test. A lifecycle rule may have removed them."""
        stored = self.answers.get("request")
        return (read_json_or_none(stored) if stored else None) or []

    def capture_folder(self) -> str | None:
        """Where its endpoint's requests are captured, if they are."""
        describe = client("sagemaker").describe_endpoint_config
        config = describe(EndpointConfigName=self.name) if self.endpoint else {}
        if not (capture := config.get("DataCaptureConfig", {})).get("EnableCapture"):
            return None
        variant = config["ProductionVariants"][0]["VariantName"]
        return f"{capture['DestinationS3Uri'].rstrip('/')}/{self.endpoint}/{variant}/"

    def columns(self) -> list[str] | None:
        """The names of the features on which it was evaluated, if they are known."""
        try:
            return read_json(self.evaluation_files["columns"]) if self.evaluation_files else None
        except client("s3").exceptions.NoSuchKey:
            raise LookupError(
                f"The files of {self.name}'s evaluation have been deleted, so its columns are unknown: "
                f"{self.evaluation_files['columns']}. Release it again with from_job, and compare false."
            ) from None

    def column_order(self) -> list[str]:
        """The columns of its training data, if it predicted rows well that had them in that order and no names."""
        with unless_refused():  # They may lie in a bucket that the pipeline has left.
            if self.answers.get("fit", 0) >= CLEAR_FIT and (answered := self.answered_requests()):
                return list(answered[0].get("unnamed_columns", ()))
        return []


def live_release(followed: FollowedDict) -> LiveRelease:
    dynamodb, table, found = client("dynamodb"), followed["table"], []
    for history in followed["histories"]:
        try:
            entries = {each["config"]: each for each in read_releases(dynamodb, table, history)}
        except dynamodb.exceptions.ResourceNotFoundException:
            raise NoLiveModel(f"{followed['name']} has no live model: it is not deployed here.") from None
        if history == FOR_BATCH:
            name, endpoint, is_settled = live_for_batch(entries), None, True
        else:
            (name, is_settled), endpoint = _served(history, entries, followed["prefix"]), history
        if name:
            lineage = read_lineage(dynamodb, table, name) or {}
            found.append(LiveRelease(name, endpoint, entries.get(name, {}), lineage, is_settled))
    if not found:
        raise NoLiveModel(f"{followed['name']} has no live model. Run it until it releases one.")
    return max(found, key=lambda each: each.entry.get("since", 0))


def live_or_none(followed: FollowedDict) -> LiveRelease | None:
    try:
        return live_release(followed)
    except NoLiveModel:
        return None


def rolled_back(followed: FollowedDict) -> list[dict[str, Any]]:
    """The lineage of each release that a person has rolled back."""
    dynamodb, table = client("dynamodb"), followed["table"]
    names = [name for history in followed["histories"] for name in read_rolled_back(dynamodb, table, history)]
    return [lineage for name in names if (lineage := read_lineage(dynamodb, table, name))]


def describe_endpoint(name: str, sagemaker: Any = None) -> dict[str, Any] | None:
    """None if there is none."""
    try:
        endpoint: dict[str, Any] = (sagemaker or client("sagemaker")).describe_endpoint(EndpointName=name)
    except ClientError as error:
        if "Could not find endpoint" not in str(error):
            raise
        return None
    return endpoint


def live_for_batch(entries: Mapping[str, Mapping[str, Any]]) -> str | None:
    return next((name for name in reversed(list(entries)) if "since" in entries[name]), None)


def _served(endpoint: str, entries: Mapping[str, Mapping[str, Any]], prefix: str) -> tuple[str | None, bool]:
    found = describe_endpoint(endpoint)
    if not found or found["EndpointStatus"] in ("Creating", "Failed", "Deleting"):
        return None, False
    name, is_settled = found["EndpointConfigName"], found["EndpointStatus"] == "InService"
    if entries.get(name, {}).get("verified") is False:
        name, is_settled = entries[name]["previous"], False
    return name if name and (name in entries or name.startswith(prefix)) else None, is_settled
