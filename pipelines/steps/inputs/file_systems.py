"""Looks up the file systems that channels name, before anything is started."""

from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.variables import DEFAULTS, FILE_SYSTEMS
from pipelines.specs.aws.deployment_defaults import FILE_SYSTEM_ACCESS, NETWORK_ACCESS
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.jobs.file_system import file_systems_in
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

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


def find_file_systems(job: TrainingJob, inputs: Any) -> list[Stage]:
    sources = (
        each["DataSource"].get("FileSystemDataSource") for each in job.request.get("InputDataConfig", ())
    )
    kinds = {source["FileSystemType"] for source in sources if source}
    return [FindFileSystems(kinds)] if file_systems_in(inputs) else []


class FindFileSystems(Stage):
    """Completes the job's request with the ids, mount names and network of its file systems."""

    step = "Input"

    def __init__(self, kinds: set[str]) -> None:
        self._kinds = sorted(kinds)

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        done = flow.label()
        is_needed = flow.choice("Is there a file system?")
        is_needed.when(Expr("$keys(<<wanted>>)", wanted=FILE_SYSTEMS).has_items(), flow.next(), "yes")
        is_needed.otherwise(done)

        # A search by tag lists them all, which IAM cannot scope.
        looking = Statement([action for kind in self._kinds for action in _ACTIONS[kind]], ["*"])
        payload = {
            "wanted": FILE_SYSTEMS,
            "channels": DEFAULTS.request.get("InputDataConfig"),
            "has_network": DEFAULTS.request.get("VpcConfig").exists(),
        }
        completed = Expr("$merge([<<defaults.request>>, <<found>>])", defaults=DEFAULTS, found=PAYLOAD)
        find = flow.invoke(
            "Find File Systems",
            Function("find_file_systems", statements=[looking]),
            payload,
            {DEFAULTS: DEFAULTS.updated(request=completed)},
            sagemaker_statements=[NETWORK_ACCESS, *(FILE_SYSTEM_ACCESS[kind] for kind in self._kinds)],
        )
        find.on_error(["NoSuchFileSystem"], flow.fail("InvalidInput", FUNCTION_ERROR))
        find.on_any_error(
            flow.fail("TrainingFailed", "The file systems could not be looked up: ", FUNCTION_ERROR)
        )
        flow.place(done)
        return model
