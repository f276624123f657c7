"""`Find Live Model`: describes the model that is to score, and writes the settings of the job that reads the rows."""

from typing import Any, TypedDict

from botocore.exceptions import ClientError

from pipelines.functions.lib.clients import client, retried_by_the_machine
from pipelines.functions.lib.live_model import FollowedDict, NoLiveModel, live_release
from pipelines.functions.lib.s3 import write_json

_COPIED = (
    "PrimaryContainer",
    "Containers",
    "InferenceExecutionConfig",
    "VpcConfig",
    "EnableNetworkIsolation",
)
_HARDWARE = {"InstanceType": "ml.m5.large", "InstanceCount": 1}
_UNCHECKED = (
    "The columns were sent in the order of the files, unchecked: the model was not evaluated on named ones."
)
_CHECKED_BY_HEADER = (
    "The columns were sent in the order of the files. Those that no header names as in the training data are "
    "unchecked."
)


class Event(TypedDict):
    followed: FollowedDict
    settings: dict[str, Any] | None
    settings_uri: str
    key: str | None
    hardware: dict[str, Any]


def handler(event: Event, context: object) -> dict[str, Any]:
    with retried_by_the_machine():
        live = live_release(event["followed"])
        try:
            model = client("sagemaker").describe_model(ModelName=live.name)
        except ClientError as error:
            if "Could not find" not in str(error):
                raise
            raise NoLiveModel(f"The live model {live.name} has been deleted. Release another.") from None
        note, hardware = None, _HARDWARE | live.entry.get("hardware", {}) | event["hardware"]
        if event["settings"]:
            columns = live.columns()
            settings = {**event["settings"], "columns": columns, "instances": hardware["InstanceCount"]}
            settings["order"] = [] if columns else live.column_order()
            write_json(event["settings_uri"], settings, event["key"])
            note = None if columns else _CHECKED_BY_HEADER if settings["order"] else _UNCHECKED
    for last in model.get("Containers") or [model["PrimaryContainer"]]:
        # AWS may describe an archive in both ways, and a transform job takes no ModelDataSource.
        if last.get("ModelDataUrl"):
            last.pop("ModelDataSource", None)
    return {
        "name": live.name,
        "artifact": last.get("ModelDataUrl") or last["ModelDataSource"]["S3DataSource"]["S3Uri"],
        "request": {key: model[key] for key in _COPIED if model.get(key)},
        "note": note,
        "hardware": hardware,
    }
