"""What users of `stepfunctions.template` rely on, and their own steps and stages."""

import json
import subprocess
import sys

import boto3
import pytest

from pipelines import InferencePipeline, InvalidTemplate, StepId, TrainingPipeline, WorkflowTemplate
from pipelines.asl.sdk import load_workflow, states
from pipelines.stages import CreateModel, Steps
from tests.support.runs import TOY, history, names_of, path_of, run, toy_job

ROLE = "arn:aws:iam::123456789012:role/machine"


def input_of(execution, state):
    entered = (event.get("stateEnteredEventDetails", {}) for event in history(execution))
    return next(json.loads(each["input"]) for each in entered if each.get("name") == state)


def test_the_positional_orders_and_the_attributes_are_the_originals(cloud):
    job, inputs = toy_job(), {"train": "s3://lake/train/"}
    for pipeline in (
        TrainingPipeline(job, ROLE, inputs, "bucket"),
        InferencePipeline(toy_job(), job, inputs, "bucket", ROLE),
    ):
        assert isinstance(pipeline, WorkflowTemplate)
        assert (pipeline.estimator, pipeline.role, pipeline.inputs) == (job, ROLE, inputs)
        assert (pipeline.s3_bucket, pipeline.workflow.name) == ("bucket", pipeline.pipeline_name)
        assert pipeline.pipeline_name.startswith("training-pipeline-")
        assert isinstance(pipeline.definition, states.Chain)
        assert isinstance(pipeline.get_workflow(), load_workflow().Workflow)
        assert StepId.Train.value in states.Graph(pipeline.build_workflow_definition()).states


def test_the_input_template_is_an_input_that_changes_nothing(cloud):
    boto3.client("s3").create_bucket(Bucket="lake")
    boto3.client("s3").put_object(Bucket="lake", Key="train/rows.csv", Body=b"1")
    pipeline = TrainingPipeline(toy_job(note="1.10"), inputs={"train": "s3://lake/train/"}, deploy=False)
    default = run(pipeline)
    given = pipeline.workflow.execute(inputs=pipeline.input_template).wait()
    assert given.attempts[0]["hyperparameters"] == default.attempts[0]["hyperparameters"]
    assert pipeline.input_template["inputs"] == {"train": "s3://lake/train/"}


def test_the_methods_of_workflow_and_execution_work(cloud):
    pipeline = TrainingPipeline(toy_job(), ROLE, None, "bucket", pipeline_name="old", deploy=False)
    arn, original = pipeline.create(), load_workflow()
    execution = pipeline.execute("try-1", {"learning_rate": 0.2})

    assert isinstance(execution, original.Execution)
    assert execution.get_output(wait=True)["model_data"].startswith("s3://bucket/old/models/estimator-try-1/")
    assert execution.get_input()["job_name"] == execution.describe()["name"] == "try-1"
    assert execution.list_events()[0]["type"] == "ExecutionStarted"
    assert "<svg" in execution.render_progress()._repr_html_()
    assert "ExecutionStarted" in execution.list_events(html=True)._repr_html_()
    assert "try-1" in execution._repr_html_()

    workflow = pipeline.get_workflow()
    assert [each.name for each in workflow.list_executions()] == ["try-1"]
    assert [each["name"] for each in original.Workflow.list_workflows()] == ["old"]
    assert original.Workflow.attach(arn).definition.to_dict() == workflow.definition.to_dict()
    assert "AWS::StepFunctions::StateMachine" in workflow.get_cloudformation_template()
    assert workflow.update(role=f"{ROLE}-2") == workflow.update(definition=pipeline.definition) == arn
    assert "${" not in boto3.client("stepfunctions").describe_state_machine(stateMachineArn=arn)["definition"]
    workflow.delete()
    assert list(original.Workflow.list_workflows()) == []


def test_own_steps_get_the_runs_data_and_cannot_clobber_it(cloud):
    before = [states.Pass("Look"), states.Pass("Clobber", result={"run": "mine", "attempts": 7})]
    after = states.Chain([states.Pass("Announce"), states.Succeed("Enough")])
    (pipeline := TrainingPipeline(toy_job(), before_training=before, after_deploy=after)).create()
    result = (execution := pipeline.execute(hyperparameters={"learning_rate": 0.2})).wait()

    path = path_of(execution)
    assert path.index("Clobber") < path.index("Training") < path.index("Deploy") < path.index("Announce")
    assert input_of(execution, "Look")["hyperparameters"] == {"learning_rate": "0.2"}
    assert input_of(execution, "Announce")["endpoint_name"] == result.endpoint_name == result.run
    assert before[0].next_step is None


def test_a_step_that_fails_ends_the_run_with_its_cause(cloud):
    step = states.Fail("Check Data", error="NoData", cause="The export is empty.")
    result = run(TrainingPipeline(toy_job(), before_training=step))
    assert (result.error, names_of("TrainingJob")) == ("TrainingFailed", [])
    assert "NoData: The export is empty." in result.cause


def test_a_step_may_not_have_the_name_of_one_of_ours():
    with pytest.raises(InvalidTemplate, match="two states called 'Deploy'"):
        TrainingPipeline(toy_job(), after_deploy=states.Pass("Deploy"))


def test_own_steps_may_read_their_own_keys_of_the_input(cloud):
    from stepfunctions.inputs import ExecutionInput

    step = states.Pass("Pick", parameters={"day": ExecutionInput(schema={"day": str})["day"]})
    (
        pipeline := TrainingPipeline(toy_job(), before_training=[step, states.Pass("Use")], deploy=False)
    ).create()
    (execution := pipeline.workflow.execute(inputs={"day": "monday"})).wait()
    assert input_of(execution, "Use") == {"day": "monday"}


def test_an_old_subclass_is_refused_and_not_ignored():
    class Old(TrainingPipeline):
        def build_workflow_definition(self):
            return states.Chain([states.Pass("Mine"), super().build_workflow_definition()])

    with pytest.raises(InvalidTemplate, match="override stages"):
        Old(toy_job())


def test_the_attributes_can_be_changed():
    pipeline = TrainingPipeline(toy_job(), inputs="s3://lake/old/")
    pipeline.inputs, pipeline.pipeline_name = "s3://lake/new/", "renamed"
    assert (pipeline.input_template["inputs"], pipeline.plan().name) == (
        {"training": "s3://lake/new/"},
        "renamed",
    )


def test_the_policy_of_an_unnamed_template_covers_the_next_one_too():
    policy = json.dumps((pipeline := TrainingPipeline(toy_job(), ROLE, None, "bucket")).iam_policy())
    assert "training-job/training-pipeline-*" in policy
    assert pipeline.naming().prefix not in policy


def test_a_subclass_adds_a_stage(cloud):
    class Audited(TrainingPipeline):
        def stages(self, job):
            stages = super().stages(job)
            at = next(n for n, stage in enumerate(stages) if isinstance(stage, CreateModel))
            return [*stages[:at], Steps("Audit", states.Pass("Sign")), *stages[at:]]

    (pipeline := Audited(toy_job())).create()
    result = (execution := pipeline.execute()).wait()
    assert (result.deployed, input_of(execution, "Sign")["model_data"]) == (True, result.model_data)


def test_building_a_template_is_light_and_quiet():
    program = f"""
import logging, sys
logging.basicConfig(level=logging.INFO)
before = logging.root.level, list(logging.root.handlers)
from pipelines import RetrainingPipeline, TrainingJob
RetrainingPipeline(TrainingJob.from_script({str(TOY)!r}, framework="sklearn", version="1.2-1")).to_asl()
assert before == (logging.root.level, logging.root.handlers)
assert not {{"sagemaker", "aws_cdk", "moto", "boto3"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
