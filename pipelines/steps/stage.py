"""The two ways to add states to a machine: a `Step` of a graph, and a `Stage` in series. Both are given a `Builder`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from pipelines.asl.expressions import Expr
from pipelines.errors import InvalidTemplate
from pipelines.graph.flow import StageError
from pipelines.graph.machine import Machine
from pipelines.graph.order import with_all_needs
from pipelines.graph.recorded import recorded
from pipelines.specs.jobs.processing_job import ProcessingJob, checked_name
from pipelines.specs.jobs.references import Node, Output, checked_steps, needs, outputs_in
from pipelines.steps.process import FinishedJob, add_processing_step, run_processing_job
from pipelines.steps.trained_model import TrainedModel


class Step:
    """One node of a graph. A subclass overrides `add_to`.

    It runs after the steps whose outputs its attributes hold, and after those in `after`.
    """

    outputs: ClassVar[Sequence[str]] = ()
    """The names of what `add_to` returns."""
    resumable: ClassVar[bool] = True
    """False for a check on something outside the run, which a resumed run must make again."""
    needs_own_scope = False

    def __init__(self, name: str, *, after: Sequence[Node] = ()) -> None:
        self.name = checked_name(f"{type(self).__name__}: name", name)
        self.after: Sequence[Node] = checked_steps(f"{name}: after", after)

    @property
    def reads(self) -> Sequence[Output]:
        return list(outputs_in(vars(self)))

    def output(self, name: str) -> Output:
        """A reference to one of its outputs. A pipeline that is given it runs this step first."""
        if name not in self.outputs:
            raise InvalidTemplate(
                f"The step {self.name} has no output {name!r}. It has: {', '.join(self.outputs) or 'none'}."
            )
        return Output(self, name)

    def add_to(self, flow: "Builder") -> Mapping[str, Any] | None:
        """Add the step's states to `flow`, first to last, and return an expression for each of its `outputs`."""
        raise StageError("it has no states. Override add_to(self, flow).")

    def add_with_record(self, flow: "Builder") -> None:
        with recorded(
            flow, self.name, [each.name for each in needs(self)], resumable=self.resumable
        ) as outputs:
            outputs.update(self.add_to(flow) or {})
        if outputs.keys() != {*self.outputs}:
            raise StageError(f"add_to returned {list(outputs)}, and its outputs are {list(self.outputs)}.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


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

    _step: Node | None = None

    def add_step(self, step: Node) -> None:
        self._step = step
        stage = f"{type(step).__name__} {step.name!r}"
        if isinstance(step, ProcessingJob):
            with self._named(stage, state_prefix="", variable_prefix="", step=step.name):
                add_processing_step(self, step)
        elif isinstance(step, Step):
            prefix = f"{step.name}: "
            with self._named(stage, state_prefix=prefix, variable_prefix=f"step {prefix}", step=step.name):
                step.add_with_record(self)
        else:
            raise InvalidTemplate(f"{step!r} can only be a goal of a GraphPipeline, or come before one.")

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

    def value(self, output: Output) -> Expr:
        """What another step's output is, once the run has got here."""
        if self.scope.is_in_graph and self._step and output.step not in with_all_needs(needs(self._step)):
            raise StageError(
                f"it reads {output.step.name}, and does not wait for it. Keep the output in an attribute, or add "
                "that step to `after`."
            )
        return self.data.locate(output.name, output)

    @contextmanager
    def _named(self, stage: str, **scope: Any) -> Iterator[None]:
        with self.within(stage=stage, **scope):
            try:
                yield
            except StageError as error:
                raise InvalidTemplate(f"Stage {stage}: {error}") from None
