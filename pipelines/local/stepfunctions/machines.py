"""The calls that create and change state machines."""

import re
import shutil
from collections.abc import Callable
from typing import Any

from pipelines.local.api import ApiError, Request, unsupported
from pipelines.local.clock import Clock
from pipelines.local.folder import write_json
from pipelines.local.stepfunctions.archive import Archive
from pipelines.local.stepfunctions.validation import check_definition

_NAME = re.compile(r"""[^\s\x00-\x1f\x7f-\x9f<>{}\[\]?*"#%\\^|~`$&,;:/]{1,80}""")
_ROLE = re.compile(r"arn:[^:]+:iam::\d{12}:role/.+")
_SETTINGS = (
    "definition",
    "roleArn",
    "loggingConfiguration",
    "tracingConfiguration",
    "encryptionConfiguration",
)
_MAX_TAGS = 50


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ApiError("InvalidName", f"Invalid Name: '{name}'")


class Machines:
    """`arn_prefix` is all of a machine's ARN but its name."""

    def __init__(self, archive: Archive, arn_prefix: str, clock: Clock) -> None:
        self._archive, self._arn_prefix, self._clock = archive, arn_prefix, clock
        self.operations: dict[str, Callable[[Request], dict[str, Any]]] = {
            "CreateStateMachine": self._create,
            "UpdateStateMachine": self._update,
            "ValidateStateMachineDefinition": _validate,
            "TagResource": lambda request: self._retag(request["resourceArn"], request["tags"], []),
            "UntagResource": lambda request: self._retag(request["resourceArn"], [], request["tagKeys"]),
        }

    def delete(self, arn: str) -> None:
        """As on AWS, its runs go with it."""
        shutil.rmtree(self._archive.runs_folder(arn.rpartition(":")[2]), ignore_errors=True)
        self._archive.machine_file(arn).unlink(missing_ok=True)

    def _create(self, request: Request) -> dict[str, Any]:
        check_name(request["name"])
        if request.get("type") == "EXPRESS":
            raise unsupported("Express machines")
        arn, settings, now = self._arn_prefix + request["name"], _checked(request), self._clock.now()
        if self._archive.machine_file(arn).exists():
            # A repeated call succeeds, and changes nothing.
            description = self._archive.machine(arn)["description"]
            if description["definition"] != request["definition"]:
                raise ApiError("StateMachineAlreadyExists", f"State Machine Already Exists: '{arn}'")
            return {"stateMachineArn": arn, "creationDate": description["creationDate"]}
        reply = {"stateMachineArn": arn, "creationDate": now}
        fixed = {"name": request["name"], "status": "ACTIVE", "type": "STANDARD", "updateDate": now}
        defaults = {"loggingConfiguration": {"level": "OFF"}, "tracingConfiguration": {"enabled": False}}
        self._save(arn, reply | fixed | defaults | settings, request.get("tags", []))
        return reply

    def _update(self, request: Request) -> dict[str, Any]:
        machine = self._archive.machine(request["stateMachineArn"])
        if not (settings := _checked(request)):
            raise ApiError(
                "MissingRequiredParameter", "Either the definition or the role ARN must be specified"
            )
        reply = {"updateDate": self._clock.now()}
        self._save(request["stateMachineArn"], machine["description"] | settings | reply, machine["tags"])
        return reply

    def _retag(self, arn: str, added: list[dict[str, str]], removed: list[str]) -> dict[str, Any]:
        machine = self._archive.tagged(arn)
        self._save(
            arn, machine["description"], [t for t in machine["tags"] + added if t["key"] not in removed]
        )
        return {}

    def _save(self, arn: str, description: dict[str, Any], tags: list[dict[str, str]]) -> None:
        distinct = list({tag["key"]: tag for tag in tags}.values())
        if len(distinct) > _MAX_TAGS:
            raise ApiError("TooManyTags", f"A resource may have at most {_MAX_TAGS} tags.", resourceName=arn)
        write_json(self._archive.machine_file(arn), {"description": description, "tags": distinct})


def _validate(request: Request) -> dict[str, Any]:
    try:
        check_definition(request["definition"])
    except ApiError as error:
        code, _, message = error.message.partition(": ")
        return {
            "result": "FAIL",
            "diagnostics": [{"severity": "ERROR", "code": code, "message": message or code}],
        }
    return {"result": "OK", "diagnostics": []}


def _checked(request: Request) -> dict[str, Any]:
    if request.get("publish"):
        raise unsupported("versions of a machine")
    if "roleArn" in request and not _ROLE.fullmatch(request["roleArn"]):
        raise ApiError("InvalidArn", f"Invalid Role Arn: '{request['roleArn']}'")
    if "definition" in request:
        check_definition(request["definition"])
    return {key: request[key] for key in _SETTINGS if key in request}
