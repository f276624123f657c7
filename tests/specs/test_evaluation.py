"""An evaluation that cannot work is refused when it is built."""

import pytest

from pipelines import Evaluation, Gate, InvalidTemplate, Metric, TrainingPipeline
from tests.support.runs import SKLEARN, TOY, toy_job

DATA = "s3://lake/rows/"


def needs_more(rows):
    import xgboost

    return xgboost.__version__


def cost(rows):
    return rows.prediction.mean()


def metric(name="auc", **options):
    return Evaluation(DATA, "y", metrics={"cost": Metric(cost, "lower")}).metric(name, **options)


def trained_on(channels, evaluated):
    return TrainingPipeline(toy_job(), inputs=channels, gate=Gate(evaluated, minimum=0.5))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (
            lambda: trained_on({"train": DATA.rstrip("/")}, metric()),
            "same data as the training channel 'train'",
        ),
        (
            lambda: trained_on(
                DATA, Evaluation.from_script(TOY, inputs={"test": DATA}, metrics=["m"], **SKLEARN).metric("m")
            ),
            "same data as the training channel",
        ),
        (lambda: Gate(metric("pr_auc"), minimum=30), "between 0 and 1"),
        (lambda: metric(at_precision=0.5), "takes no option"),
        (lambda: metric("recall", at_precision=50), "Give a share"),
        (lambda: Gate(metric("cost"), beat_live="higher"), 'Give beat_live="lower"'),
        (
            lambda: TrainingPipeline(toy_job(), gate=Gate("accuracy", minimum=0.5, by="region")),
            "by needs rows",
        ),
        (
            lambda: TrainingPipeline(toy_job(), gate=Gate("accuracy", 0.5, confidence=0.8)),
            "confidence needs rows",
        ),
        (lambda: Metric(lambda rows: 1, "lower"), "Define it with def"),
        (lambda: Metric(needs_more, "lower"), "it needs the module xgboost"),
        (lambda: Evaluation(DATA, "y", metrics={"cost": cost}), "Give a dict such as"),
        (lambda: Evaluation(DATA, "y", metrics={"auc": Metric(cost, "lower")}), "built-in metric"),
        (lambda: Evaluation(DATA, "y", content_type="image/png"), 'give label="folder"'),
        (lambda: Evaluation(DATA, "folder", content_type="image/png", exclude="id"), "no columns"),
        (lambda: Evaluation(DATA, "y", header=False), "Give their indexes"),
        (lambda: Evaluation(DATA, "y", decimal=",", thousands=","), "Give two marks"),
        (lambda: Evaluation(DATA, "y", sep="tab"), "Give one character"),
    ],
)
def test_what_cannot_work_is_refused(build, words):
    with pytest.raises(InvalidTemplate, match=words):
        build()


def test_a_job_may_have_the_evaluations_rows_as_a_channel_that_it_does_not_train_on():
    assert "accept_data" in trained_on({"train": "s3://lake/fit/", "test": DATA}, metric()).plan().input_keys
