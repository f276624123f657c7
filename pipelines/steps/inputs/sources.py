"""Puts into the result where the run's model comes from: its data, code, commit and image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, if_else
from pipelines.constants import EXECUTION_TAG
from pipelines.graph.calls import PAYLOAD, REPLY
from pipelines.graph.data import GIVEN_INPUTS, RUN_INPUTS
from pipelines.graph.parameters import MOST_BYTES
from pipelines.graph.reuse import listing
from pipelines.graph.run_input import value_check
from pipelines.graph.sizes import size_when_built
from pipelines.graph.variables import DEFAULTS, INPUT, REUSES, RUN_RESULT, SETTINGS
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import history_access
from pipelines.specs.jobs.addresses import known_addresses
from pipelines.specs.jobs.hyperparameters import SUBMIT_DIRECTORY
from pipelines.specs.jobs.references import Reference
from pipelines.specs.release.evaluation import EvaluationJob
from pipelines.steps.inputs.earlier_run import find_run_of_job
from pipelines.steps.inputs.overrides import instance_kind
from pipelines.steps.sagemaker.ownership import tag_value
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

LINEAGE = RUN_RESULT.get("lineage")

_COMMIT = INPUT.get("commit")
_ROOM_FOR_DATA, _ROOM_FOR_THE_REST = 400, 600
_CODE_CHANNELS = ["code", "sm_drivers"]

_ADDRESSES = """$merge([{}, $map([<<channels>>], function($channel) {
    {$channel.ChannelName: $channel.DataSource.S3DataSource.S3Uri
      & $channel.DataSource.FileSystemDataSource.DirectoryPath} })])"""
_IMAGE = "[<<chosen>>, <<spec>>.TrainingImage, <<spec>>.AlgorithmName, null][0]"


def _addresses(request: Expr, keep: str, names: Any) -> Expr:
    """Those of the request's channels for which `keep`, a condition on `<<names>>`, holds."""
    return Expr(_ADDRESSES, channels=Expr(f"<<r>>.InputDataConfig[{keep}]", r=request, names=names))


def _code_of(request: Expr, hyperparameters: Expr) -> Expr:
    return Expr(
        r"""[$replace(<<archive>>, /^"|"$/, ""), <<channels>>.*][$substring($, 0, 5) = "s3://"]""",
        archive=hyperparameters.get(SUBMIT_DIRECTORY),
        channels=_addresses(request, "ChannelName in <<names>>", _CODE_CHANNELS),
    )


def _lineage(data: Expr, code: Expr, image: Expr, commit: Any) -> dict[str, Any]:
    """The address of uploaded code holds a hash of its contents."""
    return {
        "data": Expr(
            '$merge([{}, $each(<<data>>, function($uri, $name) { {$name: {"uri": $uri, "fingerprint": null}} })])',
            data=data,
        ),
        "training_data": None,
        "code": Expr(
            '$count(<<code>>) = 0 ? null : $substring($hash($join(<<code>>, " "), "SHA-256"), 0, 20)',
            code=code,
        ),
        "commit": commit,
        "image": image,
    }


@dataclass
class Sources(Stage):
    """Goes before the first job, since data may change while that runs. `fingerprints` takes a function."""

    fingerprints: bool
    readable: Sequence[str] = ()
    """Prefixes under which a run may find data or code that the template does not name."""
    step = "Input"

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        is_commit = Expr('$type(<<commit>>) = "string"', commit=_COMMIT) & _COMMIT.matches_whole(
            "[0-9a-f]{7,64}(-dirty)?"
        )
        flow.inputs.add_key("commit", value_check("commit", is_commit, "Give a git commit's hash."))
        flow.result_key("lineage", None)
        flow.data.readable += self.readable
        self.known, self.execution = flow.variable("known"), flow.variable("earlier execution", "")
        if self.fingerprints:
            flow.from_job_tags[self.execution] = tag_value(EXECUTION_TAG)
            flow.from_job_states.append(lambda: self._trace_earlier_job(flow))
        of_the_job = _lineage(
            _addresses(REPLY, "$not(ChannelName in <<names>>)", _CODE_CHANNELS),
            Expr("[<<code>>]", code=_code_of(REPLY, REPLY.get("HyperParameters"))),
            Expr(_IMAGE, chosen=[], spec=REPLY.get("AlgorithmSpecification")),
            None,
        )
        flow.from_job_facts[RUN_RESULT] = if_else(REUSES, RUN_RESULT.updated(lineage=of_the_job), RUN_RESULT)
        flow.later(lambda: self._add_states(flow))
        return model

    def _function(self, flow: Builder) -> Function:
        inputs = [
            uri for step in flow.data.steps for uri in step.data.values() if not isinstance(uri, Reference)
        ]
        own = known_addresses(flow.job) if flow.job else []
        uris = [*flow.data.names.values(), *inputs, *own, *self._other_code(flow)]
        history = history_access(flow.naming.pipeline)
        statements = [history, *listing([*uris, flow.defaults.output_path, *flow.data.readable])]
        return Function("trace_sources", timeout_seconds=900, statements=statements)

    def _add_states(self, flow: Builder) -> None:
        if (
            "from_job" in flow.inputs.shortcuts
            and self.fingerprints
            and (flow.data.names_without_training or flow.data.shared_steps)
        ):
            find_run_of_job(flow)
        flow.initial_values[self.known] = {"data": flow.data.names, "code": self._other_code(flow)}
        flow.sizes.reserve(_ROOM_FOR_THE_REST + _ROOM_FOR_DATA * len(flow.data.names))
        if not flow.job:  # A graph may have none of its own.
            flow.initial_values |= {flow.declare(DEFAULTS): {}, flow.declare(SETTINGS): {}}
        own = _addresses(DEFAULTS.request, "ChannelName in <<names>>", DEFAULTS.limits.get("channels"))
        data = Expr(
            "$merge([<<own>>, <<known>>.data, <<given>>])", own=own, known=self.known, given=GIVEN_INPUTS
        )
        code = Expr(
            "[<<own>>, <<known>>.code]",
            own=_code_of(DEFAULTS.request, SETTINGS.hyperparameters),
            known=self.known,
        )
        chosen = Expr(
            "<<type>> != null ? $lookup(<<images>>, <<kind>>)",
            type=SETTINGS.instance_type,
            images=DEFAULTS.images,
            kind=instance_kind(SETTINGS.instance_type),
        )
        image = Expr(_IMAGE, chosen=chosen, spec=DEFAULTS.request.get("AlgorithmSpecification"))
        lineage = _lineage(data, code, image, _COMMIT.or_else(None))
        if flow.values.parameters.known:
            lineage["parameters"] = flow.values.parameters.all
            flow.sizes.reserve(
                MOST_BYTES + size_when_built([each.default for each in flow.values.parameters.known.values()])
            )
        flow.assign("Record Sources", {RUN_RESULT: RUN_RESULT.updated(lineage=lineage)})
        if not self.fingerprints:
            return
        manifests = (
            '[<<request>>.InputDataConfig[DataSource.S3DataSource.S3DataType != "S3Prefix"].ChannelName]'
        )
        payload = {
            "lineage": LINEAGE,
            "data": data,
            "code": code,
            "manifests": Expr(manifests, request=DEFAULTS.request),
            "not_for_training": sorted(flow.data.names.keys() - flow.data.names_for_training()),
        }
        self._trace(flow, "Fingerprint Sources", payload)

    def _other_code(self, flow: Builder) -> list[str]:
        own = [uri for step in flow.data.steps if not isinstance(step, EvaluationJob) for uri in step.code]
        return [*own, *flow.data.other_code]

    def _trace_earlier_job(self, flow: Builder) -> None:
        """A `from_job` run takes its lineage from the run that trained the job."""
        done, reuses = flow.label(), flow.choice("Is the job an earlier run's?")
        reuses.when(REUSES, flow.next(), "yes")
        reuses.otherwise(done)
        data = Expr(
            "$merge([{}, $sift($merge([<<known>>.data, <<given>>]), function($uri, $name) { $name in <<names>> })])",
            known=self.known,
            given=RUN_INPUTS,
            names=sorted(flow.data.names_without_training - flow.data.names_for_training()),
        )
        payload = {"lineage": LINEAGE, "data": data, "execution": self.execution}
        self._trace(flow, "Trace Earlier Job", payload)
        flow.place(done)

    def _trace(self, flow: Builder, state: str, payload: dict[str, Any]) -> None:
        """If it fails, the lineage keeps its addresses and has no fingerprints."""
        traced = {RUN_RESULT: RUN_RESULT.updated(lineage=PAYLOAD)}
        flow.invoke(state, self._function(flow), payload, traced).on_any_error(flow.next())
