"""The smoke test on a temporary endpoint, which is removed whatever the outcome.

Configure Trial → Create Trial Endpoint → ... → Smoke Test → Delete Trial Endpoint → Did the trial pass?
"""

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Route, State, Task
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.stages.attempt import TAGS
from pipelines.stages.calls import FUNCTION_ERROR, lambda_call, sdk_call
from pipelines.stages.clean_up import forget, may_leave
from pipelines.stages.model import create_once
from pipelines.stages.rollout import Rollout, endpoint_scope
from pipelines.stages.stage import Context, Stage

HAS_SMOKE_TESTS = "$count($serving.smoke_tests) > 0"

_NAME = Expr('$run.stem & "-trial"')

# One instance is enough, and a test's requests do not belong among the captured ones.
_CONFIG = Expr(
    """$merge([
    $sift($merge([$serving.config, {"EndpointConfigName": <<name>>}]),
          function($value, $key) { $key != "DataCaptureConfig" }),
    {"Tags": <<tags>>, "ProductionVariants": [$merge([
      $serving.variant, {"ModelName": $run.name},
      $exists($serving.variant.InitialInstanceCount) ? {"InitialInstanceCount": 1} : {}])]}])""",
    name=_NAME,
    tags=TAGS,
)


def trial_patterns(context: Context) -> list[str]:
    return [f"{context.naming.prefix}*-trial"]


def smoke_test(context: Context, state: str, endpoint: Expr, live_patterns: list[str]) -> Task:
    allowed = Statement(["sagemaker:InvokeEndpoint"], endpoint_scope(trial_patterns(context) + live_patterns))
    function = Function("smoke_test", timeout_seconds=600, statements=[allowed])
    return lambda_call(state, function, {"endpoint": endpoint, "tests": Expr("$serving.smoke_tests")})


class Trial(Stage):
    def __init__(self, live_patterns: list[str]) -> None:
        self._live_patterns = live_patterns

    def build(self, context: Context, then: State) -> State:
        ending, patterns = context.ending, trial_patterns(context)
        ending.clean_up.covers("Endpoint", endpoint_scope(patterns))
        # A deletion that fails here does not fail the run, so it is made up for afterwards.
        ending.clean_up.is_needed = ending.clean_up.also_after_success = True

        passed = Choice("Did the trial pass?")
        ending.resume(passed)
        passed.default_choice(then)
        delete = sdk_call(
            "Delete Trial Endpoint",
            "sagemaker:deleteEndpoint",
            {"EndpointName": _NAME},
            on=endpoint_scope(patterns),
        )
        delete.on_any_error(Route(passed))
        configs = context.scope("endpoint-config")[:1]
        arguments, gone = {"EndpointConfigName": _NAME}, {"leftovers": forget(_NAME)}
        delete_config = delete.next(
            sdk_call(
                "Delete Trial Config", "sagemaker:deleteEndpointConfig", arguments, on=configs, assign=gone
            )
        )
        delete_config.on_any_error(Route(passed))
        delete_config.next(passed)

        test = smoke_test(context, "Smoke Test", _NAME, self._live_patterns)
        failed = ending.fail(
            "SmokeTestFailed",
            "The new model failed on its trial endpoint, and took no traffic: ",
            FUNCTION_ERROR,
        )
        test.on_any_error(failed.by_way_of(delete))
        test.next(delete)

        rollout = Rollout(
            context,
            "Trial Endpoint",
            _NAME,
            _NAME,
            patterns,
            Route(test),
            configs,
            lambda route: route.by_way_of(delete),
        )
        create = rollout.create("Create Trial Endpoint")
        rollout.close()
        configure = create_once(
            context, "Configure Trial", "EndpointConfig", _NAME, _CONFIG, Route(create), noun="Trial Config"
        )

        is_wanted = Choice("Is there a smoke test?")
        is_wanted.when(
            HAS_SMOKE_TESTS,
            Route(configure, {"leftovers": may_leave({"Endpoint": _NAME, "EndpointConfig": _NAME})}),
            "yes",
        )
        is_wanted.default_choice(then)
        return is_wanted
