import pytest

from pipelines import TrainingJob
from pipelines.specs.jobs.images import framework_of

ECR = "dkr.ecr.us-east-1.amazonaws.com"
METRICS = {"auc": r"auc=(\S+)"}


@pytest.mark.parametrize(
    ("image", "framework", "takes_definitions"),
    [
        (f"683313688378.{ECR}/sagemaker-xgboost:1.7-1", "xgboost", False),
        (f"683313688378.{ECR}/sagemaker-xgboost@sha256:{'0' * 64}", "xgboost", False),
        ("450853457545.dkr.ecr.cn-north-1.amazonaws.com.cn/sagemaker-xgboost:1.7-1", "xgboost", False),
        (f"811284229777.{ECR}/xgboost:1", "xgboost", False),
        (f"382416733822.{ECR}/linear-learner:1", "linear-learner", False),
        ("local/xgboost-training:1.7-1-cpu", "xgboost", False),
        (f"123456789012.{ECR}/xgboost:1", None, True),
        (f"683313688378.{ECR}/sagemaker-scikit-learn:1.2-1-cpu-py3", "sklearn", True),
        (f"763104351884.{ECR}/pytorch-inference:2.6-cpu-py312", "pytorch", True),
        (f"763104351884.{ECR}/huggingface-pytorch-inference:2.1-transformers4.37", "huggingface", True),
        ("mine", None, True),
    ],
)
def test_an_image_is_known_by_its_name(image, framework, takes_definitions):
    job = TrainingJob.from_script(__file__, image=image, metrics=METRICS)
    assert (framework_of(image), job.takes_metric_definitions) == (framework, takes_definitions)


def test_an_xgboost_script_keeps_its_metrics_though_sagemaker_takes_no_definitions():
    job = TrainingJob.from_script(__file__, framework="xgboost", version="1.7-1", metrics=METRICS)
    assert (job.metrics, job.takes_metric_definitions) == (METRICS, False)
