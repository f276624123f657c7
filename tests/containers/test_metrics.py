import pytest
from botocore.exceptions import ClientError

from pipelines.local import faults

ACCURACY = {"MetricDefinitions": [{"Name": "accuracy", "Regex": r"accuracy=(\S+)"}]}


@pytest.mark.parametrize(("descriptions", "seen"), [(2, [False, False, True]), (None, [False] * 3)])
def test_final_metrics_can_be_made_late(aws, descriptions, seen):
    aws.cloud.inject(faults.LateMetrics(descriptions))
    first = aws.train("print('accuracy=0.5')", algorithm=ACCURACY)
    later = [aws.sagemaker.describe_training_job(TrainingJobName=first["TrainingJobName"]) for _ in range(2)]

    assert ["FinalMetricDataList" in each for each in [first, *later]] == seen


@pytest.mark.parametrize(
    "image",
    [
        "local/xgboost-training:1.7-1-cpu",
        "683313688378.dkr.ecr.us-east-1.amazonaws.com/sagemaker-xgboost:1.7-1",
    ],
)
def test_metric_definitions_are_refused_for_amazons_algorithms(aws, image):
    with pytest.raises(ClientError, match="can't override the metric definitions"):
        aws.start("pass", algorithm=ACCURACY | {"TrainingImage": image})
    assert aws.train("pass", algorithm={"TrainingImage": image})["TrainingJobStatus"] == "Completed"
