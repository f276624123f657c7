"""This project's app through the real CDK command line, and what it deploys through a whole run."""

import io
import json
import re
import runpy
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

import boto3
import pytest
from click.testing import CliRunner
from werkzeug.wrappers import Response

from examples.digits.pipeline import TEST, pipeline
from pipelines import RetrainingPipeline, TargetError, TrainingPipeline
from pipelines.cdk import Pipeline
from pipelines.cli import main
from pipelines.local import LocalCloud
from pipelines.local.aws.functions import Functions
from pipelines.local.aws.iam import matches
from pipelines.targets.aws import AwsTarget
from tests.cdk.command_line import cdk, ministack
from tests.cdk.synth import ACCOUNT, Synthesized, listed, new_stack, plain
from tests.support.runs import SKLEARN, TOY, eventually, toy_job

pytestmark = pytest.mark.slow

BOTO3 = ("boto3", "botocore", "dateutil", "jmespath", "s3transfer", "six", "urllib3")


@pytest.fixture(scope="module")
def assembly(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synth")
    cdk("synth", "--quiet", "--strict", "--output", folder / "out", folder=folder, PYTHONHASHSEED="1")
    return folder / "out"


def test_synth_needs_no_credentials_and_gives_the_same_twice(assembly, tmp_path):
    cdk("synth", "--quiet", "--output", tmp_path / "out", folder=tmp_path, PYTHONHASHSEED="2")

    def deployed_files(folder):
        paths = [
            path
            for pattern in ("*.template.json", "*.assets.json", "asset.*", "asset.*/*")
            for path in folder.glob(pattern)
        ]
        return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}

    assert Path("Pipelines.template.json") in deployed_files(assembly)
    assert deployed_files(tmp_path / "out") == deployed_files(assembly)


@dataclass
class Deployed:
    """What an account holds, as read back through its APIs."""

    machine: dict
    objects: dict
    functions: dict
    tables: list

    @classmethod
    def read(cls, client):
        arn = f"arn:aws:states:us-east-1:{ACCOUNT}:stateMachine:digits"
        s3, lambda_, dynamodb = client("s3"), client("lambda"), client("dynamodb")
        objects = {
            name: {
                each["Key"]: s3.get_object(Bucket=name, Key=each["Key"])["Body"].read()
                for each in s3.list_objects_v2(Bucket=name).get("Contents", [])
            }
            for name in (bucket["Name"] for bucket in s3.list_buckets()["Buckets"])
        }
        functions = {}
        for each in lambda_.list_functions()["Functions"]:
            location = lambda_.get_function(FunctionName=each["FunctionName"])["Code"]["Location"]
            assert location.startswith(f"{lambda_.meta.endpoint_url}/")
            with urlopen(location) as archive:
                functions[each["FunctionName"]] = each, archive.read()
        tables = [
            dynamodb.describe_table(TableName=name)["Table"] for name in dynamodb.list_tables()["TableNames"]
        ]
        return cls(
            client("stepfunctions").describe_state_machine(stateMachineArn=arn), objects, functions, tables
        )

    def copy_to_the_local_cloud(self):
        s3 = boto3.client("s3")
        for bucket, objects in self.objects.items():
            s3.create_bucket(Bucket=bucket)
            for key, body in objects.items():
                s3.put_object(Bucket=bucket, Key=key, Body=body)
        for table in self.tables:
            fields = {key: table[key] for key in ("TableName", "KeySchema", "AttributeDefinitions")}
            boto3.client("dynamodb").create_table(**fields, BillingMode="PAY_PER_REQUEST")
        fields = {key: self.machine[key] for key in ("name", "definition", "roleArn")}
        boto3.client("stepfunctions").create_state_machine(**fields)

    def invoker(self, folder, called):
        """In place of the local cloud's own: each call is a process that sees the archive and boto3 alone."""
        (runtime := folder / "runtime").mkdir(parents=True)
        for spec in map(find_spec, BOTO3):
            path = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            (runtime / path.name).symlink_to(path)
        for name, (_, archive) in self.functions.items():
            zipfile.ZipFile(io.BytesIO(archive)).extractall(folder / name)

        def invoke(_, arn, event):
            called.add(name := arn.rpartition(":")[2])
            function = self.functions[name][0]
            program = [sys.executable, "-I", "-S", Path(__file__).with_name("lambda_runtime.py")]
            arguments = [function["Handler"], str(function["Timeout"]), folder / name, runtime]
            reply = json.loads(
                subprocess.check_output([*program, *arguments], input=json.dumps(event), text=True)
            )
            if "error" in reply:
                return Response(json.dumps(reply["error"]), headers={"X-Amz-Function-Error": "Unhandled"})
            return Response(json.dumps(reply["result"]), content_type="application/json")

        return invoke


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with ministack(folder := tmp_path_factory.mktemp("ministack")) as (url, client):
        cdk("bootstrap", f"aws://{ACCOUNT}/us-east-1", folder=folder, url=url)
        yield url, client


def test_deploy_twice_destroy_and_run_what_was_deployed(assembly, emulator, tmp_path, monkeypatch):
    url, client = emulator

    def command(*arguments):
        return cdk(*arguments, "--app", assembly, folder=tmp_path, url=url)

    command("deploy", "--require-approval", "never", "--outputs-file", tmp_path / "outputs.json")
    deployed = Deployed.read(client)
    assert "(no changes)" in command("deploy", "--require-approval", "never")
    assert Deployed.read(client).objects == deployed.objects
    outputs = json.loads((tmp_path / "outputs.json").read_text())["Pipelines"]
    assert deployed.machine["stateMachineArn"] in outputs.values()

    command("destroy", "--force")
    assert client("stepfunctions").list_state_machines()["stateMachines"] == []
    assert client("lambda").list_functions()["Functions"] == []
    bucket, role = (
        next(v for k, v in outputs.items() if k.startswith(f"Digits{name}"))
        for name in ("Bucket", "TrainingRole")
    )
    assert bucket in [each["Name"] for each in client("s3").list_buckets()["Buckets"]]
    assert client("iam").list_role_policies(RoleName=role.rpartition("/")[2])["PolicyNames"]

    monkeypatch.setattr(Functions, "invoke", deployed.invoker(tmp_path / "functions", called := set()))
    labels, _, images = zip(*(row.partition(",") for row in TEST.read_text().splitlines()), strict=True)
    with LocalCloud(tmp_path / "cloud"):
        deployed.copy_to_the_local_cloud()
        execution = pipeline.execute()  # With no create(): it finds the deployed machine by its name.
        assert execution.get_input().keys() <= {"commit"}
        result = execution.wait(timeout=900)
        reply = boto3.client("sagemaker-runtime").invoke_endpoint(
            EndpointName=result.endpoint_name, ContentType="text/csv", Body="\n".join(images)
        )
        predictions = json.load(reply["Body"])
    assert [result.attempts[n]["outcome"] for n in (0, -1)] == ["ExplodingLoss", "Completed"]
    assert {"digits-CheckRules", "digits-Repair"} <= called
    assert result.model_data.startswith(f"s3://{bucket}/digits/models/")
    assert sum(int(a) == b for a, b in zip(labels, predictions, strict=True)) / len(labels) > 0.9


def test_a_marker_in_the_deployed_bucket_starts_a_run(emulator, tmp_path):
    """The bucket's events, the rule's pattern and the function are the emulator's. It cannot run the machine."""
    url, client = emulator
    construct = Pipeline(stack := new_stack(id="Triggered"), "Digits", template=plain(name="triggered"))
    construct.run_on_new_data("NewData", construct.bucket, "incoming")
    options = ["--app", Synthesized(stack).file.parent]
    cdk("deploy", *options, "--require-approval", "never", folder=tmp_path, url=url)
    try:
        arn = f"arn:aws:states:us-east-1:{ACCOUNT}:stateMachine:triggered"
        machines = client("stepfunctions")
        tags = {tag["key"]: tag["value"] for tag in machines.list_tags_for_resource(resourceArn=arn)["tags"]}
        bucket = tags["pipelines:bucket"]
        for key in ("other/_SUCCESS", "incoming/a/b/part.csv", "incoming/a/b/_SUCCESS"):
            client("s3").put_object(Bucket=bucket, Key=key, Body=b"")
        (run,) = eventually(lambda: machines.list_executions(stateMachineArn=arn)["executions"], seconds=180)
        sent = json.loads(machines.describe_execution(executionArn=run["executionArn"])["input"])
        assert sent == {"inputs": {"train": f"s3://{bucket}/incoming/a/b/"}}
    finally:
        cdk("destroy", *options, "--force", folder=tmp_path, url=url)


@pytest.fixture
def account(emulator, tmp_path, monkeypatch):
    """boto3 and the CDK command line that `create()` starts both reach the emulator."""
    url, client = emulator
    settings = {"AWS_ENDPOINT_URL": url, "CDK_HOME": str(tmp_path / "cdk-home"), "CDK_DOCKER": "false"}
    for name, value in (settings | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    monkeypatch.setattr(AwsTarget, "poll_seconds", 0.1)
    monkeypatch.setattr(AwsTarget, "after_update", lambda _: None)
    return client


def machine_of(client, name):
    machines = client("stepfunctions").list_state_machines()["stateMachines"]
    arn = next((each["stateMachineArn"] for each in machines if each["name"] == name), None)
    return arn and client("stepfunctions").describe_state_machine(stateMachineArn=arn)


def check_it_is_whole(client, machine):
    """All that the definition names exists, and its role may call its functions."""
    definition = machine["definition"]
    functions = set(re.findall(r"arn:aws:lambda:[\w:-]+", definition))
    assert len(functions) > 1
    assert "${" not in definition
    for arn in functions:
        client("lambda").get_function(FunctionName=arn)
        assert is_granted(client, machine["roleArn"], "lambda:InvokeFunction", arn)
    for table in set(re.findall(r"[\w-]+-releases\b", definition)):
        client("dynamodb").describe_table(TableName=table)
    for bucket, key in set(re.findall(r"s3://([\w.-]+)/([\w-]+/(?:code|data)/\w{16,}/)", definition)):
        assert client("s3").list_objects_v2(Bucket=bucket, Prefix=key)["KeyCount"]


def is_granted(client, role_arn, action, resource):
    iam, role = client("iam"), {"RoleName": role_arn.rpartition("/")[2]}
    names = iam.list_role_policies(**role)["PolicyNames"]
    documents = [iam.get_role_policy(**role, PolicyName=name)["PolicyDocument"] for name in names]
    for each in iam.list_attached_role_policies(**role)["AttachedPolicies"]:
        version = iam.get_policy_version(PolicyArn=each["PolicyArn"], VersionId="v1")["PolicyVersion"]
        assert len(json.dumps(version["Document"], separators=(",", ":"))) <= 6144
        documents.append(version["Document"])
    return any(
        action in listed(each["Action"]) and any(matches(arn, resource) for arn in listed(each["Resource"]))
        for document in documents
        for each in document["Statement"]
    )


PROJECT = f"""
from pipelines import RetrainingPipeline, ScoringPipeline, TrainingJob
job = TrainingJob.from_script({str(TOY)!r}, hyperparameters={{"learning_rate": 100}}, **{SKLEARN})
pipeline = RetrainingPipeline(job, inputs={{"train": {str(TOY)!r}}}, pipeline_name="fresh")
nightly = ScoringPipeline(pipeline, "s3://lake/new/")
"""


def test_deploy_needs_no_role_or_bucket_and_delete_leaves_only_the_data(account, tmp_path):
    (file := tmp_path / "pipeline.py").write_text(PROJECT)
    project = runpy.run_path(str(file))
    with pytest.raises(TargetError, match=r"Call create\(\) on that pipeline first"):
        project["nightly"].create()

    reply = CliRunner().invoke(main, ["deploy", str(file)])
    assert reply.exit_code == 0, reply.output
    machine, scoring = machine_of(account, "fresh"), machine_of(account, "fresh-scores")
    check_it_is_whole(account, machine)
    bucket = project["pipeline"].target().bucket()
    (role,) = set(re.findall(r"arn:aws:iam::\d+:role/[\w-]+", machine["definition"] + scoring["definition"]))
    for path in ("fresh/models/a", "fresh-scores/jobs/a"):
        assert is_granted(account, role, "s3:PutObject", f"arn:aws:s3:::{bucket}/{path}")
    with pytest.raises(TargetError, match=r"call create\(\)"):
        project["pipeline"].workflow.update(role=role)

    for name in ("nightly", "pipeline"):
        project[name].delete()
    assert machine_of(account, "fresh") is machine_of(account, "fresh-scores") is None
    assert "fresh" not in str(account("lambda").list_functions()["Functions"])
    assert any(name.startswith("fresh-") for name in account("dynamodb").list_tables()["TableNames"])
    assert account("s3").list_objects_v2(Bucket=bucket)["KeyCount"]


def test_a_machine_that_boto3_made_gains_its_functions_and_loses_nothing(account, monkeypatch):
    iam, trust = account("iam"), {"AssumeRolePolicyDocument": "{}", "Path": "/service-role/"}
    role, trainer = (
        iam.create_role(RoleName=name, **trust)["Role"]["Arn"] for name in ("machine", "trainer")
    )
    account("s3").create_bucket(Bucket="own")
    arguments = toy_job(job={"role": "trainer"}), "machine", TOY, "own"
    new = RetrainingPipeline(*arguments, account("stepfunctions"), pipeline_name="old")
    arn = TrainingPipeline(*arguments, pipeline_name="old").create()
    (table,) = new.plan().tables
    new.target().ensure_table(table)
    release = {"pk": {"S": "endpoint"}, "sk": {"S": "old"}}
    account("dynamodb").put_item(TableName=table.name, Item=release)
    created = machine_of(account, "old")["creationDate"]

    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")  # The client's region counts.
    with pytest.raises(TargetError, match=f"npx aws-cdk bootstrap aws://{ACCOUNT}/eu-west-1"):
        RetrainingPipeline(toy_job(), pipeline_name="elsewhere").create()
    assert new.create() == arn
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    check_it_is_whole(account, machine := machine_of(account, "old"))
    assert (machine["creationDate"], machine["roleArn"]) == (created, role)
    assert trainer in machine["definition"]
    assert iam.list_attached_role_policies(RoleName="trainer")["AttachedPolicies"] == []

    new.delete()
    assert machine_of(account, "old") is None
    assert iam.list_attached_role_policies(RoleName="machine")["AttachedPolicies"] == []
    assert account("dynamodb").get_item(TableName=table.name, Key=release)["Item"] == release
