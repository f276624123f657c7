"""Runs a stage that overrides `Stage.build(context, then)`, and knows the run's variables by their names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pipelines.asl.expressions import Variable
from pipelines.asl.jsonata import parse, sources_in
from pipelines.asl.states import Route, State, reachable_states
from pipelines.specs.aws.permissions import arn
from pipelines.stages.core.stage import NO_MODEL, Stage, TrainedModel
from pipelines.stages.core.variables import INPUT, RELEASE

if TYPE_CHECKING:
    from pipelines.stages.core.builder import Builder


class Context:
    """What `Stage.build` is given."""

    def __init__(self, flow: "Builder", model: TrainedModel) -> None:
        self._flow, self.model = flow, model
        self.job, self.naming, self.ending = flow.job, flow.naming, flow.ending
        self.own_keys, self.name_patterns = flow.inputs.unchecked_keys, flow.naming.patterns

    def declare(self, variables: Mapping[str, Any]) -> None:
        """Such stages could share a variable by declaring it twice."""
        for name, value in variables.items():
            if name not in self._flow.shared_variables:
                self._flow.shared_variables.add(self._flow.declare(Variable(name)).identifier)
            self._flow.initial_values[Variable(name)] = value

    def scope(self, resource_type: str, original_prefix: str = "") -> list[str]:
        return [arn("sagemaker", f"{resource_type}/{name}") for name in self.name_patterns(original_prefix)]

    def states_of(self, stage: Stage, then: State) -> State:
        """For a `build` that calls that of one of our stages."""
        with self._flow.branch(first := self._flow.label()), self._flow.within(self._flow.scope_of(stage)):
            self.model = stage.add_to(self._flow, self.model)
            self._flow.goto(Route(then))
        return first.to


def add_built_stage(flow: "Builder", stage: Stage, model: TrainedModel) -> TrainedModel:
    context, then = Context(flow, model), flow.label()
    first = stage.build(context, then.to)
    own = [state for state in reachable_states(first, flow.ending.result) if id(state) not in flow.state_ids]
    if any("input" in parse(source).reads for source in sources_in([s.extra for s in own])):
        flow.assign(f"Input of {first.state_id}"[:80], {Variable("input"): INPUT})
    for state in own:
        flow.claim_state(state)
    flow.goto(Route(first))
    flow.place(then)

    # Until the release began, such a stage handed on another artifact by changing the result.
    changes_result = any(RELEASE.identifier in (s.extra or {}).get("Assign", ()) for s in own)
    if changes_result and model is not NO_MODEL and not isinstance(model.artifact, Variable):
        return replace(context.model, artifact=RELEASE.model_data)
    return context.model
