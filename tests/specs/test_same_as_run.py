"""The job that a machine creates from a processor, beside the one that the processor's own `run()` creates.

The tests suit either version of the SDK. tests/package runs them under version 3.
"""

import tarfile
from importlib.metadata import version

import boto3
import pytest

from pipelines import MANAGED_ROLE, InvalidTemplate, ProcessingJob, TrainingPipeline
from pipelines.specs.jobs.sagemaker_sdk import import_sagemaker
from tests.support.requests import requests_to, without_telemetry
from tests.support.runs import put, read, run, split_job, toy_job

sdk = import_sagemaker("sagemaker.processing", "sagemaker.core.processing")
Session = import_sagemaker("sagemaker.session", "sagemaker.core.helper.session_helper").Session
NetworkConfig = import_sagemaker("sagemaker.network", "sagemaker.core.network").NetworkConfig
IS_3 = version("sagemaker").startswith("3")
IMAGE = "683313688378.dkr.ecr.us-east-1.amazonaws.com/sagemaker-scikit-learn:1.2-1-cpu-py3"
HARDWARE = {"instance_type": "ml.m5.large", "instance_count": 1}
SCRIPT = """
import os, pathlib, sys
base = pathlib.Path(os.environ["SAGEMAKER_BASE_DIR"], "processing")
text = next((base / "raw").iterdir()).read_text()
(base / "train/rows.csv").write_text(" ".join([text, *sys.argv[1:]]))
"""


def given(source, name="raw"):
    if not IS_3:
        return sdk.ProcessingInput(source, f"/opt/ml/processing/{name}", name)
    from sagemaker.core.shapes import ProcessingS3Input

    place = ProcessingS3Input(s3_uri=source, local_path=f"/opt/ml/processing/{name}", s3_data_type="S3Prefix")
    return sdk.ProcessingInput(input_name=name, s3_input=place)


def made(name="train", destination=None):
    if not IS_3:
        return sdk.ProcessingOutput(f"/opt/ml/processing/{name}", destination, name)
    from sagemaker.core.shapes import ProcessingS3Output

    place = ProcessingS3Output(
        s3_uri=destination or "", local_path=f"/opt/ml/processing/{name}", s3_upload_mode="EndOfJob"
    )
    return sdk.ProcessingOutput(output_name=name, s3_output=place)


def plain(**options):
    return sdk.Processor(
        image_uri=IMAGE, entrypoint=["python3", "-c", SCRIPT.strip().replace("\n", ";")], **options
    ), {}


def script(**options):
    return sdk.ScriptProcessor(image_uri=IMAGE, command=["python3"], **options), {"code": "code/clean.py"}


def framework(**options):
    arguments = {"code": "clean.py", "source_dir": "code", "dependencies": ["extra"]}
    if IS_3:
        return sdk.FrameworkProcessor(image_uri=IMAGE, **options), arguments
    from sagemaker.pytorch import PyTorchProcessor

    return PyTorchProcessor("2.3.0", py_version="py311", **options), arguments


def framework_in_s3(**options):
    return framework(**options)[0], {"code": "clean.py", "source_dir": "s3://lake/code/sourcedir.tar.gz"}


def sklearn(**options):
    from sagemaker.sklearn.processing import SKLearnProcessor

    return SKLearnProcessor("1.2-1", **options), {"code": "code/clean.py"}


@pytest.fixture(autouse=True)
def project(cloud, tmp_path, monkeypatch):
    without_telemetry(monkeypatch)
    monkeypatch.chdir(tmp_path)
    files = {"code/clean.py": SCRIPT, "code/requirements.txt": "boto3", "extra/a.py": "", "raw/a.csv": "1"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    put("s3://lake/more/b.csv", "2")
    with tarfile.open(archive := tmp_path / "code.tar.gz", "w:gz") as packing:
        packing.add(tmp_path / "code/clean.py", "clean.py")
    boto3.client("s3").upload_file(archive, "lake", "code/sourcedir.tar.gz")


def pipeline_after(job):
    return TrainingPipeline(
        toy_job(), inputs={"train": job.output("train")}, pipeline_name="same", deploy=False
    )


@pytest.mark.slow
@pytest.mark.parametrize("build", [plain, script, framework, framework_in_s3, *([] if IS_3 else [sklearn])])
def test_the_machine_sends_what_run_sends_and_the_job_runs(build, monkeypatch):
    sent = requests_to("CreateProcessingJob", monkeypatch)
    processor, arguments = build(
        role="arn:aws:iam::123456789012:role/processor",
        sagemaker_session=Session(default_bucket="lake"),
        env={"MODE": "fast"},
        tags=[{"Key": "team", "Value": "churn"}],
        max_runtime_in_seconds=600,
        output_kms_key="alias/key",
        network_config=NetworkConfig(subnets=["subnet-1"], security_group_ids=["sg-1"]),
        **HARDWARE,
    )
    arguments |= {
        "inputs": [given("raw"), given("s3://lake/more/", "more")],
        "outputs": [made(), made("report", "s3://lake/report")],
        "arguments": ["--seed", "1"],
    }
    before = repr([vars(processor), arguments])
    result = run(pipeline_after(ProcessingJob.from_processor(processor, **arguments)))
    assert result.error is None, result.cause
    assert read(result.steps[0]["outputs"]["train"] + "rows.csv") == "1 --seed 1"
    assert repr([vars(processor), arguments]) == before

    processor.run(**arguments, wait=False, logs=False)
    assert sent.comparable(sent[0]) == sent.comparable(sent[1])


def test_another_jobs_output_is_a_source_and_an_output_has_no_fixed_address():
    first = split_job("split", {"data": "raw"})
    processor, arguments = script(role=MANAGED_ROLE, **HARDWARE)
    job = ProcessingJob.from_processor(
        processor, inputs=[given(first.output("train"))], outputs=[made()], **arguments
    )
    assert (job.outputs, job.inputs["raw"].step) == ({"train": None}, first)
    result = run(pipeline_after(job))
    assert [(each["name"], each["outcome"]) for each in result.steps] == [
        ("split", "Completed"),
        ("clean", "Completed"),
    ]


@pytest.mark.parametrize("build", [script, framework, framework_in_s3])
def test_a_run_may_not_replace_the_code(build):
    processor, arguments = build(role=MANAGED_ROLE, **HARDWARE)
    assert list(ProcessingJob.from_processor(processor, inputs=[given("raw")], **arguments).inputs) == ["raw"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "missing a required.* 'code'"),
        ({"code": "code/clean.py", "input": []}, "'input'. It takes: code, inputs"),
        ({"code": "absent.py"}, "absent.py wasn't found"),
        ({"code": "code/clean.py", "inputs": ["raw"]}, "ProcessingInput objects"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InvalidTemplate, match=message):
        ProcessingJob.from_processor(script(role=MANAGED_ROLE, **HARDWARE)[0], **arguments)
