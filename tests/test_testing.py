import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pipelines import TargetError
from pipelines.local.faults.calls import EmptyLogPages
from pipelines.testing import JobFailed, JobTimedOut, log_lines, uploaded, wait_for_job
from tests.containers.sagemaker_calls import BUCKET, Calls
from tests.support.runs import describe_job, eventually

SLEEPER = "import time; print('asleep'); time.sleep(600)"


@pytest.fixture
def aws(cloud):
    return Calls(cloud)


def test_a_job_that_completes_is_returned_in_silence(aws, capsys):
    assert wait_for_job(aws.start("print(1)"))["TrainingJobStatus"] == "Completed"
    assert capsys.readouterr().out == ""


def test_a_failure_prints_the_log(aws, capsys):
    name = aws.start("1 / 0")
    assert wait_for_job(name, check=False)["TrainingJobStatus"] == "Failed"
    with pytest.raises(JobFailed, match="ZeroDivisionError") as raised:
        wait_for_job(name)

    assert raised.value.job["TrainingJobName"] == name
    assert capsys.readouterr().out.endswith("[algo-1] ZeroDivisionError: division by zero\n")


def test_every_stream_is_read_to_its_end_past_empty_pages(aws):
    name = wait_for_job(aws.start(r"print('\n'.join(map(str, range(10_500))))", hosts=2))["TrainingJobName"]
    aws.cloud.inject(EmptyLogPages(times=8))

    lines = [(host, int(line)) for host, line in log_lines(name) if line.isdecimal()]
    assert lines == [(host, number) for host in ("algo-1", "algo-2") for number in range(10_500)]


def test_a_time_out_stops_the_job(aws, capsys):
    name = aws.start(SLEEPER)
    eventually(lambda: "asleep" in aws.log(name))
    with pytest.raises(JobTimedOut, match="so it was stopped"):
        wait_for_job(name, timeout=0.1, check=False)

    assert describe_job(name)["TrainingJobStatus"] == "Stopped"
    assert "[algo-1] asleep" in capsys.readouterr().out


def test_an_interrupted_wait_stops_the_job(aws, monkeypatch):
    class Interrupted:
        monotonic = time.monotonic

        def sleep(_):
            raise KeyboardInterrupt

    name = aws.start(SLEEPER)
    monkeypatch.setattr("pipelines.testing.jobs.time", Interrupted)
    with pytest.raises(KeyboardInterrupt):
        wait_for_job(name)
    assert aws.ended(name)["TrainingJobStatus"] == "Stopped"


def test_uploaded_data_is_removed_even_after_an_error_and_nothing_else_is(aws, tmp_path):
    (tmp_path / "data" / "deep").mkdir(parents=True)
    (tmp_path / "data" / "deep" / "a").write_text("1")
    aws.s3.put_object(Bucket=BUCKET, Key="shared/theirs", Body=b"")

    def use():
        with uploaded(tmp_path / "data", BUCKET, "shared") as uri:
            assert aws.read_all(uri) == {"deep/a": b"1"}
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        use()
    assert aws.read_all(f"s3://{BUCKET}/shared/") == {"theirs": b""}


def test_outside_a_local_cloud_a_bucket_must_be_named():
    with pytest.raises(TargetError, match="Name a bucket"), uploaded(__file__):
        pass


@pytest.mark.slow
def test_the_fixtures_in_a_users_own_suite(tmp_path):
    (tmp_path / "train.py").write_text(
        "import os; print('saw', *os.listdir(os.environ['SM_CHANNEL_TRAINING']))"
    )
    (tmp_path / "test_mine.py").write_text(
        "from pipelines import TrainingJob, TrainingPipeline\n"
        "def test_it(upload, local_cloud):\n"
        "    job = TrainingJob.from_script('train.py', framework='sklearn', version='1.2-1')\n"
        "    pipeline = TrainingPipeline(job, inputs=upload('train.py'), deploy=False)\n"
        "    pipeline.create()\n"
        "    assert pipeline.execute().wait().deployed\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "pipelines.testing.plugin", "--basetemp", tmp_path / "base"],
        cwd=tmp_path,
        env=os.environ
        | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )

    assert " 1 failed in " in done.stdout
    assert "[algo-1] saw train.py" in done.stdout
