"""A search that cannot work is refused when it is built."""

import json

import pytest

from pipelines import InvalidTemplate, Range, RetrainingPipeline, TrainingJob, TrainingPipeline, Tuning
from pipelines.rules import Debugger
from pipelines.specs.names import RUN_DIGITS, Naming
from tests.support.runs import SKLEARN, TOY, toy_job

RATE = {"rate": Range(0.1, 1.0)}
USUAL = {"maximize": "accuracy", "trials": 20}
GPU = {"framework": "huggingface", "version": "4.49.0", "instance_type": "ml.g5.xlarge"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1.0, 0.1), "low must be below high"),
        ((3, 3), "low must be below high"),
        ((0, 1.0, True), "never reaches zero"),
        ((-1.0, 1.0, True), "never reaches zero"),
        ((0, float("inf")), "two finite numbers"),
        (("0", 1), "two finite numbers"),
    ],
)
def test_a_bad_range_is_refused(arguments, message):
    with pytest.raises(InvalidTemplate, match=message):
        Range(*arguments)


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({}, {}, "Name what to search"),
        ({"rate": []}, {}, "'rate' has 0 choices"),
        ({"rate": list(range(31))}, {}, "'rate' has 31 choices"),
        ({"rate": (0.1, 1.0)}, {}, "Give a Range or a list"),
        ({"rate": [1, 1]}, {}, "a choice twice"),
        ({1: [1, 2]}, {}, "name is 1"),
        ({"sagemaker_program": ["a.py", "b.py"]}, {}, "belongs to the image"),
        ({f"p{n}": [1, 2] for n in range(31)}, {}, "Give 1 to 30"),
        (RATE, {"strategy": "Grid"}, "Grid takes only lists of choices"),
        ({"rate": [1, 2]}, {"strategy": "Grid"}, "each of the 2 combinations once"),
        (dict.fromkeys("ab", range(28)), {"strategy": "Grid", "trials": None}, "784 trials"),
        (RATE, {"strategy": "bayes"}, "Bayesian"),
        (RATE, {"strategy": "Hyperband", "early_stopping": True}, "early stopping must be off"),
        (RATE, {"trials": 751}, "AWS allows 750"),
        (RATE, {"trials": 501, "strategy": "Random"}, "AWS allows 500"),
        (RATE, {"trials": None}, "needs a number of trials"),
        (RATE, {"trials": 0}, "trials is 0"),
        (RATE, {"parallel": 11}, "AWS allows 10"),
        (RATE, {"minimize": "loss"}, "either maximize or minimize"),
        (RATE, {"maximize": None}, "either maximize or minimize"),
        (RATE, {"maximize": ["accuracy"]}, "the name of one of the job's metrics"),
    ],
)
def test_a_bad_search_is_refused(space, options, message):
    with pytest.raises(InvalidTemplate, match=message):
        Tuning(space, **USUAL | options)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"maximize": "accuracy"}, "only be tuned on its own metrics: validation:accuracy"),
        ({"minimize": "validation:auc"}, "can only maximize validation:auc"),
    ],
)
def test_the_xgboost_image_takes_only_its_own_objectives(goal, message):
    with pytest.raises(InvalidTemplate, match=message):
        TrainingPipeline(
            toy_job(job={"framework": "xgboost", "version": "1.7-1"}), tuning=Tuning(RATE, trials=2, **goal)
        )


@pytest.mark.parametrize(("name", "own"), [("learning_rate", "eta"), ("n_estimators", "num_round")])
def test_the_xgboost_image_searches_only_its_own_hyperparameters(name, own):
    def tuned(name):
        tuning = Tuning({name: Range(1, 5)}, maximize="validation:auc", trials=2)
        return TrainingPipeline(toy_job(job={"framework": "xgboost", "version": "3.2-0"}), tuning=tuning)

    with pytest.raises(InvalidTemplate, match=f"cannot search '{name}'.* take it as --{own}"):
        tuned(name)
    assert tuned(own).job().traits.search


@pytest.mark.parametrize(
    ("static", "space", "options", "sent"),
    [
        ({"num_round": 50}, RATE, {}, 50),
        ({"num_train_epochs": 2.5}, RATE, {}, 3),
        ({"epochs": 3}, {"epochs": Range(2, 12)}, {}, 12),
        ({"num_round": 50}, RATE, {"max_resource": 7}, 7),
        ({"epochs": 3}, RATE, {}, None),  # SageMaker reads this one, and so follows a run's own value.
    ],
)
def test_hyperband_is_told_how_long_a_trial_is(static, space, options, sent):
    tuning = Tuning(space, strategy="Hyperband", **USUAL, **options)
    config = TrainingPipeline(toy_job(**static), tuning=tuning).job().traits.search.config
    assert config.get("StrategyConfig") == (sent and {"HyperbandStrategyConfig": {"MaxResource": sent}})


@pytest.mark.parametrize(
    ("static", "options", "message"),
    [
        ({}, {"strategy": "Hyperband"}, "Give Tuning a max_resource"),
        ({"num_round": 30_000}, {"strategy": "Hyperband"}, "from its MinResource to 20,000"),
        ({"epochs": 30_000}, {"strategy": "Hyperband"}, "from epochs, which so may be at most 20,000"),
        ({}, {"max_resource": 5}, "Only Hyperband takes a MaxResource"),
    ],
)
def test_hyperband_without_a_valid_length_is_refused(static, options, message):
    with pytest.raises(InvalidTemplate, match=message):
        TrainingPipeline(toy_job(**static), tuning=Tuning(RATE, **USUAL, **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tuning": Tuning(RATE, maximize="acuracy", trials=2)}, "does not define.*accuracy"),
        ({"tuning": RATE}, "a Tuning"),
        ({"fallback_instance_types": ["ml.c5.xlarge"]}, "one instance type"),
        ({"rules": [Debugger("ExplodingTensor")]}, "Debugger"),
    ],
)
def test_a_template_refuses_what_trials_cannot_have(options, message):
    with pytest.raises(InvalidTemplate, match=message):
        RetrainingPipeline(toy_job(), **{"tuning": Tuning(RATE, **USUAL)} | options)


def test_a_range_is_of_integers_only_if_both_ends_are():
    space = {"whole": Range(1, 5), "any": Range(1, 5.0)}
    ranges = Tuning(space, **USUAL).search(script_mode=True).config["ParameterRanges"]
    assert {kind: each["Name"] for kind, (each,) in ranges.items()} == {
        "IntegerParameterRanges": "whole",
        "ContinuousParameterRanges": "any",
    }


def test_long_names_that_start_alike_fit_32_characters_and_stay_apart():
    first, second = (Naming("a-long-name-of-" * 5 + end, False, False).tuning_prefix for end in "12")
    assert (len(first) + RUN_DIGITS <= 32, first == second, "--" in first) == (True, False, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (GPU | {"instance_type": "ml.m5.large"}, "trains on GPUs only"),
        (GPU | {"distribution": "mpi"}, 'Give "torchrun"'),
        (SKLEARN | {"distribution": "torchrun"}, "has no torchrun"),
        (SKLEARN | {"keep_alive": 3601}, "keep_alive is 3601"),
        (SKLEARN | {"keep_alive": 60, "spot": True}, "spot or keep_alive"),
    ],
)
def test_from_script_refuses_what_aws_lacks(options, message):
    with pytest.raises(InvalidTemplate, match=message):
        TrainingJob.from_script(TOY, **options)


def test_a_hugging_face_script_gets_the_estimators_image_and_launcher(cloud):
    from sagemaker.huggingface import HuggingFace

    ours = TrainingJob.from_script(TOY, distribution="torchrun", **GPU)
    theirs = HuggingFace(
        "py311",
        str(TOY),
        "4.49.0",
        pytorch_version="2.5.1",
        distribution={"torch_distributed": {"enabled": True}},
        role="arn:aws:iam::123456789012:role/trainer",
        instance_type=GPU["instance_type"],
        instance_count=1,
    )
    launcher = {
        name: json.dumps(value)
        for name, value in theirs._huggingface_distribution_configuration(theirs.distribution).items()
    }
    assert ours.image.uri("us-east-1") == theirs.training_image_uri()
    assert launcher["sagemaker_torch_distributed_enabled"] == "true"
    assert launcher.items() <= ours.hyperparameters.items()
    assert "huggingface-pytorch-inference" in ours.traits.serving_image("ml.m5.large").uri("us-east-1")
