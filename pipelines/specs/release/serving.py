"""How a model is served."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from pipelines.constants import VARIANT
from pipelines.errors import InvalidTemplate
from pipelines.rules.instances import has_own_disk
from pipelines.specs.aws.permissions import Statement, s3_access
from pipelines.specs.aws.placeholders import derive
from pipelines.specs.aws.shapes import refuse, request_problems
from pipelines.specs.aws.uploads import Code, PathLike
from pipelines.specs.jobs.server_limits import TIMEOUT_VARIABLE, default_limits
from pipelines.specs.jobs.transform import check_transform
from pipelines.specs.names import name_problem
from pipelines.specs.release.gate import SmokeTest
from pipelines.specs.release.traffic import Async, Autoscaling, Canary, DataCapture, Linear, Serverless
from pipelines.specs.values import check_flag, check_type, check_whole, listed

_LONGEST_DEPLOYMENT = 28_800
_TIME_TO_START = 3600
_ALARM_WAIT = 300
_MOST_KEPT = 92
_LONGEST_ASYNC, _LARGEST_ASYNC = 3600, 1 << 30


class Replies(NamedTuple):
    """Where an asynchronous endpoint writes, and under which KMS key."""

    folder: str
    key: str | None


@dataclass(frozen=True)
class Serving:
    """One lasting endpoint, which every run updates.

    Args:
        instance_type: Required unless `serverless` is given.
        endpoint_name: By default the pipeline's name.
        smoke_test: One or several. A new model answers them before and after it takes traffic.
        entry_point: The script that serves, inside `source_dir` if that is given. By default the job's own.
        image: By default the framework's serving image, or else the training image.
        environment: For the model's container.
        asynchronous: An `Async`. The endpoint then takes only InvokeEndpointAsync.
        autoscaling: Lets the number of instances follow the traffic.
        kms_key: Encrypts the instances' volumes, captured data and asynchronous replies.
        traffic: `Canary` or `Linear`. By default all traffic moves at once.
        alarms: Names of CloudWatch alarms. If one goes off during an update, AWS rolls it back.
        keep: How many models to keep: the live one and those before it.
        take_over: Update an endpoint of this name although this pipeline did not make it.
    """

    instance_type: str | None = None
    instance_count: int = 1
    endpoint_name: str | None = None
    smoke_test: SmokeTest | Sequence[SmokeTest] | None = None
    _: KW_ONLY
    entry_point: PathLike | None = None
    source_dir: PathLike | None = None
    image: str | None = None
    environment: Mapping[str, str] | None = None
    serverless: Serverless | None = None
    asynchronous: Async | None = None
    autoscaling: Autoscaling | None = None
    data_capture: DataCapture | None = None
    kms_key: str | None = None
    traffic: Canary | Linear | None = None
    alarms: str | Sequence[str] = ()
    keep: int = 3
    take_over: bool = False
    code: Code | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.endpoint_name is not None and (problem := name_problem("endpoint_name", self.endpoint_name)):
            raise InvalidTemplate(problem)
        check_type("serverless", self.serverless, Serverless, "a Serverless, such as Serverless(2048, 5)")
        check_type("asynchronous", self.asynchronous, Async, "an Async, such as Async()")
        check_type("data_capture", self.data_capture, DataCapture, "a DataCapture, such as DataCapture(10)")
        check_type("autoscaling", self.autoscaling, Autoscaling, "an Autoscaling, such as Autoscaling(1, 4)")
        check_type("traffic", self.traffic, (Canary, Linear), "a Canary or a Linear")
        check_type("environment", self.environment, Mapping, "a dict of strings")
        check_flag("take_over", self.take_over)
        check_whole("keep", self.keep, 2, _MOST_KEPT)
        if self.entry_point is not None:
            object.__setattr__(self, "code", Code(self.entry_point, self.source_dir))
        elif self.source_dir is not None:
            raise InvalidTemplate(
                "Serving has a source_dir but no entry_point. Name the script in it that serves."
            )
        self._check_requests()

    def _check_requests(self) -> None:
        if problem := self._conflict():
            raise InvalidTemplate(f"Serving: {problem}")
        config = {
            "EndpointConfigName": "x",
            "ProductionVariants": [self.variant()],
            **self.config("s3://bucket/captured", "s3://bucket"),
        }
        update = {"EndpointName": "x", "EndpointConfigName": "x", **self.update()}
        problems = request_problems("sagemaker", "CreateEndpointConfig", config)
        refuse("this Serving", problems + request_problems("sagemaker", "UpdateEndpoint", update))
        self.smoke_tests()

    def _conflict(self) -> str | None:
        if self.serverless:
            options = ("instance_type", "asynchronous", "autoscaling", "data_capture", "traffic", "alarms")
            given = [name for name in options if getattr(self, name)] + ["instance_count"] * (
                self.instance_count != 1
            )
            return f"a serverless endpoint cannot have {given[0]}. Drop one of the two." if given else None
        if self.instance_type is None:
            return 'give an instance_type such as "ml.m5.large", or serverless=Serverless().'
        if self.asynchronous and self.data_capture:
            return "an asynchronous endpoint cannot have data_capture. Its requests and replies are in S3 already."
        if self.autoscaling and self.autoscaling.minimum == 0 and not self.asynchronous:
            return (
                "only an asynchronous endpoint can scale to 0. Give asynchronous=Async(), or a minimum of 1."
            )
        if self.kms_key and has_own_disk(self.instance_type):
            return f"{self.instance_type} has local storage, for which AWS refuses a kms_key."
        if self.autoscaling and self.instance_type.startswith(("ml.t2.", "ml.t3.")):
            return f"AWS cannot autoscale a burstable type such as {self.instance_type}. Choose another."
        if self.autoscaling and self.instance_count > self.autoscaling.maximum:
            return f"instance_count is {self.instance_count}, above the maximum of its autoscaling."
        if self.traffic and self._first_count == 1:
            return "traffic moves by whole instances, so a Canary or Linear needs an instance_count of 2 or more."
        if self.traffic and self.traffic.total_wait >= _LONGEST_DEPLOYMENT:
            return f"{self.traffic} waits {self.traffic.total_wait:,} s, and an update may last 8 hours."
        return None

    @property
    def _first_count(self) -> int:
        return max(self.instance_count, self.autoscaling.minimum) if self.autoscaling else self.instance_count

    def smoke_tests(self) -> list[SmokeTest]:
        return listed(
            "smoke_test", self.smoke_test, SmokeTest, 'a SmokeTest, such as SmokeTest("1,2", "text/csv")'
        )

    def variant(self) -> dict[str, Any]:
        """The production variant, but for its model."""
        if self.serverless:
            return {"VariantName": VARIANT, "ServerlessConfig": self.serverless.to_dict()}
        return {
            "VariantName": VARIANT,
            "InstanceType": self.instance_type,
            "InitialInstanceCount": self._first_count,
        }

    def replies(self, jobs_output: str) -> Replies | None:
        return Replies(self.asynchronous.folder(jobs_output), self.kms_key) if self.asynchronous else None

    def async_access(self, jobs_output: str) -> list[Statement]:
        """What the model's role needs. A release's own requests lie below `jobs_output`."""
        if not self.asynchronous:
            return []
        folder = self.asynchronous.folder(jobs_output)
        reads = [folder, jobs_output, *filter(None, [self.asynchronous.input])]
        writes = s3_access(["s3:AbortMultipartUpload", "s3:PutObject"], [folder, jobs_output])
        return [*s3_access(["s3:GetObject"], reads), writes[0]]

    def container_environment(self, framework: str | None) -> dict[str, str]:
        """The server in AWS's images would end an asynchronous request at 60 s or 6 MB."""
        limits = default_limits(framework) if self.asynchronous else {}
        raised = {
            name: str(_LONGEST_ASYNC if name == TIMEOUT_VARIABLE else _LARGEST_ASYNC) for name in limits
        }
        return {**raised, **(self.environment or {})}

    def config(self, capture_uri: str, jobs_output: str) -> dict[str, Any]:
        """The further fields of CreateEndpointConfig."""
        key = {"KmsKeyId": self.kms_key} if self.kms_key else {}
        if replies := self.replies(jobs_output):
            failures = derive(lambda folder: f"{folder}failures/", replies.folder)
            output = {"S3OutputPath": replies.folder, "S3FailurePath": failures}
            return {**key, "AsyncInferenceConfig": {"OutputConfig": output | key}}
        if self.data_capture is None:
            return key
        capture = {
            "EnableCapture": True,
            "InitialSamplingPercentage": self.data_capture.percent,
            "DestinationS3Uri": self.data_capture.s3_uri or capture_uri,
            "CaptureOptions": [{"CaptureMode": "Input"}, {"CaptureMode": "Output"}],
        }
        return {**key, "DataCaptureConfig": capture | key}

    def update(self) -> dict[str, Any]:
        """The further fields of UpdateEndpoint."""
        alarms = [{"AlarmName": name} for name in listed("alarms", self.alarms, str, "an alarm's name")]
        return update_fields(self.traffic, alarms) if self.traffic or alarms else {}


def update_fields(
    traffic: Canary | Linear | None, alarms: Sequence[Mapping[str, str]] = ()
) -> dict[str, Any]:
    """Those of an update that waits. With no wait, the old fleet would be gone before an alarm could go off."""
    routing = traffic.to_dict() if traffic else {"Type": "ALL_AT_ONCE", "WaitIntervalInSeconds": _ALARM_WAIT}
    waits = traffic.total_wait if traffic else _ALARM_WAIT
    policy = {
        "TrafficRoutingConfiguration": routing,
        "MaximumExecutionTimeoutInSeconds": min(waits + _TIME_TO_START, _LONGEST_DEPLOYMENT),
    }
    rollback = {"AutoRollbackConfiguration": {"Alarms": alarms}} if alarms else {}
    return {"DeploymentConfig": {"BlueGreenUpdatePolicy": policy, **rollback}}


class Batch(Serving):
    """As `serving`: the pipeline has a live model, with gates and rollback, and no endpoint.

    A `ScoringPipeline` runs that model on these instances. The other arguments are those of `Serving`.
    """

    def __init__(
        self,
        instance_type: str,
        instance_count: int = 1,
        *,
        entry_point: PathLike | None = None,
        source_dir: PathLike | None = None,
        image: str | None = None,
        environment: Mapping[str, str] | None = None,
        keep: int = 3,
    ) -> None:
        super().__init__(
            instance_type,
            instance_count,
            entry_point=entry_point,
            source_dir=source_dir,
            image=image,
            environment=environment,
            keep=keep,
        )

    def _check_requests(self) -> None:
        check_transform({"InstanceType": self.instance_type, "InstanceCount": self.instance_count})
