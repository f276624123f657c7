"""Reads an evaluation's rows and checks them, before any training is paid for.

Find Data to Check → Process <name>-rows → Judge Data → Is the data sound? ─ no ─→ DataCheckFailed
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, concat
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.report_limits import MOST_FINDINGS
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.fingerprints import fingerprint, fingerprints_of
from pipelines.graph.records import add_record, amend_record, new_record, output_of, record_of
from pipelines.graph.run_input import boolean_check, is_true
from pipelines.graph.s3_uris import below
from pipelines.graph.variables import INPUT, RUN, RUN_RESULT, STEPS
from pipelines.release.history import LivePlace
from pipelines.release.judge import COMPARES
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import s3_access
from pipelines.specs.aws.uploads import LocalData
from pipelines.specs.jobs.addresses import addresses_of
from pipelines.specs.jobs.channels import known_prefixes
from pipelines.specs.jobs.own_scripts import read_as
from pipelines.specs.jobs.references import Located, Reference, references_in
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.release.evaluation import Evaluation
from pipelines.specs.release.gate import Gate
from pipelines.steps.model import Model
from pipelines.steps.process import run_processing_job
from pipelines.steps.sagemaker.access import to_read, to_write
from pipelines.steps.stage import Builder, Step

ERROR = "DataCheckFailed"

_MANIFESTS = ("profile", "captured", "training")
_ROOM_FOR_A_FINDING, _EVENTS = 800, 15
_HELD_OUT = ("val", "test", "eval", "dev", "holdout")
# A person who releases a finished model whatever is live has set the live model's rows aside too.
_HOLDS_AGAINST_LIVE = COMPARES | ~(INPUT.get("from_job").exists() | INPUT.get("from_model").exists())


_NEWS = Expr("$join([<<steps>>.news])", steps=STEPS)

Source = tuple[str, str]
"""The name of some data, and where it is."""


@dataclass(frozen=True)
class Rows:
    """The outputs of the job that has read them, which is called `step`."""

    step: str
    content_type: str

    @property
    def features(self) -> Expr:
        return output_of(self.step, "features")

    @property
    def labels(self) -> Expr:
        return output_of(self.step, "labels")

    @property
    def hint(self) -> Expr:
        """To be added to the cause if a model fails on them."""
        return Expr("$join([<<hint>>])", hint=record_of(self.step).get("hint"))


def by_evaluation(gates: Sequence[Gate]) -> dict[Evaluation, list[Gate]]:
    found: dict[Evaluation, list[Gate]] = {}
    for gate in gates:
        if gate.evaluation:
            found.setdefault(gate.evaluation, []).append(gate)
    names = [each.name for each in found]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InvalidTemplate(f"Two evaluations are called {twice[0]!r}. Give one another name.")
    return found


def check_before_training(
    flow: Builder,
    gates: Mapping[Evaluation, Sequence[Gate]],
    place: LivePlace | None,
    readable: Sequence[str],
) -> dict[Evaluation, Rows]:
    """For a template's own job. It adds no state here."""
    channels = {name: flow.data.names[name] for name in sorted(flow.data.channel_names)}
    training, checks, rows = _training_channel(flow.job, channels), None, {}
    for evaluation, own in gates.items():
        _refuse_training_data(evaluation, training)
        if not evaluation.script:
            checks = checks or _DataChecks(flow, place, readable, training)
            rows[evaluation], add_states = checks.read(evaluation, own, flow.job)
            flow.data.after_jobs(add_states)
    return rows


class CheckRows(Step):
    """Reads and checks the rows of a step's evaluations. The trainings wait for it."""

    is_part = True

    def __init__(self, owner: Step, model: Model, gates: Sequence[Gate], release: Any = None) -> None:
        self.name, self.after, self.precedes = f"({owner.name} checks)", [], model.trains
        self._owner, self._trains, self._release = owner, model.trains, release
        self._gates = {each: own for each, own in by_evaluation(gates).items() if not each.script}
        self.rows: dict[Evaluation, Rows] = {}
        """Once it has been added."""

    @classmethod
    def of(cls, owner: Step, model: Model, gates: Sequence[Gate], release: Any = None) -> "CheckRows | None":
        """None if no gate has rows. Those of a `release` are also held against the live model's."""
        for evaluation in by_evaluation(gates):
            for each in model.trains:
                _refuse_training_data(evaluation, _training_channel(None, each.channels))
        check = cls(owner, model, gates, release)
        return check if check._gates else None

    @property
    def references(self) -> list[Reference]:
        training = _training_channel(None, self._trains[0].channels)
        return list(references_in([[each.sources for each in self._gates], training]))

    @property
    def data(self) -> dict[str, str]:
        return {each.name: each.sources[0] for each in self._gates}

    def add_with_record(self, flow: Builder) -> None:
        first, stages = self._trains[0], self._release and self._release.stages(flow)
        training = _training_channel(None, first.channels)
        training = training and (first.data_name(flow, training[0]), training[1])
        label = "" if self._release else f"{self._owner.name}."
        with flow.within(
            stage="the data checks",
            state_prefix=label and f"{self._owner.name}: ",
            step=self.name.strip("()"),
        ):
            checks = _DataChecks(flow, stages and stages.place, stages.readable if stages else [], training)
            for evaluation, gates in self._gates.items():
                self.rows[evaluation], add_states = checks.read(evaluation, gates, first.job_in(flow), label)
                add_states()
            flow.assign("Finish Checks", add_record(new_record(self.name, outcome="Completed", resumed=True)))
        flow.sizes.events += _EVENTS * len(self._gates)


class _DataChecks:
    """`readable` are the prefixes that hold the data which runs upload, and captured requests.

    `channel` is the training's.
    """

    def __init__(
        self, flow: Builder, place: LivePlace | None, readable: Sequence[str], channel: Source | None
    ) -> None:
        self._flow, self._place, self._readable, self._channel = flow, place, readable, channel
        flow.inputs.add_key("accept_data", boolean_check("accept_data"))
        flow.result_key("data_checks", None, initial=[])
        self._reply = flow.variable("data reply", None)
        self._places = flow.variable(
            "data places",
            {"output": flow.defaults.output_path, "key": flow.defaults.kms_key, "readable": list(readable)},
        )
        flow.ending.news.append(_NEWS)
        self._is_first = True

    def read(
        self, evaluation: Evaluation, gates: Sequence[Gate], trained_by: TrainingJob | None, label: str = ""
    ) -> tuple[Rows, Callable[[], None]]:
        """Gives what adds the states, too. `label` goes before the record's name."""
        flow, name, channel, is_first = self._flow, evaluation.name, self._channel, self._is_first
        self._is_first, job = False, evaluation.rows_job(gates, trained_by)
        rows = flow.data.locate(name, job.inputs[name])
        done = Rows(label + job.name, evaluation.content_type(trained_by))
        flow.sizes.reserve(MOST_FINDINGS * _ROOM_FOR_A_FINDING)
        hint = flow.variable(f"{name} hint", "")
        training = channel and flow.data.locate(*channel, for_training=True)

        def add_states() -> None:
            inputs = self._find(label, name, training, is_first)
            checking = job.with_inputs(
                {f"checks.{key}": Located(inputs.get(key)) for key in ("settings", *_MANIFESTS)}
            )
            for key in _MANIFESTS:
                read_as(checking, f"checks.{key}", S3DataType="ManifestFile")
            # Its other inputs lie in a folder of the run's own.
            request = flow.defaults.for_processing(job.with_inputs({name: "s3://rows/"}))
            data = {name: job.inputs[name]} | dict([channel] if channel else [])
            settings = [flow.variable(f"{name} rows", request), rows, training, _HOLDS_AGAINST_LIVE]
            run_processing_job(
                flow,
                f"Process {job.name}",
                checking,
                {},
                step=done.step,
                of=job,
                message=hint,
                resumed_by=[*settings, fingerprint(flow, done.step, data), fingerprints_of(flow.data.names)],
            )
            self._judge(name, done, hint)

        return done, add_states

    def _find(self, label: str, name: str, training: Expr | None, is_first: bool) -> Expr:
        flow, inputs = self._flow, self._flow.variable(f"{name} check inputs")
        payload = {
            "name": name,
            "is_first": is_first,
            "followed": self._place and self._place.followed(flow),
            "compare": _HOLDS_AGAINST_LIVE,
            # A run that trains nothing has skipped the job that makes the training data.
            "training": training and Expr("[<<uri>>, null][0]", uri=training),
            "folder": below(self._places.get("output"), RUN.stem, f"-checks/{label}{name}"),
            "key": self._places.get("key"),
            "readable": self._places.get("readable"),
            "now": Expr("$states.context.State.EnteredTime"),
        }
        data = flow.data
        listed = [
            *(data.names[each] for each in sorted(data.channel_names)),
            *(known_prefixes(self._channel[1]) if self._channel else ()),
            *data.fixed_outputs,
            *data.readable,
        ]
        statements = [
            *(self._place.to_find_captured_requests(flow) if self._place else ()),
            *s3_access([], [*listed, *self._readable])[1:],
            *to_read(flow, flow.defaults.output_path),
            *to_write(flow.defaults.output_path, flow.defaults.kms_key),
        ]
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

    def _judge(self, name: str, rows: Rows, hint: Expr) -> None:
        flow, report = self._flow, concat(rows.labels, "checks.json")
        findings = Expr(
            "[<<before>>, <<more>>]", before=RUN_RESULT.get("data_checks"), more=PAYLOAD.get("findings")
        )
        judge = flow.invoke(
            f"Judge Data of {name}",
            Function("judge_data", statements=to_read(flow, flow.defaults.output_path)),
            {"name": name, "report": report, "accept": is_true("accept_data")},
            {
                self._reply: PAYLOAD.get("cause"),
                **amend_record(rows.step, news=PAYLOAD.get("news"), hint=hint),
                RUN_RESULT: RUN_RESULT.updated(data_checks=findings),
            },
        )
        judge.on_any_error(
            flow.fail("EvaluationFailed", f"The checks of {name} could not be read: ", FUNCTION_ERROR)
        )
        is_sound = flow.choice(f"Is the data of {name} sound?")
        is_sound.when(self._reply.differs_from(None), flow.fail(ERROR, self._reply), "no")
        is_sound.otherwise(flow.next())


def _training_channel(job: TrainingJob | None, plain: Mapping[str, str]) -> Source | None:
    """The data that the model learns from. Only the channels' names tell which that is."""
    made = {name: uri for name, uri in addresses_of(job).items() if isinstance(uri, Reference)} if job else {}
    channels = {**plain, **made}
    named = [each for each in channels.items() if "train" in each[0].lower()]
    others = [each for each in channels.items() if not any(word in each[0].lower() for word in _HELD_OUT)]
    return next(iter(sorted(named, key=lambda each: len(each[0])) or others), None)


def _refuse_training_data(evaluation: Evaluation, channel: Source | None) -> None:
    """A script may read the training data beside its own rows."""
    if channel and {address_of(each) for each in evaluation.sources} == {address_of(channel[1])}:
        raise InvalidTemplate(
            f"The evaluation {evaluation.name} reads the same data as the training channel {channel[0]!r}, so a "
            "model that only memorises would win. Give it rows that are kept out of the training."
        )


def address_of(uri: str) -> str:
    return str(uri.path.resolve()) if isinstance(uri, LocalData) else uri.rstrip("/")
