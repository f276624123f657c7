"""What a template does on a target: create, run, roll back and delete its machine."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from pipelines.errors import InvalidInput, InvalidTemplate, MachineStays
from pipelines.plan import Plan
from pipelines.runs.result import RunResult
from pipelines.specs.aws.deployment_defaults import DeploymentDefaults
from pipelines.specs.aws.uploads import PathLike
from pipelines.specs.jobs.channels import DEFAULT_CHANNEL, data_uri
from pipelines.specs.jobs.hyperparameters import encode_all
from pipelines.specs.names import Naming
from pipelines.specs.parameter import checked_values
from pipelines.targets.target import Cloud, Target

if TYPE_CHECKING:
    from pipelines.runs.execution import Execution
    from pipelines.runs.workflow import Workflow

Inputs = Mapping[str, PathLike] | PathLike


class Deployable(ABC):
    """Clients are made on each use, for the target that is active then."""

    name: str
    has_explicit_name: bool
    role: str | None
    s3_bucket: str | None
    client: Any
    default_input = DEFAULT_CHANNEL
    """What `inputs` replaces if it is one piece of data."""

    @property
    def follows(self) -> str | None:
        """The name of the pipeline whose live model this one works with."""
        return None

    @abstractmethod
    def plan(self, surroundings: DeploymentDefaults | None = None) -> Plan: ...

    @abstractmethod
    def naming(self) -> Naming: ...

    @abstractmethod
    def _is_script_mode(self) -> bool: ...

    def target(self) -> Target:
        """The open `LocalCloud`, or else AWS."""
        if cloud := Cloud.open_one():
            return cloud.target(self.name, self.s3_bucket, self.client)
        from pipelines.targets.aws import AwsTarget

        return AwsTarget(self.name, self.s3_bucket, self.client, self.role)

    @property
    def workflow(self) -> "Workflow":
        return self.get_workflow()

    def get_workflow(self) -> "Workflow":
        """The machine, as a `stepfunctions` Workflow."""
        return self._workflow_on(self.target())

    def create(self) -> str:
        """Upload code and local data, create or update the machine and all that it needs, and return its ARN.

        On AWS, a machine that needs functions, roles or a bucket gets a CloudFormation stack, through the CDK.
        """
        return self._create_on(self.target())

    def delete(self, *, endpoints: bool = False) -> list[str]:
        """Stop the machine's runs and delete it with its stack, if `create()` made it.

        With `endpoints`, also delete the endpoints, configs and models that its runs have made, and return
        the endpoints' names. That works for a CDK stack's pipeline too, before or after `cdk destroy`.
        Artifacts and tables always stay.
        """
        from pipelines.targets.machines import stack_of
        from pipelines.targets.removal import delete_endpoints

        target = self.target()
        if endpoints and (stack := stack_of(target)):
            warnings.warn(
                f"The machine {self.name} stays. `cdk destroy` removes it with {stack}.",
                MachineStays,
                stacklevel=2,
            )
        else:
            self._workflow_on(target).delete()
        return delete_endpoints(target) if endpoints else []

    def execute(
        self,
        job_name: str | None = None,
        hyperparameters: Mapping[str, object] | None = None,
        *,
        inputs: Inputs | None = None,
        instance_type: str | None = None,
        instance_count: int | None = None,
        spot: bool | None = None,
        from_job: str | None = None,
        from_model: str | None = None,
        from_checkpoint: str | None = None,
        compare: bool | None = None,
        accept_data: bool | None = None,
        cache: bool | None = None,
        parameters: Mapping[str, Any] | None = None,
        resume: "Execution | RunResult | str | None" = None,
    ) -> "Execution":
        """Start a run. What is given here applies to this run only; local `inputs` are uploaded first.

        `from_job` names one of the pipeline's completed jobs, to be checked and released with no training.
        `from_model` is the ARN of an approved version of a group in `accept_from`, to be released likewise.
        `from_checkpoint` names a job whose checkpoints the training starts from, whatever has changed since.
        `compare=False` skips the comparison with the live model, and floors still hold.
        `accept_data=True` lets the run go on whatever the data checks find.
        `cache=False` runs every job afresh.
        `parameters` has a value for any of the pipeline's `Parameter`s, by name.
        `resume` is an earlier run, or its name. This one takes its input, and skips the steps that it finished.
        """
        hardware = {"instance_type": instance_type, "instance_count": instance_count, "spot": spot}
        return self._start(
            job_name,
            hyperparameters,
            inputs,
            from_job=from_job,
            from_model=from_model,
            from_checkpoint=from_checkpoint,
            compare=compare,
            accept_data=accept_data,
            cache=cache,
            parameters=checked_values(parameters),
            resume=resume.run if isinstance(resume, RunResult) else getattr(resume, "name", resume),
            **hardware,
        )

    def rollback(
        self,
        timeout: float | None = None,
        *,
        item: str | None = None,
        on_progress: Callable[[str], object] | None = None,
    ) -> RunResult:
        """Put the lasting endpoint back on the model before the live one, and wait until it serves that.

        This is a run, which takes the lock like any other. It raises `RunFailed` if it does not succeed.
        For a `Release` in a `ForEach`, `item` says whose endpoint it is.
        """
        return self._start(None, None, None, **self.rollback_input(item)).wait(
            timeout, on_progress=on_progress
        )

    def rollback_input(self, item: str | None = None) -> dict[str, Any]:
        """The input of a run that rolls back."""
        if "rollback" not in self.plan().input_keys:
            raise InvalidInput(
                f"{self.name} keeps no lasting endpoint, so there is nothing to roll back. Give it serving."
            )
        return {"rollback": True} | ({} if item is None else {"item": str(item)})

    def _start(
        self,
        job_name: str | None,
        hyperparameters: Mapping[str, object] | None,
        inputs: Inputs | None,
        **keys: Any,
    ) -> "Execution":
        name, target = self.naming().execution_name(job_name), self.target()
        try:
            keys |= {
                "job_name": job_name,
                "hyperparameters": None
                if hyperparameters is None
                else encode_all(hyperparameters, self._is_script_mode()),
                "inputs": None if inputs is None else _uploaded(target, inputs, self.default_input),
            }
        except InvalidTemplate as error:
            raise InvalidInput(str(error)) from None
        run_input = {key: value for key, value in keys.items() if value is not None}
        return self._workflow_on(target).execute(name=name, inputs=run_input)

    def _create_on(self, target: Target) -> str:
        from pipelines.creation import create

        return create(self, target)

    def _workflow_on(self, target: Target) -> "Workflow":
        from pipelines.runs.workflow import Workflow

        return Workflow(target, self.plan, self.role, self._create_on)


def _uploaded(target: Target, inputs: Inputs, default: str) -> dict[str, str]:
    named = inputs if isinstance(inputs, Mapping) else {default: inputs}
    uris = {channel: data_uri(channel, source) for channel, source in named.items()}
    target.upload_all(uris)
    resolved: dict[str, str] = target.resolve(uris)
    return resolved
