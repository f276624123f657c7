"""Each framework's image has its own toolkit. test_same_as_serving_toolkits.py compares two with the real ones."""

import json

import pytest
from botocore.exceptions import ClientError

from pipelines import TrainingJob, TrainingPipeline
from tests.containers.sagemaker_calls import BUCKET, MACHINE, ROLE, channel, unique
from tests.support.runs import SKLEARN, TOY, ask, job_of, run

XGBOOST = {"TrainingImage": "local/xgboost-training:1.7-1-cpu"}
BOOSTER = """
    import json, os
    import xgboost
    from sagemaker_containers import entry_point
    from sagemaker_xgboost_container import distributed
    from sagemaker_xgboost_container.data_utils import get_dmatrix

    def fit(rows, is_master):
        booster = xgboost.train({"eta": 1, "lambda": 0, "min_child_weight": 0}, rows, 2)
        booster.save_model(os.environ["SM_MODEL_DIR"] + f"/{is_master}.json")

    def model_fn(folder):
        return xgboost.Booster(model_file=folder + "/True.json")

    if __name__ == "__main__":
        entry_point._wait_hostname_resolution()
        rows = get_dmatrix(os.environ["SM_CHANNEL_TRAIN"], "text/csv")
        distributed.rabit_run(fit, {"rows": rows}, True, ["algo-1"], "algo-1", update_rabit_args=True)
"""
SUM = "def model_fn(folder): return type('Sum', (), {'predict': lambda _, rows: rows.sum(axis=1)})()"


def log_of(aws, endpoint):
    return aws.log("a/", f"/aws/sagemaker/Endpoints/{endpoint['EndpointName']}")


@pytest.mark.slow
def test_an_xgboost_script_with_only_model_fn_trains_and_serves(aws):
    data = channel("train", aws.put({"a.csv": "10,1,0\n", "b.csv": "20,2,0\n", "_SUCCESS": ""}))
    job = aws.train(BOOSTER, algorithm=XGBOOST, InputDataConfig=[data])
    artifact = {"ModelDataUrl": job["ModelArtifacts"]["S3ModelArtifacts"]}
    endpoint = aws.deploy(aws.container(BOOSTER, framework="xgboost") | artifact)

    assert json.loads(aws.ask(endpoint, "1,0\n2,")[1]) == [10, 20]
    assert json.loads(aws.ask(endpoint, "0:2 1:0", "text/libsvm")[1]) == [20]
    for body, content_type, words in (
        ("1,0\n", "text/csv", "final newline"),
        ("[1]", "application/json", "needs"),
    ):
        with pytest.raises(ClientError, match=words):
            aws.ask(endpoint, body, content_type)


@pytest.mark.slow
def test_a_pytorch_script_gets_tensors_and_a_torchscript_model_needs_no_hooks(aws):
    training = """
        import os, torch
        layer = torch.nn.Linear(2, 1, bias=False)
        torch.nn.init.ones_(layer.weight)
        torch.jit.script(layer).save(os.environ["SM_MODEL_DIR"] + "/model.pt")
    """
    artifact = {"ModelDataUrl": aws.train(training)["ModelArtifacts"]["S3ModelArtifacts"]}
    own = aws.container("def predict_fn(rows, model): return model(rows.neg())", framework="pytorch")

    assert aws.ask(aws.deploy(own | artifact), "1,2\n3,4") == ("application/json", b"[[-3.0], [-7.0]]")
    assert (
        aws.ask(aws.deploy({"Image": own["Image"]} | artifact), "[1, 2]", "application/json")[1] == b"[3.0]"
    )


@pytest.mark.parametrize("framework", ["pytorch", "huggingface", None])
def test_each_hook_may_take_a_context(aws, framework):
    script = """
        def model_fn(folder, context): return context.system_properties["model_dir"] == folder
        def input_fn(body, content_type, context): return context.get_request_header(0, "Content-Type")
        def predict_fn(data, model, context=None): return [data, model, context.model_name]
        def output_fn(prediction, accept, context): return prediction
    """
    reply = aws.ask(aws.deploy(aws.container(script, framework=framework)), "1")
    assert json.loads(reply[1]) == ["text/csv", True, "model"]


def test_the_scikit_learn_image_passes_no_context(aws):
    endpoint = aws.deploy(aws.container("def model_fn(folder, context): pass", framework="sklearn"))
    assert "missing 1 required positional argument: 'context'" in log_of(aws, endpoint)[-1]


def test_a_csv_reply_has_a_charset_that_the_next_containers_default_refuses(aws):
    first = aws.container(SUM, framework="sklearn", SAGEMAKER_DEFAULT_INVOCATIONS_ACCEPT="text/csv")
    endpoint = aws.deploy(first, aws.container(SUM, framework="sklearn"))
    with pytest.raises(ClientError, match=r"\(500\).*text/csv; charset=utf-8 is not supported"):
        aws.ask(endpoint, "1,2\n3,4")


def test_a_program_is_a_module_and_so_cannot_be_a_path(aws):
    container = aws.container("", {"src/a.py": SUM}, framework="sklearn", SAGEMAKER_PROGRAM="src/a.py")
    assert "No module named 'src/a'" in log_of(aws, aws.deploy(container))[-1]
    assert "No module named src/a" in aws.train("", program="src/a.py", algorithm=XGBOOST)["FailureReason"]


@pytest.mark.parametrize(
    ("image", "files"),
    [
        ({"framework": "xgboost", "version": "1.7-1"}, []),
        ({"framework": "xgboost", "version": "1.7-1"}, ["setup.py"]),
        ({"framework": "pytorch", "version": "2.3.0"}, []),
    ],
    ids=["xgboost", "a package", "pytorch"],
)
def test_a_script_in_a_subfolder_trains_and_serves(aws, tmp_path, image, files):
    (tmp_path / "src").mkdir()
    for name in ["src/toy.py", *files]:
        (tmp_path / name).write_text(TOY.read_text())
    result = run(TrainingPipeline(TrainingJob.from_script("src/toy.py", source_dir=tmp_path, **image)))
    assert ask(result.endpoint_name) == job_of(result)


def test_an_isolated_scikit_learn_model_must_keep_pip_from_the_network(aws):
    container = aws.container("", framework="sklearn", SAGEMAKER_SUBMIT_DIRECTORY="/opt/ml/model/code")
    assert "PIP_NO_BUILD_ISOLATION=0" in aws.deploy(container, EnableNetworkIsolation=True)["FailureReason"]


def test_a_model_in_a_vpc_keeps_pip_from_the_network(aws):
    job = TrainingJob.from_script(TOY, subnets=["subnet-1"], security_groups=["sg-1"], **SKLEARN)
    model = aws.sagemaker.describe_model(ModelName=run(TrainingPipeline(job)).model_name)
    assert model["PrimaryContainer"]["Environment"]["PIP_NO_BUILD_ISOLATION"] == "0"


def test_a_built_in_algorithm_refuses_a_quoted_hyperparameter(aws):
    job = aws.train(None, hyperparameters={"objective": "reg:squarederror"}, algorithm=XGBOOST)
    assert "Hyperparameter objective" in job["FailureReason"]


@pytest.mark.parametrize(("end", "found"), [("", ["attempt-10", "own"]), ("/", ["own"])])
def test_a_checkpoint_uri_is_a_plain_key_prefix(aws, end, found):
    uri = aws.put({"attempt-1/own": "1", "attempt-10/other": "10"}) + "attempt-1" + end
    script = "import os; print(*sorted(os.listdir(os.environ['SAGEMAKER_BASE_DIR'] + '/checkpoints')))"
    job = aws.train(script, CheckpointConfig={"S3Uri": uri})
    assert aws.log(job["TrainingJobName"])[-1].split() == found


@pytest.mark.parametrize("through_the_library", [False, True])
def test_an_isolated_xgboost_script_trains_only_if_pip_needs_no_index(aws, through_the_library):
    name, code = unique(), aws.pack({"train.py": ""})
    request = {
        "AlgorithmSpecification": XGBOOST | {"TrainingInputMode": "File"},
        "HyperParameters": {
            "sagemaker_program": "train.py",
            "sagemaker_submit_directory": "/opt/ml/input/data/code/files.tar.gz",
        },
        "InputDataConfig": [channel("code", code)],
        "EnableNetworkIsolation": True,
        "OutputDataConfig": {"S3OutputPath": f"s3://{BUCKET}/models"},
        "ResourceConfig": MACHINE | {"VolumeSizeInGB": 1},
        "RoleArn": ROLE,
    }
    request = TrainingJob(request).request if through_the_library else request
    aws.sagemaker.create_training_job(TrainingJobName=name, **request)
    reason = aws.ended(name).get("FailureReason")
    assert reason is None if through_the_library else "Set PIP_NO_BUILD_ISOLATION=0" in reason


def test_only_a_current_scikit_learn_image_lets_a_hook_return_a_list(aws):
    container = aws.container("def model_fn(folder): pass\ndef transform_fn(*_): return [1]")
    new, old = (
        aws.deploy(container | {"Image": f"local/sklearn-training:{each}-cpu"}) for each in ("1.9-0", "1.2-1")
    )
    assert aws.ask(new, "1") == ("application/json", b"[1]\n")
    with pytest.raises(ClientError, match="returned a list"):
        aws.ask(old, "1")
