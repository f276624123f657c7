"""For a job with `checkpoints=True`: each attempt starts from what the one before has left that is sound.

Find Checkpoint → Start Attempt → ... → Check Rules → Secure Checkpoint → ... → How did the job end?
      ↑                                                                            │ out of time, or it could
      └──────────────────────────────── Try Again ←────────────────────────────────┘ not use its checkpoint
"""

from collections.abc import Sequence
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat, if_else, value_of
from pipelines.asl.states import Assign, Choice, Route, Task
from pipelines.functions.lib.resumed_job import AFRESH, KeptOldRate
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.reuse import listing
from pipelines.graph.run_input import is_name, value_check
from pipelines.graph.variables import ATTEMPT, EARLIER, EXECUTION_ARN, INPUT, NOW_MILLIS
from pipelines.rules import DiskFull, ExplodingLoss, OutOfMemory, Rule, SearchRate, Stalled
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, on_key, run_access, s3_access
from pipelines.specs.aws.placeholders import derive
from pipelines.specs.jobs.addresses import known_addresses
from pipelines.specs.jobs.hyperparameters import PROGRAM, SUBMIT_DIRECTORY
from pipelines.steps.stage import Builder
from pipelines.steps.train import attempt
from pipelines.steps.train.attempts import Attempts
from pipelines.steps.train.finding import FINDING
from pipelines.steps.train.options import Limits
from pipelines.steps.train.repair import ATTEMPTS_SO_FAR, Repairs

KEPT_OLD_RATE = KeptOldRate.__name__
_SUDDEN = (ExplodingLoss, OutOfMemory, DiskFull, Stalled)
_FROM_CHECKPOINT = INPUT.get("from_checkpoint")
_EVENTS_AN_ATTEMPT, _ROOM_IN_A_RECORD = 40, 300


class Start(Variable):
    """The reply of `Find Checkpoint`."""

    job_name: Expr
    resumed_from: Expr
    checkpoint: Expr
    hyperparameters: Expr
    environment: Expr
    notices: Expr
    is_repaired: Expr
    """Whether the training has gone on past a late fault."""


class Checkpoints:
    def __init__(
        self, flow: Builder, attempts: Attempts, repairs: Repairs, rules: Sequence[Rule], limits: Limits
    ) -> None:
        assert repairs.planned
        self._repairs, self._planned = repairs, repairs.planned
        self._flow, self._attempts, self._rules, self._limits = flow, attempts, rules, limits
        self.start = start = flow.variable("start", {}, of=Start)
        self._ending = flow.variable("ending", {})
        advice = self._ending.get("advice")
        self.advice = if_else(advice.exists(), concat(" ", advice), "")
        """Why no job has followed one that ran out of time."""
        request = attempts.spec.request
        self._root = (
            request.get("CheckpointConfig", {}).get("S3Uri") or request["OutputDataConfig"]["S3OutputPath"]
        )
        self._key = request["OutputDataConfig"].get("KmsKeyId")
        self._place = flow.variable("checkpoints", {"root": self._root, "key": self._key})
        self._function = Function("checkpoints", timeout_seconds=900, statements=self._statements())
        flow.sizes.events += _EVENTS_AN_ATTEMPT * limits.max_attempts
        flow.sizes.reserve(_ROOM_IN_A_RECORD * limits.max_attempts)
        # The URI is a plain key prefix, so it needs its last slash.
        uri = Expr(
            r'$replace(<<place>>.root, /\/+$/, "") & "/" & <<attempt.job_name>> & "/checkpoints/"',
            place=self._place,
            attempt=ATTEMPT,
        )
        attempts.add_to_request(start.environment, CheckpointConfig={"S3Uri": uri})
        attempts.add_to_record(
            resumed_from=start.resumed_from, checkpoint=start.checkpoint, notices=start.notices
        )

    def find(self) -> None:
        flow, own, start, repairs = self._flow, self._attempts.own, self.start, self._repairs
        if own.is_main:
            advice = "Give the name of one of this pipeline's training jobs."
            check = value_check("from_checkpoint", is_name(_FROM_CHECKPOINT, 63), advice)
            flow.inputs.add_key("from_checkpoint", check)
            flow.inputs.training_keys.append("from_checkpoint")
        previous = {"job_name": start.job_name, "outcome": Expr("<<all>>[-1].outcome", all=EARLIER)}
        payload = {
            "job_name": own.next_job_name,
            "execution": EXECUTION_ARN,
            "hyperparameters": own.settings.hyperparameters,
            "sources": self._sources(),
            "rate_name": repairs.search.repair.name if repairs.search else None,
            "faults": [rule.name for rule in self._rules if isinstance(rule, _SUDDEN)],
            "searched": [rule.name for rule in self._rules if SearchRate in map(type, rule.repairs)],
            "previous": if_else(start.job_name.exists(), previous, None),
            "tried": Expr("[<<tried>>.outcome]", tried=repairs.tried),
            "step": own.label,
            "resume": INPUT.get("resume").or_else(None),
            "from_checkpoint": _FROM_CHECKPOINT.or_else(None) if own.is_main else None,
        }
        settings = own.settings.updated(hyperparameters=PAYLOAD.get("hyperparameters"))
        earlier = Expr(
            """[$map(<<all>>, function($each) {
              $each.job_name = <<start.job_name>> ? $merge([$each, {"repair": <<repair>>}]) : $each })]""",
            all=EARLIER,
            start=start,
            repair=PAYLOAD.get("repair").or_else(self._planned),
        )
        assign = {start: PAYLOAD, own.settings: settings, EARLIER: earlier, self._ending: {}}
        task = self._invoke("Find Checkpoint", payload, assign)
        task.on_error(["NoCheckpoint"], flow.fail("InvalidInput", FUNCTION_ERROR))
        # To start from nothing instead could cost days, and `resume` tries this again.
        task.on_any_error(
            flow.fail("TrainingFailed", "The checkpoints could not be prepared: ", FUNCTION_ERROR)
        )

        if flow.notifier.topic:
            self._notify()

    def _notify(self) -> None:
        """Only now is it known how the next attempt starts."""
        flow, last, start = self._flow, Expr("<<all>>[-1]", all=EARLIER), self.start
        is_retry, done = flow.choice("Is it a further attempt?"), flow.label()
        is_retry.when(last.get("repair").exists(), flow.next(), "yes")
        is_retry.otherwise(done)
        how = if_else(start.checkpoint.exists(), concat("goes on from ", start.checkpoint), "starts afresh")
        after = ("After ", last.get("outcome"), " in ", last.get("job_name"), ", the next attempt has: ")
        flow.notify("Notify Retrain", "retraining", *after, last.get("repair"), ". It ", how, ".")
        flow.place(done)

    def secure(self, has_ended: Expr) -> None:
        """After each check. A failure costs no more than the copy."""
        payload = {
            "job_name": ATTEMPT.job_name,
            "now": NOW_MILLIS,
            "has_ended": has_ended,
            "attempts": ATTEMPTS_SO_FAR,
            "max_attempts": self._limits.max_attempts,
            "max_billable_seconds": self._limits.max_billable_seconds,
        }
        task = self._invoke("Secure Checkpoint", payload, {self._ending: PAYLOAD})
        notices = Expr(
            """[<<attempt.notices>>[$not($contains($, <<words>>))], <<words>> & $substring(<<error>>, 0, 200)]""",
            attempt=ATTEMPT,
            words="Checkpoints: one could not be secured: ",
            error=FUNCTION_ERROR,
        )
        task.on_any_error(self._flow.next({ATTEMPT: ATTEMPT.updated(notices=notices)}))

    def try_again(self, ended: Choice, retrain: Route) -> None:
        """Adds the branches for a job that has ended, and whose settings need no repair."""
        flow, ending, again = self._flow, self._ending, self._flow.label()
        afresh = {"retry": AFRESH}
        ended.when(FINDING.rule.equals(KEPT_OLD_RATE), again.assigning({ending: afresh}), "kept the old rate")
        ended.when(FINDING.equals(None) & ending.get("retry").exists(), again, "can go on")
        with flow.branch(again):
            earlier = attempt.archived(ATTEMPT.updated(detail=ending.get("detail")))
            flow.assign("Try Again", {EARLIER: earlier, ATTEMPT: None, self._planned: ending.get("retry")})
            flow.goto(retrain)

    def _invoke(self, state: str, payload: dict[str, Any], assign: Assign) -> Task:
        place = {name: self._place.get(name) for name in ("root", "key")}
        return self._flow.invoke(state, self._function, place | payload, assign)

    def _sources(self) -> Expr:
        defaults, settings = self._attempts.defaults, self._attempts.settings
        channels = attempt.channels(defaults.request.get("InputDataConfig"), settings)
        code = {SUBMIT_DIRECTORY: settings.hyperparameters.get(SUBMIT_DIRECTORY)}
        in_s3 = Expr(
            '$merge([{"(code)": <<code>>}, <<channels>>.{ChannelName: $}])', code=code, channels=channels
        )
        other = {
            "images": defaults.images,
            "environment": defaults.request.get("Environment"),
            "program": settings.hyperparameters.get(PROGRAM),
        }
        return value_of({"in_s3": in_s3, "other": other})

    def _statements(self) -> list[Statement]:
        flow, job = self._flow, self._attempts.job
        folders = [
            derive(lambda root, rest: f"{root.rstrip('/')}/{rest}", self._root, f"{each}/{name}")
            for each in job.call.name_patterns
            for name in ("checkpoints/", "secured")
        ]
        actions = ["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:GetObject", "s3:PutObject"]
        return [
            *s3_access(actions, folders),
            *listing([*known_addresses(self._attempts.spec), flow.defaults.output_path, *flow.data.readable]),
            *([on_key(self._key, ["kms:Decrypt", "kms:GenerateDataKey"])] if self._key else []),
            *self._attempts.to_read_jobs,
            run_access(flow.naming.pipeline),
        ]
