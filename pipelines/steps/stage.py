"""The two ways to add states to a machine: a `Step` of a graph, and a `Stage` in series. Both are given a `Builder`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NoReturn

from pipelines.asl.expressions import Expr, value_of
from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.graph.compile import add_graph
from pipelines.graph.flow import StageError
from pipelines.graph.machine import Machine
from pipelines.graph.order import Graph
from pipelines.graph.recorded import recorded
from pipelines.specs.conditions import Comparable
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Output, Reference, outputs_in, references_in
from pipelines.specs.node import Node, checked_name, checked_steps, names_needed, needs
from pipelines.steps.process import FinishedJob, add_processing_step, run_processing_job
from pipelines.steps.trained_model import TrainedModel


class Step(Comparable, Node):
    """One node of a graph. A subclass overrides `add_to`.

    It runs after the steps whose outputs its attributes hold, and after those in `after`. A step with one output can
    stand for that output.
    """

    outputs: Sequence[str] = ()
    """The names of what `add_to` returns."""
    resumable: ClassVar[bool] = True
    """False for a check on something outside the run, which a resumed run must make again."""

    def __init__(self, name: str, *, after: Sequence[Node] = ()) -> None:
        self.name = checked_name(f"{type(self).__name__}: name", name)
        self.after = checked_steps(f"{name}: after", after)

    @property
    def references(self) -> Sequence[Reference]:
        return list(references_in(vars(self)))

    def output(self, name: str) -> Output:
        """A reference to one of its outputs. A pipeline that is given it runs this step first."""
        if name not in self.outputs:
            raise InvalidTemplate(
                f"The step {self.name} has no output {name!r}. It has: {', '.join(self.outputs) or 'none'}."
                + did_you_mean(str(name), self.outputs)
            )
        return self._reference_to(name)

    def add_to(self, flow: "Builder") -> Mapping[str, Any] | None:
        """Add the step's states to `flow`, first to last, and return an expression for each of its `outputs`."""
        raise StageError("it has no states. Override add_to(self, flow).")

    def add_with_record(self, flow: "Builder") -> None:
        with recorded(flow, self.name, names_needed(self), resumable=self.resumable) as outputs:
            outputs.update(self.add_to(flow) or {})
        if outputs.keys() != {*self.outputs}:
            raise StageError(f"add_to returned {list(outputs)}, and its outputs are {list(self.outputs)}.")

    def name_prefixes(self, flow: "Builder") -> list[str]:
        """Within a `ForEach`: what goes before the item in the names of its lasting resources."""
        return []

    def _reference_to(self, name: str) -> Output:
        return Output(self, name)

    def __getitem__(self, key: str | int) -> Any:
        """A key of its one output, or one of its several."""
        return (
            self.result[key] if len(self.outputs) == 1 and key not in self.outputs else self.output(str(key))
        )

    def __iter__(self) -> NoReturn:
        raise InvalidTemplate(
            f"The step {self.name} cannot be unpacked. Name each result with .output(name)."
        )

    def __format__(self, spec: str) -> str:
        return str(self.result) if len(self.outputs) == 1 else repr(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def as_references(tree: Any) -> Any:
    """A copy of a JSON tree, with each step's one output in its place."""
    if isinstance(tree, Mapping):
        return {key: as_references(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return list(map(as_references, tree))
    return tree.result if isinstance(tree, Node) else tree


class Stage:
    """One piece of a machine. A subclass overrides `add_to`."""

    state_prefix: str | None = None
    """Goes before the names of its states and variables, so that a machine can hold the stage twice."""
    step: str | None = None
    """The step that pictures show for it. By default its `state_prefix`, or else its class."""
    notifies: ClassVar[bool] = False
    """Whether a template with this stage sends notifications by default."""

    def add_to(self, flow: "Builder", model: TrainedModel) -> TrainedModel:
        """Add the stage's states to `flow`, first to last, and return the model for the next stage."""
        raise StageError("it has no states. Override add_to(self, flow, model).")


class Builder(Machine):
    """What a step or a stage adds its states to."""

    def add_graph(self, graph: Graph) -> None:
        add_graph(self, graph)

    def add_step(self, step: Node) -> None:
        self.current, stage = step, f"{type(step).__name__} {step.name!r}"
        if isinstance(step, Step):
            prefix = f"{step.name}: "
            with self._named(stage, state_prefix=prefix, variable_prefix=f"step {prefix}", step=step.name):
                step.add_with_record(self)
        else:
            assert isinstance(step, ProcessingJob)
            with self._named(stage, state_prefix="", variable_prefix="", step=step.name):
                add_processing_step(self, step)

    def add_stage(self, stage: Stage, model: TrainedModel) -> TrainedModel:
        if not isinstance(stage, Stage):
            advice = (
                "Make it a goal of a GraphPipeline."
                if isinstance(stage, Step)
                else "Wrap states of stepfunctions in Steps(name, ...)."
            )
            raise InvalidTemplate(f"{stage!r} is not a Stage. {advice}")
        kind, prefix = type(stage).__name__, stage.state_prefix
        state_prefix = self.scope.state_prefix + (f"{prefix}: " if prefix else "")
        words = re.sub("(?<=[a-z])(?=[A-Z])", " ", kind)
        with self._named(
            f"{kind} {prefix!r}" if prefix else kind,
            state_prefix=state_prefix,
            variable_prefix=f"{state_prefix} {words}",
            step=self.scope.step or stage.step or prefix or words,
        ):
            handed_on = stage.add_to(self, model)
            if handed_on is not model and not isinstance(handed_on, TrainedModel):
                raise StageError(f"add_to returned {handed_on!r}. Return the model.")
            return handed_on

    def run_job(self, name: str, job: ProcessingJob, inputs: Mapping[str, Any] | None = None) -> FinishedJob:
        """Run a processing job to its end. `inputs` add to its own, and may be expressions."""
        return run_processing_job(self, name, job, inputs or {}, is_reusable=True)

    def value(self, reference: Reference) -> Expr:
        """What another step's output or a parameter is, once the run has got here."""
        if self.scope.is_in_graph and self.current:
            earlier = Graph(needs(self.current)).steps
            if other := next((each.step for each in outputs_in(reference) if each.step not in earlier), None):
                raise StageError(
                    f"it reads {other.name}, and does not wait for it. Keep the output in an attribute, or add "
                    "that step to `after`."
                )
        self.data.require_for(reference)
        return value_of(self.values.of(reference))

    @contextmanager
    def _named(self, stage: str, **scope: Any) -> Iterator[None]:
        with self.within(stage=stage, **scope), self.naming_errors():
            yield
