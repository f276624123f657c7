"""A gate judges what the script printed last, whatever SageMaker's own list of metrics says."""

import pytest

from pipelines import Gate, RetrainingPipeline, TrainingJob, TrainingPipeline
from pipelines.local import faults
from tests.support.runs import SKLEARN, describe_job, job_of, outcomes, run, toy_job

FLOOR = Gate("accuracy", minimum=0.9)


def printing(tmp_path, output, expression=r"accuracy=(\S+)", image=SKLEARN):
    (script := tmp_path / "train.py").write_text(f"import sys\nsys.stdout.write({output!r})\n")
    return TrainingJob.from_script(script, metrics={"accuracy": expression}, **image)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "expression", "error"),
    [
        ("accuracy=0.95\naccuracy=0.10\r\n", r"accuracy=(\S+)", "GateFailed"),
        ("accuracy=0.95\naccuracy=nan\n", r"\Aaccuracy=([0-9.]+)\Z", "GateFailed"),
        ("accuracy=0.97\r\n", r"accuracy=(\S+)", None),
    ],
)
def test_the_last_printed_value_decides(cloud, tmp_path, output, expression, error):
    pipeline = TrainingPipeline(printing(tmp_path, output, expression), gate=FLOOR, deploy=False)
    assert run(pipeline).error == error


def test_a_sound_model_passes_although_sagemakers_list_is_empty(cloud):
    cloud.inject(faults.LateMetrics(None))
    result = run(RetrainingPipeline(toy_job(), gate=FLOOR, deploy=False))
    assert (outcomes(result), result.attempts[0]["metrics"]) == (["Completed"], {"accuracy": 0.95})


def test_an_xgboost_jobs_metrics_stay_out_of_its_request(cloud, tmp_path):
    job = printing(tmp_path, "accuracy=0.95\n", image={"framework": "xgboost", "version": "1.7-1"})
    result = run(TrainingPipeline(job, gate=FLOOR, deploy=False))
    assert result.gate[0]["value"] == 0.95
    assert "accuracy" not in str(describe_job(job_of(result))["AlgorithmSpecification"])


def test_a_huge_final_metric_is_kept(cloud, tmp_path):
    result = run(TrainingPipeline(printing(tmp_path, "accuracy=3e30\n"), deploy=False))
    assert result.attempts[0]["metrics"]["accuracy"] == pytest.approx(3e30)
