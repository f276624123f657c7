"""Scripts as people write them, which must run unedited."""

import json
import sys
from pathlib import Path

import pytest

from pipelines import TrainingJob, TrainingPipeline
from pipelines.local.container import opt_ml
from tests.containers.sagemaker_calls import channel
from tests.support.runs import SKLEARN, run

BY_NAME = """
    import json, os, shutil
    rate = json.load(open("/opt/ml/input/config/hyperparameters.json"))["rate"]
    shutil.copy("/opt/ml/input/data/train/a", "/opt/ml/model/" + rate)
    print("opt holds", *sorted(os.listdir("/opt")))
"""
OWN_SERVER = """
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(open("/opt/ml/model/given", "rb").read())
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", int(os.environ["SAGEMAKER_BIND_TO_PORT"])), Handler).serve_forever()
"""


@pytest.fixture
def namespaces():
    if mount_problem := opt_ml.mount_problem():
        pytest.skip(mount_problem)


@pytest.mark.usefixtures("namespaces")
def test_each_job_has_its_own_opt_ml_and_the_computer_is_unchanged(aws):
    before = sorted(path.name for path in Path("/opt").iterdir())
    names = [
        aws.start(
            BY_NAME,
            hyperparameters={"rate": n},
            InputDataConfig=[channel("train", aws.put({"a": f"of {n}"}))],
        )
        for n in (1, 2)
    ]

    assert [aws.model_of(aws.ended(name)) for name in names] == [{"1": b"of 1"}, {"2": b"of 2"}]
    assert aws.log(names[0])[-1].split()[2:] == sorted({*before, "ml"})
    assert sorted(path.name for path in Path("/opt").iterdir()) == before


@pytest.mark.usefixtures("namespaces")
def test_a_serving_script_may_name_opt_ml(aws):
    script = "def model_fn(_): return lambda data: open('/opt/ml/model/weights').read()"
    endpoint = aws.deploy(aws.container(script) | {"ModelDataUrl": aws.pack({"weights": "w"})})
    assert aws.ask(endpoint, "1")[1] == b'"w"'


def test_elsewhere_only_a_script_that_depends_on_opt_ml_is_refused(aws, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        mount_problem = opt_ml.mount_problem.__wrapped__()
    monkeypatch.setattr(opt_ml, "mount_problem", lambda: mount_problem)
    fallback = """
        '''Writes to /opt/ml/model.'''
        import os
        open(os.environ.get("SM_MODEL_DIR", "/opt/ml/model") + "/a", "w")  # not /opt/ml
        os.getenv("SM_OUTPUT_DIR") or "/opt/ml/output"
    """

    reason = aws.train(BY_NAME)["FailureReason"]
    assert "that needs Linux" in reason
    assert "SM_MODEL_DIR" in reason
    assert aws.model_of(aws.train(fallback)) == {"a": b""}


def test_siblings_dependencies_and_strict_arguments_in_training_and_serving(aws, tmp_path):
    files = {
        "src/steps/train.py": """
import argparse, os
import sibling, at_the_top, library.part
def model_fn(folder): return open(folder + "/model").read()
def transform_fn(model, *_): return {"model": model, "part": library.part.NAME}
if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, required=True)
    with open(os.environ["SM_MODEL_DIR"] + "/model", "w") as file:
        file.write(f"{parser.parse_args().epochs} {open('config.txt').read()}")
""",
        "src/steps/sibling.py": "",
        "src/at_the_top.py": "",
        "src/config.txt": "config",
        "library/part.py": "NAME = 'part'",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    job = TrainingJob.from_script(
        "steps/train.py",
        source_dir=tmp_path / "src",
        dependencies=[tmp_path / "library"],
        hyperparameters={"epochs": 2},
        **SKLEARN,
    )
    result = run(TrainingPipeline(job, pipeline_name="siblings"))

    endpoint = aws.sagemaker.describe_endpoint(EndpointName=result.endpoint_name)
    assert json.loads(aws.ask(endpoint, "1")[1]) == {"model": "2 config", "part": "part"}


def test_a_shell_script_keeps_its_interpreter_and_finds_this_python(aws):
    script = (
        '#!/bin/bash\nwords=("$@")\npython -c "import sys; print(sys.prefix, sys.argv[1])" "${words[1]}"\n'
    )
    job = aws.train(script, program="run.sh", hyperparameters={"name": "a b"})
    assert aws.log(job["TrainingJobName"])[-1] == f"{sys.prefix} a b"


def test_the_toolkits_helpers_for_training(aws):
    script = """
        import sagemaker_containers
        from sagemaker_training import environment
        env = environment.Environment()
        assert env.hosts == sagemaker_containers.training_env().hosts == ["algo-1"]
        open(f"{env.model_dir}/{env.hyperparameters['name']}", "w")
    """
    assert aws.model_of(aws.train(script, hyperparameters={"name": "a"})) == {"a": b""}


def test_the_toolkits_helpers_for_serving(aws):
    script = """
        from sagemaker_containers.beta.framework import content_types, encoders, env, modules, transformer, worker
        def model_fn(folder): return lambda rows: rows + 1
        def input_fn(body, content_type): return encoders.decode(body, content_type)
        def output_fn(prediction, accept):
            return worker.Response(encoders.encode(prediction, content_types.CSV), mimetype=content_types.CSV)
    """
    assert aws.ask(aws.deploy(aws.container(script)), "1,2\n3,4") == (
        "text/csv; charset=utf-8",
        b"2.0,3.0\n4.0,5.0\n",
    )


def test_requirements_are_not_installed_and_what_is_missing_is_named(aws):
    files = {
        "requirements.txt": "# a comment\nboto3>=1  # there\nnumpy<1\n-r more.txt\n--no-index\n./wheel\n",
        "more.txt": "not-here-at-all==2\nnor-this; sys_platform == 'none'\n-r requirements.txt",
    }
    named = "lacks: numpy<1 (it has "

    job = aws.train("print('fine')", files=files)
    assert job["TrainingJobStatus"] == "Completed"
    assert named in (note := aws.log(job["TrainingJobName"])[0])
    assert "), not-here-at-all==2. Install" in note
    assert named in aws.train("import not_here_at_all", files=files)["FailureReason"]

    endpoint = aws.deploy(aws.container("import not_here_at_all", files))
    assert named in aws.log("a/", f"/aws/sagemaker/Endpoints/{endpoint['EndpointName']}")[-1]


@pytest.mark.usefixtures("namespaces")
def test_an_images_own_programs_are_mapped_to_local_commands(aws, tmp_path):
    (tmp_path / "train").write_text(
        "#!/bin/sh\ncp /opt/ml/input/config/hyperparameters.json /opt/ml/model/given\n"
    )
    (tmp_path / "train").chmod(0o755)
    (tmp_path / "serve.py").write_text(OWN_SERVER)
    aws.cloud.add_image("mine", train="./train", serve=[sys.executable, "serve.py"], folder=tmp_path)

    image = "123456789012.dkr.ecr.us-east-1.amazonaws.com/mine:1"
    job = aws.train(None, hyperparameters={"depth": 3}, algorithm={"TrainingImage": image})
    assert json.loads(aws.model_of(job)["given"]) == {"depth": "3"}
    endpoint = aws.deploy({"Image": image, "ModelDataUrl": job["ModelArtifacts"]["S3ModelArtifacts"]})
    assert json.loads(aws.ask(endpoint, "1")[1]) == {"depth": "3"}


def test_a_jobs_entry_point_replaces_the_images_program(aws):
    aws.cloud.add_image("replaced", train=["echo", "the image's"])
    command = {"ContainerEntrypoint": ["echo", "the job's"], "ContainerArguments": ["program"]}
    job = aws.train(None, algorithm={"TrainingImage": "replaced", **command})
    assert aws.log(job["TrainingJobName"])[-1] == "the job's program"


def test_an_image_with_no_script_says_how_to_map_it(aws):
    assert "cloud.add_image(image, train=...)" in aws.train(None)["FailureReason"]
    assert "cloud.add_image(image, serve=...)" in aws.deploy({"Image": "image"})["FailureReason"]
