"""For tests that hold a machine's request against the SDK's own."""

import io
import tarfile

from pipelines.local.sagemaker import SageMaker
from pipelines.specs.jobs.sagemaker_sdk import import_sagemaker


class Sent(list):
    objects = None

    def files_under(self, uri):
        """What a job would get from this address. For an archive, the sizes of its members."""
        found = {}
        for each in self.objects.named_by({"S3DataType": "S3Prefix", "S3Uri": uri}):
            with each.open() as file:
                found[each.name] = body = file.read()
            if each.name.endswith(".tar.gz"):
                with tarfile.open(fileobj=io.BytesIO(body)) as archive:
                    found[each.name] = {member.name: member.size for member in archive if member.isfile()}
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
