"""The Model Registry: groups, and their numbered versions."""

from typing import Any

from pipelines.local.api import Request, invalid, page, unsupported
from pipelines.local.sagemaker.records import Backends, Records, RecordType
from pipelines.resource_kinds import ResourceKind

_GROUP = RecordType(
    ResourceKind("ModelPackageGroup"),
    "ModelPackageGroupSummaryList",
    missing="ModelPackageGroup {arn} does not exist.",
    exists="Model Package Group already exists: {arn}",
)
# A version is stored as `<group>.<number>`, because the name becomes a file name.
_PACKAGE = RecordType(
    ResourceKind("ModelPackage"),
    "ModelPackageSummaryList",
    missing="ModelPackage {arn} does not exist.",
    exists="Model Package already exists: {arn}",
)
_METADATA = "CustomerMetadataProperties"
_SUMMARY = (
    *("ModelPackageGroupName", "ModelPackageVersion", "ModelPackageArn", "CreationTime"),
    *("ModelPackageStatus", "ModelApprovalStatus"),
)


class Registry:
    def __init__(self, backends: Backends) -> None:
        self.groups, self._packages = Records(backends, _GROUP), Records(backends, _PACKAGE)
        self.operations = {
            "CreateModelPackageGroup": lambda sent: self.groups.create(
                sent, ModelPackageGroupStatus="Completed"
            ),
            "DescribeModelPackageGroup": self.groups.describe,
            "DeleteModelPackageGroup": self.groups.delete,
            "PutModelPackageGroupPolicy": self._put_policy,
            "GetModelPackageGroupPolicy": self._get_policy,
            "CreateModelPackage": self._create,
            "DescribeModelPackage": self._describe,
            "UpdateModelPackage": self._update,
            "ListModelPackages": self._listing,
        }

    def _create(self, request: Request) -> dict[str, Any]:
        if "ModelPackageGroupName" not in request:
            raise unsupported("a model package outside a group")
        if "Tags" in request:
            raise invalid("Tags are not supported in Model Package versions. Please add them to the group.")
        group = self.groups.get(request["ModelPackageGroupName"])["ModelPackageGroupName"]
        with self._packages.lock:
            versions = self._versions(group)
            for each in versions:
                if "ClientToken" in request and each.get("ClientToken") == request["ClientToken"]:
                    return {"ModelPackageArn": each["ModelPackageArn"]}
            number = len(versions) + 1
            arn = self._packages.arn(f"{group}/{number}")
            self._packages.create(
                request | {"ModelPackageName": f"{group}.{number}"},
                ModelPackageArn=arn,
                ModelPackageVersion=number,
                ModelPackageStatus="Completed",
            )
        return {"ModelPackageArn": arn}

    def _describe(self, request: Request) -> dict[str, Any]:
        """Another account's group of the same name is not this one."""
        found = self._packages.get(_stored_name(arn := request["ModelPackageName"]))
        if found["ModelPackageArn"].lower() != arn.lower():
            raise invalid(_PACKAGE.missing.format(arn=arn))
        return found

    def _put_policy(self, request: Request) -> dict[str, Any]:
        name = request["ModelPackageGroupName"]
        self.groups.update(name, ResourcePolicy=request["ResourcePolicy"])
        return {"ModelPackageGroupArn": self.groups.get(name)["ModelPackageGroupArn"]}

    def _get_policy(self, request: Request) -> dict[str, Any]:
        if not (policy := self.groups.get(name := request["ModelPackageGroupName"]).get("ResourcePolicy")):
            raise invalid(f"Cannot find resource policy for model package group {name}.")
        return {"ResourcePolicy": policy}

    def _update(self, request: Request) -> dict[str, Any]:
        changes = {
            key: value for key, value in request.items() if key not in ("ModelPackageArn", "ClientToken")
        }
        removed, name = changes.pop(f"{_METADATA}ToRemove", ()), _stored_name(request["ModelPackageArn"])
        with self._packages.lock:
            metadata = self._packages.get(name).get(_METADATA, {}) | changes.get(_METADATA, {})
            changes[_METADATA] = {key: value for key, value in metadata.items() if key not in removed} or None
            self._packages.update(name, **changes)
        return {"ModelPackageArn": request["ModelPackageArn"]}

    def _listing(self, request: Request) -> dict[str, Any]:
        found = [
            {key: each[key] for key in _SUMMARY if key in each}
            for each in self._versions(request.get("ModelPackageGroupName", ""))
            if request.get("ModelApprovalStatus") in (None, each.get("ModelApprovalStatus"))
            and request.get("NameContains", "") in each["ModelPackageGroupName"]
        ]
        found.sort(
            key=lambda each: each["ModelPackageVersion"], reverse=request.get("SortOrder") != "Ascending"
        )
        return page(found, _PACKAGE.list_key, "NextToken", request, request.get("MaxResults", 10))

    def _versions(self, group: str) -> list[dict[str, Any]]:
        return [
            each for each in self._packages.all() if each["ModelPackageGroupName"].lower() == group.lower()
        ]


def _stored_name(arn: str) -> str:
    return arn.partition(":model-package/")[2].replace("/", ".")
