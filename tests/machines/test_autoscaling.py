"""An endpoint stays registered with Auto Scaling, whatever its releases do."""

import boto3
import pytest
from botocore.exceptions import ClientError

from pipelines import Autoscaling, InvalidTemplate, Serverless, Serving, TrainingPipeline
from pipelines.local import faults
from tests.support.fault_injector import FaultInjector
from tests.support.runs import run, toy_job

ID = "endpoint/live/variant/AllTraffic"


def on(instance_type):
    serving = Serving(instance_type, autoscaling=Autoscaling(2, 4, invocations_per_instance=50))
    return TrainingPipeline(toy_job(), pipeline_name="live", serving=serving)


def scaling():
    client = boto3.client("application-autoscaling")
    targets = client.describe_scalable_targets(ServiceNamespace="sagemaker", ResourceIds=[ID])[
        "ScalableTargets"
    ]
    policies = client.describe_scaling_policies(ServiceNamespace="sagemaker", ResourceId=ID)[
        "ScalingPolicies"
    ]
    values = [each["TargetTrackingScalingPolicyConfiguration"]["TargetValue"] for each in policies]
    return [(each["MinCapacity"], each["MaxCapacity"], *values) for each in targets]


def instances():
    return boto3.client("sagemaker").describe_endpoint(EndpointName="live")["ProductionVariants"][0][
        "DesiredInstanceCount"
    ]


@pytest.mark.slow
def test_it_survives_an_update_a_new_instance_type_and_a_rollback_and_goes_with_the_endpoint(cloud):
    sagemaker, first = boto3.client("sagemaker"), run(on("ml.m5.large"))
    assert (scaling(), instances()) == ([(2, 4, 50)], 2)
    sagemaker.update_endpoint_weights_and_capacities(
        EndpointName="live",
        DesiredWeightsAndCapacities=[{"VariantName": "AllTraffic", "DesiredInstanceCount": 3}],
    )
    moved = on("ml.c5.xlarge")
    assert (run(moved).deployed, scaling(), instances()) == (True, [(2, 4, 50)], 3)
    with pytest.raises(ClientError, match="must be deregistered"):
        sagemaker.update_endpoint(EndpointName="live", EndpointConfigName=first.model_name)
    assert (moved.rollback().model_name, scaling()) == (first.model_name, [(2, 4, 50)])
    moved.delete(endpoints=True)
    assert scaling() == []


@pytest.mark.slow
def test_it_is_back_after_a_move_that_failed_or_was_aborted(cloud, calls):
    run(on("ml.m5.large"))
    cloud.inject(faults.EndpointFails())
    assert (run(on("ml.c5.xlarge")).error, scaling()) == ("DeployFailed", [(2, 4, 50)])
    calls.around = FaultInjector("abort", "Update Endpoint")
    assert run(on("ml.c5.xlarge")).error == "Aborted"
    cloud.settle()
    assert scaling() == [(2, 4, 50)]


@pytest.mark.slow
def test_scaling_that_cannot_be_set_up_fails_the_run(cloud):
    cloud.inject(faults.Denied("RegisterScalableTarget"))
    result = run(on("ml.m5.large"))
    assert (result.error, result.deployed, scaling()) == ("AutoscalingFailed", True, [])
    assert "Endpoint live is serving, but its autoscaling could not be set up" in result.cause
    assert "not authorized" in result.cause


@pytest.mark.parametrize(
    ("serving", "words"),
    [
        ({"instance_type": "ml.t2.medium"}, "burstable"),
        ({"serverless": Serverless()}, "cannot have autoscaling"),
        ({"instance_type": "ml.m5.large", "instance_count": 5}, "above the maximum"),
    ],
)
def test_what_aws_cannot_scale_is_refused(serving, words):
    with pytest.raises(InvalidTemplate, match=words):
        Serving(autoscaling=Autoscaling(1, 4), **serving)
