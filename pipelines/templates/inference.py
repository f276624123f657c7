"""A fitted preprocessor in front of the model, for training and for serving."""

from dataclasses import replace
from typing import Any, Unpack

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.shapes import check_request
from pipelines.specs.jobs.adapters import as_job
from pipelines.specs.jobs.channels import s3_source
from pipelines.specs.jobs.estimator import is_estimator, refuse_stop_action
from pipelines.specs.jobs.server_limits import raised_limits
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.jobs.tuning import Tuning
from pipelines.specs.names import PREPROCESSOR_PREFIX, Naming
from pipelines.specs.release.container import Container, on_training_hardware
from pipelines.specs.release.serving import Serving
from pipelines.steps.train.preprocessing import Preprocess
from pipelines.templates.options import Options
from pipelines.templates.training import TrainingPipeline

_LINE_BY_LINE = (
    "text/csv",
    "application/jsonlines",
    "application/x-jsonlines",
    "text/libsvm",
    "text/x-libsvm",
)


def _is_line_by_line(content_type: str) -> bool:
    return content_type.partition(";")[0].strip() in _LINE_BY_LINE


class InferencePipeline(TrainingPipeline):
    """Fits `preprocessor` on the inputs, trains `estimator` on what it makes of them, and serves both in a row.

    Args:
        compression_type: Of the raw data: "Gzip", or None. By default each channel's own.
        content_type: Of the raw data. By default each channel's own, or CSV.
        accept: Of the preprocessor's output, in training and in serving. By default the raw data's type.
        options: Those of `WorkflowTemplate`. Rules, gates and a run's overrides apply to `estimator`.
    """

    def __init__(
        self,
        preprocessor: Any,
        estimator: Any,
        inputs: Any,
        s3_bucket: str | None = None,
        role: str | None = None,
        client: Any = None,
        *,
        compression_type: str | None = None,
        content_type: str | None = None,
        accept: str | None = None,
        tuning: Tuning | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.preprocessor, self.compression_type = preprocessor, compression_type
        self.content_type, self.accept = content_type, accept
        is_original_call = (
            role and s3_bucket and is_estimator(preprocessor) and options.keys() <= {"pipeline_name"}
        )
        if accept is None and is_original_call and content_type and not _is_line_by_line(content_type):
            # The Data Science SDK's template sent no Accept, so its scripts read the toolkit's default.
            self.accept = "application/json"
        super().__init__(estimator, role, inputs, s3_bucket, client, tuning=tuning, **options)

    def job(self) -> TrainingJob:
        """Its channels name the raw data until the run has transformed that, into plain files under a prefix."""
        job = super().job()
        if self._accept(self._channels[0] if self._channels else {}) == "text/csv":
            job.traits = replace(job.traits, serial_position="last")
        ours = {channel["ChannelName"] for channel in self._channels}
        for channel in job.request.get("InputDataConfig", ()):
            if channel["ChannelName"] in ours and s3_source(channel):
                channel.pop("CompressionType", None)
                channel["ContentType"] = self.accept or self._content_type(channel)
                s3_source(channel)["S3DataType"] = "S3Prefix"
        return job

    def naming(self) -> Naming:
        return replace(super().naming(), longest_job_prefix=PREPROCESSOR_PREFIX)

    def _preprocessing(self, job: TrainingJob) -> list[Preprocess]:
        if not self._channels or not all(map(s3_source, self._channels)):
            raise InvalidTemplate(
                "An InferencePipeline transforms its inputs, so give it some, all in S3 or local."
            )
        if self.serving and self.serving.serverless:
            raise InvalidTemplate(
                "A serverless endpoint cannot run two containers. Give Serving an instance_type."
            )
        if self.serving and self.serving.asynchronous:
            raise InvalidTemplate(
                "An asynchronous endpoint cannot run two containers. Leave out asynchronous."
            )
        given = self._placed(
            as_job(self.preprocessor, "preprocessor", inputs=self.inputs, output_path=self.output_path)
        )
        if given.traits.search:
            raise InvalidTemplate("preprocessor is a HyperparameterTuner. Only the estimator can be tuned.")
        # A deployment's key and network are added to the estimator's job alone.
        request = {key: job.request[key] for key in ("VpcConfig",) if key in job.request} | given.request
        request["Tags"] = list({tag["Key"]: tag for tag in job.request["Tags"] + request["Tags"]}.values())
        if key := job.request["OutputDataConfig"].get("KmsKeyId"):
            request["OutputDataConfig"].setdefault("KmsKeyId", key)
        accept = self._accept(self._channels[0])
        traits = replace(given.traits, serial_position="first" if accept.startswith("text/") else None)
        fitting = refuse_stop_action(TrainingJob(request, traits=traits))

        environment = {"SAGEMAKER_DEFAULT_INVOCATIONS_ACCEPT": accept}
        hardware = on_training_hardware(fitting).instance_type
        served_on = self.release_options().serving_of(job).instance_type if self.deploy else hardware
        containers = {
            "for_transform": Container.of(fitting, Serving(hardware, environment=environment)),
            "for_serving": Container.of(fitting, Serving(served_on, environment=environment)),
        }
        return [Preprocess(fitting, containers, [self._transform(fitting, each) for each in self._channels])]

    def _content_type(self, channel: dict[str, Any]) -> str:
        return self.content_type or channel.get("ContentType") or "text/csv"

    def _accept(self, channel: dict[str, Any]) -> str:
        """Without parameters such as a charset, which the toolkits' default `output_fn` refuses."""
        return self.accept or self._content_type(channel).partition(";")[0].strip()

    def _transform(self, fitting: TrainingJob, channel: dict[str, Any]) -> dict[str, Any]:
        content_type, resources = self._content_type(channel), fitting.request["ResourceConfig"]
        accept = self._accept(channel)
        # Replies in any other format cannot be joined into one file, so each file is then one request.
        by_line = _is_line_by_line(content_type) and _is_line_by_line(accept)
        source = {key: s3_source(channel)[key] for key in ("S3DataType", "S3Uri")}
        output = {
            key: value
            for key, value in fitting.request["OutputDataConfig"].items()
            if key != "CompressionType"
        }
        request = {
            "TransformInput": {
                "DataSource": {"S3DataSource": source},
                "ContentType": content_type,
                "CompressionType": self.compression_type or channel.get("CompressionType", "None"),
                "SplitType": "Line" if by_line else "None",
            },
            "TransformOutput": output
            | {"Accept": accept, "AssembleWith": "Line" if _is_line_by_line(accept) else "None"},
            "TransformResources": {
                "InstanceType": resources["InstanceType"],
                "InstanceCount": resources.get("InstanceCount", 1),
            },
            "MaxPayloadInMB": 20,
            **raised_limits(),
        }
        named = request | {"TransformJobName": "job", "ModelName": "model"}
        check_request("CreateTransformJob", named, "the transform job")
        return {"channel": channel["ChannelName"], "source": source, "request": request}
