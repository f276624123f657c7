"""An asynchronous endpoint is tested, switched and rolled back through S3, and scales to zero."""

import boto3
import pytest
from botocore.exceptions import ClientError

from pipelines import (
    Async,
    Autoscaling,
    DataCapture,
    InferencePipeline,
    InvalidTemplate,
    RecipePipeline,
    Serverless,
    Serving,
    SmokeTest,
    TrainingPipeline,
)
from pipelines.functions.lib.async_requests import reply_to
from tests.support.runs import ask, eventually, files_in, job_of, names_of, put, run, toy_job

OUTPUT = "s3://lake/replies/"


def pipeline(asynchronous=Async(), job=None, **serving):  # noqa: B008
    serving = Serving("ml.m5.large", asynchronous=asynchronous, **serving)
    return TrainingPipeline(job or toy_job(), pipeline_name="live", serving=serving)


def send(**request):
    runtime = boto3.client("sagemaker-runtime")
    reply = runtime.invoke_endpoint_async(EndpointName="live", ContentType="text/csv", **request)
    return {key: reply[key] for key in ("OutputLocation", "FailureLocation")}


def answer(places):
    return eventually(lambda: reply_to(boto3.client("s3"), places)).decode()


def described():
    return boto3.client("sagemaker").describe_endpoint(EndpointName="live")


def instances():
    return described()["ProductionVariants"][0]["CurrentInstanceCount"]


def alarms():
    return boto3.client("cloudwatch").describe_alarms(AlarmNamePrefix="pipelines-wake")["MetricAlarms"]


@pytest.mark.slow
def test_a_model_that_fails_stays_out_and_a_rollback_replies_to_todays_folder(cloud):
    put("s3://lake/request.csv", "1")
    test = SmokeTest("1", "text/csv", "^ok ")
    first = run(pipeline(smoke_test=test))
    moved = pipeline(Async(OUTPUT), smoke_test=test)
    broken = run(moved, hyperparameters={"flaw": "predict"})
    assert (broken.error, "the shapes do not match" in broken.cause) == ("SmokeTestFailed", True)
    assert (names_of("Endpoint"), files_in(OUTPUT)) == (["live"], {})

    second = run(moved)
    assert answer(send(InputLocation="s3://lake/request.csv")) == f"ok {job_of(second)}"
    moved.rollback()
    places = send(Body="1")
    assert (answer(places), places["OutputLocation"].startswith(OUTPUT)) == (f"ok {job_of(first)}", True)
    with pytest.raises(Exception, match="There is no object s3://lake/none"):
        answer(send(InputLocation="s3://lake/none"))
    with pytest.raises(ClientError, match="does not support this inference type"):
        boto3.client("sagemaker-runtime").invoke_endpoint(EndpointName="live", Body="1")


@pytest.mark.slow
def test_it_scales_to_zero_one_request_wakes_it_and_its_alarm_goes_with_the_scaling(cloud):
    live = run(scaled := pipeline(autoscaling=Autoscaling(0, 2)))
    scaler = boto3.client("application-autoscaling")
    tracking, wake = scaler.describe_scaling_policies(ServiceNamespace="sagemaker")["ScalingPolicies"]
    tracking = tracking["TargetTrackingScalingPolicyConfiguration"]
    assert tracking["CustomizedMetricSpecification"]["MetricName"] == "ApproximateBacklogSizePerInstance"
    (alarm,) = alarms()
    assert (alarm["MetricName"], alarm["AlarmActions"]) == ("HasBacklogWithoutCapacity", [wake["PolicyARN"]])
    cloud.advance(3600)
    assert instances() == 0
    assert (answer(send(Body="1")), instances()) == (f"ok {job_of(live)}", 1)

    cloud.advance(3600)
    assert (instances(), run(pipeline()).deployed, instances(), alarms()) == (0, True, 1, [])
    assert (run(scaled).deployed, len(alarms())) == (True, 1)
    scaled.delete(endpoints=True)
    assert alarms() == []


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [(Async(), None), (None, Async())])
def test_a_move_to_or_from_real_time_is_refused_before_the_endpoint_changes(cloud, before, after):
    first = run(pipeline(before))
    unchanged = described()["LastModifiedTime"]
    result = run(pipeline(after))
    assert (result.error, "AWS cannot change that" in result.cause) == ("DeployFailed", True)
    cloud.settle()
    assert (described()["LastModifiedTime"], ask("live")) == (unchanged, job_of(first))
    assert names_of("Model") == names_of("EndpointConfig") == [first.model_name]


@pytest.mark.slow
def test_with_no_policy_that_wakes_it_a_request_waits_and_then_expires(cloud):
    run(pipeline())
    boto3.client("sagemaker").update_endpoint_weights_and_capacities(
        EndpointName="live",
        DesiredWeightsAndCapacities=[{"VariantName": "AllTraffic", "DesiredInstanceCount": 0}],
    )
    places = send(Body="1", RequestTTLSeconds=60)
    assert (instances(), reply_to(boto3.client("s3"), places)) == (0, None)
    cloud.advance(61)
    assert instances() == 0
    with pytest.raises(Exception, match="expired in the queue"):
        answer(places)


@pytest.mark.slow
def test_a_smoke_test_that_outlasts_its_function_is_sent_once_and_still_passes(cloud, calls):
    sent, began = [], []

    def slow_reply(caller, operation, call):
        sent.extend([operation] * (operation == "InvokeEndpointAsync"))
        if caller.role == "SmokeTest" and operation == "GetObject" and len(sent) == 1:
            reply = call()
            if reply["ContentLength"] < 60:  # The model's own, which is held back.
                began.append(cloud.clock.now())
                if began[-1] < began[0] + 1000:
                    raise boto3.client("s3").exceptions.NoSuchKey({"Error": {}}, operation)
            return reply
        return call()

    calls.around = slow_reply
    result = run(pipeline(smoke_test=SmokeTest("1", "text/csv", "^ok ")))
    assert (result.cause, result.deployed, len(sent)) == (None, True, 2)
    assert began[-1] - began[0] >= 1000


def test_the_images_server_may_take_as_long_and_as_much_as_sagemaker():
    job = toy_job(job={"framework": "pytorch", "version": "2.3.0"})
    template = pipeline(job=job, environment={"TS_MAX_RESPONSE_SIZE": "7"})
    variables = template.variables(template.job())["serving"]["container"]["definition"]["Environment"]
    names = ("SAGEMAKER_MODEL_SERVER_TIMEOUT", "TS_MAX_REQUEST_SIZE", "TS_MAX_RESPONSE_SIZE")
    assert [variables[name] for name in names] == ["3600", str(2**30), "7"]


def test_the_models_role_may_read_requests_and_write_replies():
    statements = pipeline(Async("s3://lake/out", input="s3://uploads/in/")).plan().sagemaker_statements
    granted = str(
        [(each.actions, each.resources) for each in statements if "s3:ListBucket" not in each.actions]
    )
    assert granted.count(":::lake/out/*") == 2
    assert granted.count(":::uploads/in/*") == 1


ASYNC = Serving("ml.m5.large", asynchronous=Async())


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: pipeline(data_capture=DataCapture()), "cannot have data_capture"),
        (lambda: Serving(serverless=Serverless(), asynchronous=Async()), "cannot have asynchronous"),
        (
            lambda: pipeline(None, autoscaling=Autoscaling(0, 2)),
            "only an asynchronous endpoint can scale to 0",
        ),
        (lambda: Autoscaling(0, 0), "maximum is 0"),
        (lambda: pipeline(True), "an Async"),
        (lambda: Async("replies/"), "Give an S3 prefix"),
        (lambda: InferencePipeline(toy_job(), toy_job(), "s3://a/b", serving=ASYNC), "two containers"),
        (lambda: RecipePipeline(pipeline_name="r", serving=ASYNC), "no asynchronous endpoints"),
    ],
)
def test_what_aws_would_refuse_is_refused_when_built(build, words):
    with pytest.raises(InvalidTemplate, match=words):
        build()
