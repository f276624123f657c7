"""FSx for Lustre and EFS: folders that stand in for file systems, and the calls that describe them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from werkzeug.wrappers import Request, Response

from pipelines.local.api import ApiError, RoutedCall, body_of, json_reply, page, signed_for, target_of

_PAGE = 2
"""Small, so that a caller who does not page is found out."""


@dataclass(frozen=True)
class Mount:
    id: str
    kind: str
    """`FSxLustre` or `EFS`."""
    folder: Path
    tags: Mapping[str, str]
    available: bool

    @property
    def suffix(self) -> str:
        return hashlib.sha256(self.id.encode()).hexdigest()[:8]

    @property
    def mount_name(self) -> str:
        return f"m{self.suffix[:7]}"


class FileSystems:
    def __init__(self) -> None:
        self._mounts: dict[str, Mount] = {}

    def add(
        self, folder: Path, kind: str, tags: Mapping[str, str], given_id: str | None, available: bool
    ) -> str:
        made_id = f"fs-{hashlib.sha256(f'{folder} {len(self._mounts)}'.encode()).hexdigest()[:17]}"
        mount = Mount(given_id or made_id, kind, folder, dict(tags), available)
        self._mounts[mount.id] = mount
        return mount.id

    def folder_of(self, source: Mapping[str, str]) -> Path:
        """The folder for a channel's `FileSystemDataSource`. Raises `ValueError` where the mount would fail."""
        mount = self._mounts.get(source["FileSystemId"])
        if mount is None or mount.kind != source["FileSystemType"]:
            raise ValueError(
                f"There is no {source['FileSystemType']} file system {source['FileSystemId']}. "
                "Let a folder stand in for it, with cloud.add_file_system()."
            )
        parts = PurePosixPath(source["DirectoryPath"]).parts[1:]
        if mount.kind == "FSxLustre":
            if parts[:1] != (mount.mount_name,):
                raise ValueError(f"The DirectoryPath of {mount.id} must start with /{mount.mount_name}.")
            parts = parts[1:]
        if ".." in parts or not (folder := mount.folder.joinpath(*parts)).is_dir():
            raise ValueError(f"Unable to mount {mount.id}: there is no directory {source['DirectoryPath']}.")
        return folder

    def route(self, request: Request) -> RoutedCall | None:
        if signed_for(request, "fsx") and target_of(request)[1] == "DescribeFileSystems":
            return "DescribeFileSystems", lambda: self._describe_fsx(body_of(request))
        if signed_for(request, "elasticfilesystem"):
            return self._route_efs(request.path.split("/")[2:], request.args)
        if signed_for(request, "ec2") and b"Action=DescribeNetworkInterfaces&" in request.get_data():
            asked = [value for key, value in request.form.items() if key.startswith("NetworkInterfaceId.")]
            return "DescribeNetworkInterfaces", lambda: _interfaces(asked)
        return None

    def _route_efs(self, path: list[str], query: Mapping[str, str]) -> RoutedCall | None:
        match path:
            case ["file-systems"]:
                return "DescribeFileSystems", lambda: self._describe_efs(query)
            case ["mount-targets"]:
                return "DescribeMountTargets", lambda: _mount_targets(self._mounts[query["FileSystemId"]])
            case ["mount-targets", target, "security-groups"]:
                groups = {"SecurityGroups": [f"sg-{target[-8:]}"]}
                return "DescribeMountTargetSecurityGroups", lambda: json_reply(groups)
        return None

    def _describe_fsx(self, request: dict[str, Any]) -> Response:
        found = [
            {
                "FileSystemId": mount.id,
                "FileSystemType": "LUSTRE",
                "Lifecycle": "AVAILABLE" if mount.available else "CREATING",
                "SubnetIds": [f"subnet-{mount.suffix}"],
                "NetworkInterfaceIds": [f"eni-{mount.suffix}"],
                "LustreConfiguration": {"MountName": mount.mount_name},
                "Tags": _tags(mount),
            }
            for mount in self._select("FSxLustre", request.get("FileSystemIds"))
        ]
        return json_reply(page(found, "FileSystems", "NextToken", request, _PAGE))

    def _describe_efs(self, query: Mapping[str, str]) -> Response:
        found = [
            {
                "FileSystemId": mount.id,
                "LifeCycleState": "available" if mount.available else "creating",
                "Tags": _tags(mount),
            }
            for mount in self._select("EFS", [query["FileSystemId"]] if "FileSystemId" in query else None)
        ]
        reply = page(found, "FileSystems", "Marker", query, _PAGE)
        return json_reply({"NextMarker" if key == "Marker" else key: value for key, value in reply.items()})

    def _select(self, kind: str, ids: list[str] | None) -> list[Mount]:
        found = [
            mount for mount in self._mounts.values() if mount.kind == kind and mount.id in (ids or [mount.id])
        ]
        if ids and not found:
            raise ApiError("FileSystemNotFound", f"File system '{ids[0]}' does not exist.", 404)
        return found


def _tags(mount: Mount) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in mount.tags.items()]


def _mount_targets(mount: Mount) -> Response:
    target = {
        "MountTargetId": f"fsmt-00000{mount.suffix}",
        "FileSystemId": mount.id,
        "SubnetId": f"subnet-{mount.suffix}",
        "LifeCycleState": "available",
    }
    return json_reply({"MountTargets": [target]})


def _interfaces(ids: list[str]) -> Response:
    suffixes = [each.removeprefix("eni-") for each in ids if each.removeprefix("eni-").isalnum()]
    items = "".join(
        f"<item><groupSet><item><groupId>sg-{each}</groupId></item></groupSet></item>" for each in suffixes
    )
    return Response(
        f"<Response><networkInterfaceSet>{items}</networkInterfaceSet></Response>", content_type="text/xml"
    )
