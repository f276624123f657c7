"""Puts into the result where the run's model comes from: its data, code, commit and image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, if_else
from pipelines.constants import EXECUTION_TAG
from pipelines.resource_kinds import TRAINING_JOB
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, arn
from pipelines.specs.jobs.hyperparameters import SUBMIT_DIRECTORY
from pipelines.specs.jobs.references import Reference
from pipelines.specs.names import ORIGINAL_JOB_PREFIX
from pipelines.specs.release.evaluation import EvaluationJob
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.cache import listing
from pipelines.stages.core.calls import FUNCTION_ERROR, PAYLOAD, REPLY
from pipelines.stages.core.data import EARLIER_RUN, GIVEN_INPUTS, RUN_INPUTS
from pipelines.stages.core.ownership import OWN_RUNS, tag_value
from pipelines.stages.core.run_input import value_check
from pipelines.stages.core.stage import Stage, TrainedModel
from pipelines.stages.core.variables import DEFAULTS, INPUT, RELEASE, SETTINGS
from pipelines.stages.inputs.job import known_addresses
from pipelines.stages.inputs.overrides import instance_kind
from pipelines.stages.training.reuse import FROM_JOB, REUSES

LINEAGE = RELEASE.get("lineage")

_COMMIT = INPUT.get("commit")
_ROOM_FOR_DATA, _ROOM_FOR_THE_REST = 400, 600
_CODE_CHANNELS = ["code", "sm_drivers"]

_ADDRESSES = """$merge([{}, $map([<<channels>>], function($channel) {
    {$channel.ChannelName: $channel.DataSource.S3DataSource.S3Uri
      & $channel.DataSource.FileSystemDataSource.DirectoryPath} })])"""
_IMAGE = "[<<chosen>>, <<spec>>.TrainingImage, <<spec>>.AlgorithmName][0]"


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
        of_the_job = _lineage(
            _addresses(REPLY, "$not(ChannelName in <<names>>)", _CODE_CHANNELS),
            Expr("[<<code>>]", code=_code_of(REPLY, REPLY.get("HyperParameters"))),
            Expr(_IMAGE, chosen=[], spec=REPLY.get("AlgorithmSpecification")),
            None,
        )
        flow.from_job_facts[RELEASE] = if_else(REUSES, RELEASE.updated(lineage=of_the_job), RELEASE)
        flow.later(lambda: self._add_states(flow))
        return model

    def function(self, flow: Builder) -> Function:
        assert flow.job
        inputs = [
            uri for job in flow.data.jobs for uri in job.inputs.values() if not isinstance(uri, Reference)
        ]
        uris = [*flow.data.names.values(), *inputs, *known_addresses(flow.job), *self._other_code(flow)]
        history = Statement(
            ["states:GetExecutionHistory"], [arn("states", f"execution:{flow.naming.pipeline}:*")]
        )
        statements = [history, *listing([*uris, flow.defaults.output_path, *flow.data.readable])]
        return Function("trace_sources", timeout_seconds=900, statements=statements)

    def _add_states(self, flow: Builder) -> None:
        if (
            "from_job" in flow.inputs.shortcuts
            and self.fingerprints
            and (flow.data.names_without_training or flow.data.shared_jobs)
        ):
            _find_earlier_run(flow)
        flow.initial_values[self.known] = {"data": flow.data.names, "code": self._other_code(flow)}
        flow.sizes.reserve(_ROOM_FOR_THE_REST + _ROOM_FOR_DATA * len(flow.data.names))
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
        lineage = _lineage(data, code, image, if_else(_COMMIT.exists(), _COMMIT, None))
        flow.assign("Record Sources", {RELEASE: RELEASE.updated(lineage=lineage)})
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
        _trace(flow, "Fingerprint Sources", self.function(flow), payload)

    def _other_code(self, flow: Builder) -> list[str]:
        own = [uri for job in flow.data.jobs if not isinstance(job, EvaluationJob) for uri in job.code]
        return [*own, *flow.data.other_code]


@dataclass
class EarlierSources(Stage):
    """Goes after the training. A `from_job` run takes its lineage from the run that trained the job."""

    sources: Sources

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        if self.sources.fingerprints:
            flow.later(lambda: self._add_states(flow))
        return model

    def _add_states(self, flow: Builder) -> None:
        done, reuses = flow.label(), flow.choice("Is the job an earlier run's?")
        reuses.when(REUSES, flow.next(), "yes")
        reuses.otherwise(done)
        data = Expr(
            "$merge([{}, $sift($merge([<<known>>.data, <<given>>]), function($uri, $name) { $name in <<names>> })])",
            known=self.sources.known,
            given=RUN_INPUTS,
            names=sorted(flow.data.names_without_training - flow.data.names_for_training()),
        )
        payload = {"lineage": LINEAGE, "data": data, "execution": self.sources.execution}
        _trace(flow, "Trace Earlier Job", self.sources.function(flow), payload)
        flow.place(done)


def _find_earlier_run(flow: Builder) -> None:
    """Goes before all else that a `from_job` run does."""
    shortcut, start = flow.inputs.shortcuts["from_job"], flow.label()
    jobs = [
        *flow.arns(TRAINING_JOB, ORIGINAL_JOB_PREFIX),
        arn("sagemaker", f"training-job/{flow.naming.tuning_prefix}*"),
    ]
    runs = [arn("states", f"execution:{flow.naming.pipeline}:*")]
    statements = [
        Statement(["sagemaker:DescribeTrainingJob", "sagemaker:ListTags"], jobs),
        Statement(["states:DescribeExecution", "states:GetExecutionHistory"], runs),
    ]
    payload = {
        "job_name": FROM_JOB,
        "own_runs": OWN_RUNS,
        "given": Expr("$merge([{}, <<given>>])", given=GIVEN_INPUTS),
        "names": sorted(flow.data.names_without_training),
        "jobs": flow.data.shared_jobs,
    }
    with flow.branch(start):
        function = Function("find_earlier_run", timeout_seconds=300, statements=statements)
        find = flow.invoke("Find Earlier Run", function, payload, {EARLIER_RUN: PAYLOAD})
        find.on_error(
            ["RunUnknown"], flow.fail("InvalidInput", "from_job is ", FROM_JOB, ", ", FUNCTION_ERROR, ".")
        )
        find.on_any_error(
            flow.fail("InvalidInput", "The run of ", FROM_JOB, " could not be read: ", FUNCTION_ERROR)
        )
        flow.goto(shortcut.route)
    shortcut.route = start


def _trace(flow: Builder, state: str, function: Function, payload: dict[str, Any]) -> None:
    """If it fails, the lineage keeps its addresses and has no fingerprints."""
    flow.invoke(state, function, payload, {RELEASE: RELEASE.updated(lineage=PAYLOAD)}).on_any_error(
        flow.next()
    )
