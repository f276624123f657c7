"""Adds a graph's steps to a machine, each behind the choice that says whether the run needs it."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import groupby

from pipelines.asl.expressions import Expr
from pipelines.graph.branches import Branch
from pipelines.graph.machine import Machine
from pipelines.graph.order import Graph, Series, steps_in
from pipelines.graph.records import SKIPPED, add_record, has_gone_ahead, new_record, record_of
from pipelines.graph.run_input import GOES_BACK
from pipelines.specs.jobs.references import Reference
from pipelines.specs.node import Node

ERROR = "StepFailed"


def add_graph(flow: Machine, graph: Graph) -> None:
    """Those of its steps that the machine does not have yet."""
    series = graph.in_order(without=flow.added)
    flow.added.update(graph.steps)
    flow.data.place(graph.steps)
    with flow.within(step=None, state_prefix="", is_in_graph=True):
        _Compiler(flow, graph).add(series)


def expect_values(flow: Machine, name: str, references: Iterable[Reference]) -> None:
    """For a stage, which no choice of its own precedes."""
    if lacking := list(flow.values.lacking(references)):
        has_values = flow.choice(f"Has {name} its values?")
        for is_missing, why in lacking:
            has_values.when(is_missing, flow.fail(ERROR, f"{name}{why}"), "no")
        has_values.otherwise(flow.next())


class _Compiler:
    def __init__(self, flow: Machine, graph: Graph) -> None:
        self._flow, self._graph = flow, graph

    def add(self, series: Series) -> None:
        """A rollback passes by all that holds no release."""
        may_go_back = self._holds_release(series)
        for holds_release, group in groupby(series, lambda part: self._holds_release([part])):
            parts = list(group)
            with self._passed_by(parts, may_go_back):
                for part in parts:
                    if isinstance(part, tuple) or part.needs_own_scope:
                        branches: tuple[Series, ...] = part if isinstance(part, tuple) else ([part],)
                        self._flow.branches.side_by_side(
                            [self._branch(each, holds_release) for each in branches]
                        )
                    else:
                        self._add_step(part)

    @contextmanager
    def _passed_by(self, series: Series, may_go_back: bool) -> Iterator[None]:
        flow, passed = self._flow, self._flow.label()
        if may_go_back and not self._holds_release(series):
            is_due = flow.choice(f"Does the run need {steps_in(series)[0].name}?")
            is_due.when(GOES_BACK, passed, "a rollback")
            is_due.otherwise(flow.next())
        yield
        flow.place(passed)

    def _holds_release(self, series: Series) -> bool:
        steps = (each for step in steps_in(series) for each in (step, *step.body))
        return self._flow.inputs.way_back is not None and any(each.is_release for each in steps)

    def _branch(self, series: Series, may_go_back: bool) -> Branch:
        first, *others = steps_in(series)

        def add_states() -> None:
            with self._passed_by(series, may_go_back):
                if others:
                    self.add(series)
                else:
                    self._add_step(first)

        is_private = not others and first.needs_own_scope and first is not self._flow.main
        return Branch(first.name, add_states, not is_private, not others and first in self._graph.optional)

    def _add_step(self, step: Node) -> None:
        flow, graph, skipped = self._flow, self._graph, self._flow.label()
        cases = sorted(graph.cases[step], key=lambda case: case[0].name)
        conditions: list[Expr] = [
            *(record_of(each.name).get("value").equals(value) for each, value in cases),
            *(has_gone_ahead(each.name) for each in graph.doubtful_needs(step)),
        ]
        with flow.within(stage=repr(step), step=step.name.strip("()")), flow.naming_errors():
            if (lacking := list(flow.values.lacking(step.values_read))) or conditions:
                is_due = flow.choice(f"Is {step.name} due?")
                if self._holds_release([step]):
                    is_due.when(GOES_BACK, flow.next(), "a rollback")
                if conditions:
                    record = add_record(new_record(step.name, outcome=SKIPPED))
                    is_due.when(~reduce(operator.and_, conditions), skipped.assigning(record), "no")
                for is_missing, why in lacking:
                    failed = flow.fail(ERROR, f"The step {step.name}{why}")
                    is_due.when(
                        is_missing, failed.assigning(add_record(new_record(step.name))), "a value is missing"
                    )
                is_due.otherwise(flow.next())
        flow.add_step(step)
        flow.place(skipped)
