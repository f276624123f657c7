"""Where a run's data is: plain data by its name in `inputs`, and outputs by the step that makes them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from pipelines.asl.expressions import Expr, value_of
from pipelines.errors import InvalidTemplate
from pipelines.graph.flow import Flow, Scope
from pipelines.graph.order import Graph
from pipelines.graph.run_input import EACH_KEY, InputCheck, RunInput, for_each_key, is_object, value_check
from pipelines.graph.values import Values
from pipelines.graph.variables import EARLIER_RUN, INPUT
from pipelines.specs.aws.uploads import LocalData
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Output, Reference, outputs_in, restored
from pipelines.specs.node import Node

GIVEN_INPUTS = INPUT.get("inputs")
RUN_INPUTS = Expr("$merge([<<earlier.inputs>>, <<given>>])", earlier=EARLIER_RUN, given=GIVEN_INPUTS)


class RunData:
    """`add_graph` adds the states of the steps that stages refer to."""

    def __init__(
        self, flow: Flow, inputs: RunInput, values: Values, add_graph: Callable[[Graph], None]
    ) -> None:
        self._flow, self._inputs, self._values, self._add_graph = flow, inputs, values, add_graph
        self.names: dict[str, str] = {}
        """The data that a run's `inputs` may replace."""
        self.more_names: list[Expr] = []
        """Lists of such names that are only known once the run has started."""
        self.names_without_training: set[str] = set()
        """Those that a run which trains nothing still reads."""
        self.channel_names: set[str] = set()
        """Those that a training job reads whose model may be released."""
        self.readable: list[str] = []
        """Prefixes under which a run may find data or code that the template does not name."""
        self.other_code: list[str] = []
        """Of jobs that shape the model, beside the template's own and the processing jobs."""
        self.steps: list[Node] = []
        self._addresses = flow.variable("data addresses")
        self._outputs: list[Output] = []
        self._placed: list[Node] = []
        self._after_shortcuts: list[Node] = []
        self._for_training: list[Node] = []
        self._after_jobs: list[tuple[Scope, Callable[[], None]]] = []
        self._has_place = self._is_filled = False

    def add_name(self, name: str, uri: str) -> None:
        known = self.names.setdefault(name, uri)
        if _address(known) != _address(uri):
            raise InvalidTemplate(
                f"The name {name!r} stands for {_address(known)} and for {_address(uri)}. A run's inputs "
                "replace data by its name, so rename one of them."
            )

    def locate(self, name: str, source: str, *, for_training: bool = False) -> Expr:
        """The S3 URI of an expression, of a step's output, or of plain data that a run may replace under `name`.

        A step that only `for_training` needs is skipped by a run that trains nothing.
        """
        if isinstance(source, Expr):
            return source
        if isinstance(restored(source), Reference):
            self.require_for(source, for_training=for_training)
            return value_of(self._values.as_text(source))
        is_in_graph = self._flow.scope.is_in_graph
        self.add_name(name, source)
        if not (for_training or is_in_graph or self._is_filled):
            self.names_without_training.add(name)
        self._flow.initial_values.setdefault(self._addresses, {})[name] = source
        return Expr("$merge([<<own>>, <<given>>])", own=self._addresses, given=RUN_INPUTS).get(name)

    def require_for(self, tree: object, *, for_training: bool = False) -> None:
        """Have the run include the steps whose outputs are in `tree`."""
        for output in outputs_in(tree):
            self._outputs.append(output)
            if for_training or not (self._flow.scope.is_in_graph and output.step in self.steps):
                self.require(output.step, for_training=for_training)

    def name_of(self, step: Node, key: str) -> str:
        """That of a step's data in a run's `inputs`. Functions often call different data by one name."""
        uri = step.data[key]
        if isinstance(step, ProcessingJob) or isinstance(uri, Reference):
            return key
        return key if _address(self.names.setdefault(key, uri)) == _address(uri) else f"{step.name}.{key}"

    def plain_data_of(self, step: Node) -> list[str]:
        return [self.name_of(step, key) for key, uri in step.data.items() if not isinstance(uri, Reference)]

    def require(self, step: Node, *, for_training: bool = False) -> None:
        """Have the run include a step, once, and the steps that it depends on."""
        if self._is_filled or self._flow.scope.frame.item:
            return
        if step not in self._placed:
            self.run_jobs_here()
        for each in self.include([step]):
            if for_training:
                self._for_training.append(each)
            else:
                self._after_shortcuts.append(each)
                self.names_without_training.update(self.plain_data_of(each))

    def include(self, goals: Sequence[Node]) -> list[Node]:
        """Gives the goals and all that they need."""
        steps = Graph(goals).steps
        for each in (each for each in steps if each not in self.steps):
            self._add(each)
            for inner in each.body:
                self._add(inner)
            self._placed += each.body
        if shared := [inner for each in self.steps for inner in each.body if inner in steps]:
            raise InvalidTemplate(
                f"The step {shared[0].name} runs once for each item, and a step outside its ForEach needs it. Give "
                "that one the ForEach itself, which is the list of results."
            )
        return steps

    def _add(self, step: Node) -> None:
        if step in self.steps:
            return
        stem, number = step.name[:27], 1
        # Names of jobs and variables keep neither case nor punctuation.
        while twin := next((other for other in self.steps if _plain(other) == _plain(step)), None):
            if not step.has_default_name:
                called = repr(step.name) if twin.name == step.name else f"{twin.name!r} and {step.name!r}"
                raise InvalidTemplate(f"Two steps are called {called}. Give one another name.")
            step.name = f"{stem}-{(number := number + 1)}"
        self.steps.append(step)
        self._outputs += step.reads

    def place(self, steps: Sequence[Node]) -> None:
        """These have their place in the machine, and need none among the jobs that stages refer to."""
        self._placed += steps

    def outputs_read(self, step: Node) -> list[str]:
        return list(dict.fromkeys(each.name for each in self._outputs if each.step is step))

    def names_for_training(self) -> set[str]:
        """All but those that only evaluations read."""
        shaping = {name for step in self._for_training for name in self.plain_data_of(step)}
        return {*self.names} - self.names_without_training | shaping | self.channel_names

    @property
    def shared_steps(self) -> dict[str, list[str]]:
        """Those that a `from_job` run passes although the training depends on them, each with its plain data."""
        has_jump = any(key == "from_job" for key, _, _ in self._inputs.jumps())
        shared = [step for step in self._for_training if step in self._after_shortcuts]
        return {
            step.name: [name for each in Graph([step]).steps for name in self.plain_data_of(each)]
            for step in (shared if has_jump else self.steps)
        }

    @property
    def fixed_outputs(self) -> list[str]:
        """The addresses that the user gave to the outputs of jobs that the training depends on."""
        jobs = (job for job in self._for_training if isinstance(job, ProcessingJob))
        return [uri for job in jobs for uri in job.outputs.values() if uri]

    def run_jobs_here(self) -> None:
        """The first call fixes where the steps run that stages refer to, also those that later stages do."""
        if not self._has_place:
            self._has_place = True
            self._flow.later(self._add_jobs)

    def after_jobs(self, add_states: Callable[[], None]) -> None:
        """Adds states between the processing jobs and the training. A run that trains nothing passes them too."""
        self.run_jobs_here()
        self._after_jobs.append((self._flow.scope, add_states))

    def checks(self) -> list[InputCheck]:
        known = Expr("[$distinct(<<names>>)]", names=[*self.names, *self.more_names])
        listed = Expr('$count(<<known>>) = 0 ? "none." : $join(<<known>>, ", ") & "."', known=known)
        uri = GIVEN_INPUTS.get(EACH_KEY)
        is_uri = Expr('$type(<<uri>>) = "string" and $length(<<uri>>) <= 1024', uri=uri)
        return [
            value_check("inputs", is_object(GIVEN_INPUTS), 'Give an object, as in {"train": "s3://b/new/"}.'),
            for_each_key(
                GIVEN_INPUTS, ~EACH_KEY.is_in(known), "The pipeline has no S3 channel", "It has: ", listed
            ),
            for_each_key(
                GIVEN_INPUTS,
                ~(is_uri & uri.matches_whole(r"s3:\/\/[^\/\s]+(\/.*)?")),
                "There is no S3 URI for the channel",
                "Give one such as s3://bucket/folder/.",
            ),
            *(
                for_each_key(
                    GIVEN_INPUTS,
                    shortcut.applies
                    & ~EACH_KEY.is_in(sorted(self.names_without_training) * shortcut.needs_data),
                    f"A run with {key} trains nothing, and cannot use the data",
                    "Leave it out of inputs.",
                )
                for key, shortcut in self._inputs.shortcuts.items()
                if self.names_without_training
            ),
        ]

    def _add_jobs(self) -> None:
        flow, self._is_filled = self._flow, True
        jumps = [(key, each, route) for key, each, route in self._inputs.jumps() if each.needs_data]
        due = [step for step in self.steps if step not in self._placed]
        first = [step for step in due if step in self._after_shortcuts]
        for_training = [step for step in due if step not in first]
        start, after_jobs = flow.next(), flow.label()
        flow.scope = replace(flow.scope, step=None)
        self._add_graph(Graph.of(first if jumps else due))
        if jumps and for_training and (first or self._after_jobs):
            is_needed = flow.choice("Does the run need training data?")
            for key, shortcut, _ in jumps:
                is_needed.when(shortcut.applies, after_jobs, key)
            is_needed.otherwise(flow.next())
        self._add_graph(Graph.of(for_training if jumps else []))
        flow.place(after_jobs)
        for scope, add_states in self._after_jobs:
            with flow.within(scope, step="Data Checks"):
                add_states()
        if jumps and (first or self._after_jobs):
            trains = flow.choice("Does the run train?")
            for key, shortcut, route in jumps:
                trains.when(shortcut.applies, route, key)
                shortcut.route = start
            trains.otherwise(flow.next())


def _plain(step: Node) -> list[str]:
    return re.findall("[a-z0-9]+", step.name.lower())


def _address(uri: str) -> str:
    return str(uri.path if isinstance(uri, LocalData) else uri)
