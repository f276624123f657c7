"""The tuning job that a machine creates, beside the one that the SDK's own `HyperparameterTuner` creates.

The tests suit either version of the SDK. tests/package runs them under version 3.
"""

import copy
import json
import shutil
from importlib.metadata import version

import pytest

from pipelines import InvalidTemplate, Range, RetrainingPipeline, TrainingPipeline, Tuning
from pipelines.local import faults
from pipelines.specs.jobs.sagemaker_sdk import import_sagemaker
from tests.support.requests import requests_to, without_telemetry
from tests.support.runs import TOY, ask, job_of, put, run

sdk = import_sagemaker("sagemaker.tuner", "sagemaker.train.tuner")
ranges = import_sagemaker("sagemaker.parameter", "sagemaker.core.parameter")
Session = import_sagemaker("sagemaker.session", "sagemaker.core.helper.session_helper").Session
IS_3 = version("sagemaker").startswith("3")
IMAGE = "683313688378.dkr.ecr.us-east-1.amazonaws.com/sagemaker-scikit-learn:1.2-1-cpu-py3"
XGBOOST = "683313688378.dkr.ecr.us-east-1.amazonaws.com/sagemaker-xgboost:1.7-1"
INPUTS = {"train": "s3://lake/train/"}
METRICS = [{"Name": "accuracy", "Regex": r"accuracy=(\S+)"}]
VALUES = {"learning_rate": 0.1, "epochs": 3, "word": "a b"}
CHOICES = {"kind": ranges.CategoricalParameter(["a", "b c"]), "width": ranges.CategoricalParameter([8, 16])}
SPACE = CHOICES | {
    "learning_rate": ranges.ContinuousParameter(1e-05, 0.5, "Logarithmic"),
    "depth": ranges.IntegerParameter(2, 9, "Linear"),
}


@pytest.fixture(autouse=True)
def project(cloud, tmp_path, monkeypatch):
    without_telemetry(monkeypatch)
    monkeypatch.setenv("SAGEMAKER_VALIDATE_ROLE", "false")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "code").mkdir()
    shutil.copy(TOY, "code")
    put("s3://lake/train/rows.csv", "1")


def estimator(image=IMAGE, spot=False, private=False, metrics=None):
    from sagemaker.estimator import Estimator
    from sagemaker.sklearn import SKLearn

    options = {
        "role": "arn:aws:iam::123456789012:role/trainer",
        "sagemaker_session": Session(default_bucket="lake"),
        "instance_type": "ml.m5.large",
        "instance_count": 1,
        "output_path": "s3://lake/out",
        "hyperparameters": dict(VALUES),
        "metric_definitions": metrics,
    }
    if spot:
        options |= {"use_spot_instances": True, "max_run": 600, "max_wait": 900}
        options |= {"checkpoint_s3_uri": "s3://lake/checkpoints", "max_retry_attempts": 2}
    if private:
        options |= {"subnets": ["subnet-1"], "security_group_ids": ["sg-1"], "environment": {"A": "1"}}
        options |= {"output_kms_key": "alias/key", "tags": [{"Key": "team", "Value": "churn"}]}
    if image != IMAGE:
        return Estimator(image, **options)
    return SKLearn("toy.py", "1.2-1", source_dir="code", **options)


def trainer(image=IMAGE, spot=False, private=False, metrics=None):
    from sagemaker.core.training import configs
    from sagemaker.train import ModelTrainer

    options = {
        "role": "arn:aws:iam::123456789012:role/trainer",
        "sagemaker_session": Session(default_bucket="lake"),
        "compute": configs.Compute(
            instance_type="ml.m5.large", instance_count=1, enable_managed_spot_training=spot or None
        ),
        "output_data_config": configs.OutputDataConfig(
            s3_output_path="s3://lake/out", kms_key_id="alias/key" if private else None
        ),
        "hyperparameters": dict(VALUES),
    }
    if spot:
        limits = configs.StoppingCondition(max_runtime_in_seconds=600, max_wait_time_in_seconds=900)
        checkpoints = configs.CheckpointConfig(s3_uri="s3://lake/checkpoints")
        options |= {"stopping_condition": limits, "checkpoint_config": checkpoints}
    if private:
        network = configs.Networking(subnets=["subnet-1"], security_group_ids=["sg-1"])
        tags = [configs.Tag(key="team", value="churn")]
        options |= {"networking": network, "environment": {"A": "1"}, "tags": tags}
    if image == IMAGE:
        options["source_code"] = configs.SourceCode(source_dir="code", entry_script="toy.py")
    made = ModelTrainer(training_image=image, **options)
    definitions = [configs.MetricDefinition(name=each["Name"], regex=each["Regex"]) for each in metrics or ()]
    return made.with_metric_definitions(definitions) if metrics else made


job = trainer if IS_3 else estimator


def tuner(trains=None, objective="accuracy", space=SPACE, **options):
    usual = {"metric_definitions": METRICS, "max_jobs": 6, "max_parallel_jobs": 2}
    return sdk.HyperparameterTuner(trains or job(), objective, space, **usual | options)


def start(made):
    (made.tune if IS_3 else made.fit)(INPUTS, job_name="started-by-the-sdk", wait=False)


def hyperband():
    if IS_3:
        from sagemaker.core.shapes import HyperbandStrategyConfig, HyperParameterTuningJobStrategyConfig

        limits = HyperbandStrategyConfig(min_resource=1, max_resource=9)
        config = HyperParameterTuningJobStrategyConfig(hyperband_strategy_config=limits)
    else:
        config = sdk.StrategyConfig(sdk.HyperbandStrategyConfig(max_resource=9, min_resource=1))
    return tuner(strategy="Hyperband", strategy_config=config)


TUNERS = {
    "Bayesian": tuner,
    "Random with a seed": lambda: tuner(strategy="Random", random_seed=7, objective_type="Minimize"),
    "Grid": lambda: tuner(space=CHOICES, strategy="Grid", max_jobs=4),
    "Hyperband": hyperband,
    "early stopping": lambda: tuner(early_stopping_type="Auto", max_runtime_in_seconds=3600),
    "spot": lambda: tuner(job(spot=True)),
    "private": lambda: tuner(job(private=True), tags=[{"Key": "search", "Value": "wide"}]),
    "own image": lambda: tuner(job("123456789012.dkr.ecr.us-east-1.amazonaws.com/own:1")),
    "built in": lambda: tuner(
        job(XGBOOST), "validation:auc", {"eta": SPACE["learning_rate"]}, metric_definitions=None
    ),
}


def without_empty(tree):
    if not isinstance(tree, dict):
        return tree
    items = ((key, without_empty(value)) for key, value in tree.items())
    return {key: value for key, value in items if value not in ([], {}, "") and value is not False}


def as_trials_see_it(sent, request):
    definition = request["TrainingJobDefinition"]
    definition["StaticHyperParameters"].pop("sagemaker_job_name", None)
    for channel in definition["InputDataConfig"]:
        source = channel["DataSource"]["S3DataSource"]
        if channel["ChannelName"] == "sm_drivers":
            # Ours are those of train(), which has one helper more. No trial runs them.
            source["S3Uri"] = json.loads(sent.files_under(source["S3Uri"])["sourcecode.json"])["entry_script"]
    definition["InputDataConfig"] = {each["ChannelName"]: each for each in definition["InputDataConfig"]}
    return without_empty(sent.comparable(request))


def both(cloud, monkeypatch, pipeline, made):
    sent = requests_to("CreateHyperParameterTuningJob", monkeypatch)
    cloud.inject(faults.TuningFails("Only the request matters.", times=None))
    assert "Only the request matters" in run(pipeline).cause
    start(made)
    return [as_trials_see_it(sent, copy.deepcopy(each)) for each in sent]


@pytest.mark.parametrize("name", TUNERS)
def test_the_machine_sends_what_the_tuner_sends(cloud, monkeypatch, name):
    made = TUNERS[name]()
    before = repr(vars(made))
    pipeline = TrainingPipeline(made, inputs=INPUTS, pipeline_name="same", deploy=False)
    assert repr(vars(made)) == before
    ours, theirs = both(cloud, monkeypatch, pipeline, made)
    assert ours == theirs


def test_a_tuning_searches_as_the_same_tuner_does(cloud, monkeypatch):
    space = {"kind": ["a", "b c"], "width": [8, 16], "learning_rate": Range(1e-5, 0.5, log=True)}
    tuning = Tuning(
        space | {"depth": Range(2, 9)}, maximize="accuracy", trials=6, seed=7, early_stopping=True
    )
    pipeline = TrainingPipeline(job(metrics=METRICS), inputs=INPUTS, tuning=tuning, deploy=False)
    configs = [
        each["HyperParameterTuningJobConfig"]
        for each in both(cloud, monkeypatch, pipeline, tuner(random_seed=7, early_stopping_type="Auto"))
    ]
    for choices in (
        each for config in configs for each in config["ParameterRanges"]["CategoricalParameterRanges"]
    ):
        choices["Values"] = [each.strip('"') for each in choices["Values"]]  # Version 2 quotes numbers too.
    assert configs[0] == configs[1]


@pytest.mark.slow
def test_a_tuners_best_sound_trial_serves():
    space = {"learning_rate": ranges.CategoricalParameter([0.5, 0.1, 5])}
    made = tuner(space=space, strategy="Grid", max_jobs=None, max_parallel_jobs=3)
    result = run(RetrainingPipeline(made, inputs=INPUTS, pipeline_name="tuned"))
    assert sorted(each["outcome"] for each in result.trials) == ["Completed", "Completed", "ExplodingLoss"]
    assert (ask("tuned"), result.attempts[0]["hyperparameters"]["learning_rate"]) == (job_of(result), "0.1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"autotune": True}, "autotune"),
        ({"max_jobs": 751}, "751 trials, and AWS allows 750"),
        ({"strategy": "Grid", "max_jobs": None}, "Grid takes only lists of choices"),
        ({"objective": "acuracy"}, "'acuracy', which the job does not define"),
        ({"space": {"rate": ranges.ContinuousParameter(1, 0.1)}}, "low end must be below"),
        ({"space": {"rate": ranges.ContinuousParameter(0, 1, "Logarithmic")}}, "never reaches zero"),
    ],
)
def test_a_tuner_that_cannot_work_is_refused(options, message):
    with pytest.raises(InvalidTemplate, match=message):
        TrainingPipeline(tuner(**options), deploy=False)
