import json
import os

import pytest

from pipelines import TrainingJob, TrainingPipeline
from tests.containers.sagemaker_calls import BUCKET, channel, unique
from tests.support.runs import SKLEARN, describe_job, eventually, run

REPORT = """
    import json, os, pathlib, sys
    configs = {p.stem: json.loads(p.read_text()) for p in pathlib.Path(os.environ["SM_INPUT_CONFIG_DIR"]).iterdir()}
    seen = {"argv": sys.argv[1:], "env": dict(os.environ), "configs": configs}
    pathlib.Path(os.environ["SM_MODEL_DIR"], os.environ["SM_CURRENT_HOST"]).write_text(json.dumps(seen))
"""


def reports(aws, **arguments):
    return {host: json.loads(text) for host, text in aws.model_of(aws.train(REPORT, **arguments)).items()}


def test_a_script_gets_arguments_variables_and_config_files(aws, monkeypatch):
    monkeypatch.setenv("SM_CHANNEL_STALE", "another job's")
    values = {"rate": 0.1, "n": 3, "flag": True, "none": None, "text": "a b; $(c)", "map": {"y": 1, "x": 2}}
    data = channel("train", aws.put({"a": "1"}), ContentType="text/csv")
    seen = reports(aws, hyperparameters=values, InputDataConfig=[data], Environment={"A": "1"})["algo-1"]

    assert seen["argv"] == [
        *("--flag", "True", "--map", "x=2,y=1", "-n", "3", "--none", ""),
        *("--rate", "0.1", "--text", "a b; $(c)"),
    ]
    env = seen["env"]
    assert json.loads(env["SM_HPS"]) == values
    assert (env["SM_HP_FLAG"], env["SM_CHANNELS"], env["A"]) == ("true", '["train"]', "1")
    assert env["TRAINING_JOB_ARN"].endswith(f"training-job/{env['TRAINING_JOB_NAME']}")
    assert "SM_CHANNEL_STALE" not in env
    assert seen["configs"]["hyperparameters"]["text"] == '"a b; $(c)"'
    assert seen["configs"]["inputdataconfig"]["train"] == {
        "ContentType": "text/csv",
        "RecordWrapperType": "None",
        "S3DistributionType": "FullyReplicated",
        "TrainingInputMode": "File",
    }


def test_instance_groups_have_their_own_type_and_channels(aws):
    groups = [
        {"InstanceGroupName": "data", "InstanceType": "ml.c5.xlarge", "InstanceCount": 1},
        {"InstanceGroupName": "net", "InstanceType": "ml.g5.xlarge", "InstanceCount": 1},
    ]
    data = channel("train", aws.put({"a": "1"}), {"InstanceGroupNames": ["net"]})
    seen = reports(
        aws, ResourceConfig={"InstanceGroups": groups, "VolumeSizeInGB": 1}, InputDataConfig=[data]
    )

    facts = {
        host: (each["env"]["SM_CURRENT_INSTANCE_TYPE"], each["env"]["SM_CHANNELS"])
        for host, each in seen.items()
    }
    assert facts == {"algo-1": ("ml.c5.xlarge", "[]"), "algo-2": ("ml.g5.xlarge", '["train"]')}


def test_the_hosts_of_a_torch_job_get_ranks_and_one_meeting_place(aws):
    seen = reports(aws, hosts=2, hyperparameters={"sagemaker_torch_distributed_enabled": True})
    first, second = seen["algo-1"]["env"], seen["algo-2"]["env"]

    assert (first["RANK"], second["RANK"], second["WORLD_SIZE"]) == ("0", "1", "2")
    assert first["MASTER_PORT"] == second["MASTER_PORT"]


def test_the_model_other_output_and_checkpoints_are_kept(aws):
    script = """
        import os, pathlib
        base = pathlib.Path(os.environ["SAGEMAKER_BASE_DIR"])
        (base / "model/deep").mkdir()
        (base / "model/deep/weights").write_text((base / "saved/first").read_text())
        (base / "output/data/plot").write_text("p")
        (base / "saved/second").write_text("2")
    """
    checkpoints = aws.put({"first": "1"})
    job = aws.train(script, CheckpointConfig={"S3Uri": checkpoints, "LocalPath": "/opt/ml/saved"})

    output = f"s3://{BUCKET}/models/{job['TrainingJobName']}/output"
    assert job["ModelArtifacts"]["S3ModelArtifacts"] == f"{output}/model.tar.gz"
    assert aws.model_of(job) == {"deep/weights": b"1"}
    assert aws.unpack(f"{output}/output.tar.gz") == {"plot": b"p"}
    assert aws.read_all(checkpoints) == {"first": b"1", "second": b"2"}


def test_an_uncompressed_model_is_a_prefix(aws):
    output = {"S3OutputPath": f"s3://{BUCKET}/{unique()}", "CompressionType": "NONE"}
    job = aws.train(REPORT, OutputDataConfig=output)
    assert list(aws.read_all(job["ModelArtifacts"]["S3ModelArtifacts"] + "/")) == ["algo-1"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("1 / 0", 'ExitCode 1\nErrorMessage "ZeroDivisionError: division by zero"\nCommand "python'),
        ("import os; os.kill(os.getpid(), 9)", "OutOfMemory: Process killed by SIGKILL"),
        (
            "import os; open(os.environ['SM_OUTPUT_DIR'] + '/failure', 'w').write('mine' * 300); 1 / 0",
            "AlgorithmError: minemine",
        ),
    ],
    ids=["traceback", "killed", "failure file"],
)
def test_a_failure_has_a_reason_and_no_model(aws, script, reason):
    job = aws.train(script)

    assert (job["TrainingJobStatus"], "ModelArtifacts" in job) == ("Failed", False)
    assert reason in job["FailureReason"]
    assert len(job["FailureReason"]) <= 1024


def test_one_host_failing_ends_the_others(aws):
    script = "import os, time; time.sleep(600) if os.environ['SM_CURRENT_HOST'] == 'algo-1' else exit(3)"
    assert "ExitCode 3" in aws.train(script, hosts=2)["FailureReason"]


def test_a_stop_sends_sigterm_keeps_what_was_saved_and_leaves_no_process(aws):
    script = """
        import os, pathlib, signal, subprocess, time
        def save(*_):
            pathlib.Path(os.environ["SM_MODEL_DIR"], "partial").write_text("saved")
            raise SystemExit
        signal.signal(signal.SIGTERM, save)
        print("child", subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"]).pid)
        time.sleep(600)
    """
    name = aws.start(script)
    (line,) = eventually(lambda: [line for line in aws.log(name) if line.startswith("child")])
    aws.sagemaker.stop_training_job(TrainingJobName=name)
    job = aws.ended(name)

    assert job["TrainingJobStatus"] == "Stopped"
    assert aws.unpack(job["ModelArtifacts"]["S3ModelArtifacts"]) == {"partial": b"saved"}
    with pytest.raises(ProcessLookupError):
        os.kill(int(line.split()[1]), 0)


def test_a_job_is_stopped_at_its_time_limit(aws):
    job = aws.train("import time; time.sleep(600)", StoppingCondition={"MaxRuntimeInSeconds": 1})
    assert (job["TrainingJobStatus"], job["SecondaryStatus"]) == ("Stopped", "MaxRuntimeExceeded")


def test_output_reaches_the_log_as_sagemaker_writes_it(aws):
    script = r"""
        import os
        os.write(1, b"a\tb\r\x1b[1mc\x08\n\ncaf\xc3\xa9 \xff\n")
        os.write(2, b"x" * 300_000 + b"\n")
        os.write(1, b"no newline")
    """
    _, first, second, *long, last = aws.log(aws.train(script)["TrainingJobName"])

    assert (first, second, last) == ("a#011b#015#033[1mc#010", "café \ufffd", "no newline")
    assert "".join(long) == "x" * 300_000
    assert len(long) > 1


def test_final_metrics_hold_the_last_finite_value(aws):
    script = r"print('loss=2\nloss=0.1\nloss=nan\n[1]\trmse:3\nacc=oops\n7\nend')"
    patterns = {"loss": r"^loss=(\S+)$", "rmse": "#011rmse:(.*)", "acc": r"acc=(\S+)", "bare": r"\A(\d)\Z"}
    definitions = [{"Name": name, "Regex": pattern} for name, pattern in patterns.items()]
    job = aws.train(script, algorithm={"MetricDefinitions": definitions})

    metrics = {each["MetricName"]: each["Value"] for each in job["FinalMetricDataList"]}
    assert metrics == {"loss": 0.10000000149011612, "rmse": 3, "bare": 7}


def test_an_isolated_job_cannot_download_its_code(aws):
    assert "cannot download s3://" in aws.train("", EnableNetworkIsolation=True)["FailureReason"]


def test_local_data_survives_the_script(aws, tmp_path):
    (data := tmp_path / "data" / "a.csv").parent.mkdir()
    data.write_text("1")
    (script := tmp_path / "train.py").write_text(
        "import os, shutil\n"
        "folder = os.environ['SM_CHANNEL_TRAINING']\n"
        "print('read', open(folder + '/a.csv').read())\n"
        "open(folder + '/a.csv', 'w').write('2')\n"
        "shutil.rmtree(folder)\n"
    )
    job = TrainingJob.from_script(script, **SKLEARN)
    name = run(TrainingPipeline(job, inputs=data.parent, deploy=False)).attempts[0]["job_name"]

    assert describe_job(name)["TrainingJobStatus"] == "Completed"
    assert "read 1" in aws.log(name)
    assert data.read_text() == "1"
