"""For tests that hold a machine's request against the SDK's own."""

import io
import re
import tarfile

from pipelines.local.sagemaker import SageMaker
from pipelines.specs.jobs.sagemaker_sdk import import_sagemaker

OF_THE_RUN = ("pipelines:", "MANAGED_BY_AWS", "AWS_STEP_FUNCTIONS_EXECUTION_ARN")
PACKED_CODE = re.compile(r'"?(s3://.+/(source|sourcedir|code/\w+)/sourcedir.tar.gz)"?')


class Sent(list):
    objects = None

    def comparable(self, request, default_output=None):
        """With files in place of the addresses of uploads, and less what names one run."""
        name = next(value for key, value in request.items() if key.endswith("JobName"))

        def neutral(value, key):
            if key == "Tags":
                return sorted(
                    (tag["Key"], tag["Value"]) for tag in value if not tag["Key"].startswith(OF_THE_RUN)
                )
            if key == "S3Input":
                return value | {"S3Uri": self.files_under(value["S3Uri"])}
            if key == "S3Output":
                uri = value["S3Uri"]
                return value | {"S3Uri": "its own folder" if f"/{name}/" in uri else uri.rstrip("/")}
            if isinstance(value, dict):
                return {key: neutral(item, key) for key, item in value.items()}
            if isinstance(value, list):
                return [neutral(item, None) for item in value]
            if not isinstance(value, str):
                return value
            if code := PACKED_CODE.fullmatch(value):
                return value.startswith('"'), list(self.files_under(code[1]).values())
            if default_output:
                value = re.sub(f"{re.escape(default_output)}(/$)?", "OUTPUT", value)
            return value.replace(name, "JOB")

        return {key: value for key, value in neutral(request, None).items() if value not in ([], {})}

    def files_under(self, uri):
        """What a job would get from this address. For an archive, the sizes of its members."""
        found = {}
        for each in self.objects.named_by({"S3DataType": "S3Prefix", "S3Uri": uri}):
            with each.open() as file:
                found[each.name] = body = file.read()
            if each.name.endswith(".tar.gz"):
                with tarfile.open(fileobj=io.BytesIO(body)) as archive:
                    files = (each for each in archive if each.isfile() and "__pycache__" not in each.name)
                    found[each.name] = {member.name: member.size for member in files}
        return found


def requests_to(wanted, monkeypatch):
    """A list that gets each request for this operation of the local SageMaker."""
    sent, call = Sent(), SageMaker.call

    def record(sagemaker, operation, request):
        sent.objects = sagemaker.jobs._backends.objects
        sent.extend([request] * (operation == wanted))
        return call(sagemaker, operation, request)

    monkeypatch.setattr(SageMaker, "call", record)
    return sent


def without_telemetry(monkeypatch):
    module = import_sagemaker(
        "sagemaker.telemetry.telemetry_logging", "sagemaker.core.telemetry.telemetry_logging"
    )
    monkeypatch.setattr(module, "_send_telemetry_request", lambda *_, **__: None)
