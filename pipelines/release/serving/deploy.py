"""Puts the run's config on an endpoint.

    Acquire Lock → Deploy → Is the endpoint free? → Is the endpoint ours? → Judge under Lock → Record Release
      → Prepare Switch → Create or Update Endpoint → (wait) → Smoke Test Live → Record Verified → ... → Release Lock
                                   ↑                               │ fails
                                   └───────── Roll Back ←──────────┘

A run that ends between `Record Release` and `Record Verified` may leave its model on the endpoint. The clean-up then
starts a run with `restore`, which takes the lock and goes back.

On a lasting endpoint, the state named Deploy calls DescribeEndpoint. For an endpoint per run, it creates it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.asl.states import Assign, Route
from pipelines.graph.calls import CAUSE, FEW_RETRIES, FUNCTION_ERROR
from pipelines.graph.clean_up import track, untrack
from pipelines.graph.run_input import boolean_check, is_true
from pipelines.graph.variables import API_ERROR, FAILURE, HAS_FAILED, RUN, RUN_RESULT, SERVING
from pipelines.release.decision import WANTS_ROLLBACK, Checks, Decision
from pipelines.release.endpoints import MAX_POLLS
from pipelines.release.history import LivePlace, ReleaseHistory
from pipelines.release.serving.autoscaling import TO_DELETE_A_SCALED_ENDPOINT, AutoscalingStates
from pipelines.release.serving.prune import prune
from pipelines.release.serving.rollout import WAS_DELETED, Endpoint, Rollout
from pipelines.release.serving.staging import HAS_SMOKE_TESTS, request_target, smoke_test
from pipelines.release.serving.switch import Switch
from pipelines.resource_kinds import ENDPOINT, ENDPOINT_CONFIG
from pipelines.specs.aws.permissions import Statement, arn
from pipelines.specs.release.serving import Replies
from pipelines.steps.sagemaker.ownership import MADE_BY_THIS_PIPELINE, read_tags
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import StepId, TrainedModel

_SERVES_ANOTHER_PIPELINE = """$not(<<serving.take_over>>) and $not(<<config>> in [<<entries>>.config])
    and $contains(<<config>>, /-[0-9a-f]{6}([0-9a-f]{10}$|-)/) and $not($contains(<<config>>, <<prefix>>))"""

_WANTS_RESTORE = is_true("restore")


@dataclass
class DeployPerRun(Stage):
    """An endpoint that is named after the run, as `stepfunctions.template` made."""

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.endpoint_per_run = True
        endpoint = Endpoint(flow, RUN.name, flow.naming.patterns())
        flow.clean_up.covers(ENDPOINT, endpoint.arns)
        flow.assign("Start Deployment", track(RUN.name, ENDPOINT))
        rollout = Rollout(flow, "Endpoint", endpoint, RUN.name, flow.arns(ENDPOINT_CONFIG))
        rollout.create(StepId.Deploy.value)
        deployed = RUN_RESULT.updated(endpoint_name=RUN.name, deployed=True)
        rollout.wait_until_serving({RUN_RESULT: deployed, **untrack(RUN.name)})
        return model


@dataclass
class Deploy(Stage):
    """Creates or updates the lasting endpoint.

    `statements` are what the machine needs for that, beside the calls themselves.
    """

    place: LivePlace
    checks: Checks
    smoke_tests: bool
    take_over: bool
    statements: Sequence[Statement] = ()
    autoscaling: bool = False
    replies: Replies | None = None

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        _Deployment(flow, self).add_states(model)
        return model


class _Deployment:
    def __init__(self, flow: Builder, options: Deploy) -> None:
        self._flow, self._options = flow, options
        self._endpoint = Endpoint(flow, SERVING.endpoint, options.place.endpoints)
        self._history = ReleaseHistory(flow, options.place)
        self._target = flow.variable("target")
        # Going back to what somebody else had put there takes the right to use that config.
        configs = [arn("sagemaker", "endpoint-config/*")] if options.take_over else flow.arns(ENDPOINT_CONFIG)
        self._rollout = Rollout(flow, "Endpoint", self._endpoint, self._target, configs, options.statements)
        self._scaling = AutoscalingStates(flow, self._endpoint.arns, configs) if options.autoscaling else None
        self._update = Switch(flow, self._endpoint, self._history, self._target)
        seen = self._endpoint.seen
        verified = if_else(
            seen.status.is_in(["Absent", "Failed"]), None, self._history.last_verified(seen.config)
        )
        self._decision = Decision(
            flow, options.checks, self._history, self._target, seen.config, verified, self._rollout.fail
        )
        self._previous, self._has_previous = self._decision.previous, self._decision.has_previous
        self._switch, self._prune, self._unlock = flow.label(), flow.label(), flow.label()

    def add_states(self, model: TrainedModel) -> None:
        flow = self._flow
        flow.place(
            flow.inputs.add_shortcut("restore", _WANTS_RESTORE, boolean_check("restore"), needs_data=False)
        )
        self._decision.acquire_lock()
        self._wait_until_free()
        self._decide(model)
        self._switch_endpoint()
        self._verify()
        flow.place(self._prune)
        prune(flow, self._history, self._endpoint.seen.config, self._endpoint)
        flow.place(self._unlock)
        if self._scaling:
            self._scaling.apply()
        self._history.release_lock()
        self._decision.end_unless_deployed()

    def _wait_until_free(self) -> None:
        flow, endpoint, seen, fail = self._flow, self._endpoint, self._endpoint.seen, self._rollout.fail
        again, wait, failed, done = flow.next(), flow.label(), flow.label(), flow.label()
        endpoint.look(StepId.Deploy.value, FEW_RETRIES)
        is_free = flow.choice("Is the endpoint free?")
        is_free.when(
            seen.status.equals("Unreadable"), fail(" could not be read: ", seen.reason), "unreadable"
        )
        is_free.when(endpoint.is_absent, done, "absent")
        is_free.when(endpoint.is_settled, flow.next(), "yes")
        is_free.when(endpoint.polls.at_least(MAX_POLLS), self._rollout.too_long, "too long")
        is_free.otherwise(wait)
        with flow.branch(wait):
            endpoint.wait("Wait until Free")
            flow.goto(again)

        made_it = flow.variable("endpoint is ours")
        tags = read_tags(
            flow, "Read Endpoint Tags", seen.arn, on=endpoint.arns, assign={made_it: MADE_BY_THIS_PIPELINE}
        )
        tags.on_any_error(fail("'s tags could not be read: ", CAUSE))
        is_ours = flow.choice("Is the endpoint ours?")
        foreign = " was not made by this pipeline. Give Serving another endpoint_name, or take_over=True."
        is_ours.when(~(made_it | SERVING.take_over), fail(foreign), "no")
        # An endpoint keeps the tags of its maker, also once another pipeline has taken it over.
        parts = {"serving": SERVING, "config": seen.config, "entries": self._history.entries}
        lost = fail(" now serves ", seen.config, " of another pipeline. Give take_over=True.")
        is_ours.when(Expr(_SERVES_ANOTHER_PIPELINE, prefix=flow.naming.prefix, **parts), lost, "no longer")
        is_ours.when(seen.status.equals("Failed"), failed, "failed")
        is_ours.otherwise(done)

        # An endpoint whose creation failed serves nothing, and can only be deleted.
        with flow.branch(failed):
            stays = fail(" is Failed, and could not be deleted: ", API_ERROR)
            self._delete_endpoint("Delete Failed Endpoint", "Was the endpoint gone?", wait, stays)
        flow.place(done)

    def _decide(self, model: TrainedModel) -> None:
        flow, decision, seen = self._flow, self._decision, self._endpoint.seen
        one_way = self._rollout.fail(
            " is serverless. AWS could not put it back after a move to instances, should the smoke test fail. "
            "Release once with no smoke_test, or give Serving another endpoint_name."
        )
        to_instances = seen.is_serverless.equals(True) & SERVING.variant.get("InstanceType").exists()
        restore = flow.label()
        refusal = (to_instances & HAS_SMOKE_TESTS, one_way, "no way back")
        decision.choose(model, [(_WANTS_RESTORE, restore, "the verified model"), refusal, self._other_kind()])
        decision.record(
            model,
            self._update.begin(self._options.checks.judge.answers),
            count=SERVING.variant.get("InitialInstanceCount"),
            variant=SERVING.variant,
            verified=False,
        )
        unprepared = self._rollout.fail(" could not be prepared for the switch: ", FUNCTION_ERROR)
        self._update.prepare(unprepared, is_async=bool(self._options.replies))
        with flow.branch(decision.discard):
            decision.discard_model()
            flow.place(restore)
            self._restore_verified()

    def _other_kind(self) -> tuple[Expr, Route, str]:
        is_async = self._endpoint.seen.asynchronous.exists()
        differs = ~(is_async | self._endpoint.is_absent) if self._options.replies else is_async
        refused = self._rollout.fail(
            f" is {'not ' * bool(self._options.replies)}asynchronous, and AWS cannot change that. Give Serving another "
            "endpoint_name, or delete the endpoint first."
        )
        return differs, refused, "another kind"

    def _restore_verified(self) -> None:
        """An earlier run was stopped during its switch, or failed to go back."""
        flow, config, delete = self._flow, self._endpoint.seen.config, self._flow.label()

        def noted(*text: str) -> Assign:
            before = if_else(RUN_RESULT.note.equals(None), "", concat(RUN_RESULT.note, " "))
            note = concat(before, config, " never passed its live test, so ", *text)
            return {RUN_RESULT: RUN_RESULT.updated(note=note, endpoint_name=SERVING.endpoint)}

        go_back = {
            self._target: self._previous,
            **noted(self._previous, " is put back."),
            **self._update.keep_fleet(),
        }
        is_verified, is_unverified = (
            flow.choice("Is the serving model verified?"),
            self._history.is_unverified(config),
        )
        is_verified.when(is_unverified & self._has_previous, self._switch.assigning(go_back), "no")
        is_verified.when(is_unverified & _WANTS_RESTORE, delete, "no, and it is the first")
        is_verified.when(self._endpoint.is_absent, self._unlock, "no endpoint")
        is_verified.otherwise(self._prune)
        flow.place(delete)
        stays = self._rollout.fail(
            " serves a model that is not verified, and could not be deleted: ", API_ERROR
        )
        deleted = flow.end(noted("its endpoint was deleted. There is no model to go back to."))
        self._delete_endpoint(
            "Delete Unverified Endpoint", "Is the unverified endpoint gone?", deleted, stays
        )

    def _switch_endpoint(self) -> None:
        flow, rollout, update = self._flow, self._rollout, self._flow.label()
        flow.place(self._switch)
        if self._scaling:
            self._scaling.pause(
                self._target, rollout.fail("'s autoscaling could not be paused: ", FUNCTION_ERROR)
            )
        exists = flow.choice("Does the endpoint exist?")
        exists.when(self._endpoint.is_absent, flow.next(), "no")
        exists.otherwise(update)
        rollout.create("Create Endpoint")

        flow.place(update)
        alarms = [Statement(["cloudwatch:DescribeAlarms"], [arn("cloudwatch", "alarm:*")])]
        change = rollout.change("Update Endpoint", "updateEndpoint", self._update.request, *alarms)
        change.sagemaker_statements = alarms
        # AWS's own maintenance or scaling may have got in between the look and the update.
        retries = flow.variable("update retries", 0)
        rollout.wait_until_serving(
            if_busy=(~retries.at_least(3), update.assigning({retries: retries.plus(1)}))
        )

    def _verify(self) -> None:
        flow, history = self._flow, self._history
        deployed = {
            RUN_RESULT: RUN_RESULT.updated(
                endpoint_name=SERVING.endpoint, model_name=self._target, deployed=True
            )
        }
        went_back = FAILURE.updated(
            cause=concat(FAILURE.cause, " The endpoint is back on ", self._target, ".")
        )
        serves = flow.choice("What does the endpoint serve?")
        serves.when(WANTS_ROLLBACK, self._unlock.assigning(deployed), "the model before")
        serves.when(HAS_FAILED, flow.end({FAILURE: went_back}), "the model before")
        serves.when(self._target.differs_from(RUN.name), self._prune, "the verified model")
        passed = flow.label()
        if self._options.smoke_tests:
            serves.when(HAS_SMOKE_TESTS, flow.next(), "the new model")
            go_back = flow.label()
            failed = flow.fail(
                "SmokeTestFailed", "The new model failed on ", SERVING.endpoint, ": ", FUNCTION_ERROR
            )
            where, statements = request_target(flow, self._endpoint, self._options.replies, "live")
            test = smoke_test(
                flow, "Smoke Test Live", where | {"tests": SERVING.smoke_tests}, statements, deployed
            )
            test.on_any_error(failed.via(go_back))
            with flow.branch(go_back):
                self._go_back()
        serves.otherwise(passed.assigning(deployed))
        flow.place(passed)
        verified = Expr(
            '[<<entries>>.(config = <<run.name>> ? $merge([$, {"verified": true}]) : $)]',
            entries=history.entries,
            run=RUN,
        )
        # If this fails, Release Lock writes it.
        history.write("Record Verified", verified).on_any_error(flow.next({history.entries: verified}))

    def _go_back(self) -> None:
        flow, delete = self._flow, self._flow.label()
        can_go_back = flow.choice("Is there a model to go back to?")
        can_go_back.when(self._has_previous, flow.next(), "yes")
        can_go_back.otherwise(delete)
        flow.assign("Roll Back", {self._target: self._previous})
        flow.goto(self._switch)

        flow.place(delete)
        deleted = concat(FAILURE.cause, " With no model to go back to, the endpoint was deleted.")
        stays = self._rollout.fail(" could not be deleted, and may still serve it: ", API_ERROR)
        ending = flow.end({FAILURE: FAILURE.updated(cause=deleted)})
        self._delete_endpoint("Delete New Endpoint", "Is the new endpoint gone?", ending, stays)

    def _delete_endpoint(self, state: str, question: str, then: Route, otherwise: Route) -> None:
        flow, refused = self._flow, self._flow.label()
        also = [TO_DELETE_A_SCALED_ENDPOINT] if self._scaling else []
        self._endpoint.delete(state, then.assign, also).on_any_error(refused.assigning({API_ERROR: CAUSE}))
        flow.goto(Route(then.to))
        flow.place(refused)
        was_gone = flow.choice(question)
        was_gone.when(WAS_DELETED, then, "yes")
        was_gone.otherwise(otherwise)
