"""Looks up the file systems that channels name, before anything is started."""

from pipelines.asl.expressions import Expr, updated
from pipelines.asl.states import Choice, Route, State
from pipelines.specs.aws.deployment_defaults import FILE_SYSTEM_ACCESS, NETWORK_ACCESS
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.stages.calls import FUNCTION_ERROR, lambda_call
from pipelines.stages.stage import Context, Stage

_ACTIONS = {
    "FSxLustre": ["fsx:DescribeFileSystems", "ec2:DescribeNetworkInterfaces"],
    "EFS": [
        *(
            f"elasticfilesystem:Describe{noun}"
            for noun in ("FileSystems", "MountTargets", "MountTargetSecurityGroups")
        ),
        "ec2:DescribeNetworkInterfaceAttribute",
    ],
}


class FindFileSystems(Stage):
    """Completes the request in `defaults`, for the channels in the variable `file_systems`."""

    def __init__(self, kinds: set[str]) -> None:
        self._kinds = sorted(kinds)

    def build(self, context: Context, then: State) -> State:
        # A search by tag lists them all, which IAM cannot scope.
        looking = Statement([action for kind in self._kinds for action in _ACTIONS[kind]], ["*"])
        payload = {
            "wanted": Expr("$file_systems"),
            "channels": Expr("$defaults.request.InputDataConfig"),
            "has_network": Expr("$exists($defaults.request.VpcConfig)"),
        }
        find = lambda_call(
            "Find File Systems",
            Function("find_file_systems", timeout_seconds=60, statements=[looking]),
            payload,
            {
                "defaults": updated(
                    "defaults", request=Expr("$merge([$defaults.request, $states.result.Payload])")
                )
            },
            sagemaker_statements=[NETWORK_ACCESS, *(FILE_SYSTEM_ACCESS[kind] for kind in self._kinds)],
        )
        find.on_error(["NoSuchFileSystem"], context.ending.fail("InvalidInput", FUNCTION_ERROR))
        find.on_any_error(
            context.ending.fail("TrainingFailed", "The file systems could not be looked up: ", FUNCTION_ERROR)
        )
        find.next(then)

        is_needed = Choice("Is there a file system?")
        is_needed.when("$count($keys($file_systems)) > 0", Route(find), "yes")
        is_needed.default_choice(then)
        return is_needed
