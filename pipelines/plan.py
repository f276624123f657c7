"""A template, worked out: all that a target needs to deploy it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from pipelines.asl.checks import state_names
from pipelines.asl.sdk import states
from pipelines.asl.states import State, Task, all_states
from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.deployment_defaults import DeploymentDefaults
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.placeholders import Placeholder, placeholders_in
from pipelines.specs.aws.resources import Alarm, EventRule, Table
from pipelines.specs.aws.uploads import Upload, uploads_in
from pipelines.specs.parameter import Parameter
from pipelines.specs.triggers import NewData, RunRequirements, Schedule, Trigger


@dataclass(frozen=True)
class Plan:
    """`create()`, CDK and the local cloud all read this, and know nothing else of templates or stages."""

    name: str
    definition: dict[str, Any]
    """The ASL, with placeholders for what the target supplies."""
    tasks: Sequence[Task]
    role: str | None
    """The machine's role, if the user brings it."""
    tags: Sequence[dict[str, str]]
    region: str | None
    """The only region that the plan can run in, if there is one."""
    input_keys: Sequence[str]
    channels: Sequence[str] | None
    """The channels that a run's input may replace. None if they are only known when it starts."""
    endpoint_per_run: bool
    """Every run leaves an endpoint behind, so nothing should start runs unattended."""
    event_rules: Sequence[EventRule] = ()
    more_sagemaker_statements: Sequence[Statement] = ()
    triggers: Sequence[Trigger] = ()
    alarms: Sequence[Alarm] = ()
    shared_with: Sequence[str] = ()
    """The accounts that may copy its models."""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.trigger_settings()

    @classmethod
    def of(
        cls, chain: State, *, comment: str, check: Callable[[dict[str, Any]], None], **fields: Any
    ) -> "Plan":
        """`check` raises if the definition cannot work."""
        tasks = [state for state in all_states(chain) if isinstance(state, Task)]
        try:
            definition = states.Graph(chain, comment=comment).to_dict()
        except ValueError as error:
            raise InvalidTemplate(str(error)) from error
        names = Counter(state_names(definition))
        if twice := [name for name, count in names.items() if count > 1]:
            raise InvalidTemplate(f"The machine would have two states called {twice[0]!r}. Rename yours.")
        check(definition)
        return cls(definition=definition, tasks=tasks, **fields)

    @property
    def statements(self) -> list[Statement]:
        """What the machine's role needs."""
        return [statement for task in self.tasks for statement in task.statements]

    @property
    def sagemaker_statements(self) -> list[Statement]:
        """What the role that SageMaker assumes needs."""
        own = [statement for task in self.tasks for statement in task.sagemaker_statements]
        return [*own, *self.more_sagemaker_statements]

    @property
    def functions(self) -> list[Function]:
        """Those that states call, and those that event rules do."""
        called = [task.function for task in self.tasks] + [rule.function for rule in self.event_rules]
        merged: dict[str, Function] = {}
        for function in filter(None, called):
            merged[function.name] = (
                merged[function.name].merged_with(function) if function.name in merged else function
            )
        return list(merged.values())

    @property
    def tables(self) -> list[Table]:
        return list(dict.fromkeys(task.table for task in self.tasks if task.table))

    @property
    def uploads(self) -> list[Upload]:
        return uploads_in(self.definition)

    @property
    def requirements(self) -> RunRequirements:
        return RunRequirements(
            self.name, self.input_keys, self.channels, self.endpoint_per_run, self.parameters
        )

    def uses(self, placeholder: Placeholder) -> bool:
        """Whether any part of the plan asks for one of the fixed placeholders."""
        of_functions = [statement for function in self.functions for statement in function.statements]
        statements = [
            each.to_dict() for each in (*self.statements, *self.sagemaker_statements, *of_functions)
        ]
        patterns = [dict(rule.pattern) for rule in self.event_rules]
        return placeholder in placeholders_in([self.definition, statements, patterns])

    def trigger_settings(self) -> dict[str, list[dict[str, Any]]]:
        """As JSON. Raises if a trigger's runs would all fail."""
        run = self.requirements
        return {
            "new_data": [run.settings_of(each) for each in self.triggers if isinstance(each, NewData)],
            "schedules": [
                {"expression": each.expression, "input": run.checked_input(each.input)}
                for each in self.triggers
                if isinstance(each, Schedule)
            ],
        }

    def check_region(self, region: str, advice: str) -> None:
        if self.region not in (None, region):
            raise InvalidTemplate(
                f"The estimator was built for {self.region}, and so are its images, but the target is in "
                f"{region}. Give it a sagemaker_session in {region}, or {advice}."
            )


@runtime_checkable
class Plannable(Protocol):
    """All that a target knows of a template."""

    name: str
    has_explicit_name: bool
    role: str | None
    s3_bucket: str | None

    @property
    def follows(self) -> str | None: ...

    def plan(self, surroundings: DeploymentDefaults | None = None) -> Plan: ...
