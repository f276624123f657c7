"""The examples, and all that we ship into an image, on that image's Python, libraries and toolkit."""

import importlib
import json
import os
import subprocess
from pathlib import Path

import boto3
import pytest

import pipelines
from examples.churn.customers import write_week
from examples.fraud.payments import export
from pipelines import TrainingJob, TrainingPipeline
from pipelines.local.sagemaker import host_run
from pipelines.specs.jobs.images import FrameworkImage
from tests.containers import images
from tests.support.runs import SKLEARN, TOY, ask, job_of, run

pytestmark = pytest.mark.slow

PACKAGE = Path(pipelines.__file__).parent
EXAMPLES = PACKAGE.parent / "examples"
SKLEARN_IMAGE = "local/sklearn-training:1.9-0-cpu"
PIXELS = ",".join(["0"] * 64)
REQUESTS = {"digits": PIXELS, "inference": "2,basic,6", "pipe_mode": PIXELS}


@pytest.fixture
def real_cloud(cloud, monkeypatch):
    """A job's script goes to the image's own `train`, and not to the local imitation of the toolkit."""
    monkeypatch.setattr(host_run, "PROGRAM", None)
    return cloud


def example(name):
    return importlib.import_module(f"examples.{name}.pipeline").pipeline


def test_every_example_that_has_a_script_is_run_here_in_the_image_that_it_names():
    named = {
        path.parent.name: example(path.parent.name).released_job().image
        for path in EXAMPLES.glob("*/train.py")
    }
    assert named == dict.fromkeys(
        [*REQUESTS, "fraud"], FrameworkImage("sklearn", "1.9-0", "training", "cpu")
    ) | {
        "churn": FrameworkImage("xgboost", "3.2-0", "training", "cpu"),
        "tensorflow_debugger": FrameworkImage("tensorflow", "2.5.1", "training", "cpu"),
        # tests/machines/test_deep_learning.py runs it.
        "fine_tune": FrameworkImage("huggingface", "5.3.0", "training", "gpu"),
    }


@pytest.mark.parametrize("name", REQUESTS)
def test_an_example_trains_and_predicts_in_the_scikit_learn_image(real_cloud, name):
    images.add_sklearn(real_cloud, SKLEARN_IMAGE)
    result = run(example(name))

    assert result.deployed, result.cause
    assert result.attempts[-1]["metrics"]["accuracy"] > 0.9
    reply = boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName=result.endpoint_name, ContentType="text/csv", Body=REQUESTS[name]
    )
    (label,) = json.load(reply["Body"])
    assert label in range(10)


def test_the_tensorflow_example_saves_a_model_that_its_version_loads(tmp_path):
    """TensorFlow Serving is no Python package, so the model is called through its serving signature."""
    python, env = images.python("tensorflow-2.5.1"), os.environ | {"SM_MODEL_DIR": str(tmp_path)}
    arguments = ["--warmup_learning_rate=0.001", "--add_batch_norm=1", "--epochs=1"]
    subprocess.run([*python, EXAMPLES / "tensorflow_debugger/train.py", *arguments], env=env, check=True)

    call = """
import tensorflow as tf
model = tf.saved_model.load("1")
print(*(each.shape for each in model.signatures["serving_default"](tf.ones((3, 2))).values()))
"""
    assert subprocess.check_output([*python, "-c", call], cwd=tmp_path, text=True).strip() == "(3, 2)"


def run_script(image, script, folders, *arguments):
    """`folders` has each of the job's variables, without its `SM_`."""
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    env = os.environ | {f"SM_{name}": str(folder) for name, folder in folders.items()}
    subprocess.run([*images.python(image), script, *arguments], env=env, check=True)


def test_the_churn_example_prepares_and_trains_with_its_images_libraries(tmp_path):
    parts = {name: tmp_path / name for name in ("TRAIN", "VALIDATION", "TEST")}
    outputs = {f"OUTPUT_{name}": folder for name, folder in parts.items()}
    run_script("sklearn-1.9-0", EXAMPLES / "churn/prepare.py", {"CHANNEL_RAW": write_week(1), **outputs})
    channels = {f"CHANNEL_{name}": folder for name, folder in parts.items()}
    run_script("xgboost-3.2-0", EXAMPLES / "churn/train.py", {"MODEL_DIR": tmp_path, **channels})

    call = f"import train; print(train.model_fn({str(tmp_path)!r}).inplace_predict(train.np.array([[3, 1, 80, 6]]))[0])"
    printed = subprocess.check_output([*images.python("xgboost-3.2-0"), "-c", call], cwd=EXAMPLES / "churn")
    assert float(printed) > 0.9


def test_the_fraud_example_trains_and_predicts_with_its_images_libraries(tmp_path):
    folders = {"MODEL_DIR": tmp_path, "CHANNEL_TRAIN": Path(export(month=1)["train"])}
    run_script("sklearn-1.9-0", EXAMPLES / "fraud/train.py", folders)

    call = f"from train import *; print(*predict_fn(input_fn('1,2,,4,5', ''), model_fn({str(tmp_path)!r})))"
    printed = subprocess.check_output([*images.python("sklearn-1.9-0"), "-c", call], cwd=EXAMPLES / "fraud")
    assert 0 < float(printed) < 1


def test_the_librarys_scripts_pass_their_tests_on_the_images_libraries():
    command = ["-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "tests/scripts"]
    subprocess.run([*images.python("sklearn-1.9-0"), *command], cwd=PACKAGE.parent, check=True)


def test_an_isolated_script_in_a_subfolder_is_repacked_and_serves_with_no_package_index(real_cloud, tmp_path):
    from sagemaker.sklearn import SKLearn

    (code := tmp_path / "code" / "src").mkdir(parents=True)
    (code / "toy.py").write_text(f"import sibling\n{TOY.read_text()}")
    (code / "sibling.py").touch()
    estimator = SKLearn(
        "src/toy.py",
        "1.2-1",
        source_dir=str(code.parent),
        role=pipelines.MANAGED_ROLE,
        instance_type="ml.m5.large",
        enable_network_isolation=True,
    )
    for image in (SKLEARN_IMAGE, "sagemaker-scikit-learn"):
        images.add_sklearn(real_cloud, image, online=False)
    result = run(TrainingPipeline(estimator))

    assert result.deployed, result.cause
    assert ask(result.endpoint_name) == job_of(result)


def test_the_toolkit_cannot_install_a_script_offline_by_itself(real_cloud):
    images.add_sklearn(real_cloud, SKLEARN_IMAGE, online=False)
    result = run(TrainingPipeline(TrainingJob.from_script(TOY, **SKLEARN)))

    assert result.error == "DeployFailed"
    assert "InstallModuleError" in result.cause


def test_what_goes_beside_a_users_script_works_on_the_python_of_an_old_image():
    program = """
import io, recordio
compile(open("specs/jobs/pipelines_entry_point.py").read(), "entry point", "exec")
recordio.write(file := io.BytesIO(), [b"abc", bytearray(b"d")], max_part=2)
print(list(recordio.read(io.BytesIO(file.getvalue()))))
"""
    printed = subprocess.check_output(
        [*images.python("sklearn-1.2-1"), "-c", program], cwd=PACKAGE, text=True
    )
    assert printed.strip() == "[b'abc', b'd']"
