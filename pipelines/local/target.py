"""The local cloud as a target for `create()` and `execute()`."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pipelines.functions.lib.run_history import FORMAT_VERSION
from pipelines.local.api import ACCOUNT, Request, partition_of
from pipelines.local.deployments import is_outdated
from pipelines.plan import Plan
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.uploads import Code, LocalData, Upload
from pipelines.specs.jobs.images import FrameworkImage
from pipelines.targets.target import Target

_BUCKET = "pipelines-local"


class LocalTarget(Target):
    """Supplies whatever the template leaves out. A bucket that it names is made on the spot.

    `deploy` makes a call of `deployments.py`, in this process or in the host's.
    """

    poll_seconds = 0.1

    def __init__(
        self,
        name: str,
        s3_bucket: str | None,
        root: Path,
        region: str,
        client: Callable[[str], Any],
        deploy: Callable[[str, Request], object],
    ) -> None:
        super().__init__(name, s3_bucket)
        self._scratch, self._client, self._deploy = root / "work", client, deploy
        self._root = root
        self.region, self.partition = region, partition_of(region)

    def client(self, service: str) -> Any:
        return self._client(service)

    def is_outdated(self) -> bool:
        return is_outdated(self._root, self.name)

    def account(self) -> str:
        return ACCOUNT

    def bucket(self) -> str:
        return self.s3_bucket or _BUCKET

    def named_role(self, name: str) -> str:
        return f"arn:{self.partition}:iam::{ACCOUNT}:role/{name}"

    def training_role(self) -> str:
        return self.named_role("pipelines-local-training")

    def machine_role(self, plan: Plan) -> str:
        role = plan.role or "pipelines-local-machine"
        return role if role.startswith("arn:") else self.named_role(role)

    def image(self, image: FrameworkImage) -> str:
        # No image is pulled here, and looking up the real name would cost the SDK's import.
        return f"local/{image.framework}-{image.scope}:{image.version}-{image.kind}"

    def function(self, function: Function) -> str:
        return f"arn:{self.partition}:lambda:{self.region}:{ACCOUNT}:function:{self.name}-{function.name}"

    def topic(self) -> str:
        return f"arn:{self.partition}:sns:{self.region}:{ACCOUNT}:{self.name}"

    def prepare(self, plan: Plan) -> None:
        plan.check_region(self.region, f"open LocalCloud(region={plan.region!r}) in a new folder")
        functions = {
            f"{self.name}-{each.name}": {
                "handler": each.handler,
                "timeout": each.timeout_seconds,
                "user_code": dict(each.user_code),
                # The library's own are held against theirs by its tests.
                "statements": None
                if each.is_built_in
                else self.resolve([statement.to_dict() for statement in each.statements]),
            }
            for each in plan.functions
        }
        rules = {
            f"{self.name}-{rule.name}": self.resolve(
                {"pattern": dict(rule.pattern), "function": rule.function}
            )
            for rule in plan.event_rules
        }
        parts: dict[str, Any] = {
            "functions": functions,
            "rules": rules,
            "machine_format": FORMAT_VERSION,
            # The folder's format says of each table whether it outlives the deployment. All of them do.
            "tables": [asdict(table) | {"keeps_data": True} for table in plan.tables],
        }
        parts["triggers"] = {"machine": self.machine_arn, **plan.trigger_settings()}
        self._deploy("Deploy", {"name": self.name, "bucket": self.bucket(), **parts})

    def address(self, upload: Upload) -> str:
        if isinstance(upload, LocalData):
            # By path and not by contents, which would mean reading all the data.
            return f"s3://{self.bucket()}/{self.name}/data/{hashlib.sha256(os.fsencode(upload.path)).hexdigest()[:20]}/"
        return f"s3://{self.bucket()}/{self.name}/code/{upload.digest()}/sourcedir.tar.gz"

    def upload(self, upload: Upload) -> None:
        uri = self.address(upload)
        if isinstance(upload, LocalData):
            self._deploy("LinkData", {"name": uri, "channel": upload.channel, "path": str(upload.path)})
        elif isinstance(upload, Code):
            self._scratch.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                upload.pack(archive := Path(folder, "sourcedir.tar.gz"))
                self._deploy("StoreFile", {"uri": uri, "path": str(archive)})

    def after_update(self) -> None:
        """An update applies at once here."""
