"""`Find File Systems`: completes the channels that name a file system, and the network that reaches it."""

from dataclasses import dataclass
from typing import Any, TypedDict

from pipelines.functions.lib.clients import client, retried_by_the_machine

_MOST_GROUPS, _MOST_SUBNETS, _MOST_LISTED = 5, 16, 20


class NoSuchFileSystem(Exception):
    """None matches, or several do."""


@dataclass(frozen=True)
class _Found:
    id: str
    state: str
    tags: dict[str, str]
    description: dict[str, Any]

    def __str__(self) -> str:
        return (
            f"{self.id} ({', '.join([self.state, *(f'{key}={value}' for key, value in self.tags.items())])})"
        )


class Event(TypedDict):
    wanted: dict[str, dict[str, Any]]
    channels: list[dict[str, Any]]
    has_network: bool


def handler(event: Event, context: object) -> dict[str, Any]:
    """Gives the fields to merge into the job's request."""
    channels, networks = event["channels"], []
    with retried_by_the_machine():
        for channel in channels:
            if wanted := event["wanted"].get(channel["ChannelName"]):
                source = channel["DataSource"]["FileSystemDataSource"]
                found = _the_one(channel["ChannelName"], source["FileSystemType"], wanted)
                source["FileSystemId"] = found.id
                if source["FileSystemType"] == "FSxLustre":
                    mount = found.description["LustreConfiguration"]["MountName"]
                    source["DirectoryPath"] = f"/{mount}{source['DirectoryPath']}".rstrip("/")
                if not event["has_network"]:
                    subnets, groups = _network(found, wanted["security_groups"])
                    networks.append((source["FileSystemType"], subnets, groups))
    return {"InputDataConfig": channels} | ({"VpcConfig": _shared(networks)} if networks else {})


def _the_one(channel: str, kind: str, wanted: dict[str, Any]) -> _Found:
    everything = _all_of(kind)
    matches = [
        each
        for each in everything
        if wanted["id"] in (None, each.id) and wanted["tags"].items() <= each.tags.items()
    ]
    available = [each for each in matches if each.state.lower() == "available"]
    if len(available) == 1:
        return available[0]
    sought = f"the id {wanted['id']}" if wanted["id"] else f"the tags {wanted['tags']}"
    count = (
        f"{len(available)} available {kind} file systems have"
        if available
        else f"no available {kind} file system has"
    )
    shown = ", ".join(map(str, (available or matches or everything)[:_MOST_LISTED])) or "none"
    raise NoSuchFileSystem(f"Channel {channel}: {count} {sought}. Found: {shown}.")


def _all_of(kind: str) -> list[_Found]:
    pages = client("fsx" if kind == "FSxLustre" else "efs").get_paginator("describe_file_systems").paginate()
    return [
        _Found(
            each["FileSystemId"],
            each.get("Lifecycle") or each.get("LifeCycleState", "unknown"),
            {tag["Key"]: tag["Value"] for tag in each.get("Tags", ())},
            each,
        )
        for each in pages.search("FileSystems[]")
        if each and each.get("FileSystemType", "LUSTRE") == "LUSTRE"
    ]


def _network(found: _Found, groups: list[str]) -> tuple[list[str], list[str]]:
    """The file system's own security groups admit their members, as AWS's set-up guides have it."""
    if "LustreConfiguration" in found.description:
        if not groups:
            ids = found.description["NetworkInterfaceIds"][:1]
            interfaces = client("ec2").describe_network_interfaces(NetworkInterfaceIds=ids)[
                "NetworkInterfaces"
            ]
            groups = [group["GroupId"] for group in interfaces[0]["Groups"]]
        return found.description["SubnetIds"], groups
    efs = client("efs")
    pages = efs.get_paginator("describe_mount_targets").paginate(FileSystemId=found.id)
    targets = [each for each in pages.search("MountTargets[]") if each["LifeCycleState"] == "available"]
    if not targets:
        raise NoSuchFileSystem(f"{found} has no available mount target, so no job can reach it. Create one.")
    if not groups:
        groups = efs.describe_mount_target_security_groups(MountTargetId=targets[0]["MountTargetId"])[
            "SecurityGroups"
        ]
    return [each["SubnetId"] for each in targets], groups


def _shared(networks: list[tuple[str, list[str], list[str]]]) -> dict[str, list[str]]:
    """Lustre lives in one zone, where the job must run. EFS is reached from every zone that has a mount target."""
    subnets = next((subnets for kind, subnets, _ in networks if kind == "FSxLustre"), networks[0][1])
    groups = list(dict.fromkeys(group for _, _, own in networks for group in own))
    if len(groups) > _MOST_GROUPS:
        raise NoSuchFileSystem(
            f"The file systems have {len(groups)} security groups, and a job takes {_MOST_GROUPS}. "
            "Give FileSystem its security_groups."
        )
    return {"Subnets": subnets[:_MOST_SUBNETS], "SecurityGroupIds": groups}
