"""The `calls` fixture, on which every claim about permissions rests, does notice a missing permission."""

from pipelines import RetrainingPipeline
from tests.support.policy import MACHINE
from tests.support.runs import toy_job


def test_a_dropped_permission_is_noticed_for_the_machine_and_for_a_function(cloud, calls):
    pipeline = RetrainingPipeline(toy_job(), pipeline_name="toy", deploy=False)
    pipeline.create()
    dropped = {(MACHINE, "sagemaker:CreateTrainingJob"), ("CheckRules", "logs:GetLogEvents")}
    for role, action in dropped:
        for statement in calls.granted["toy"][role]:
            statement["Action"] = [each for each in statement["Action"] if each != action]

    pipeline.execute().wait(timeout=120)

    assert {(need.role, need.action) for need in calls.denied} == dropped
    calls.denied.clear()
