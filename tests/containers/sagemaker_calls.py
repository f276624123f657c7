"""Short ways to run scripts through the local SageMaker's API, with no state machine."""

import io
import json
import tarfile
import textwrap
import uuid

import boto3

from pipelines.specs.jobs.channels import channels_from
from tests.support.runs import eventually

BUCKET = "bucket"
ROLE = "arn:aws:iam::123456789012:role/sagemaker"
MACHINE = {"InstanceType": "ml.m5.large", "InstanceCount": 1}


def unique(prefix="x"):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as packed:
        for name, text in files.items():
            content, entry = textwrap.dedent(text).encode(), tarfile.TarInfo(name)
            entry.size = len(content)
            packed.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


class Calls:
    def __init__(self, cloud):
        self.cloud = cloud
        self.sagemaker, self.runtime, self.s3, self.logs = map(
            boto3.client, ("sagemaker", "sagemaker-runtime", "s3", "logs")
        )
        self.s3.create_bucket(Bucket=BUCKET)

    def put(self, objects):
        """Gives the new prefix that holds them."""
        prefix = unique("data")
        for name, content in objects.items():
            self.s3.put_object(Bucket=BUCKET, Key=f"{prefix}/{name}", Body=content)
        return f"s3://{BUCKET}/{prefix}/"

    def read(self, uri):
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        return self.s3.get_object(Bucket=bucket, Key=key)["Body"].read()

    def read_all(self, prefix):
        start = prefix.removeprefix(f"s3://{BUCKET}/")
        keys = [
            each["Key"] for each in self.s3.list_objects_v2(Bucket=BUCKET, Prefix=start).get("Contents", [])
        ]
        return {key.removeprefix(start): self.read(f"s3://{BUCKET}/{key}") for key in keys}

    def pack(self, files):
        return self.put({"files.tar.gz": archive(files)}) + "files.tar.gz"

    def unpack(self, uri):
        with tarfile.open(fileobj=io.BytesIO(self.read(uri))) as packed:
            return {each.name: packed.extractfile(each).read() for each in packed if each.isfile()}

    def log(self, prefix, group="/aws/sagemaker/TrainingJobs"):
        pages = self.logs.get_paginator("filter_log_events").paginate(
            logGroupName=group, logStreamNamePrefix=prefix
        )
        try:
            return list(pages.search("events[].message"))
        except self.logs.exceptions.ResourceNotFoundException:
            return []

    def start(self, script, *, files=None, program="train.py", hyperparameters=None, hosts=1, **request):
        """Starts a training job, and gives its name. With no script, the job has only its image."""
        name, values = unique("job"), dict(hyperparameters or {})
        if script is not None:
            code = self.pack({program: script} | (files or {}))
            values |= {"sagemaker_program": program, "sagemaker_submit_directory": code}
        algorithm = {"TrainingImage": "image", "TrainingInputMode": "File"} | request.pop("algorithm", {})
        usual = {
            "TrainingJobName": name,
            "RoleArn": ROLE,
            "AlgorithmSpecification": algorithm,
            "HyperParameters": {key: json.dumps(value) for key, value in values.items()},
            "OutputDataConfig": {"S3OutputPath": f"s3://{BUCKET}/models"},
            "ResourceConfig": MACHINE | {"InstanceCount": hosts, "VolumeSizeInGB": 1},
            "StoppingCondition": {"MaxRuntimeInSeconds": 600},
        }
        self.sagemaker.create_training_job(**usual | request)
        return name

    def ended(self, name):
        def description():
            job = self.sagemaker.describe_training_job(TrainingJobName=name)
            return "TrainingEndTime" in job and job

        return eventually(description)

    def train(self, script, **arguments):
        return self.ended(self.start(script, **arguments))

    def model_of(self, job):
        assert job["TrainingJobStatus"] == "Completed", job.get("FailureReason")
        return self.unpack(job["ModelArtifacts"]["S3ModelArtifacts"])

    def container(self, script, files=None, framework=None, **environment):
        code = self.pack({"serve.py": script} | (files or {}))
        variables = {"SAGEMAKER_PROGRAM": "serve.py", "SAGEMAKER_SUBMIT_DIRECTORY": code}
        image = f"local/{framework}-inference:1-cpu" if framework else "image"
        return {"Image": image, "Environment": variables | environment}

    def model(self, *containers, **request):
        name = unique("model")
        given = {"Containers": containers} if len(containers) > 1 else {"PrimaryContainer": containers[0]}
        self.sagemaker.create_model(ModelName=name, ExecutionRoleArn=ROLE, **given, **request)
        return name

    def deploy(self, *containers, **request):
        """Gives the endpoint's description, once it is in service or has failed."""
        name = self.model(*containers, **request)
        variant = {
            "VariantName": "a",
            "ModelName": name,
            "InstanceType": "ml.m5.large",
            "InitialInstanceCount": 1,
        }
        self.sagemaker.create_endpoint_config(EndpointConfigName=name, ProductionVariants=[variant])
        self.sagemaker.create_endpoint(EndpointName=name, EndpointConfigName=name)

        def description():
            endpoint = self.sagemaker.describe_endpoint(EndpointName=name)
            return endpoint["EndpointStatus"] != "Creating" and endpoint

        return eventually(description)

    def ask(self, endpoint, body, content_type="text/csv", **more):
        assert endpoint["EndpointStatus"] == "InService", endpoint.get("FailureReason")
        reply = self.runtime.invoke_endpoint(
            EndpointName=endpoint["EndpointName"], Body=body, ContentType=content_type, **more
        )
        return reply["ContentType"], reply["Body"].read()


def channel(name, uri, source=None, **fields):
    (made,) = channels_from({name: uri})
    made["DataSource"]["S3DataSource"] |= source or {}
    return made | fields
