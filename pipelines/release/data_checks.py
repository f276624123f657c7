"""Reads an evaluation's rows and checks them, before any training is paid for.

Find Data to Check → Process <name>-rows → Judge Data → Is the data sound? ─ no ─→ DataCheckFailed
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.asl.expressions import Expr, concat
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.report_limits import MOST_FINDINGS
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.reuse import fingerprints_of
from pipelines.graph.run_input import boolean_check, is_true
from pipelines.graph.s3_uris import below
from pipelines.graph.variables import INPUT, RUN, RUN_RESULT
from pipelines.release.history import LivePlace
from pipelines.release.judge import COMPARES
from pipelines.resource_kinds import ENDPOINT_CONFIG
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, s3_access
from pipelines.specs.aws.uploads import LocalData
from pipelines.specs.jobs.channels import s3_source
from pipelines.specs.jobs.own_scripts import read_as
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Located, Output
from pipelines.specs.release.evaluation import Evaluation
from pipelines.steps.process import FinishedJob, run_processing_job
from pipelines.steps.sagemaker.access import to_read, to_write
from pipelines.steps.stage import Builder

ERROR = "DataCheckFailed"

_MANIFESTS = ("profile", "captured", "training")
_ROOM_FOR_A_FINDING = 800
_HELD_OUT = ("val", "test", "eval", "dev", "holdout")
# A person who releases a finished model whatever is live has set the live model's rows aside too.
_HOLDS_AGAINST_LIVE = COMPARES | ~(INPUT.get("from_job").exists() | INPUT.get("from_model").exists())


@dataclass(frozen=True)
class Rows:
    """The outputs of the job that has read them."""

    features: Expr
    labels: Expr
    hint: Expr
    """To be added to the cause if a model fails on them."""


class DataChecks:
    """`readable` are the prefixes that hold the data which runs upload, and captured requests."""

    def __init__(self, flow: Builder, place: LivePlace | None, readable: Sequence[str]) -> None:
        self._flow, self._place, self._readable = flow, place, readable
        flow.inputs.add_key("accept_data", boolean_check("accept_data"))
        flow.result_key("data_checks", None, initial=[])
        self._reply, self._news = flow.variable("data reply", None), flow.variable("data news", "")
        self._places = flow.variable(
            "data places",
            {"output": flow.defaults.output_path, "key": flow.defaults.kms_key, "readable": list(readable)},
        )
        flow.ending.news.append(self._news)
        self._is_first = True

    def read(self, evaluation: Evaluation, job: ProcessingJob) -> Rows:
        """Has the run include `job`, which reads the evaluation's rows."""
        flow, name, is_first = self._flow, evaluation.name, self._is_first
        self._is_first = False
        rows = flow.data.locate(name, job.inputs[name])
        flow.sizes.reserve(MOST_FINDINGS * _ROOM_FOR_A_FINDING)
        hint, channel = flow.variable(f"{name} hint", ""), training_channel(flow)
        training = channel and flow.data.locate(*channel, for_training=True)
        done = FinishedJob(job.name, job)

        def add_states() -> None:
            inputs = self._find(name, training, is_first)
            checking = job.with_inputs(
                {f"checks.{key}": Located(inputs.get(key)) for key in ("settings", *_MANIFESTS)}
            )
            for key in _MANIFESTS:
                read_as(checking, f"checks.{key}", S3DataType="ManifestFile")
            # Its other inputs lie in a folder of the run's own.
            settings = [
                flow.variable(f"{name} rows", flow.defaults.for_processing(job)),
                rows,
                training,
                _HOLDS_AGAINST_LIVE,
            ]
            run_processing_job(
                flow,
                f"Process {job.name}",
                checking,
                {},
                step=job.name,
                message=hint,
                resumed_by=[*settings, fingerprints_of(flow.data.names)],
            )
            self._judge(name, concat(done.output("labels"), "checks.json"))

        flow.data.after_jobs(add_states)
        return Rows(done.output("features"), done.output("labels"), hint)

    def _find(self, name: str, training: Expr | None, is_first: bool) -> Expr:
        flow, inputs = self._flow, self._flow.variable(f"{name} check inputs")
        payload = {
            "name": name,
            "is_first": is_first,
            "followed": self._place and self._place.followed(flow),
            "compare": _HOLDS_AGAINST_LIVE,
            # A run that trains nothing has skipped the job that makes the training data.
            "training": training and Expr("[<<uri>>, null][0]", uri=training),
            "folder": below(self._places.get("output"), RUN.stem, f"-checks/{name}"),
            "key": self._places.get("key"),
            "readable": self._places.get("readable"),
            "now": Expr("$states.context.State.EnteredTime"),
        }
        data = flow.data
        listed = [
            *(data.names[each] for each in sorted(data.channel_names)),
            *data.fixed_outputs,
            *data.readable,
        ]
        statements = [
            *(self._place.to_find_live_model(flow) if self._place else ()),
            s3_access([], [*listed, *self._readable])[1],
            *to_read(flow, flow.defaults.output_path),
            *to_write(flow.defaults.output_path, flow.defaults.kms_key),
        ]
        if self._place and not self._place.is_batch:
            statements.append(Statement(["sagemaker:DescribeEndpointConfig"], flow.arns(ENDPOINT_CONFIG)))
        find = flow.invoke(
            f"Find Data to Check {name}",
            Function("find_data_to_check", timeout_seconds=300, statements=statements),
            payload,
            {inputs: PAYLOAD},
            sagemaker_statements=s3_access(["s3:GetObject"], self._readable),
        )
        find.on_any_error(
            flow.fail("EvaluationFailed", f"The checks of {name} could not start: ", FUNCTION_ERROR)
        )
        return inputs

    def _judge(self, name: str, report: Expr) -> None:
        flow = self._flow
        findings = Expr(
            "[<<before>>, <<more>>]", before=RUN_RESULT.get("data_checks"), more=PAYLOAD.get("findings")
        )
        judge = flow.invoke(
            f"Judge Data of {name}",
            Function("judge_data", statements=to_read(flow, flow.defaults.output_path)),
            {"name": name, "report": report, "accept": is_true("accept_data")},
            {
                self._reply: PAYLOAD.get("cause"),
                self._news: concat(self._news, PAYLOAD.get("news")),
                RUN_RESULT: RUN_RESULT.updated(data_checks=findings),
            },
        )
        judge.on_any_error(
            flow.fail("EvaluationFailed", f"The checks of {name} could not be read: ", FUNCTION_ERROR)
        )
        is_sound = flow.choice(f"Is the data of {name} sound?")
        is_sound.when(self._reply.differs_from(None), flow.fail(ERROR, self._reply), "no")
        is_sound.otherwise(flow.next())


def training_channel(flow: Builder) -> tuple[str, str] | None:
    """The name and the source of the data that the model learns from. Only the channels' names tell which that is."""
    channels = {name: flow.data.names[name] for name in sorted(flow.data.channel_names)}
    for each in flow.job.request.get("InputDataConfig", ()) if flow.job else ():
        if isinstance(uri := (s3_source(each) or {}).get("S3Uri"), Output):
            channels[each["ChannelName"]] = uri
    named = [each for each in channels.items() if "train" in each[0].lower()]
    others = [each for each in channels.items() if not any(word in each[0].lower() for word in _HELD_OUT)]
    return next(iter(sorted(named, key=lambda each: len(each[0])) or others), None)


def refuse_training_data(flow: Builder, evaluation: Evaluation) -> None:
    """A script may read the training data beside its own rows."""
    channel = training_channel(flow)
    if channel and {_address(each) for each in evaluation.sources} == {_address(channel[1])}:
        raise InvalidTemplate(
            f"The evaluation {evaluation.name} reads the same data as the training channel {channel[0]!r}, so a "
            "model that only memorises would win. Give it rows that are kept out of the training."
        )


def _address(uri: str) -> str:
    return str(uri.path.resolve()) if isinstance(uri, LocalData) else uri.rstrip("/")
