import pytest
from botocore.exceptions import ClientError

from pipelines.local import faults

SCRIPT = "def model_fn(folder): pass"


def test_an_endpoint_counts_against_the_quota_until_it_is_gone(aws):
    aws.cloud.inject(quota := faults.EndpointQuota(2, deleting_seconds=600))
    live, staging = (aws.deploy(aws.container(SCRIPT))["EndpointName"] for _ in range(2))
    update = {"EndpointName": live, "EndpointConfigName": staging}

    aws.sagemaker.delete_endpoint(EndpointName=staging)
    assert aws.sagemaker.describe_endpoint(EndpointName=staging)["EndpointStatus"] == "Deleting"
    refusal = "ResourceLimitExceeded.*ml.m5.large for endpoint usage.*utilization of 2"
    with pytest.raises(ClientError, match=refusal):
        aws.sagemaker.update_endpoint(**update)
    with pytest.raises(ClientError, match=refusal):
        aws.deploy(aws.container(SCRIPT))

    aws.cloud.clock.advance_to(aws.cloud.clock.now() + 600)
    aws.sagemaker.update_endpoint(**update)
    assert [each["EndpointName"] for each in aws.sagemaker.list_endpoints()["Endpoints"]] == [live]
    assert quota.count == 2
