"""The plain chain: Training → Create Model → Configure Endpoint → Deploy."""

import json

import boto3
import pytest

from pipelines import (
    InvalidInput,
    RunFailed,
    Serving,
    TargetError,
    TrainingPipeline,
)
from pipelines.local import faults
from tests.support.runs import (
    ask,
    describe_job,
    eventually,
    job_of,
    names_of,
    outcomes,
    path_of,
    run,
    toy_estimator,
    toy_job,
)

ROLE = "arn:aws:iam::123456789012:role/machine"


def plain(job=None, **options):
    return TrainingPipeline(job or toy_job(), **{"pipeline_name": "plain"} | options)


def test_a_run_trains_and_serves_on_an_endpoint_of_its_own(cloud):
    (pipeline := plain()).create()
    result = (execution := pipeline.execute()).wait()

    (attempt,) = result.attempts
    main = ["Training", "Create Model", "Configure Endpoint", "Deploy"]
    assert [state for state in path_of(execution) if state in main] == main
    assert (result.status, result.error, result.deployed) == ("SUCCEEDED", None, True)
    assert result.run == result.model_name == result.endpoint_name == execution.name
    assert (attempt["outcome"], attempt["metrics"]) == ("Completed", {"accuracy": 0.95})
    assert result.model_data == describe_job(attempt["job_name"])["ModelArtifacts"]["S3ModelArtifacts"]
    assert ask(result.endpoint_name) == attempt["job_name"]
    assert execution.get_output() == result.to_dict()
    assert "epoch 40 loss" in execution.logs()


def test_the_plain_chain_calls_no_function_and_needs_no_table():
    plan = plain().plan()
    assert (plan.functions, plan.tables, list(plan.event_rules)) == ([], [], [])
    assert plan.definition["States"]["Training"]["Resource"].endswith("createTrainingJob.sync")


def test_a_chain_that_replaces_a_live_model_calls_the_judge():
    functions = plain(serving=Serving("ml.m5.large")).plan().functions
    assert {"Judge", "SmokeTest"} <= {each.name for each in functions}


def test_deploy_false_only_trains(cloud):
    result = run(plain(deploy=False))
    assert (result.status, result.deployed, result.model_name) == ("SUCCEEDED", False, None)
    assert result.model_data.endswith("/output/model.tar.gz")
    assert names_of("Model") == names_of("Endpoint") == []


@pytest.mark.parametrize("text", ["{}", '{"Comment": "Insert your JSON here"}'])
def test_a_start_from_the_console_works_under_any_name(cloud, text):
    arn = (pipeline := plain(deploy=False)).create()
    name = "Nightly_é." + "x" * 70
    boto3.client("stepfunctions").start_execution(stateMachineArn=arn, name=name, input=text)
    (execution,) = pipeline.workflow.list_executions()
    assert execution.wait().run.startswith(pipeline.naming().prefix)


@pytest.mark.slow
def test_a_lasting_endpoint_is_created_and_then_updated(cloud):
    pipeline = plain(serving=Serving("ml.m5.large"))
    for _ in range(2):
        result = run(pipeline)
        assert ask("plain") == result.attempts[0]["job_name"]
    assert names_of("Endpoint") == ["plain"]


@pytest.mark.slow
def test_a_model_that_cannot_load_leaves_the_previous_one_serving(cloud):
    good = run(pipeline := plain(serving=Serving("ml.m5.large")))
    bad = run(pipeline, hyperparameters={"flaw": "load"})

    assert (bad.error, bad.deployed) == ("DeployFailed", False)
    assert "RuntimeError: the weights are unreadable" in bad.cause
    assert f"It keeps serving {good.model_name}" in bad.cause
    assert ask("plain") == good.attempts[0]["job_name"]


def test_a_crash_fails_the_run_with_the_scripts_traceback(cloud):
    (pipeline := plain(toy_job(flaw="crash"))).create()
    with pytest.raises(RunFailed, match="ZeroDivisionError: the toy broke") as failure:
        pipeline.execute().wait()
    result = failure.value.result
    assert (result.status, result.error, outcomes(result)) == ("FAILED", "TrainingFailed", ["Failed"])
    assert "Traceback" in result.cause.partition("The log ends:")[2]
    assert len(names_of("TrainingJob")) == 1


def test_the_end_of_the_log_is_left_out_where_it_cannot_be_read(cloud):
    cloud.inject(faults.Denied("DescribeLogStreams"))
    result = run(plain(toy_job(flaw="crash")))
    assert result.error == "TrainingFailed"
    assert "the toy broke" in result.cause
    assert "The log ends" not in result.cause


@pytest.mark.parametrize(
    ("fault", "words"), [(faults.StoppedByPerson(), "from outside"), (faults.TimeLimit(), "time limit")]
)
def test_a_stopped_job_is_not_deployed(cloud, fault, words):
    cloud.inject(fault)
    result = run(plain())
    assert (result.error, names_of("Model")) == ("TrainingStopped", [])
    assert words in result.cause


def test_stop_ends_the_run_and_its_job(cloud):
    (pipeline := plain(toy_job(sleep=60))).create()
    execution = pipeline.execute()
    (job,) = eventually(lambda: names_of("TrainingJob"))
    with pytest.raises(TimeoutError, match="still running"):
        execution.wait(timeout=0.1)
    execution.stop(cause="Wrong data.")

    result = execution.wait(check=False)
    assert (result.status, result.error, outcomes(result)) == ("ABORTED", "Aborted", ["Aborted"])
    assert "Wrong data." in result.cause
    eventually(lambda: describe_job(job)["TrainingJobStatus"] == "Stopped")


def test_with_a_role_and_a_job_name_the_original_names_stay(cloud):
    result = run(pipeline := plain(role=ROLE), job_name="try-1")
    assert names_of("TrainingJob") == ["estimator-try-1"]
    assert (result.model_name, result.endpoint_name, names_of("EndpointConfig")) == (
        "try-1",
        "try-1",
        ["try-1"],
    )
    with pytest.raises(InvalidInput, match="already has a run named 'try-1'"):
        pipeline.execute("try-1")


def test_a_strangers_job_of_the_same_name_is_not_adopted(cloud):
    run(plain(role=ROLE, deploy=False), job_name="same")
    result = run(plain(role=ROLE, pipeline_name="other"), job_name="same")
    assert (result.error, outcomes(result), names_of("Model")) == ("TrainingFailed", ["NotStarted"], [])
    assert "could not be started" in result.cause


def test_tags_reach_all_that_a_run_creates(cloud):
    result, sagemaker = run(plain(tags={"team": "ml"})), boto3.client("sagemaker")
    for kind in ("training-job", "model", "endpoint-config", "endpoint"):
        name = result.attempts[0]["job_name"] if kind == "training-job" else result.run
        tags = sagemaker.list_tags(ResourceArn=f"arn:aws:sagemaker:us-east-1:123456789012:{kind}/{name}")
        values = {tag["Key"]: tag["Value"] for tag in tags["Tags"]}
        assert (values["team"], values["pipelines:execution"].rpartition(":")[2]) == ("ml", result.run)


def test_the_stage_is_part_of_the_name(cloud, monkeypatch):
    monkeypatch.setenv("PIPELINES_STAGE", "dev")
    assert plain().create().endswith(":plain-dev")
    assert plain(stage="prod").create().endswith(":plain-prod")


def test_a_machine_that_create_did_not_make_is_left_alone(cloud):
    theirs = json.dumps({"StartAt": "Done", "States": {"Done": {"Type": "Succeed"}}})
    machines = boto3.client("stepfunctions")
    arn = machines.create_state_machine(name="plain", definition=theirs, roleArn=ROLE)["stateMachineArn"]
    for act in (plain().create, plain().delete):
        with pytest.raises(TargetError, match=r"create\(\) did not make it"):
            act()
    assert machines.describe_state_machine(stateMachineArn=arn)["definition"] == theirs


def test_execute_before_create_says_what_to_do(cloud):
    with pytest.raises(TargetError, match=r"Deploy it first, with create\(\)"):
        plain().execute()


def test_delete_removes_only_this_pipelines_endpoints_even_after_its_machine(cloud):
    ours, theirs = run(pipeline := plain()), run(plain(pipeline_name="plain-v2"))
    pipeline.delete()
    assert len(names_of("Endpoint")) == 2

    assert pipeline.delete(endpoints=True) == [ours.endpoint_name]
    eventually(lambda: names_of("Endpoint") == [theirs.endpoint_name])
    assert names_of("Model") == names_of("EndpointConfig") == [theirs.model_name]
    bucket, _, key = ours.model_data.removeprefix("s3://").partition("/")
    assert boto3.client("s3").head_object(Bucket=bucket, Key=key)["ContentLength"] > 0


def test_serving_has_its_own_hardware(cloud):
    big = {
        "framework": "xgboost",
        "version": "1.7-1",
        "instance_type": "ml.p4d.24xlarge",
        "instance_count": 2,
    }
    result = run(TrainingPipeline(toy_job(job=big), pipeline_name="live", serving=Serving("ml.m5.large")))
    config = boto3.client("sagemaker").describe_endpoint_config(EndpointConfigName=result.model_name)
    (variant,) = config["ProductionVariants"]
    assert (variant["InstanceType"], variant["InitialInstanceCount"]) == ("ml.m5.large", 1)


def test_tags_in_lower_case_are_taken_and_an_update_sends_none(cloud):
    pipeline = TrainingPipeline(
        toy_job(), tags=[{"key": "a", "value": "b"}], pipeline_name="live", serving=Serving("ml.m5.large")
    )
    # The local cloud refuses an UpdateEndpoint with Tags, as AWS does.
    assert [run(pipeline).deployed for _ in range(2)] == [True, True]
    arn = boto3.client("sagemaker").describe_endpoint(EndpointName="live")["EndpointArn"]
    assert {"Key": "a", "Value": "b"} in boto3.client("sagemaker").list_tags(ResourceArn=arn)["Tags"]


def test_a_separate_script_serves(cloud, tmp_path):
    (script := tmp_path / "inference.py").write_text(
        "def model_fn(folder): return 1\ndef transform_fn(*_): return 'separate', 'text/plain'"
    )
    run(
        TrainingPipeline(
            toy_estimator(), pipeline_name="live", serving=Serving("ml.m5.large", entry_point=script)
        )
    )
    assert ask("live") == "separate"


def test_runs_in_one_second_are_two_and_success_means_serving(cloud):
    (pipeline := TrainingPipeline(toy_job())).create()
    results = [each.wait() for each in [pipeline.execute(), pipeline.execute()]]
    assert [ask(each.endpoint_name) for each in results] == [job_of(each) for each in results]
    assert results[0].run != results[1].run
