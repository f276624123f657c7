"""The smoke test on a temporary endpoint, which is removed whatever the outcome.

Configure Trial → Create Trial Endpoint → ... → Smoke Test → Delete Trial Endpoint → Did the trial pass?
"""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr, concat
from pipelines.asl.states import Assign, Task
from pipelines.resource_kinds import ENDPOINT, ENDPOINT_CONFIG
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import FEW_RETRIES, FUNCTION_ERROR
from pipelines.stages.core.clean_up import track, untrack
from pipelines.stages.core.ownership import create_once
from pipelines.stages.core.stage import Stage, TrainedModel
from pipelines.stages.core.variables import RUN, SERVING, tags
from pipelines.stages.release.rollout import Endpoint, Rollout

HAS_SMOKE_TESTS = SERVING.smoke_tests.has_items()

_NAME = concat(RUN.stem, "-trial")
_DELETION_POLLS = 30

# One instance is enough, and a test's requests do not belong among the captured ones.
_CONFIG = Expr(
    '$sift(<<config>>, function($value, $key) { $key != "DataCaptureConfig" })',
    config=SERVING.config.updated(
        EndpointConfigName=_NAME,
        Tags=tags(),
        ProductionVariants=[
            SERVING.variant.updated(
                ModelName=RUN.name,
                InitialInstanceCount=Expr("$exists(<<s.variant>>.InitialInstanceCount) ? 1", s=SERVING),
            )
        ],
    ),
)


def smoke_test(flow: Builder, state: str, endpoint: Endpoint, assign: Assign | None = None) -> Task:
    allowed = Statement(["sagemaker:InvokeEndpoint"], endpoint.arns)
    function = Function("smoke_test", timeout_seconds=600, statements=[allowed])
    return flow.invoke(state, function, {"endpoint": endpoint.name, "tests": SERVING.smoke_tests}, assign)


class StagingTest(Stage):
    """`statements` are what the machine needs to create an endpoint, beside the call itself."""

    def __init__(self, statements: Sequence[Statement] = ()) -> None:
        self._statements = statements

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        endpoint, configs = (
            Endpoint(flow, _NAME, [f"{flow.naming.prefix}*-trial"]),
            flow.arns(ENDPOINT_CONFIG)[:1],
        )
        flow.clean_up.covers(ENDPOINT, endpoint.arns)
        # A deletion that fails here does not fail the run, so the clean-up makes up for it.
        flow.clean_up.is_needed = flow.clean_up.also_after_success = True
        remove, decide, done = flow.label(), flow.label(), flow.label()

        is_wanted = flow.choice("Is there a smoke test?")
        is_wanted.when(HAS_SMOKE_TESTS, flow.next(track(_NAME, ENDPOINT, ENDPOINT_CONFIG)), "yes")
        is_wanted.otherwise(done)
        create_once(flow, "Configure Trial", ENDPOINT_CONFIG, _NAME, _CONFIG, noun="Trial Config")
        rollout = Rollout(flow, "Trial Endpoint", endpoint, _NAME, configs, self._statements, detour=remove)
        rollout.create("Create Trial Endpoint")
        rollout.wait_until_serving()
        cause = "The new model failed on its staging endpoint, and took no traffic: "
        failed = flow.fail("SmokeTestFailed", cause, FUNCTION_ERROR)
        smoke_test(flow, "Smoke Test", endpoint).on_any_error(failed.via(remove))

        flow.place(remove)
        endpoint.delete("Delete Trial Endpoint", {endpoint.polls: 0}).on_any_error(decide)
        # Until it is gone, its instance may count against the quota that the live endpoint needs.
        again = flow.next()
        endpoint.wait("Wait for Trial Deletion")
        endpoint.look("Check Trial Deletion", FEW_RETRIES)
        is_gone = flow.choice("Is the trial endpoint gone?")
        is_going = endpoint.seen.status.is_in(["Deleting", "InService", "Unknown"])
        is_gone.when(is_going & ~endpoint.polls.at_least(_DELETION_POLLS), again, "not yet")
        is_gone.otherwise(flow.next())
        arguments = {"EndpointConfigName": _NAME}
        delete = flow.call(
            "Delete Trial Config",
            "sagemaker:deleteEndpointConfig",
            arguments,
            on=configs,
            assign=untrack(_NAME),
        )
        delete.on_any_error(decide)

        flow.place(decide)
        has_passed = flow.choice("Did the trial pass?")
        flow.ending.resume(has_passed)
        has_passed.otherwise(flow.next())
        flow.place(done)
        return model
