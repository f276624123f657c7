"""What every template is: options, from which follow stages, from which follows a plan."""

import gc
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from pipelines.asl.expressions import Variable
from pipelines.asl.states import LinkedStates
from pipelines.errors import InvalidTemplate
from pipelines.graph.validation import check_machine
from pipelines.graph.variables import GATES
from pipelines.plan import Plan
from pipelines.release.options import Later, ReleaseOptions
from pipelines.rules import Rule
from pipelines.specs.aws.deployment_defaults import DeploymentDefaults
from pipelines.specs.aws.permissions import Statement, s3_access
from pipelines.specs.aws.placeholders import BUCKET, MANAGED_ROLE, TOPIC, is_deferred, join, resolve
from pipelines.specs.aws.resources import Alarm
from pipelines.specs.aws.tags import Tags, merge_tags
from pipelines.specs.jobs.job_defaults import JobDefaults
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import Naming, deployed_name
from pipelines.specs.release.gate import Approval, Gate
from pipelines.specs.release.registry import ModelGroup
from pipelines.specs.release.serving import Serving
from pipelines.specs.tracking import MLflow
from pipelines.specs.triggers import Trigger
from pipelines.specs.values import check_type, check_whole, listed
from pipelines.steps.inputs.job import JobInput
from pipelines.steps.inputs.prepare import CheckInput, Prepare
from pipelines.steps.own_states import Steps
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.train import tracking as tracked
from pipelines.steps.train.options import ATTEMPTS, Limits, checked_rules
from pipelines.steps.trained_model import NO_MODEL
from pipelines.templates.deployed import Deployable
from pipelines.templates.unused_options import check_options_are_used

if TYPE_CHECKING:
    from pipelines.pictures import Picture

_UNNAMED = "training-pipeline-"


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A plan's many small objects would have the collector scan the whole process, to find that all are in use."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class WorkflowTemplate(Deployable):
    """Builds a state machine from stages, and deploys and runs it on the active target.

    Building calls no AWS API. The definition is worked out afresh on each use, so `create()` after a change
    to the estimator deploys the change.

    Args:
        role: The state machine's role. By default the target supplies one.
        s3_bucket: Where code, local data and models go. By default the target supplies one.
        client: A boto3 Step Functions client, whose region and credentials are then used throughout.
        pipeline_name: By default `training-pipeline-<timestamp>`.
        serving: One lasting endpoint.
        deploy: False only trains.
        gate: One or several, which a model must pass.
        rules: What to look for in a job, and how to repair it.
        max_attempts: How many settings a run may try. Retries after AWS's own failures do not count.
        max_billable_seconds: No further job starts once a run's jobs have cost this much together.
        fallback_instance_types: Tried in order when AWS has no capacity.
        register: Adds each model that passes to the Model Registry: to this group, or with True to one
            that is named after the pipeline.
        share_with: The ids of AWS accounts whose pipelines may release the versions that this one registers.
        accept_from: The registry's groups, by name or ARN, whose approved versions `from_model` may name.
        approval: Waits for a person before the release. "later" only registers the model, as pending.
        notify: An SNS topic's ARN, True for a topic that the target supplies, or False. By default
            True for a template that has rules, a gate or an approval.
        before_training: `stepfunctions` states or a Chain, which get the run's data as their input.
        after_training: Your own `Stage`s, which get the model once it has passed the gate.
        after_deploy: As `before_training`, once a new model is serving. With `deploy=False`, at the end.
        triggers: `Schedule`s and `NewData`, which start runs unattended.
        cache: Skips a job whose code, data, image and settings have the same contents as an earlier one's.
            True, or the seconds for which an entry holds.
        tracking: An `MLflow`, which gets each run with its attempts and their curves.
        tags: For the machine and for all that its runs create.
        helper_image: Runs the library's own jobs, in a region that lacks AWS's scikit-learn image.
        stage: Appended to the name. By default `PIPELINES_STAGE`, if that is set.
    """

    required_keys: Sequence[str] = ()
    """What a run's input must have."""
    _default_attempts = ATTEMPTS

    def __init__(
        self,
        *,
        role: str | None = None,
        s3_bucket: str | None = None,
        client: Any = None,
        pipeline_name: str | None = None,
        serving: Serving | None = None,
        deploy: bool = True,
        gate: Gate | Sequence[Gate] | None = None,
        rules: Sequence[Rule] | None = None,
        max_attempts: int | None = None,
        max_billable_seconds: int | None = None,
        fallback_instance_types: Sequence[str] = (),
        register: bool | str = False,
        share_with: str | Sequence[str] = (),
        accept_from: str | Sequence[str] = (),
        approval: Approval | bool | Later = False,
        notify: bool | str | None = None,
        before_training: Any = (),
        after_training: Stage | Sequence[Stage] = (),
        after_deploy: Any = (),
        triggers: Trigger | Sequence[Trigger] = (),
        cache: bool | int = False,
        tracking: MLflow | None = None,
        tags: Tags | None = None,
        helper_image: str | None = None,
        stage: str | None = None,
    ) -> None:
        _check_places(role, s3_bucket, notify)
        release = ReleaseOptions.checked(serving, deploy, gate, register, share_with, approval)
        check_type("helper_image", helper_image, str, "the URI of an image in ECR")
        check_type("tracking", tracking, MLflow, 'an MLflow, such as MLflow("http://127.0.0.1:5000")')
        if not isinstance(cache, bool):
            check_whole("cache", cache, 1, 10**9)

        self.role = None if role == MANAGED_ROLE else role
        self.s3_bucket, self.client, self.tags = s3_bucket, client, tags
        self.stage, self.cache, self.helper_image = stage, cache, helper_image
        self.tracking = tracking
        self.pipeline_name = (
            f"{_UNNAMED}{datetime.now():%Y-%m-%d-%H-%M-%S}" if pipeline_name is None else pipeline_name
        )
        self.has_explicit_name = pipeline_name is not None
        self.serving, self.deploy, self.register, self.notify = (
            serving,
            release.deploy,
            release.register,
            notify,
        )
        self.share_with = list(release.share_with)
        groups = listed("accept_from", accept_from, str, "a model package group's name or ARN")
        self.accept_from = list(map(ModelGroup.of, groups))
        self.gates, self.evaluation_gates = release.job_gates, release.evaluation_gates
        self.rules = checked_rules(rules)
        self.max_attempts = self._default_attempts if max_attempts is None else max_attempts
        self.has_max_attempts = max_attempts is not None
        self.max_billable_seconds = max_billable_seconds
        self.fallback_instance_types = listed(
            "fallback_instance_types", fallback_instance_types, str, "an instance type"
        )
        self._limits()
        self.approval = release.approval
        self.before_training, self.after_deploy = before_training, after_deploy
        self.after_training = listed("after_training", after_training, Stage, "a Stage of pipelines.stages")
        self.triggers: list[Trigger] = listed("triggers", triggers, Trigger, "a Schedule or NewData")  # type: ignore[arg-type]

    @property
    def pipeline_name(self) -> str:
        return self._pipeline_name

    @pipeline_name.setter
    def pipeline_name(self, name: str) -> None:
        self.name = deployed_name(name, self.stage)
        """The deployed name: `pipeline_name[-stage]`."""
        self._pipeline_name, self.has_explicit_name = name, True

    def job(self) -> Any:
        """The template's own `TrainingJob`, with its channels, tags and output path; or None if it has none."""
        return None

    @abstractmethod
    def stages(self, job: Any) -> list[Stage]:
        """The machine's stages, in order, once the input has been checked. `job` is what `job()` gives."""

    def variables(self, job: Any) -> Mapping[str, Any]:
        """What the stages read of the template: `gates`, `serving` and `file_systems`."""
        return {"gates": [], "serving": None, "file_systems": {}}

    def release_options(self) -> ReleaseOptions:
        gates = [*self.gates, *self.evaluation_gates]
        return ReleaseOptions(self.serving, self.deploy, gates, self.register, self.share_with, self.approval)

    def naming(self) -> Naming:
        return Naming(self.name, original_names=False, retries=True)

    def build_workflow_definition(self) -> Any:
        """The machine's states, as a `stepfunctions` Chain."""
        return self._build(None)[0]

    @property
    def definition(self) -> Any:
        return self.build_workflow_definition()

    @_without_collecting()
    def plan(self, surroundings: DeploymentDefaults | None = None) -> Plan:
        if type(self).build_workflow_definition is not WorkflowTemplate.build_workflow_definition:
            raise InvalidTemplate(
                f"{type(self).__name__} overrides build_workflow_definition, from which the machine is not built. "
                "Give your steps as before_training or after_deploy, or override stages(self, job)."
            )
        chain, flow = self._build(surroundings)
        keys, least = flow.inputs.keys, ", ".join(f'"{key}": ...' for key in self.required_keys)
        plan = Plan.of(
            chain,
            comment=f"Pipeline {self.name}. Start it with {{{least}}}. The input's keys are: {', '.join(keys)}.",
            check=lambda definition: check_machine(flow, definition),
            name=self.name,
            role=self.role,
            tags=merge_tags(self.tags),
            region=flow.job.traits.region if flow.job else None,
            input_keys=keys,
            parameters=flow.values.parameters.known,
            channels=None if self.required_keys else list(flow.data.names),
            endpoint_per_run=flow.endpoint_per_run,
            event_rules=flow.clean_up.event_rules()
            + (tracked.event_rules(self.name) if self.tracking else []),
            more_sagemaker_statements=self._sagemaker_statements(),
            triggers=self.triggers,
            alarms=self._alarms(),
            shared_with=self.share_with,
        )
        check_options_are_used(self, plan)
        return plan

    def to_asl(self) -> dict[str, Any]:
        """The definition, with `${Name}` for what the target supplies."""
        definition: dict[str, Any] = resolve(self.plan().definition, str)
        return definition

    def render_graph(self, portrait: bool = False, *, states: bool = False) -> "Picture":
        """The machine's steps, or all its `states`, as SVG, which a notebook shows and `save(path)` writes."""
        from pipelines.pictures import Picture

        return Picture(self.to_asl(), portrait=portrait, states=states)

    def iam_policy(self, *, account: str | None = None, region: str | None = None) -> dict[str, Any]:
        """The policy that the state machine's role needs. The steps that you add yourself are not in it.

        The account is by default that of `role`, and the region that of the estimator; or else any.
        """
        plan = self.plan()
        return self._policy(plan, plan.statements, account, region)

    def sagemaker_policy(self, *, account: str | None = None, region: str | None = None) -> dict[str, Any]:
        """The policy that the job's own role needs, apart from what its keys and its VPC ask for."""
        plan = self.plan()
        return self._policy(plan, plan.sagemaker_statements, account, region)

    @property
    def output_path(self) -> str:
        return join("s3://", self.s3_bucket or BUCKET, f"/{self.name}/models")

    def _first_stages(self) -> list[Stage]:
        return [Prepare(), CheckInput()]

    def _own_steps(self, name: str, steps: Any, error: str) -> list[Stage]:
        return [] if steps is None or steps in ((), []) else [Steps(name, steps, error)]

    def _alarms(self) -> list[Alarm]:
        return []

    def _limits(self) -> Limits:
        return Limits(self.max_attempts, self.max_billable_seconds, self.fallback_instance_types)

    def _sagemaker_statements(self) -> list[Statement]:
        """Code, and the local data of any run, are uploaded under the pipeline's name."""
        return s3_access(["s3:GetObject"], [join("s3://", self.s3_bucket or BUCKET, f"/{self.name}/")])

    def _job_defaults(self, deployment: DeploymentDefaults) -> JobDefaults:
        """For a template with no training job."""
        return JobDefaults.of(self.output_path, self.tags, deployment)

    def _is_script_mode(self) -> bool:
        return bool((job := self.job()) and job.script_mode)

    def _build(self, deployment: DeploymentDefaults | None) -> tuple[LinkedStates, Builder]:
        job: TrainingJob | None = self.job()
        job = deployment.around(job) if job and deployment else job
        stages = [*self._first_stages(), *([JobInput(job)] if job else []), *self.stages(job)]
        stages[1:1] = [tracked.Tracking(self.tracking)] if self.tracking else []
        notify = (
            any(getattr(stage, "notifies", False) for stage in stages) if self.notify is None else self.notify
        )
        defaults = JobDefaults.like(job) if job else self._job_defaults(deployment or DeploymentDefaults())
        defaults = replace(defaults, helper_image=self.helper_image)
        flow = Builder(self.naming(), defaults, job, TOPIC if notify is True else notify or None)
        flow.use_cache(self.cache)
        flow.can_resume = not self.required_keys
        flow.inputs.unchecked_keys.update(self.required_keys)
        for name, value in self.variables(job).items():
            flow.declare(Variable(name), value)
        if GATES in flow.initial_values:
            flow.with_parameters(GATES)
        model = NO_MODEL
        for stage in stages:
            model = flow.add_stage(stage, model)
        return flow.finish(), flow

    def _policy(
        self, plan: Plan, statements: Sequence[Statement], account: str | None, region: str | None
    ) -> dict[str, Any]:
        from pipelines.targets.policy import policy_document

        arn = self.role.split(":") if self.role and self.role.startswith("arn:") else None
        region = region or plan.region or (self.client.meta.region_name if self.client else "*")
        by_region = {"cn-": "aws-cn", "us-gov-": "aws-us-gov"}
        partition = (
            arn[1]
            if arn
            else next((each for key, each in by_region.items() if region.startswith(key)), "aws")
        )
        account = account or (arn[4] if arn else "*")
        # A template with no name has another each time that it is built.
        changing = () if self.has_explicit_name else (self.naming().prefix, self.name)
        return policy_document(
            statements,
            wildcards=dict.fromkeys(changing, f"{_UNNAMED}*"),
            pipeline=self.name,
            partition=partition,
            region=region,
            account=account,
            bucket=self.s3_bucket,
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def _check_places(role: object, s3_bucket: object, notify: object) -> None:
    is_role = isinstance(role, str) and role and (":role/" in role or not role.startswith("arn:"))
    if role is not None and not is_deferred(role) and not is_role:
        raise InvalidTemplate(f"role is {role!r}. Give the ARN or name of the state machine's role, or None.")
    is_bucket = is_deferred(s3_bucket) or re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", str(s3_bucket))
    if s3_bucket is not None and not is_bucket:
        raise InvalidTemplate(
            f"s3_bucket is {s3_bucket!r}. Give only the bucket's name, with no s3:// or path: 3 to 63 "
            "lower-case letters, digits, dots and hyphens."
        )
    if (
        not isinstance(notify, bool | None)
        and not is_deferred(notify)
        and not re.match(r"arn:[\w-]+:sns:", str(notify))
    ):
        raise InvalidTemplate(f"notify is {notify!r}. Give an SNS topic's ARN, True or False.")
