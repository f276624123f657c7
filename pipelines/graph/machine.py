"""A machine that is being built: its states, and what all of its steps share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from pipelines.asl.expressions import Expr, Variable
from pipelines.asl.states import Assign, LinkedStates, Route, Task, reachable_states
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.run_history import INITIAL_VARIABLES, RESULT_KEYS
from pipelines.graph.branches import Branches
from pipelines.graph.clean_up import CleanUp
from pipelines.graph.data import RunData
from pipelines.graph.ending import Ending, calls_users_function, catch_the_rest
from pipelines.graph.flow import Flow, StageError
from pipelines.graph.notifications import Notifier
from pipelines.graph.order import Graph
from pipelines.graph.run_input import RunInput, boolean_check
from pipelines.graph.sizes import SizeBudget
from pipelines.graph.values import Values
from pipelines.graph.variables import API_ERROR, ITEM, ITEM_INDEX, PIPELINE_TAGS, POLLS, RUN, RUN_RESULT
from pipelines.resource_kinds import ResourceKind
from pipelines.rules.evaluation import pacing
from pipelines.specs.aws.permissions import Statement, arn
from pipelines.specs.jobs.job_defaults import JobDefaults
from pipelines.specs.jobs.references import with_samples
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import Naming
from pipelines.specs.node import Node
from pipelines.specs.release.gate import Gate

# A history holds 25,000 events. `pacing` leaves the first figure to the steps, and beyond the second too few would
# be left to look at their jobs.
_EVENTS_FOR_STEPS, _MOST_EVENTS_FOR_STEPS = 4000, 14_000


class Machine(Flow, ABC):
    """`job` is the one whose model is released, and which a run's input may change, if there is one."""

    def __init__(
        self, naming: Naming, defaults: JobDefaults, job: TrainingJob | None, topic: str | None
    ) -> None:
        super().__init__()
        self.naming, self.defaults, self.job = naming, defaults, job
        self.main: Node | None = None
        """In a graph, the step that trains `job`."""
        self.gates: dict[Node, Sequence[Gate]] = {}
        """For each step whose model may be released: the release's gates on its job's metrics."""
        self.jobs: dict[Node, TrainingJob] = {}
        """That of each `Train`, as this machine runs it."""
        self.added: set[Node] = set()
        self.current: Node | None = None
        """The step that is being added."""
        self.endpoint_per_run = False
        self.trainings: Counter[str] = Counter()
        """How many each frame has so far, by its path."""
        self.from_job_tags: dict[Variable, Expr] = {}
        """What a `from_job` run reads from its job's tags, in place of the stages that it skips."""
        self.from_job_facts: dict[Variable, Expr] = {}
        """And what it reads from that job's description."""
        self.from_job_states: list[Callable[[], None]] = []
        """Each adds states that follow the training."""
        self.live_place: tuple[dict[str, Any], list[Statement]] | None = None
        """For `functions.lib.live_model`: where the live model is, and the rights to find it."""
        self.cache: bool | int = False
        """On, off, or an entry's lifetime in seconds."""
        self.can_resume = self.has_reusable_steps = False
        self.in_series: list[str] = []
        """The names of the template's own steps so far, which every later step follows."""
        self.result_keys = dict.fromkeys(RESULT_KEYS, "the run itself")
        with self.within(stage="the run itself"):
            for name, value in INITIAL_VARIABLES.items():
                self.declare(Variable(name), value)
            for variable, value in (
                (PIPELINE_TAGS, defaults.tags),
                (API_ERROR, None),
                (POLLS, 0),
                (ITEM, None),
                (ITEM_INDEX, None),
            ):
                self.declare(variable, value)
            self.declare(RUN)
            self.inputs, self.sizes, self.clean_up = RunInput(self), SizeBudget(), CleanUp(naming.pipeline)
            self.values = Values(self)
            self.data = RunData(self, self.inputs, self.values, self.add_graph)
            self.notifier = Notifier(self, naming.pipeline, topic)
            self.ending = Ending(self, self.notifier)
            self.branches = Branches(self, self.ending, self.sizes, self.clean_up)

    @abstractmethod
    def add_step(self, step: Node) -> None:
        """Add one step's states, in the scope that is open."""

    @abstractmethod
    def add_graph(self, graph: Graph) -> None:
        """Each step runs after those that it needs, and beside the others."""

    def with_parameters(self, variable: Variable) -> None:
        """The variable's first value may hold parameters, which are known once the input has been checked."""
        if (fixed := with_samples(value := self.initial_values[variable])) != value:
            self.initial_values[variable], self.inputs.if_valid[variable] = fixed, self.values.of(value)

    def use_cache(self, cache: bool | int) -> None:
        self.cache = cache
        if cache:
            self.inputs.add_key("cache", boolean_check("cache"))

    def input(self, key: str, default: Any = None) -> Expr:
        """Let a run's input have this key. Gives its value, or `default`."""
        with self.within(
            stage=self.scope.stage.partition(" ")[0] if self.scope.is_in_graph else self.scope.stage
        ):
            value = self.inputs.add_key(key)  # The steps of one class share it.
        return Expr("$exists(<<value>>) ? <<value>> : <<default>>", value=value, default=default)

    def result(self, key: str, value: Any) -> None:
        """Put a key into the run's result. It is null for a run that does not get here."""
        self.assign(f"Record {key}", self.result_key(key, value))

    def result_key(self, key: str, value: Any, *, initial: Any = None) -> Assign:
        """As `result`, but gives the assignment, for a state that is there anyway."""
        if (own := self.scope.frame.own_result) is not None:
            own[key] = initial
        elif self.result_keys.setdefault(key, self.scope.stage) != self.scope.stage:
            raise StageError(f"it sets the result's key {key!r}, and so does {self.result_keys[key]}.")
        else:
            self.initial_values[RUN_RESULT] = self.initial_values[RUN_RESULT] | {key: initial}
        return {RUN_RESULT: RUN_RESULT.updated(**{key: value})}

    def fail(self, error: str, *cause: str) -> Route:
        """The route that ends the run as `error`. The parts of the cause are text or expressions."""
        return self.ending.fail(error, *cause)

    def end(self, assign: Assign | None = None) -> Route:
        """The route that skips the remaining stages."""
        return self.ending.end(assign)

    def notify(self, name: str, headline: str, *text: str, assign: Assign | None = None) -> None:
        """Publish to the pipeline's topic, if it has one. `headline` must hold nothing that a job printed."""
        self.notifier.publish(name, headline, *text, assign=assign)

    def arns(self, kind: ResourceKind, original_prefix: str = "") -> list[str]:
        """The ARNs of this pipeline's SageMaker resources of one kind."""
        return [arn("sagemaker", f"{kind.arn_type}/{name}") for name in self.naming.patterns(original_prefix)]

    def finish(self) -> LinkedStates:
        top = self.scope
        self.goto(self.end())
        # The ending reads what all stages declare, and only `Prepare`, which is filled last, reads the ending's.
        self.fill_places(keep=1)
        with self.within(top, stage="the run itself", step="Ending"):
            self.ending.add_states()
        self._share_out_history()
        self.fill_places()
        for task in reachable_states(self.start):
            if isinstance(task, Task) and calls_users_function(task):
                catch_the_rest(task, top.frame.end)
        return LinkedStates(self.start)

    def _share_out_history(self) -> None:
        """What the steps take beyond their share counts as looks that have been used up."""
        if (events := self.sizes.events) > _MOST_EVENTS_FOR_STEPS:
            raise InvalidTemplate(
                f"The steps may write {events:,} events, and a run's history has room for {_MOST_EVENTS_FOR_STEPS:,} "
                "beside the looks at their jobs. Lower max_attempts, or split the graph among several pipelines."
            )
        self.initial_values[POLLS] = max(events - _EVENTS_FOR_STEPS, 0) // pacing.EVENTS_A_ROUND
