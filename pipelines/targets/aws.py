"""A real account, reached with boto3."""

import contextlib
import copy
import tempfile
import time
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from botocore.config import Config

from pipelines.errors import TargetError
from pipelines.plan import Plan
from pipelines.specs.aws.deployment_defaults import BUCKET_TAG, function_name
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.resources import Table
from pipelines.specs.aws.uploads import Code, Upload
from pipelines.specs.jobs.images import FrameworkImage
from pipelines.targets.machines import describe_machine, machine_tags
from pipelines.targets.target import Target

# The standard mode backs off with jitter.
_RETRIES = Config(retries={"mode": "standard", "max_attempts": 8})


class AwsTarget(Target):
    """The roles, the bucket and the topic are the user's own, or else those of the pipeline's stack."""

    poll_seconds = 5

    def __init__(self, name: str, s3_bucket: str | None, client: Any, role: str | None) -> None:
        super().__init__(name, s3_bucket)
        self._session = _session_of(client) if client else boto3.DEFAULT_SESSION or boto3.Session()
        if self._session.region_name is None:
            raise TargetError(
                "No AWS region is set. Set AWS_DEFAULT_REGION, or run on this computer inside `with LocalCloud():`."
            )
        self._clients = {"stepfunctions": client} if client else {}
        self.region = self._session.region_name
        self.partition = self._session.get_partition_for_region(self.region)
        # A machine's role is always in the machine's own account.
        self._account = role.split(":")[4] if role and role.startswith("arn:") else None
        self._digests: dict[int, tuple[Upload, str]] = {}
        self.stack_outputs: dict[str, str] = {}

    def for_pipeline(self, name: str) -> "AwsTarget":
        """Another pipeline's view of the same account."""
        other = copy.copy(self)
        other.name, other.s3_bucket = name, None
        return other

    def credentials(self) -> Any:
        return self._session.get_credentials().get_frozen_credentials()

    def client(self, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = self._session.client(service, config=_RETRIES)
        return self._clients[service]

    def account(self) -> str:
        if self._account is None:
            self._account = self.client("sts").get_caller_identity()["Account"]
        return self._account

    def bucket(self) -> str:
        if self.s3_bucket is None and describe_machine(self):
            self.s3_bucket = machine_tags(self).get(BUCKET_TAG)
        if self.s3_bucket is None:
            raise TargetError(f"{self.name} has no bucket yet. Call create() first, or give s3_bucket.")
        return self.s3_bucket

    def training_role(self) -> str:
        return self._of_the_stack("TrainingRoleArn", "a role for SageMaker")

    def topic(self) -> str:
        return self._of_the_stack("TopicArn", "a topic")

    def machine_role(self, plan: Plan) -> str:
        if plan.role is None:
            return self._of_the_stack("MachineRoleArn", "a role for its state machine")
        return plan.role if plan.role.startswith("arn:") else self.named_role(plan.role)

    def named_role(self, name: str) -> str:
        role_arn: str = self.client("iam").get_role(RoleName=name.rpartition("/")[2])["Role"]["Arn"]
        return role_arn

    def image(self, image: FrameworkImage) -> str:
        return image.uri(self.region)

    def function(self, function: Function) -> str:
        name = function_name(self.name, function)
        return f"arn:{self.partition}:lambda:{self.region}:{self.account()}:function:{name}"

    def prepare(self, plan: Plan) -> None:
        plan.check_region(self.region, f"use a client in {plan.region}")

    def has_table(self, table: Table) -> bool:
        dynamodb = self.client("dynamodb")
        try:
            dynamodb.describe_table(TableName=table.name)
        except dynamodb.exceptions.ResourceNotFoundException:
            return False
        return True

    def ensure_table(self, table: Table) -> None:
        dynamodb = self.client("dynamodb")
        with contextlib.suppress(dynamodb.exceptions.ResourceInUseException):
            dynamodb.create_table(**table.create_request())
        dynamodb.get_waiter("table_exists").wait(
            TableName=table.name, WaiterConfig={"Delay": 2, "MaxAttempts": 90}
        )

    def address(self, upload: Upload) -> str:
        return f"s3://{self.bucket()}/{self._key(upload)}"

    def upload(self, upload: Upload) -> None:
        s3, bucket, key = self.client("s3"), self.bucket(), self._key(upload)
        if isinstance(upload, Code):
            with tempfile.TemporaryDirectory() as folder:
                upload.pack(archive := Path(folder, "sourcedir.tar.gz"))
                s3.upload_file(str(archive), bucket, key)
            return
        # The prefix is a hash of the contents, so what is there already is right.
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key)
        present = set(pages.search("Contents[].Key"))
        for name, path in upload.files():
            if key + name not in present:
                s3.upload_file(str(path), bucket, key + name)

    def after_update(self) -> None:
        # AWS says that executions may use the old definition for "a few seconds", and gives no way to ask.
        time.sleep(5)

    def _of_the_stack(self, output: str, what: str) -> str:
        if output not in self.stack_outputs:
            raise TargetError(f"{self.name} needs {what}, which only create() or `cdk deploy` can supply.")
        return self.stack_outputs[output]

    def _key(self, upload: Upload) -> str:
        if id(upload) not in self._digests:
            self._digests[id(upload)] = upload, upload.digest()
        digest = self._digests[id(upload)][1]
        if isinstance(upload, Code):
            return f"{self.name}/code/{digest}/sourcedir.tar.gz"
        return f"{self.name}/data/{digest}/"


def _session_of(client: Any) -> Any:
    """A session with a client's own region and credentials, so that uploads reach the machine's account."""
    session = botocore.session.get_session()
    session._credentials = client._get_credentials()
    return boto3.Session(botocore_session=session, region_name=client.meta.region_name)
