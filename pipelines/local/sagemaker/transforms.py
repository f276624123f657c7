"""Batch transform: a model is started, and each file of the input is sent through it."""

import secrets
import threading
import zlib
from http.client import HTTPException
from typing import IO, Any

from pipelines.local.api import Request, invalid
from pipelines.local.aws.s3 import StorageError, Stored
from pipelines.local.sagemaker.batches import batches
from pipelines.local.sagemaker.models import Models, containers_of
from pipelines.local.sagemaker.records import Backends, Records, RecordType
from pipelines.local.sagemaker.served_model import ServedModel, StartupFailed, Unhealthy
from pipelines.local.sagemaker.threaded_jobs import ThreadedJobs
from pipelines.resource_kinds import TRANSFORM_JOB

_TRANSFORM = RecordType(
    TRANSFORM_JOB,
    "TransformJobSummaries",
    missing="Could not find requested job with name {arn}",
    exists="Job name must be unique within an AWS account and region, and a job with this name already "
    "exists ({arn})",
    exists_code="ResourceInUse",
)
_STARTUP_SECONDS = 1200


class Transforms(ThreadedJobs):
    def __init__(self, backends: Backends, models: Models) -> None:
        super().__init__(backends, _TRANSFORM)
        self._models = models

    def create(self, request: Request) -> dict[str, Any]:
        name = request["TransformJobName"]
        with self.records.lock:
            self.records.check_free(name)
            model = self._models.models.get(request["ModelName"])
            if any("ModelDataSource" in each for each in containers_of(model)):
                raise invalid("A transform job cannot use a model that has a ModelDataSource.")
            reply = self.records.create(request, TransformJobStatus="InProgress")
            self._add(name, _TransformRun(self._backends, self.records, name, model))
        return reply


class _BadStatus(Exception):
    """The model did not answer a request with 200."""


class _TransformRun(threading.Thread):
    """The thread that runs a transform job, on one instance. The constructor starts it."""

    def __init__(self, backends: Backends, records: Records, name: str, model: dict[str, Any]) -> None:
        super().__init__(name=name, daemon=True)
        self._backends, self._records, self._job = backends, records, records.get(name)
        stream = f"{name}/i-{secrets.token_hex(8)}-{int(backends.clock.now())}"
        self._served = ServedModel(
            backends, model, backends.root / "work" / "transforms" / name, TRANSFORM_JOB.log_group, stream
        )
        self._data_log = backends.logs.stream(TRANSFORM_JOB.log_group, f"{stream}/data-log")
        self._stopping = threading.Event()
        self._work = backends.clock.begin(is_job=True)
        self.start()

    def stop(self) -> None:
        with self._records.lock:
            if self._records.get(self.name)["TransformJobStatus"] == "InProgress":
                self._stopping.set()
                self._records.update(self.name, TransformJobStatus="Stopping")
        self._served.kill()

    def run(self) -> None:
        try:
            self._records.update(self.name, TransformStartTime=self._backends.clock.now())
            failure = self._transform_all()
        except Unhealthy as error:
            failure = f"AlgorithmError: Model container failed to respond to ping. Its last line: {error}"
        except (StartupFailed, StorageError, OSError) as error:
            failure = f"ClientError: {error}"
        except Exception as error:  # Otherwise the job would stay InProgress, and its run would hang.
            failure = f"InternalServerError: {error!r}"
        try:
            self._served.stop()
            with self._records.lock:
                status = "Stopped" if self._stopping.is_set() else "Failed" if failure else "Completed"
                self._records.update(
                    self.name,
                    TransformJobStatus=status,
                    FailureReason=failure[:1024] if failure and status == "Failed" else None,
                    TransformEndTime=self._backends.clock.now(),
                )
        finally:
            self._backends.clock.end(self._work)

    def _transform_all(self) -> str | None:
        """Returns the `FailureReason`, or None. As on AWS, a bad file gets no output and the others go on."""
        source = self._job["TransformInput"]["DataSource"]["S3DataSource"]
        if not (files := self._backends.objects.named_by(source)):
            raise StorageError(
                f'No S3 objects found under S3 URL "{source["S3Uri"]}" given in input data source.'
            )
        environment = {"SAGEMAKER_BATCH": "true", **self._job.get("Environment", {})}
        self._served.start(_STARTUP_SECONDS, self._stopping.is_set, environment)
        failure, prefix = None, self._job["TransformOutput"]["S3OutputPath"].rstrip("/")
        for file in files:
            if self._stopping.is_set():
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
