from importlib.metadata import version

import pytest

from pipelines import (
    Evaluation,
    Gate,
    InvalidTemplate,
    ScoringPipeline,
    Serving,
    TrainingJob,
    TrainingPipeline,
)
from pipelines.specs.aws.placeholders import placeholders_in
from pipelines.specs.jobs.images import EXAMPLE_INSTANCES, FrameworkImage, framework_of, sdk_table
from pipelines.specs.jobs.newer_images import NEWER_IMAGES
from tests.support.runs import TOY, toy_job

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
    job = TrainingJob.from_script(TOY, image=image, metrics=METRICS)
    assert (framework_of(image), job.takes_metric_definitions) == (framework, takes_definitions)


def test_an_xgboost_script_keeps_its_metrics_though_sagemaker_takes_no_definitions():
    job = TrainingJob.from_script(TOY, framework="xgboost", version="1.7-1", metrics=METRICS)
    assert (job.metrics, job.takes_metric_definitions) == (METRICS, False)


@pytest.mark.parametrize(
    ("framework", "number", "uri"),
    [
        ("sklearn", "1.9-0", f"683313688378.{ECR}/sagemaker-scikit-learn:1.9-0-cpu-py3"),
        ("sklearn", "1.2-1", f"683313688378.{ECR}/sagemaker-scikit-learn:1.2-1-cpu-py3"),
        ("xgboost", "3.2-0", f"683313688378.{ECR}/sagemaker-xgboost:3.2-0"),
        ("xgboost", "1.7-1", f"683313688378.{ECR}/sagemaker-xgboost:1.7-1"),
        ("pytorch", "2.10", f"763104351884.{ECR}/pytorch-training:2.10.0-cpu-py313"),
        ("pytorch", "2.13", f"763104351884.{ECR}/pytorch:2.13-cpu-amzn2023-sagemaker"),
    ],
)
def test_current_and_old_images_are_found_with_either_sdk(framework, number, uri):
    job = TrainingJob.from_script(TOY, framework=framework, version=number)
    assert (job.image.uri("us-east-1"), framework_of(uri)) == (uri, framework)


@pytest.mark.skipif(version("sagemaker").startswith("2."), reason="tests/package runs it with sagemaker 3")
def test_the_newer_images_are_those_of_sagemaker_3():
    from sagemaker.core.image_uris import retrieve

    for (framework, scope), images in NEWER_IMAGES.items():
        for image, kind in [(each, kind) for each in images for kind in each.names]:
            ours = FrameworkImage(framework, image.versions[0], scope, kind)
            table = "pytorch-amzn2023" if "amzn2023" in image.names[kind] else framework
            entry = sdk_table(table)[scope]["versions"][image.versions[0]]
            base = next((key for key in entry if key.startswith("pytorch")), None)
            assert set(ours.regions()) <= (entry[base] if base else entry)["registries"].keys()
            for region in ("us-east-1", ours.regions()[0]):
                assert ours.uri(region) == retrieve(
                    table,
                    region,
                    image.versions[0],
                    instance_type=EXAMPLE_INSTANCES[kind],
                    image_scope=scope,
                    base_framework_version=base,
                )


@pytest.mark.parametrize(
    ("framework", "trains", "serves"), [("pytorch", "2.10", "2.6.0"), ("huggingface", "5.3.0", "5.5.3")]
)
def test_an_image_with_no_serving_twin_says_what_to_give(framework, trains, serves):
    def pipeline(deploy=True, **more):
        job = TrainingJob.from_script(
            TOY, framework=framework, version=trains, instance_type="ml.g5.xlarge", **more
        )
        return TrainingPipeline(job, deploy=deploy)

    with pytest.raises(InvalidTemplate, match=f'serving_version="{serves}". Or give Serving an image'):
        pipeline()
    assert f"{framework}-{serves}-inference" in str(pipeline(serving_version=serves).to_asl())
    assert "-inference-" not in str(pipeline(deploy=False).to_asl())


@pytest.mark.slow
def test_a_region_without_the_image_of_the_librarys_jobs_takes_another():
    def images(**options):
        job = TrainingJob.from_script(TOY, framework="pytorch", version="2.6")
        gate = Gate(Evaluation("s3://lake/test/", label="y").metric("auc"), minimum=0.5)
        serving = Serving("ml.m5.large")
        trained = TrainingPipeline(job, pipeline_name="p", gate=gate, serving=serving, **options)
        plans = [each.plan().definition for each in (trained, ScoringPipeline(trained, "s3://lake/new/"))]
        found = {each for each in placeholders_in(plans) if isinstance(each, FrameworkImage)}
        return [each.uri("mx-central-1") for each in found], str(plans)

    with pytest.raises(InvalidTemplate, match=r"no sklearn 1.9-0 image in mx-central-1.*helper_image="):
        images()
    uris, definitions = images(helper_image="mine:1")
    assert (set(map(framework_of, uris)), "mine:1" in definitions) == ({"pytorch"}, True)


@pytest.mark.parametrize("number", ["latest", "1"])
def test_the_xgboost_image_that_runs_no_script_is_refused(number):
    with pytest.raises(InvalidTemplate, match="That runs no script"):
        TrainingJob.from_script(TOY, framework="xgboost", version=number)


@pytest.mark.parametrize("instance_type", ["ml.m6g.large", "ml.c6gn.large", "ml.r8g.large"])
def test_an_arm_instance_needs_an_image_of_its_own(instance_type):
    job = toy_job()
    with pytest.raises(InvalidTemplate, match="no known sklearn image for arm instances"):
        TrainingPipeline(job, serving=Serving(instance_type))
    assert "mine:arm" in str(TrainingPipeline(job, serving=Serving(instance_type, image="mine:arm")).to_asl())
