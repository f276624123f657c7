"""A channel on FSx for Lustre or EFS, which is looked up when a run starts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import is_deferred
from pipelines.specs.jobs.channels import DEFAULT_CHANNEL
from pipelines.specs.values import check_type, listed

_PLACEHOLDER_ID = "fs-00000000"


@dataclass(frozen=True)
class FileSystem:
    """The folder `path` on the one available file system that has this `id`, or all these `tags`.

    `path` leaves out Lustre's mount name. The job runs in the file system's subnets and security groups,
    unless it has a `VpcConfig` of its own or `security_groups` are given here.
    """

    path: str = "/"
    _: KW_ONLY
    id: str | None = None
    tags: Mapping[str, str] | None = None
    kind: Literal["FSxLustre", "EFS"] = "FSxLustre"
    writable: bool = False
    security_groups: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_type("FileSystem: tags", self.tags, Mapping, 'a dict, such as {"Name": "images"}')
        if (self.id is None) == (not self.tags):
            raise InvalidTemplate('FileSystem: give either id="fs-..." or tags={"Name": ...}.')
        if (
            self.id is not None
            and not is_deferred(self.id)
            and not re.fullmatch("fs-[0-9a-f]{8,}", str(self.id))
        ):
            raise InvalidTemplate(f"FileSystem: id is {self.id!r}. Give one such as fs-0123456789abcdef0.")
        if self.kind not in ("FSxLustre", "EFS"):
            raise InvalidTemplate(f'FileSystem: kind is {self.kind!r}. Give "FSxLustre" or "EFS".')
        if not (isinstance(self.path, str) and self.path.startswith("/")):
            raise InvalidTemplate(
                f'FileSystem: path is {self.path!r}. Give one from the root, such as "/train".'
            )
        self.to_dict()

    @property
    def config(self) -> dict[str, Any]:
        """The channel in the form of the SDK's inputs. A run fills in the file system's id."""
        source = {
            "FileSystemId": self.id or _PLACEHOLDER_ID,
            "FileSystemType": self.kind,
            "FileSystemAccessMode": "rw" if self.writable else "ro",
            "DirectoryPath": self.path,
        }
        return {"DataSource": {"FileSystemDataSource": source}, "InputMode": "File"}

    def to_dict(self) -> dict[str, Any]:
        groups = listed("FileSystem: security_groups", self.security_groups, str, "a group's id")
        return {"id": self.id, "tags": dict(self.tags or {}), "security_groups": groups}


def file_systems_in(inputs: object) -> dict[str, dict[str, Any]]:
    """What to look up for each channel of a template's `inputs`."""
    named = inputs if isinstance(inputs, Mapping) else {DEFAULT_CHANNEL: inputs}
    return {name: source.to_dict() for name, source in named.items() if isinstance(source, FileSystem)}
