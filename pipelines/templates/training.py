"""Train → Create Model → Configure Endpoint → Deploy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from pipelines.errors import InvalidTemplate
from pipelines.release.options import ReleaseOptions
from pipelines.release.promotion import Promotion
from pipelines.rules import GateMissed, Rule
from pipelines.rules.settings import Settings
from pipelines.specs.jobs.adapters import as_job
from pipelines.specs.jobs.channels import channels_from
from pipelines.specs.jobs.estimator import refuse_stop_action
from pipelines.specs.jobs.file_system import file_systems_in
from pipelines.specs.jobs.job_defaults import placed
from pipelines.specs.jobs.sagemaker_sdk import is_instance
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.jobs.tuner import with_search
from pipelines.specs.jobs.tuning import Tuning
from pipelines.specs.names import Naming
from pipelines.specs.values import check_type
from pipelines.steps.inputs.file_systems import find_file_systems
from pipelines.steps.inputs.job import LocateChannels
from pipelines.steps.inputs.sources import Sources
from pipelines.steps.stage import Stage
from pipelines.steps.train.options import Watch, rules_for_trials
from pipelines.steps.train.preprocessing import Preprocess
from pipelines.steps.train.training import Training
from pipelines.templates.options import Options
from pipelines.templates.releasing import ReleasingTemplate


class TrainingPipeline(ReleasingTemplate):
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
            *find_file_systems(job, self.inputs),
            *self._own_steps("Before Training", self.before_training, "TrainingFailed"),
            Sources(fingerprints=self._is_watched()),
            LocateChannels(job),
            *preprocessing,
            Training(watch=self._checked_watch(job)),
            *self._promotion(job, preprocessing),
            *self.after_training,
            *self.release_options().stages([job], self.name, self.s3_bucket, preprocessing).stages(),
            *self._own_steps("After Deploy", self.after_deploy, "DeployFailed"),
        ]

    def variables(self, job: TrainingJob) -> Mapping[str, Any]:
        return {
            "gates": [gate.to_dict() for gate in self.gates],
            "serving": self.release_options().serving_data(job, self.name),
            "file_systems": file_systems_in(self.inputs),
        }

    def naming(self) -> Naming:
        return Naming(self.name, original_names=self.role is not None, retries=self._is_watched())

    def release_options(self) -> ReleaseOptions:
        return replace(super().release_options(), keeps_one_endpoint=self._keeps_one_endpoint())

    def _promotion(self, job: TrainingJob, preprocessing: list[Preprocess]) -> list[Stage]:
        if self.accept_from and (
            preprocessing or job.request["OutputDataConfig"].get("CompressionType") == "NONE"
        ):
            raise InvalidTemplate(
                "accept_from releases one model.tar.gz, so it does not go with a preprocessor or with uncompressed "
                "output."
            )
        return [Promotion(self.accept_from, bool(self.gates))] if self.accept_from else []

    def _watch(self) -> Watch | None:
        if not self._is_watched():
            return None
        return Watch(self.rules, self.gates, self._limits(), self._gate_rule, bool(self.evaluation_gates))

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
            or (isinstance(self.estimator, TrainingJob) and self.estimator.traits.resumes)
        )

    def _keeps_one_endpoint(self) -> bool:
        return self.serving is not None

    def _placed(self, job: TrainingJob) -> TrainingJob:
        return placed(
            job, self._channels, self.output_path, force_output=bool(self.s3_bucket), tags=self.tags
        )
