"""Asks the judge whether the new model may replace the live one.

Judge → (the evaluations) → Judge with Evaluation → ... → Acquire Lock → Judge under Lock

The first verdicts spare a model that loses its staging test and its approval. Only the last one releases.
"""

from collections.abc import Sequence
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat, if_else
from pipelines.asl.states import Route, Task
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.parameters import as_json
from pipelines.graph.run_input import boolean_check, is_false
from pipelines.graph.variables import GATES, INPUT, RESUMES, RUN_RESULT, SERVING
from pipelines.release.history import LivePlace
from pipelines.release.lineage import is_named, model_record
from pipelines.resource_kinds import ENDPOINT_CONFIG, TRAINING_JOB
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import LogStreams, Statement, arn
from pipelines.specs.names import ORIGINAL_JOB_PREFIX
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel, is_promoted

COMPARES = ~is_false("compare")
OF_EVALUATIONS = Expr("[<<release.gate>>[$exists(evaluation)]]", release=RUN_RESULT)
EVIDENCE = Expr('$join([<<verdicts>>.(" " & detail & ".")])', verdicts=OF_EVALUATIONS)
"""A sentence for each gate of an evaluation, with both values and the interval."""

_ROOM_FOR_VERDICT = 2500


def without_comparison(model: TrainedModel) -> Expr:
    """The input of a run that releases this model whatever is live."""
    return model.to_release or Expr(
        '{"recipe": <<recipe>>, <<key>>: <<job>>, "compare": false}',
        recipe=INPUT.get("recipe"),
        key=if_else(is_promoted(model.job_name), "from_model", "from_job"),
        job=model.job_name,
    )


def as_typed(run_input: Expr) -> Expr:
    """A flat input as a person would write it. `$string` leaves out the spaces."""
    pair = concat(as_json(Expr("$key")), ": ", as_json(Expr("$value")))
    pairs = Expr('$join($each(<<all>>, function($value, $key) { <<pair>> }), ", ")', all=run_input, pair=pair)
    return concat("{", pairs, "}")


class _Reply(Variable):
    action: Expr
    live: Expr
    """The name of the model that an evaluation is to score beside the new one, or null."""
    is_settled: Expr


class Judge(Stage):
    """With no `place`, no model is ever live, and it only says so to the gates that have `beat_live`."""

    def __init__(self, place: LivePlace | None, *, has_evaluations: bool) -> None:
        self.place, self._has_evaluations = place, has_evaluations

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.inputs.add_key("compare", boolean_check("compare"))
        flow.result_key("verdict", None)
        flow.sizes.reserve(_ROOM_FOR_VERDICT)
        self.reply = flow.variable("reply", {"action": None, "live": None}, of=_Reply)
        self.evaluated = flow.variable("evaluated", None)
        """The reply of `Judge Evaluation`."""
        self.answers = flow.variable("answers", {})
        """The reply of `Smoke Test` on the staging endpoint."""
        self.ask(flow, model, "Judge", "Does the live model stay?")
        return model

    def ask(self, flow: Builder, model: TrainedModel, state: str, question: str) -> None:
        """Without the lock. If it fails, or the endpoint is changing, the verdict under the lock has to do."""
        done = flow.label()
        self._invoke(flow, model, state).on_any_error(done)
        stays = flow.choice(question)
        ending = flow.end(
            {RUN_RESULT: RUN_RESULT.updated(endpoint_name=SERVING.endpoint)} if self.place else None
        )
        stays.when(self.reply.action.equals("keep") & self.reply.is_settled, ending, "yes")
        stays.otherwise(done)
        flow.place(done)

    def decide(
        self, flow: Builder, model: TrainedModel, stays: Route, more: Sequence[tuple[Expr, Route, str]]
    ) -> None:
        """Under the lock. It carries on if the model is to be released. Each of `more` is a further branch."""
        unjudged = flow.fail(
            "DeployFailed", "The model could not be held against the live one: ", FUNCTION_ERROR
        )
        self._invoke(flow, model, "Judge under Lock", is_last=True).on_any_error(unjudged)
        verdict = flow.choice("What is the verdict?")
        verdict.when(self.reply.action.equals("release"), flow.next(), "release")
        for branch in more:
            verdict.when(*branch)
        verdict.otherwise(stays)

    def _invoke(self, flow: Builder, model: TrainedModel, state: str, *, is_last: bool = False) -> Task:
        payload: dict[str, Any] = {
            "model": model_record(model, self.answers),
            "followed": self.place.followed(flow) if self.place else None,
            "gates": GATES,
            "compare": COMPARES,
            # Whoever named it for the earlier run did not know what has been rolled back since.
            "is_named": is_named(model) & ~RESUMES,
            "to_release": without_comparison(model),
            "note": RUN_RESULT.note,
            "is_last": is_last,
            "before": self.reply,
            **({"evaluated": self.evaluated} if self._has_evaluations else {}),
        }
        statements = (
            [*self.place.to_find_live_model(flow), *_to_read_old_releases(flow)] if self.place else []
        )
        # While an evaluation is due, the result keeps what the last one said.
        result = if_else(
            PAYLOAD.get("action").equals("score"),
            RUN_RESULT,
            Expr("$merge([<<release>>, <<said>>])", release=RUN_RESULT, said=PAYLOAD.get("result")),
        )
        reply = Expr('$sift(<<reply>>, function($value, $key) { $key != "result" })', reply=PAYLOAD)
        function = Function("judge", timeout_seconds=120, statements=statements)
        return flow.invoke(state, function, payload, {self.reply: reply, RUN_RESULT: result})


def _to_read_old_releases(flow: Builder) -> list[Statement]:
    """See `migrations.release_record`."""
    names = list(dict.fromkeys([f"{flow.naming.tuning_prefix}*", *flow.naming.patterns(ORIGINAL_JOB_PREFIX)]))
    logs = [LogStreams(TRAINING_JOB.log_group, name) for name in names]
    return [
        Statement(["sagemaker:DescribeEndpointConfig", "sagemaker:ListTags"], flow.arns(ENDPOINT_CONFIG)),
        Statement(
            ["sagemaker:DescribeTrainingJob"], [arn("sagemaker", f"training-job/{name}") for name in names]
        ),
        Statement(["logs:DescribeLogStreams"], [logs[0].group_arn]),
        Statement(["logs:GetLogEvents"], [each.arn for each in logs]),
    ]
