"""What `create()` sets up beside a machine, and `cdk deploy` would on AWS: functions, rules, tables and data.

It is an API of our own, so that another process can deploy too.
"""

import json
import shutil
import threading
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines import migrations
from pipelines.errors import InvalidTemplate, TargetError
from pipelines.functions.lib.run_history import FORMAT_VERSION
from pipelines.local.api import Request, RoutedCall, body_of, json_reply, target_of, unsupported
from pipelines.local.folder import read_json, slug, write_json
from pipelines.local.locking import Address
from pipelines.specs.aws.resources import Table
from pipelines.specs.aws.uploads import LocalData

if TYPE_CHECKING:
    from werkzeug import wrappers

    from pipelines.local.aws.dynamodb import Tables
    from pipelines.local.aws.eventbridge import Events
    from pipelines.local.aws.functions import Functions
    from pipelines.local.aws.s3 import Objects
    from pipelines.local.aws.triggers import TriggerRunner

_SERVICE = "LocalCloud"


def is_outdated(root: Path, machine: str) -> bool:
    """Whether an earlier release deployed it. It would call today's functions, which it does not understand."""
    if not (path := root / "deployments" / f"{slug(machine)}.json").exists():
        return False
    deployment = migrations.local_deployment(read_json(path))
    return bool(deployment["functions"]) and deployment["machine_format"] < FORMAT_VERSION


class Deployments:
    def __init__(
        self,
        root: Path,
        objects: "Objects",
        functions: "Functions",
        events: "Events",
        tables: "Tables",
        triggers: "TriggerRunner",
    ) -> None:
        self._objects, self._functions, self._events, self._tables = objects, functions, events, tables
        self._triggers = triggers
        self._kept: dict[str, tuple[Path, Callable[[Request], None]]] = {
            "Deploy": (root / "deployments", self._deploy),
            "LinkData": (root / "data", self._link),
        }
        self._rules: dict[str, list[str]] = {}
        self._lock = threading.Lock()
        for folder, apply in self._kept.values():
            for path in sorted(folder.glob("[!.]*.json")):
                apply(read_json(path))

    def route(self, request: "wrappers.Request") -> RoutedCall | None:
        service, operation = target_of(request)
        if service == _SERVICE:
            return operation, lambda: json_reply(self.call(operation, body_of(request)))
        return None

    def call(self, operation: str, request: Request) -> dict[str, Any]:
        if operation == "StoreFile":
            with self._objects.writing(request["uri"]) as destination:
                shutil.move(request["path"], destination)
        elif operation in self._kept:
            folder, apply = self._kept[operation]
            with self._lock:
                write_json(folder / f"{slug(request['name'])}.json", request)
                apply(request)
        else:
            raise unsupported(operation)
        return {}

    def _deploy(self, stored: Request) -> None:
        deployment = migrations.local_deployment(stored)
        self._objects.ensure_bucket(deployment["bucket"])
        for name, function in deployment["functions"].items():
            self._functions.register(
                name,
                function["handler"],
                function["timeout"],
                function["user_code"],
                function.get("statements"),
            )
        for table in deployment["tables"]:
            self._tables.ensure(Table(table["role"], table["name"]))
        for name in self._rules.get(deployment["name"], []):
            if name not in deployment["rules"]:
                self._events.put_rule(name, {"source": []}, "")  # It matches nothing.
        for name, rule in deployment["rules"].items():
            self._events.put_rule(name, rule["pattern"], rule["function"])
        self._rules[deployment["name"]] = list(deployment["rules"])
        if triggers := deployment["triggers"]:
            for each in triggers["new_data"]:
                self._objects.ensure_bucket(each["bucket"])
            self._triggers.put(triggers["machine"], triggers)

    def _link(self, link: Request) -> None:
        with suppress(InvalidTemplate):  # The files have gone since. A job that needs them will say so.
            self._objects.link(link["name"], LocalData(link["channel"], link["path"]))


def call_host(host: Address, operation: str, request: Request) -> dict[str, Any]:
    """`Deployments.call`, in another process."""
    headers = {"Authorization": f"Credential={host.key}/", "X-Amz-Target": f"{_SERVICE}.{operation}"}
    call = urllib.request.Request(
        host.url, json.dumps(request).encode(), headers | {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(call) as reply:
            answer: dict[str, Any] = json.load(reply)
            return answer
    except urllib.error.HTTPError as error:
        raise TargetError(json.load(error)["message"]) from None
    except OSError:
        raise TargetError(f"The local cloud of process {host.pid} is no longer up. Try again.") from None
