"""Puts the run's config on an endpoint.

    Take Turn → Deploy → Is the endpoint free? → Is the endpoint ours? → (compare) → Record Release
      → Create or Update Endpoint → (wait) → Smoke Test Live → Tidy Up → End Turn
                  ↑                               │ fails
                  └───────── Roll Back ←──────────┘

On a lasting endpoint, `Deploy` is the look at what is there. For an endpoint per run, it creates it.
"""

from pipelines.asl.expressions import Expr, updated
from pipelines.asl.states import Choice, Pass, Route, State, Wait
from pipelines.specs.aws.permissions import Statement, arn
from pipelines.stages import tidy, turns
from pipelines.stages.calls import (
    CAUSE,
    FEW_RETRIES,
    FUNCTION_ERROR,
    MADE_BY_THIS_PIPELINE,
    read_tags,
    sdk_call,
)
from pipelines.stages.clean_up import forget, may_leave
from pipelines.stages.comparison import compare
from pipelines.stages.model import RUN_NAME
from pipelines.stages.rollout import (
    COUNT_POLL,
    MAX_POLLS,
    POLL_WAIT,
    SETTLED,
    SUMMARY_OF_ERROR,
    Rollout,
    describe_endpoint,
    endpoint_scope,
)
from pipelines.stages.run_input import WANTS_ROLLBACK
from pipelines.stages.stage import Context, Stage, StepId
from pipelines.stages.trial import HAS_SMOKE_TESTS, smoke_test

_ENDPOINT = Expr("$serving.endpoint")
_LIVE = Expr("$ledger[config = $endpoint.config][0]")
_IS_LIVE = '$not($endpoint.status in ["Absent", "Failed"])'
_CANNOT_GO_BACK = (
    f"true in [$endpoint.is_serverless] and $exists($serving.variant.InstanceType) and {HAS_SMOKE_TESTS}"
)
_SERVES_ANOTHERS = """$not($serving.take_over) and $not($endpoint.config in [$ledger.config])
    and $contains($endpoint.config, /-[0-9a-f]{6}([0-9a-f]{10}$|-)/)
    and $not($contains($endpoint.config, <<prefix>>))"""
# What a deletion is told when it is retried after a lost reply.
_WAS_DELETED = "$contains($refusal, /Could not find endpoint|in-progress endpoint/)"

# An update would shrink the fleet to its config's count. Keep it if something else has made it larger.
# Going back happens all at once, and under no alarms: those may be ringing because of what it replaces.
UPDATE = Expr("""$merge([
    {"EndpointName": $serving.endpoint, "EndpointConfigName": $target},
    $target = $run.name ? $serving.update : {},
    $was_scaled
      ? {"RetainAllVariantProperties": true,
         "ExcludeRetainedVariantProperties": [{"VariantPropertyType": "DataCaptureConfig"}]} : {}])""")

WAS_SCALED = Expr(
    """$exists($serving.variant.InitialInstanceCount) and $exists($endpoint.count)
    and $endpoint.count > $serving.variant.InitialInstanceCount and $not($endpoint.count in [<<live>>.count])""",
    live=_LIVE,
)

# A config that is gone back to counts as new, and keeps its own predecessor.
RECORDED = Expr(f"""(
    $known := $ledger[config = $target][0];
    $entry := $exists($known) ? $known
      : {{"config": $target, "count": $serving.variant.InitialInstanceCount,
          "previous": $target = $run.name and {_IS_LIVE} ? $endpoint.config : null}};
    [$ledger[config != $target], $merge([$entry, {{"since": $run.start}}])]
)""")


class DeployPerRun(Stage):
    """An endpoint that is named after the run, as `stepfunctions.template` made."""

    def build(self, context: Context, then: State) -> State:
        patterns = context.name_patterns()
        context.ending.clean_up.covers("Endpoint", endpoint_scope(patterns))
        deployed = {
            "release": updated("release", endpoint_name=RUN_NAME, deployed=True),
            "leftovers": forget(RUN_NAME),
        }
        rollout = Rollout(
            context,
            "Endpoint",
            RUN_NAME,
            RUN_NAME,
            patterns,
            Route(then, deployed),
            context.scope("endpoint-config"),
        )
        start = Pass("Start Deployment", assign={"leftovers": may_leave({"Endpoint": RUN_NAME})})
        start.next(rollout.create(StepId.Deploy.value))
        rollout.close()
        return start


class Deploy(Stage):
    """Creates or updates the lasting endpoint, whose name IAM's `patterns` cover."""

    def __init__(
        self, patterns: list[str], *, smoke_tests: bool, beat_live: bool, take_over: bool, alarms: bool
    ) -> None:
        self.patterns, self.smoke_tests, self.beat_live = patterns, smoke_tests, beat_live
        self.take_over, self.alarms = take_over, alarms

    def build(self, context: Context, then: State) -> State:
        context.declare({"was_scaled": False, "retries": 0})
        # A run's own steps after a deployment follow only one that took place.
        is_new = Choice("Was a new model deployed?")
        is_new.when(Expr("$release.deployed and $not(<<back>>)", back=WANTS_ROLLBACK), Route(then), "yes")
        is_new.default_choice(context.ending.result)
        end_turn = tidy.end_turn(context, then if then is context.ending.result else is_new)
        tidy_up = tidy.tidy_up(context, end_turn)

        serves = Choice("What does the endpoint serve?")
        # Going back to what a stranger had put there takes the right to use that config.
        configs = (
            [arn("sagemaker", "endpoint-config/*")] if self.take_over else context.scope("endpoint-config")
        )
        rollout = Rollout(
            context, "Endpoint", _ENDPOINT, Expr("$target"), self.patterns, Route(serves), configs
        )
        switch = self._switch(rollout)
        self._after_switch(context, serves, rollout, switch, tidy_up, end_turn)

        record = turns.write_ledger(
            context,
            "Record Release",
            RECORDED,
            end_turn=False,
            leftovers=forget(RUN_NAME),
            was_scaled=WAS_SCALED,
        )
        record.on_any_error(rollout.fail("'s release could not be recorded, so it was not begun: ", CAUSE))
        record.next(switch)
        first = turns.take_turn(
            context, self._look(context, rollout, self._decide(context, rollout, record, tidy_up))
        )
        context.shortcuts["rollback"] = Route(first)
        return first

    def _look(self, context: Context, rollout: Rollout, then: State) -> State:
        look = describe_endpoint(StepId.Deploy.value, _ENDPOINT, self.patterns, retries=FEW_RETRIES)
        is_free = look.next(Choice("Is the endpoint free?"))
        look.on_any_error(Route(is_free, {"endpoint": SUMMARY_OF_ERROR}))
        wait = Wait("Wait until Free", POLL_WAIT, assign=COUNT_POLL)
        wait.next(look)

        owner = {"is_ours": MADE_BY_THIS_PIPELINE}
        tags = read_tags(
            "Read Endpoint Tags", Expr("$endpoint.arn"), on=endpoint_scope(self.patterns), assign=owner
        )
        tags.on_any_error(rollout.fail("'s tags could not be read: ", CAUSE))
        is_ours = tags.next(Choice("Is the endpoint ours?"))
        foreign = " was not made by this pipeline. Give Serving another endpoint_name, or take_over=True."
        is_ours.when("$not($is_ours or $serving.take_over)", rollout.fail(foreign), "no")
        # An endpoint keeps the tags of its maker, also once another pipeline has taken it over.
        taken = Expr(_SERVES_ANOTHERS, prefix=context.naming.prefix)
        lost = rollout.fail(
            " now serves ", Expr("$endpoint.config"), " of another pipeline. Give take_over=True."
        )
        is_ours.when(taken, lost, "no longer")

        # An endpoint whose creation failed serves nothing, and can only be deleted.
        arguments = {"EndpointName": _ENDPOINT}
        delete = sdk_call(
            "Delete Failed Endpoint", "sagemaker:deleteEndpoint", arguments, on=endpoint_scope(self.patterns)
        )
        delete.on_any_error(Route(was_gone := Choice("Was the endpoint gone?"), {"refusal": CAUSE}))
        was_gone.when(_WAS_DELETED, Route(wait), "yes")
        was_gone.otherwise(rollout.fail(" is Failed, and could not be deleted: ", Expr("$refusal")))
        delete.next(wait)
        is_ours.when('$endpoint.status = "Failed"', Route(delete), "failed")
        is_ours.default_choice(then)

        is_free.when(
            '$endpoint.status = "Unreadable"',
            rollout.fail(" could not be read: ", Expr("$endpoint.reason")),
            "unreadable",
        )
        is_free.when('$endpoint.status = "Absent"', Route(then), "absent")
        is_free.when(SETTLED, Route(tags), "yes")
        is_free.when(f"$endpoint_polls >= {MAX_POLLS}", rollout.too_long, "too long")
        is_free.default_choice(wait)
        return look

    def _decide(self, context: Context, rollout: Rollout, record: State, tidy_up: State) -> State:
        # A model that stays off the endpoint enters the ledger only so that it is tidied away.
        discard = Pass(
            "Discard Model",
            assign={
                "ledger": Expr('[$ledger, {"config": $run.name}]'),
                "release": updated("release", model_name=None, endpoint_name=_ENDPOINT),
            },
        )
        discard.next(tidy_up)
        release = compare(context, "", better=record, not_better=discard) if self.beat_live else record

        choice, previous = Choice("What is to be released?"), Expr("<<live>>.previous", live=_LIVE)
        can_go_back = Expr(
            '<<back>> and $type(<<previous>>) = "string"', back=WANTS_ROLLBACK, previous=previous
        )
        choice.when(can_go_back, Route(record, {"target": previous}), "the model before")
        choice.when(
            WANTS_ROLLBACK,
            rollout.fail(" has no earlier model that is kept. from_job releases any job."),
            "nothing",
        )
        one_way = (
            " is serverless. AWS could not put it back after a move to instances, should the smoke test fail. "
            "Release once with no smoke_test, or give Serving another endpoint_name."
        )
        choice.when(_CANNOT_GO_BACK, rollout.fail(one_way), "no way back")
        note = Expr('"The live model stays: " & $endpoint.config & " was released by a newer run."')
        is_older = Expr("$max([0, <<live>>.since]) > $run.start", live=_LIVE)
        choice.when(is_older, Route(discard, {"release": updated("release", note=note)}), "a newer run won")
        choice.when("true", Route(release, {"target": RUN_NAME}), "the new model")
        return choice

    def _switch(self, rollout: Rollout) -> State:
        alarms = (
            [Statement(["cloudwatch:DescribeAlarms"], [arn("cloudwatch", "alarm:*")])] if self.alarms else []
        )
        update = rollout.change("Update Endpoint", "updateEndpoint", UPDATE, *alarms)
        update.sagemaker_statements = alarms
        # AWS's own maintenance or scaling may have got in between the look and the update.
        was_busy = (
            f"{SETTLED} and $refusal != null and $contains($refusal, /in-progress endpoint/) and $retries < 3"
        )
        rollout.is_ready.when(was_busy, Route(update, {"retries": Expr("$retries + 1")}), "was busy")
        rollout.close()

        exists = Choice("Does the endpoint exist?")
        exists.when('$endpoint.status = "Absent"', Route(rollout.create("Create Endpoint")), "no")
        exists.default_choice(update)
        return exists

    def _after_switch(
        self,
        context: Context,
        serves: Choice,
        rollout: Rollout,
        switch: State,
        tidy_up: State,
        end_turn: State,
    ) -> None:
        deployed = updated("release", endpoint_name=_ENDPOINT, model_name=Expr("$target"), deployed=True)
        serves.when(WANTS_ROLLBACK, Route(end_turn, {"release": deployed}), "the model before")
        if self.smoke_tests:
            failure = updated(
                "failure", cause=Expr('$failure.cause & " The endpoint is back on " & $target & "."')
            )
            serves.when(
                "$failure != null", Route(context.ending.result, {"failure": failure}), "the model before"
            )
            test = smoke_test(context, "Smoke Test Live", _ENDPOINT, self.patterns)
            test.extra["Assign"] = {"release": deployed}
            test.next(tidy_up)
            failed = context.ending.fail(
                "SmokeTestFailed", "The new model failed on ", _ENDPOINT, ": ", FUNCTION_ERROR
            )
            test.on_any_error(failed.by_way_of(self._roll_back(context, rollout, switch)))
            serves.when(HAS_SMOKE_TESTS, Route(test), "the new model")
        serves.otherwise(Route(tidy_up, {"release": deployed}))

    def _roll_back(self, context: Context, rollout: Rollout, switch: State) -> State:
        previous = Expr("<<live>>.previous", live=_LIVE)
        roll_back = Pass("Roll Back", assign={"target": previous})
        roll_back.next(switch)

        gone = updated(
            "failure",
            cause=Expr('$failure.cause & " With no model to go back to, the endpoint was deleted."'),
        )
        arguments, scope = {"EndpointName": _ENDPOINT}, endpoint_scope(self.patterns)
        delete = sdk_call(
            "Delete New Endpoint", "sagemaker:deleteEndpoint", arguments, on=scope, assign={"failure": gone}
        )
        delete.on_any_error(Route(is_gone := Choice("Is the new endpoint gone?"), {"refusal": CAUSE}))
        is_gone.when(_WAS_DELETED, Route(context.ending.result, {"failure": gone}), "yes")
        is_gone.otherwise(rollout.fail(" could not be deleted, and may still serve it: ", Expr("$refusal")))
        delete.next(context.ending.result)

        choice = Choice("Is there a model to go back to?")
        choice.when(Expr('$type(<<previous>>) = "string"', previous=previous), Route(roll_back), "yes")
        choice.default_choice(delete)
        return choice
