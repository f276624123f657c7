"""What a release is told. The templates and `Release` both use this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from pipelines.asl.expressions import concat
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.lineage import FOR_BATCH
from pipelines.graph.variables import ITEM
from pipelines.release.registry import Registry
from pipelines.release.stages import ReleaseStages
from pipelines.specs.aws.placeholders import BUCKET, join
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import name_problem
from pipelines.specs.release.container import Container, capture_uri, on_training_hardware, serving_data
from pipelines.specs.release.gate import Approval, Gate
from pipelines.specs.release.registry import checked_accounts
from pipelines.specs.release.serving import Batch, Serving
from pipelines.specs.values import check_flag, check_type, listed
from pipelines.steps.repack import Repack
from pipelines.steps.train.preprocessing import FindPreprocessor, Preprocess

Later = Literal["later"]
LATER: Later = "later"

_OF_AN_ENDPOINT = (
    "smoke_test",
    "endpoint_name",
    "asynchronous",
    "autoscaling",
    "data_capture",
    "traffic",
    "alarms",
    "take_over",
)


@dataclass(frozen=True)
class ReleaseOptions:
    serving: Serving | None
    deploy: bool
    gates: Sequence[Gate]
    register: bool | str
    share_with: Sequence[str]
    approval: Approval | Later | None
    keeps_one_endpoint: bool = True
    """False if each run makes its own."""

    @classmethod
    def checked(
        cls, serving: Any, deploy: Any, gate: Any, register: Any, share_with: Any, approval: Any
    ) -> Self:
        check_type("serving", serving, Serving, 'a Serving, such as Serving("ml.m5.large")')
        check_flag("deploy", deploy)
        if approval == LATER:
            deploy, register = False, register or True
        else:
            check_type("approval", approval, (Approval, bool), 'True, an Approval(timeout=...), or "later"')
        if not isinstance(register, bool) and (problem := name_problem("register", register)):
            raise InvalidTemplate(problem)
        if share_with and not register:
            raise InvalidTemplate(
                "share_with shares the versions in the Model Registry. Give register=True too."
            )
        gates = listed("gate", gate, Gate, 'a Gate, such as Gate("accuracy", minimum=0.9)')
        approval = Approval() if approval is True else approval or None
        return cls(serving, deploy, gates, register, checked_accounts(share_with), approval)

    @property
    def job_gates(self) -> list[Gate]:
        return [each for each in self.gates if not each.evaluation]

    @property
    def evaluation_gates(self) -> list[Gate]:
        return [each for each in self.gates if each.evaluation]

    @property
    def evaluates_rows(self) -> bool:
        """Whether a gate has each model predict labelled rows, as it is served."""
        return any(gate.evaluation and not gate.evaluation.script for gate in self.gates)

    @property
    def makes_model(self) -> bool:
        return bool(self.deploy or self.register or self.evaluates_rows)

    def serving_of(self, job: TrainingJob) -> Serving:
        return self.serving or on_training_hardware(job)

    def serving_data(self, job: TrainingJob, pipeline: str) -> dict[str, Any] | None:
        return serving_data(job, self.serving_of(job), self.endpoint(pipeline)) if self.makes_model else None

    def endpoint(self, pipeline: str) -> str | None:
        """The lasting one."""
        if isinstance(self.serving, Batch):
            return None
        if self.serving and self.serving.endpoint_name:
            return self.serving.endpoint_name
        has_one = self.deploy and self.keeps_one_endpoint
        return _named_after(pipeline, "endpoint", "Serving's endpoint_name") if has_one else None

    def history(self, pipeline: str) -> str | None:
        """The name of the release history, if a model goes live."""
        if not self.deploy:
            return None
        return FOR_BATCH if isinstance(self.serving, Batch) else self.endpoint(pipeline)

    def group(self, pipeline: str) -> str | None:
        """In the Model Registry."""
        group = _named_after(pipeline, "group", "register") if self.register is True else self.register
        return group.lower() if group else None

    def captured(self, job: TrainingJob) -> list[str]:
        capture = self.serving and self.serving.data_capture
        return [capture.s3_uri or capture_uri(job)] if capture else []

    def readable(self, job: TrainingJob, pipeline: str, bucket: str | None) -> list[str]:
        """The prefixes that hold the data which runs upload, and captured requests."""
        return [join("s3://", bucket or BUCKET, f"/{pipeline}/data/"), *self.captured(job)]

    def stages(
        self,
        jobs: Sequence[TrainingJob],
        pipeline: str,
        bucket: str | None,
        preprocessing: Sequence[Preprocess] = (),
        *,
        per_item: bool = False,
    ) -> ReleaseStages:
        """One of `jobs` trains the model. With `per_item`, each item has an endpoint and a group of its own."""
        serving = self.serving or Serving("ml.m5.large")
        endpoint, group = self.endpoint(pipeline), self.group(pipeline)
        own = [(job, Container.of(job, self.serving_of(job))) for job in jobs if self.makes_model]
        if not all(each.is_archive for _, each in own) and (
            self.evaluates_rows or isinstance(serving, Batch)
        ):
            raise InvalidTemplate(
                "An Evaluation and Batch serving use batch transform, which takes no uncompressed model. Drop the "
                "job's CompressionType NONE."
            )
        containers = [*(each for _, each in own), *(each.containers["for_serving"] for each in preprocessing)]
        for each in containers if group else ():
            each.check_for_registry()
        any_item = "-*" * per_item
        return ReleaseStages(
            deploy=self.deploy,
            # Whether IAM sees a name in its own case or in lower case has changed over the years.
            endpoints=sorted({endpoint + any_item, endpoint.lower() + any_item}) if endpoint else [],
            beat_live=any(gate.beat_live for gate in self.job_gates),
            smoke_tests=bool(serving.smoke_tests()),
            take_over=serving.take_over,
            autoscaling=bool(serving.autoscaling),
            registry=Registry(concat(f"{group}-", ITEM.slug) if per_item else group, group + any_item)
            if group
            else None,
            approval=self.approval,
            before_model=[
                *[Repack(job) for job, each in own if each.code_to_add][:1],
                *map(FindPreprocessor, preprocessing),
            ],
            key=serving.kms_key,
            replies=serving.replies(jobs[0].request["OutputDataConfig"]["S3OutputPath"]),
            images=[each.definition["Image"] for each in containers],
            readable=self.readable(jobs[0], pipeline, bucket),
            gates=self.evaluation_gates,
            for_batch=isinstance(serving, Batch),
            share_with=self.share_with,
        )

    def unused(self) -> Iterator[str]:
        """A sentence for each option that would have no effect."""
        if self.deploy or not self.serving:
            return
        why = 'approval="later"' if self.approval == LATER else "deploy=False"
        if not (self.register or self.evaluation_gates):
            yield f"with {why} no model is served, so serving has no effect. Drop one of the two."
        for name in _OF_AN_ENDPOINT:
            if getattr(self.serving, name):
                yield f"with {why} there is no endpoint, so {name} has no effect. Drop one of the two."


def _named_after(pipeline: str, what: str, argument: str) -> str:
    if problem := name_problem(f"The {what} is named after the pipeline, and pipeline_name", pipeline):
        raise InvalidTemplate(f"{problem} Or give a name as {argument}.")
    return pipeline.lower()
