"""Train → Create Model → Configure Endpoint → Deploy."""

from collections.abc import Mapping
from typing import Any, Unpack

from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.lineage import FOR_BATCH
from pipelines.release.promotion import Promotion
from pipelines.release.registry import Registry
from pipelines.release.stages import ReleaseStages
from pipelines.rules import GateMissed, Rule
from pipelines.rules.settings import Settings, unquote
from pipelines.specs.aws.permissions import Statement, s3_access
from pipelines.specs.aws.placeholders import BUCKET, join, resolve
from pipelines.specs.aws.uploads import uploads_in
from pipelines.specs.jobs.adapters import as_job
from pipelines.specs.jobs.channels import channels_from
from pipelines.specs.jobs.estimator import refuse_stop_action
from pipelines.specs.jobs.file_system import file_systems_in
from pipelines.specs.jobs.job_defaults import placed
from pipelines.specs.jobs.sagemaker_sdk import is_instance
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.jobs.tuner import with_search
from pipelines.specs.jobs.tuning import Tuning
from pipelines.specs.names import Naming, name_problem
from pipelines.specs.release.container import Container, capture_uri, on_training_hardware, serving_data
from pipelines.specs.release.followed import Followed
from pipelines.specs.release.serving import Batch, Serving
from pipelines.specs.triggers import NewData
from pipelines.specs.values import check_type
from pipelines.steps.inputs.file_systems import FindFileSystems
from pipelines.steps.inputs.job import LocateChannels, replaceable_channels
from pipelines.steps.inputs.sources import Sources
from pipelines.steps.repack import Repack
from pipelines.steps.stage import Stage
from pipelines.steps.train.options import Watch, rules_for_trials
from pipelines.steps.train.preprocessing import FindPreprocessor, Preprocess
from pipelines.steps.train.training import Training
from pipelines.templates.base import WorkflowTemplate
from pipelines.templates.options import Options


class TrainingPipeline(WorkflowTemplate):
    """Trains a model and deploys it. With no `serving`, each run makes its own endpoint, on one instance.

    Args:
        estimator: A `TrainingJob`, a sagemaker 2 estimator, a sagemaker 3 ModelTrainer, or a HyperparameterTuner.
        inputs: A dict of channels, or the data of the one channel `training`.
        tuning: Searches for the job's hyperparameters, and goes on with the best sound trial.
        options: Those of `WorkflowTemplate`, such as `serving`, `gate` and `rules`.
    """

    def __init__(
        self,
        estimator: Any,
        role: str | None = None,
        inputs: Any = None,
        s3_bucket: str | None = None,
        client: Any = None,
        *,
        tuning: Tuning | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(role=role, s3_bucket=s3_bucket, client=client, **options)
        check_type("tuning", tuning, Tuning, 'a Tuning({...}, maximize="accuracy", trials=20)')
        self.estimator, self.inputs, self.tuning = estimator, inputs, tuning
        if options.get("rules") is None:
            searches = tuning or is_instance(estimator, "HyperparameterTuner")
            self.rules = rules_for_trials(self._default_rules()) if searches else self._default_rules()
        self.plan()  # What cannot work is refused now, and not an hour into a run.

    @property
    def inputs(self) -> Any:
        return self._inputs

    @inputs.setter
    def inputs(self, inputs: Any) -> None:
        self._channels, self._inputs = channels_from(inputs), inputs

    def job(self) -> TrainingJob:
        job = self._placed(as_job(self.estimator, inputs=self.inputs, output_path=self.output_path))
        if self.tuning:
            job = with_search(job, self.tuning.search(job.script_mode))
        if watch := self._watch():
            return watch.prepared(job)
        return job if job.traits.search else refuse_stop_action(job)

    def stages(self, job: TrainingJob) -> list[Stage]:
        preprocessing = self._preprocessing(job)
        return [
            *self._find_file_systems(job),
            *self._own_steps("Before Training", self.before_training, "TrainingFailed"),
            Sources(fingerprints=self._is_watched()),
            LocateChannels(job),
            *preprocessing,
            Training(watch=self._checked_watch(job)),
            *self._promotion(job, preprocessing),
            *self.after_training,
            *self._release(job, preprocessing).stages(),
            *self._own_steps("After Deploy", self.after_deploy, "DeployFailed"),
        ]

    def variables(self, job: TrainingJob) -> Mapping[str, Any]:
        return {
            "gates": [gate.to_dict() for gate in self.gates],
            "serving": serving_data(job, self._serving(job), self._lasting_endpoint())
            if self._makes_model()
            else None,
            "file_systems": file_systems_in(self.inputs),
        }

    def naming(self) -> Naming:
        return Naming(self.name, original_names=self.role is not None, retries=self._is_watched())

    @property
    def input_template(self) -> dict[str, Any]:
        """The input that `{}` stands for."""
        job = self.job()
        own = set(job.settings.own_names()) - set(job.traits.holds_job_name)
        template = {
            "hyperparameters": {
                name: unquote(value) for name, value in job.hyperparameters.items() if name in own
            },
            "inputs": replaceable_channels(job),
            "instance_type": job.instance_type,
            "instance_count": job.request["ResourceConfig"].get("InstanceCount"),
            "spot": job.request.get("EnableManagedSpotTraining", False),
        }
        return {key: resolve(value, str) for key, value in template.items() if value is not None}

    def evaluates_rows(self) -> bool:
        """Whether a gate has each model predict labelled rows, as it is served."""
        return any(gate.evaluation and not gate.evaluation.script for gate in self.evaluation_gates)

    def as_followed(self) -> Followed:
        """What a `ScoringPipeline` or a `DriftPipeline` needs to know of this one."""
        history = FOR_BATCH if self.deploy and isinstance(self.serving, Batch) else self._lasting_endpoint()
        if not (self.deploy and history and self.has_explicit_name):
            raise InvalidTemplate(
                f"{self.name} keeps no live model. Give it a pipeline_name, and serving=Serving(...) or "
                "serving=Batch(...)."
            )
        job = self.job()
        # Uploaded files never change, and their addresses belong to this pipeline alone.
        buckets = [
            resource
            for each in self.plan().sagemaker_statements
            for resource in each.resources
            if "s3:ListBucket" in each.actions and not uploads_in(resource)
        ]
        buckets += s3_access(
            [], [each.uri for each in self.triggers if isinstance(each, NewData)] or [self.output_path]
        )[1].resources
        return Followed(
            self.naming(),
            [history],
            job.request["OutputDataConfig"]["S3OutputPath"],
            next(iter(self._captured(job)), None),
            [Statement(["s3:ListBucket"], buckets)],
        )

    def _promotion(self, job: TrainingJob, preprocessing: list[Preprocess]) -> list[Stage]:
        if self.accept_from and (
            preprocessing or job.request["OutputDataConfig"].get("CompressionType") == "NONE"
        ):
            raise InvalidTemplate(
                "accept_from releases one model.tar.gz, so it does not go with a preprocessor or with uncompressed "
                "output."
            )
        return [Promotion(self.accept_from, bool(self.gates))] if self.accept_from else []

    def _find_file_systems(self, job: TrainingJob) -> list[Stage]:
        sources = (
            each["DataSource"].get("FileSystemDataSource") for each in job.request.get("InputDataConfig", ())
        )
        kinds = {source["FileSystemType"] for source in sources if source}
        return [FindFileSystems(kinds)] if file_systems_in(self.inputs) else []

    def _watch(self) -> Watch | None:
        return Watch(self.rules, self.gates, self._limits(), self._gate_rule) if self._is_watched() else None

    def _checked_watch(self, job: TrainingJob) -> Watch | None:
        """A search's trials are always watched."""
        if watch := self._watch():
            watch.check(job)
        return watch or (Watch([], [], self._limits(), self._gate_rule) if job.traits.search else None)

    def _default_rules(self) -> list[Rule]:
        return []

    def _gate_rule(self, settings: Settings) -> Rule:
        return GateMissed(stop=True)

    def _preprocessing(self, job: TrainingJob) -> list[Preprocess]:
        return []

    def _is_watched(self) -> bool:
        """Whether a function reads the log. A machine that has nothing else for a function to do goes without."""
        keeps_live_model = self.deploy and self._keeps_one_endpoint()
        gates = self.gates or self.evaluation_gates
        return bool(
            self.rules
            or gates
            or self.fallback_instance_types
            or self.cache
            or self.register
            or keeps_live_model
        )

    def _captured(self, job: TrainingJob) -> list[str]:
        capture = self.serving and self.serving.data_capture
        return [capture.s3_uri or capture_uri(job)] if capture else []

    def _makes_model(self) -> bool:
        return bool(self.deploy or self.register or self.evaluates_rows())

    def _keeps_one_endpoint(self) -> bool:
        return self.serving is not None

    def _placed(self, job: TrainingJob) -> TrainingJob:
        return placed(
            job, self._channels, self.output_path, force_output=bool(self.s3_bucket), tags=self.tags
        )

    def _serving(self, job: TrainingJob) -> Serving:
        return self.serving or on_training_hardware(job)

    def _release(self, job: TrainingJob, preprocessing: list[Preprocess]) -> ReleaseStages:
        serving, endpoint = self.serving or Serving("ml.m5.large"), self._lasting_endpoint()
        group = (
            self._named_after_pipeline("group", "register")
            if self.register is True
            else self.register or None
        )
        own = [Container.of(job, self._serving(job))] if self._makes_model() else []
        if not all(each.is_archive for each in own) and (self.evaluates_rows() or isinstance(serving, Batch)):
            raise InvalidTemplate(
                "An Evaluation and Batch serving use batch transform, which takes no uncompressed model. Drop the "
                "job's CompressionType NONE."
            )
        containers = [*own, *(each.containers["for_serving"] for each in preprocessing)]
        for each in containers if group else ():
            each.check_for_registry()
        return ReleaseStages(
            deploy=self.deploy,
            # Whether IAM sees a name in its own case or in lower case has changed over the years.
            endpoints=sorted({endpoint, endpoint.lower()}) if endpoint else [],
            beat_live=any(gate.beat_live for gate in self.gates),
            smoke_tests=bool(serving.smoke_tests()),
            take_over=serving.take_over,
            autoscaling=bool(serving.autoscaling),
            registry=Registry(group.lower(), group.lower()) if group else None,
            approval=self.approval,
            before_model=[
                *(Repack(job) for each in own if each.code_to_add),
                *map(FindPreprocessor, preprocessing),
            ],
            key=serving.kms_key,
            images=[each.definition["Image"] for each in containers],
            readable=[join("s3://", self.s3_bucket or BUCKET, f"/{self.name}/data/"), *self._captured(job)],
            gates=self.evaluation_gates,
            for_batch=isinstance(serving, Batch),
            share_with=self.share_with,
        )

    def _sagemaker_statements(self) -> list[Statement]:
        capture = self.serving and self.serving.data_capture and self.serving.data_capture.s3_uri
        return super()._sagemaker_statements() + s3_access(["s3:PutObject"], [capture] if capture else [])

    def _lasting_endpoint(self) -> str | None:
        if isinstance(self.serving, Batch):
            return None
        if self.serving and self.serving.endpoint_name:
            return self.serving.endpoint_name
        if self.deploy and self._keeps_one_endpoint():
            return self._named_after_pipeline("endpoint", "Serving's endpoint_name")
        return None

    def _named_after_pipeline(self, what: str, argument: str) -> str:
        if problem := name_problem(f"The {what} is named after the pipeline, and pipeline_name", self.name):
            raise InvalidTemplate(f"{problem} Or give a name as {argument}.")
        return self.name.lower()
