"""A template's machine on one target, as a `stepfunctions.workflow.Workflow`."""

import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any

from pipelines.asl.sdk import load_workflow, states
from pipelines.constants import FIND_RUN_TO_RESUME
from pipelines.errors import InvalidInput, TargetError
from pipelines.functions.lib.resuming import NotResumable, describe_run, resumed
from pipelines.pictures import Picture
from pipelines.plan import Plan
from pipelines.runs.execution import Execution, Html
from pipelines.runs.history import is_rollback
from pipelines.runs.listing import RunFinder
from pipelines.targets.commit import commit_of
from pipelines.targets.machines import describe_machine, machine_tags, own_machine
from pipelines.targets.removal import delete_machine
from pipelines.targets.stack import STACK_TAG
from pipelines.targets.staleness import warn_if_stale
from pipelines.targets.target import Target

_workflow = load_workflow()


class _Definition(states.FrozenGraph):
    """The deployed definition, or else the one that `create()` would deploy. It is looked up on use."""

    def __init__(self, target: Target, plan: Callable[[], Plan]) -> None:
        self.fields: dict[str, Any] = {}
        self._target, self._plan = target, plan

    @cached_property
    def definition(self) -> Any:
        machine = describe_machine(self._target)
        return json.loads(machine["definition"]) if machine else self._target.resolve(self._plan().definition)


class Workflow(_workflow.Workflow):  # type: ignore[name-defined]
    """Finds its machine by name. Creating it uploads what it needs, and its executions are ours."""

    def __init__(
        self, target: Target, plan: Callable[[], Plan], role: str | None, create: Callable[[Target], str]
    ) -> None:
        super().__init__(
            target.name,
            _Definition(target, plan),
            role,
            tags=[],
            state_machine_arn=target.machine_arn,
            client=target.client("stepfunctions"),
        )
        self._target, self._plan, self._create = target, plan, create

    def create(self) -> str:
        self.definition = _Definition(self._target, self._plan)
        return self._create(self._target)

    def update(self, definition: Any = None, role: str | None = None) -> str:
        """As the original's. A definition may hold a template's states, whose code and data are uploaded."""
        if definition is None and role is None:
            raise InvalidInput(
                "update() needs a definition or a role. create() deploys the template as it is."
            )
        if (machine := own_machine(self._target, "update")) is None:
            raise TargetError(f"There is no state machine {self.name} to update. Call create() first.")
        if stack := machine_tags(self._target).get(STACK_TAG):
            raise TargetError(
                f"The functions and permissions of {self.name} are in the stack {stack}, which update() would leave "
                "as it is. Change the template, and call create()."
            )
        if definition is not None:
            tree = (
                definition if isinstance(definition, states.Graph) else states.Graph(definition)
            ).to_dict()
            definition = states.FrozenGraph.from_json(json.dumps(self._target.resolve(tree)))
            self._target.upload_all(tree)
        arn: str = super().update(definition, role or machine["roleArn"])
        self._target.after_update()
        return arn

    def delete(self) -> None:
        delete_machine(
            self._target, lambda arn: self._ours(arn, datetime.now(UTC)).stop("The pipeline was deleted.")
        )

    def list_executions(self, max_items: int = 100, status_filter: Any = None, html: bool = False) -> Any:
        listed = super().list_executions(max_items, status_filter)
        ours = type(listed)(self._ours(each.execution_arn, each.start_date) for each in listed)
        for own, each in zip(ours, listed, strict=True):
            own.status, own.stop_date = each.status, each.stop_date
        return Html(ours.to_html()) if html else ours

    def render_graph(self, portrait: bool = False, *, states: bool = False) -> Picture:
        return Picture(self.definition.to_dict(), portrait=portrait, states=states)

    def _ours(self, execution_arn: str, start_date: datetime) -> Execution:
        return Execution(self, self._target, execution_arn, start_date)

    def execute(self, name: str | None = None, inputs: Mapping[str, Any] | None = None) -> Execution:
        plan, inputs = cache(self._plan), {} if inputs is None else inputs
        if self._target.is_outdated():
            self.create()
        if isinstance(inputs, Mapping) and "resume" in inputs:
            inputs = self._resumed(plan(), inputs)
        # This checkout's commit is true of the deployed code only while the two are the same.
        is_current = not is_rollback(inputs) and warn_if_stale(self._target, plan)
        if (
            is_current
            and "commit" in plan().input_keys
            and isinstance(inputs, Mapping)
            and (commit := commit_of(plan()))
        ):
            inputs = {"commit": commit, **inputs}
        errors = self.client.exceptions
        try:
            started = super().execute(name=name, inputs=inputs)
        except errors.StateMachineDoesNotExist:
            raise TargetError(
                f"There is no state machine {self.name} in {self._target.region}. "
                "Deploy it first, with create(), `pipelines deploy` or `cdk deploy`."
            ) from None
        except errors.ExecutionAlreadyExists:
            raise InvalidInput(
                f"{self.name} already has a run named {name!r}. Choose another job_name."
            ) from None
        return self._ours(started.execution_arn, started.start_date)

    def _resumed(self, plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
        """The execution gets the whole input, since a user's own states read it from there."""
        if "resume" not in plan.input_keys:
            raise InvalidInput(f"{self.name} has no step that a run could resume from. Start a new run.")
        runs = self.state_machine_arn.replace(":stateMachine:", ":execution:") + ":"
        if not describe_run(self.client, runs + (name := str(given["resume"])).removeprefix(runs)):
            # A result's `run` need not be its execution's name.
            found = RunFinder(self.client).find(name if ":" in name else f"{self.name}:{name}")
            given = {**given, "resume": found["executionArn"]}
        try:
            run_input, earlier = resumed(self.client, runs, given)
        except NotResumable as error:
            raise InvalidInput(str(error)) from None
        reads_it_itself = any(task.state_id == FIND_RUN_TO_RESUME for task in plan.tasks)
        return run_input if reads_it_itself else run_input | {"resume": earlier}
