"""Stores each SageMaker resource's description and tags, in memory and in a file."""

import copy
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipelines.local.api import ACCOUNT, ApiError, Request, invalid, page
from pipelines.local.aws.file_systems import FileSystems
from pipelines.local.aws.logs import Logs
from pipelines.local.aws.s3 import Objects
from pipelines.local.clock import Clock
from pipelines.local.faults.fault import Faults
from pipelines.local.folder import read_json, write_json
from pipelines.local.sagemaker.images import Images
from pipelines.resource_kinds import ResourceKind

_MAX_TAGS = 50


@dataclass(frozen=True)
class Backends:
    """The rest of the local cloud, as far as SageMaker uses it."""

    root: Path
    region: str
    partition: str
    clock: Clock
    objects: Objects
    logs: Logs
    faults: Faults
    file_systems: FileSystems
    images: Images
    client: Callable[[str], Any]


@dataclass(frozen=True)
class RecordType:
    """A kind of resource, with AWS's own error texts. `{arn}` and `{name}` are filled in."""

    kind: ResourceKind
    list_key: str
    missing: str
    exists: str
    exists_code: str = "ValidationException"


class Records:
    """All the resources of one kind. Names that differ only in case are one name."""

    def __init__(self, backends: Backends, texts: RecordType) -> None:
        self.kind, self._texts, self._backends = texts.kind, texts, backends
        self.lock = threading.RLock()
        self._folder = backends.root / "sagemaker" / self.kind.arn_type
        self._records: dict[str, dict[str, Any]] = {
            p.stem: read_json(p) for p in self._folder.glob("[!.]*.json")
        }
        # The clock may have run ahead when these were written, and must not go back.
        backends.clock.advance_to(max((record["written"] for record in self._records.values()), default=0))

    def arn(self, name: str) -> str:
        backends = self._backends
        return f"arn:{backends.partition}:sagemaker:{backends.region}:{ACCOUNT}:{self.kind.arn_type}/{name}"

    def all(self) -> list[dict[str, Any]]:
        with self.lock:
            return [dict(record["description"]) for record in self._records.values()]

    def get(self, name: str) -> dict[str, Any]:
        with self.lock:
            description: dict[str, Any] = copy.deepcopy(self._record(name)["description"])
            return description

    def stop_interrupted_jobs(self, **more: str) -> None:
        """Those that were running when the local cloud was killed."""
        status = f"{self.kind.name}Status"
        for job in self.all():
            if job[status] in ("InProgress", "Stopping"):
                self.update(job[self.kind.name_field], **{status: "Stopped"}, **more)

    def check_free(self, name: str) -> None:
        if name.lower() in self._records:
            raise ApiError(self._texts.exists_code, self._texts.exists.format(arn=self.arn(name), name=name))

    def create(self, request: Request, **fields: Any) -> dict[str, Any]:
        """Store a create request as the resource's description, and return the API's reply."""
        name = request[f"{self.kind.name}Name"]
        reply = {f"{self.kind.name}Arn": self.arn(name)}
        given = {key: value for key, value in request.items() if key != "Tags"}
        description = given | reply | {"CreationTime": self._backends.clock.now()} | fields
        with self.lock:
            self.check_free(name)
            self._store(name, {"description": description, "tags": request.get("Tags", [])})
        return reply

    def update(self, name: str, **fields: Any) -> None:
        """Set fields of a description, and remove those given as None."""
        with self.lock:
            record = self._record(name)
            merged = record["description"] | fields | {"LastModifiedTime": self._backends.clock.now()}
            self._store(name, record | {"description": {k: v for k, v in merged.items() if v is not None}})

    def tags(self, name: str) -> list[dict[str, str]]:
        with self.lock:
            return list(self._record(name)["tags"])

    def add_tags(self, name: str, tags: list[dict[str, str]]) -> None:
        with self.lock:
            merged = {tag["Key"]: tag for tag in self.tags(name) + tags}
            if len(merged) > _MAX_TAGS:
                raise invalid(f"A resource may have at most {_MAX_TAGS} tags.")
            self._store(name, self._record(name) | {"tags": list(merged.values())})

    def describe(self, request: Request) -> dict[str, Any]:
        return self.get(request[f"{self.kind.name}Name"])

    def delete(self, request: Request) -> dict[str, Any]:
        name = request[f"{self.kind.name}Name"]
        with self.lock:
            self._record(name)
            (self._folder / f"{name.lower()}.json").unlink()
            del self._records[name.lower()]
        return {}

    def listing(self, request: Request) -> dict[str, Any]:
        name, status = f"{self.kind.name}Name", f"{self.kind.name}Status"
        keys = (name, f"{self.kind.name}Arn", status, "CreationTime", "LastModifiedTime", "TrainingEndTime")
        found = [
            {key: each[key] for key in keys if key in each}
            for each in self.all()
            if request.get("NameContains", "") in each[name]
            and request.get("StatusEquals") in (None, each.get(status))
        ]
        order = {"Name": name, "Status": status}.get(request.get("SortBy", ""), "CreationTime")
        found.sort(key=lambda each: each[order], reverse=request.get("SortOrder") != "Ascending")
        return page(found, self._texts.list_key, "NextToken", request, request.get("MaxResults", 10))

    def _record(self, name: str) -> dict[str, Any]:
        if name.lower() not in self._records:
            raise invalid(self._texts.missing.format(arn=self.arn(name)))
        return self._records[name.lower()]

    def _store(self, name: str, record: dict[str, Any]) -> None:
        # Memory first: if the disk is full, a run must still learn that its job has ended.
        record = self._records[name.lower()] = record | {"written": self._backends.clock.now()}
        write_json(self._folder / f"{name.lower()}.json", record)
