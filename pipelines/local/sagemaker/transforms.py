"""Batch transform: a model is started, and each file of the input is sent through it."""

import secrets
import zlib
from http.client import HTTPException
from typing import IO, Any

from pipelines.local.api import Request, invalid
from pipelines.local.aws.s3 import Stored
from pipelines.local.sagemaker.batches import batches
from pipelines.local.sagemaker.models import Models, containers_of
from pipelines.local.sagemaker.records import Backends, Records
from pipelines.local.sagemaker.served_model import ServedModel, Unhealthy
from pipelines.local.sagemaker.threaded_jobs import JobThread, ThreadedJobs, side_job_type
from pipelines.resource_kinds import TRANSFORM_JOB

_STARTUP_SECONDS = 1200


class Transforms(ThreadedJobs):
    def __init__(self, backends: Backends, models: Models) -> None:
        super().__init__(backends, side_job_type(TRANSFORM_JOB))
        self._models = models

    def create(self, request: Request) -> dict[str, Any]:
        name = request["TransformJobName"]
        with self.records.lock:
            self.records.check_free(name)
            model = self._models.models.get(request["ModelName"])
            if any("ModelDataSource" in each for each in containers_of(model)):
                raise invalid("A transform job cannot use a model that has a ModelDataSource.")
            reply = self.records.create(request, TransformJobStatus="InProgress")
            self._start(_TransformRun(self._backends, self.records, name, model))
        return reply


class _BadStatus(Exception):
    """The model did not answer a request with 200."""


class _TransformRun(JobThread):
    """It runs on one instance."""

    def __init__(self, backends: Backends, records: Records, name: str, model: dict[str, Any]) -> None:
        super().__init__(backends, records, name)
        stream = f"{name}/i-{secrets.token_hex(8)}-{int(self._began)}"
        self._served = ServedModel(backends, model, self._folder, TRANSFORM_JOB.log_group, stream)
        self._data_log = backends.logs.stream(TRANSFORM_JOB.log_group, f"{stream}/data-log")

    def stop(self) -> None:
        super().stop()
        self._served.kill()

    def _end_processes(self) -> None:
        self._served.stop()

    def _run_job(self) -> str | None:
        """As on AWS, a bad file gets no output and the others go on."""
        self._records.update(self.name, TransformStartTime=self._began)
        files = self._backends.objects.input_of(self._job["TransformInput"]["DataSource"]["S3DataSource"])
        environment = {"SAGEMAKER_BATCH": "true", **self._job.get("Environment", {})}
        try:
            self._served.start(_STARTUP_SECONDS, lambda: self.is_stopping, environment)
        except Unhealthy as error:
            return f"AlgorithmError: Model container failed to respond to ping. Its last line: {error}"
        failure, prefix = None, self._job["TransformOutput"]["S3OutputPath"].rstrip("/")
        for file in files:
            if self.is_stopping:
                break
            try:
                if _is_empty(file):  # A marker such as _SUCCESS holds no record, and gets no output.
                    continue
                with (
                    self._backends.objects.writing(f"{prefix}/{file.name}.out") as path,
                    path.open("wb") as out,
                ):
                    self._transform(file, out)
            except (_BadStatus, ValueError, OSError, EOFError, HTTPException, zlib.error) as error:
                self._data_log.append(f"{file.uri}: {error}".splitlines())
                blame = "AlgorithmError" if isinstance(error, _BadStatus) else "ClientError"
                failure = failure or f"{blame}: See job logs for more information. {file.name}: {error}"
        return failure

    def _transform(self, file: Stored, output: IO[bytes]) -> None:
        job, given, wanted = self._job, self._job["TransformInput"], self._job["TransformOutput"]
        asked = {"Content-Type": given.get("ContentType"), "Accept": wanted.get("Accept")}
        headers = {name: value for name, value in asked.items() if value}
        limit = (job.get("MaxPayloadInMB", 6) or 1024) << 20  # 0 means any size.
        with file.open(given.get("CompressionType")) as data:
            for body in batches(data, given.get("SplitType", "None"), job.get("BatchStrategy", ""), limit):
                output.write(reply := self._invoke(body, headers))
                if wanted.get("AssembleWith") == "Line" and not reply.endswith(b"\n"):
                    output.write(b"\n")

    def _invoke(self, body: bytes, headers: dict[str, str]) -> bytes:
        """AWS tries four times unasked. Here that would only repeat a script's traceback."""
        config = self._job.get("ModelClientConfig", {})
        seconds = config.get("InvocationsTimeoutInSeconds", 600)
        for _ in range(1 + config.get("InvocationsMaxRetries", 0)):
            status, _type, reply = self._served.request("POST", "/invocations", body, headers, seconds)
            if status == 200:
                return reply
        text = reply[:2048].decode(errors="replace")
        raise _BadStatus(f"Bad HTTP status received from algorithm: {status}. {text}")


def _is_empty(file: Stored) -> bool:
    with file.open() as data:
        return not data.read(1)
