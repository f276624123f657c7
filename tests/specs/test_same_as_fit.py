"""The job that a machine creates, beside the one that the SDK's own `fit()` creates in the same cloud."""

import boto3
import pytest

sagemaker = pytest.importorskip("sagemaker")
pytest.importorskip("sagemaker.estimator", reason="needs sagemaker 2")

from pipelines import TrainingPipeline  # noqa: E402
from pipelines.local import LocalCloud  # noqa: E402
from pipelines.local.faults.jobs import JobFails  # noqa: E402
from pipelines.specs.jobs.adapters import as_job  # noqa: E402
from pipelines.specs.jobs.images import OFFLINE_PIP  # noqa: E402
from tests.specs.configurations import CONFIGURATIONS  # noqa: E402
from tests.support.requests import requests_to, without_telemetry  # noqa: E402
from tests.support.runs import run  # noqa: E402

USUAL = {
    "role": "arn:aws:iam::123456789012:role/sagemaker",
    "instance_type": "ml.m5.xlarge",
    "instance_count": 1,
}


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    """A session, and a list that gets each request for a job. Each job fails before it runs."""
    with pytest.MonkeyPatch.context() as patch:
        without_telemetry(patch)
        sent = requests_to("CreateTrainingJob", patch)
        with LocalCloud(tmp_path_factory.mktemp("cloud")) as cloud:
            cloud.inject(JobFails("ClientError: Only the request matters.", times=None))
            boto3.client("s3").create_bucket(Bucket="data")
            for key in ("train/a", "train/sourcedir.tar.gz"):
                boto3.client("s3").put_object(Bucket="data", Key=key, Body=b"")
            boto3.client("iam").create_role(RoleName="trainer", AssumeRolePolicyDocument="{}")
            yield sagemaker.Session(default_bucket="default"), sent


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_the_machine_sends_what_fit_sends(sdk, name):
    session, sent = sdk
    cls, arguments, inputs = CONFIGURATIONS[name]
    estimator = cls(**USUAL | arguments, sagemaker_session=session)
    before = repr(vars(estimator))

    run(TrainingPipeline(estimator, inputs=inputs, pipeline_name="same", deploy=False))
    ours = sent.comparable(sent[-1], "s3://pipelines-local/same/models")
    assert repr(vars(estimator)) == before

    estimator.fit(inputs, wait=False, job_name=f"started-by-fit-{len(sent)}")
    theirs = sent.comparable(sent[-1], f"s3://{session.default_bucket()}")
    if not (arguments.get("debugger_hook_config") or arguments.get("rules")):
        theirs.pop("DebugHookConfig", None)
    if not arguments.get("profiler_config"):
        theirs.pop("ProfilerConfig", None)
    if name == "xgboost isolated":  # With fit()'s request, the image's pip could not install the script.
        theirs["Environment"] = OFFLINE_PIP
    assert ours == theirs


@pytest.mark.parametrize(
    "name", [name for name in CONFIGURATIONS if name != "generic with a script" and "groups" not in name]
)
def test_the_model_has_the_image_and_code_that_the_sdk_would_give_it(sdk, name, monkeypatch):
    cls, arguments, inputs = CONFIGURATIONS[name]
    estimator = cls(**USUAL | arguments, sagemaker_session=sdk[0])
    job, repacks = as_job(estimator, inputs=inputs), []

    monkeypatch.setattr(sagemaker.estimator.EstimatorBase, "model_data", "s3://data/model.tar.gz")
    monkeypatch.setattr(sagemaker.utils, "repack_model", lambda *_, **__: repacks.append(True))
    if estimator.entry_point:
        estimator._prepare_for_training()
    model = estimator.create_model(enable_network_isolation=estimator.enable_network_isolation())
    container = model.prepare_container_def("ml.c5.xlarge")

    assert job.traits.serving_image("ml.c5.xlarge") == container["Image"]
    assert job.serving_program == (container["Environment"].get("SAGEMAKER_PROGRAM") or None)
    assert job.traits.serves_code_from_artifact == bool(repacks)
