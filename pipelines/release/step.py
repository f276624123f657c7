"""The step that releases a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pipelines.asl.expressions import Expr, if_else, value_of
from pipelines.asl.states import Label, Route
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.run_history import RELEASE
from pipelines.graph.fingerprints import ALL_DATA
from pipelines.graph.order import Graph
from pipelines.graph.records import add_record, new_record, record_of, update_record
from pipelines.graph.reuse import digest_of
from pipelines.graph.variables import GATES, ITEM, RUN_RESULT, SERVING, STEPS
from pipelines.release.best import Best
from pipelines.release.data_checks import CheckRows
from pipelines.release.options import Later, ReleaseOptions
from pipelines.release.stages import SUMMARY
from pipelines.specs.jobs.references import Reference, references_in, root_of
from pipelines.specs.node import Node, needs
from pipelines.specs.parameter import Parameter
from pipelines.specs.release.gate import Approval, Gate
from pipelines.specs.release.serving import Batch, Serving
from pipelines.steps.model import Model, checked_model
from pipelines.steps.stage import Builder, Step

_ROOM_FOR_SUMMARY = 900
# In the history, with the looks at its endpoints.
_EVENTS, _EVENTS_OF_A_VERSION, _EVENTS_OF_AN_EVALUATION = 40, 30, 70
_EVENTS_OF_AN_ENDPOINT, _EVENTS_OF_STAGING = 190, 140
_MOST_CONFIDENCE = 0.999

_LATE_DATA = "$merge([{}, <<steps>>[name in <<names>>].sources])"
_FINGERPRINTS = """($all := $merge([{}, <<lineage>>.data, <<late>>]);
    [$map($sort([$keys($all)])[$not($ in <<held_out>>)], function($name) { $lookup($all, $name).fingerprint })])"""


class Release(Step):
    """Judges a model, and puts it live if it passes. The arguments are those of `RetrainingPipeline`.

    A step that is `after` it runs once the new model is serving, and is skipped if the live one stays.
    """

    is_release = True

    def __init__(
        self,
        model: Model,
        *,
        gate: Gate | Sequence[Gate] | None = None,
        serving: Serving | None = None,
        deploy: bool = True,
        register: bool | str = False,
        share_with: str | Sequence[str] = (),
        approval: Approval | bool | Later = False,
        name: str = "release",
        after: Sequence[Node] = (),
    ) -> None:
        super().__init__(name, after=after)
        self.model = checked_model("Release: model", model)
        options = ReleaseOptions.checked(serving, deploy, gate, register, share_with, approval)
        self.options = replace(options, gates=list(map(self._widened, options.gates)))
        for problem in options.unused():
            raise InvalidTemplate(f"{self!r}: {problem}")
        self._check = CheckRows.of(self, self.model, self.options.evaluation_gates, release=self)
        if self._check:
            # Both add to the result's findings, of which branches side by side would keep one's.
            self._check.after = [model.check] if isinstance(model, Best) and model.check else []
            self.after = [*self.after, self._check]

    @property
    def references(self) -> list[Reference]:
        sources = [
            gate.evaluation.script.references
            for gate in self.options.gates
            if gate.evaluation and gate.evaluation.script
        ]
        return list(references_in([self.model.result, sources]))

    def declare(self, flow: Builder, bucket: str | None) -> None:
        """Before any step is added, since the trainings and the data checks need to know of their release."""
        options, trains = self.options, self.model.trains
        flow.gates = dict.fromkeys(trains, (*options.job_gates, *options.evaluation_gates))
        self._bucket = bucket
        own = [*(trains[0].watch.gates if flow.main is self.model else ()), *options.job_gates]
        flow.with_parameters(flow.declare(GATES, [each.to_dict() for each in own]))
        flow.declare(SERVING, options.serving_data(trains[0].job_in(flow), flow.naming.pipeline))

    def name_prefixes(self, flow: Builder) -> list[str]:
        options, pipeline = self.options, flow.naming.pipeline
        if isinstance(options.serving, Batch) or options.share_with or isinstance(options.approval, Approval):
            raise InvalidTemplate(
                f"{self!r} is in a ForEach, where it takes no Batch serving, no share_with, and as approval only "
                '"later".'
            )
        return [f"{each}-" for each in (options.endpoint(pipeline), options.group(pipeline)) if each]

    def stages(self, flow: Builder) -> Any:
        jobs = [each.job_in(flow) for each in self.model.trains]
        return self.options.stages(
            jobs, flow.naming.pipeline, self._bucket, per_item=bool(flow.scope.frame.item)
        )

    def add_with_record(self, flow: Builder) -> None:
        if SERVING.identifier not in flow.stage_of_variable or self.model.trains[0] not in flow.gates:
            raise InvalidTemplate(f"{self!r} can only be part of a GraphPipeline.")
        frame, ended, done = flow.scope.frame, Label(), flow.label()
        flow.release_path = frame.path
        names = [each.name for each in needs(self) if each is not self._check]
        stages = replace(
            self.stages(flow), name=self.name, needs=names, rows=self._check.rows if self._check else {}
        )
        model = self.model.trained
        if self.model is not flow.main:
            model = replace(model, to_release=_resume_without_comparison())
        with flow.within(state_prefix="", variable_prefix="", frame=replace(frame, end=ended)):
            flow.later(lambda: self._send_rollback(flow))
            self._take_model(flow)
            for stage in stages.stages():
                model = flow.add_stage(stage, model)
        # Where the live model stays, only the steps that follow the release are left out.
        with flow.branch(Route(ended)):
            has_failed = flow.choice("Has the release failed?")
            flow.ending.when_failed(has_failed)
            stays = update_record(self.name, outcome="Completed", key=None, released=False, **SUMMARY)
            has_failed.otherwise(done.assigning(stays))
        flow.place(done)
        options = self.options
        is_staged = options.deploy and (stages.smoke_tests or not options.evaluates_rows)
        flow.sizes.reserve_in_record(_ROOM_FOR_SUMMARY)
        flow.sizes.events += (
            _EVENTS
            + _EVENTS_OF_AN_ENDPOINT * options.deploy
            + _EVENTS_OF_STAGING * is_staged
            + _EVENTS_OF_A_VERSION * bool(options.register)
            + _EVENTS_OF_AN_EVALUATION * len({each.evaluation for each in options.evaluation_gates})
        )

    def _send_rollback(self, flow: Builder) -> None:
        if labels := flow.inputs.rollback_labels:
            goes_back = flow.choice("Does the run go back?")
            for applies, label, key in labels:
                goes_back.when(applies, label.assigning(add_record(new_record(self.name, kind=RELEASE))), key)
            goes_back.otherwise(flow.next())

    def _take_model(self, flow: Builder) -> None:
        """Completes the lineage with what the run has learned since it started."""
        shaping, lineage = Graph([self.model]).steps, RUN_RESULT.get("lineage")
        # One that only sets a hyperparameter is among the model's settings.
        given = [root_of(each) for step in shaping if not isinstance(step, Model) for each in step.references]
        chosen = {each.name: flow.values.of(each) for each in given if isinstance(each, Parameter)}
        late = Expr(_LATE_DATA, steps=STEPS, names=[f"({step.name} data)" for step in shaping])
        held_out = sorted({gate.evaluation.name for gate in self.options.gates if gate.evaluation})
        every = Expr(_FINGERPRINTS, lineage=lineage, late=late, held_out=held_out)
        training_data = if_else(
            late.equals({}) & Expr("<<none>>", none=not chosen),
            lineage.get("training_data"),
            if_else(
                Expr("null in <<every>>", every=every), None, digest_of({"data": every, "parameters": chosen})
            ),
        )
        complete = lineage.updated(data=ALL_DATA, training_data=training_data)
        assign: dict[Any, Any] = {}
        if self.model is not flow.main:
            complete = complete.updated(image=record_of(self.model.name).get("image"))
            assign = (
                {SERVING: self.model.how_to_serve(flow, self.options.serving)}
                if self.options.makes_model
                else {}
            )
        model_data = self.model.trained.artifact
        flow.assign(
            "Take Model", assign | {RUN_RESULT: RUN_RESULT.updated(lineage=complete, model_data=model_data)}
        )

    def _widened(self, gate: Gate) -> Gate:
        """The best of several on the same rows owes some of its lead to luck. This is Bonferroni's correction."""
        best = self.model
        if not (
            isinstance(best, Best) and gate.beat_live and gate.evaluation and best.chooses_on(gate.evaluation)
        ):
            return gate
        return replace(gate, confidence=min(1 - (1 - gate.confidence) / len(best.trains), _MOST_CONFIDENCE))

    def __repr__(self) -> str:
        return f"Release({self.model.name!r})"


def _resume_without_comparison() -> Expr:
    """`from_job` knows only the main step."""
    item = Expr("<<item>> != null ? <<key>>", item=ITEM, key=ITEM.key)
    return value_of({"resume": Expr("$states.context.Execution.Name"), "item": item, "compare": False})
