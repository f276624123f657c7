import json

import pytest

from pipelines.errors import InvalidTemplate
from pipelines.rules import ExplodingLoss, LargerInstance, LargerVolume, Rule, Scale, Set, default_rules
from pipelines.rules.repairs.history import Attempt, Budget
from pipelines.rules.repairs.planner import Exhausted, plan_repair
from pipelines.rules.settings import Settings


def plan(rule, *tried, budget=None):
    history = [Attempt(settings, rule.name, billable_seconds=60) for settings in tried]
    return plan_repair(rule, history, budget or Budget(5))


def ladder(repair, start):
    settings, values = Settings({repair.name: start}), []
    while len(values) < 4 and (change := repair.apply(settings)):
        settings = change.settings
        values.append(settings.hyperparameters[repair.name])
    return values


@pytest.mark.parametrize(
    ("repair", "start", "expected"),
    [
        (Scale("learning_rate", 0.1), "50", ["5", "0.5", "0.05", "0.005"]),
        (Scale("lr", 0.1, limit=0.005), "0.1", ["0.01", "0.005"]),
        (Scale("lr", 0.1, limit=0.01), "0.001", []),
        (Scale("lr", 0.5, limit=0.05), '"0.1"', ['"0.05"']),
        (Scale("step", 0.1, limit=0.05), "5", ["0.5", "0.05"]),
        (Scale("batch_size", 0.5), "7", ["3", "1"]),
        (Scale("layers", 1.1, limit=4), "2", ["3", "4"]),
        (Scale("floor", 2, limit=-3), "-1.0", ["-2.0", "-3.0"]),
        (Scale("lr", 0.1), "0", []),
        (Scale("lr", 1e300), "1e300", []),
        (Scale("lr", 0.1), '"auto"', []),
        (Set("batch_norm", 1), "0", ["1"]),
        (Set("batch_norm", 1), "1.0", []),
        (Set("optimizer", "adam"), '"sgd"', ['"adam"']),
        (Set("optimizer", "adam"), "adam", []),
    ],
)
def test_a_repair_applies_until_it_has_nothing_more_to_offer(repair, start, expected):
    assert ladder(repair, start) == expected


def test_built_in_algorithms_get_plain_text():
    change = Set("booster", "dart").apply(Settings({"booster": "gbtree"}, script_mode=False))
    assert change.settings.hyperparameters == {"booster": "dart"}


def test_the_first_repair_that_applies_wins_and_changes_add_up():
    rule = ExplodingLoss(repair=[Scale("lr", 0.1, limit=1), Set("norm", True)])
    rule = Rule.from_dict(json.loads(json.dumps(rule.to_dict())))
    first = plan(rule, Settings({"lr": "10", "norm": "false"}))
    second = plan(rule, first.settings)
    assert (first.description, second.description) == ("lr 10 -> 1", "norm false -> true")
    assert second.settings.hyperparameters == {"lr": "1", "norm": "true"}
    assert isinstance(plan(rule, second.settings), Exhausted)


def test_the_last_attempt_says_what_would_have_come_next():
    result = plan(
        ExplodingLoss(Scale("lr", 0.1)), Settings({"lr": "100"}), Settings({"lr": "10"}), budget=Budget(2)
    )
    assert result == Exhausted("max_attempts is 2. The next repair would be lr 10 -> 1.")


def test_billable_time_adds_up_over_attempts():
    rule, tried = ExplodingLoss(Scale("lr", 0.1)), [Settings({"lr": "100"}), Settings({"lr": "10"})]
    assert plan(rule, *tried, budget=Budget(5, 121)).description == "lr 10 -> 1"
    assert "120 are spent" in plan(rule, *tried, budget=Budget(5, 120)).reason


def test_a_repair_that_leads_back_gives_way_to_the_next():
    rule = ExplodingLoss([Scale("lr", 10), Scale("lr", 3)])
    assert plan(rule, Settings({"lr": '"1e-1"'}), Settings({"lr": "0.01"})).description == "lr 0.01 -> 0.03"


@pytest.mark.parametrize(
    ("repair", "now", "resource", "larger"),
    [
        (LargerInstance(), "ml.m5.large", "memory", "ml.m5.xlarge"),
        (LargerInstance(), "ml.g4dn.xlarge", "memory", "ml.g4dn.2xlarge"),
        (LargerInstance(), "ml.g4dn.xlarge", "gpu_memory", "ml.g5.xlarge"),
        (LargerInstance(), "ml.g5.8xlarge", "memory", "ml.g5.16xlarge"),
        (LargerInstance(), "ml.m5.24xlarge", "memory", None),
        (LargerInstance(["ml.r5.large", "ml.r5.xlarge"]), "ml.m5.large", "memory", "ml.r5.large"),
        (LargerInstance(["ml.r5.large", "ml.r5.xlarge"]), "ml.r5.large", "memory", "ml.r5.xlarge"),
        (LargerInstance(["ml.r5.large", "ml.r5.xlarge"]), "ml.r5.xlarge", "memory", None),
    ],
)
def test_a_larger_instance_has_more_of_what_ran_out(repair, now, resource, larger):
    settings = Settings({}, instance_type=now)
    change = repair.apply(settings, [Attempt(settings, "OutOfMemory", {"resource": resource})])
    assert (change and change.settings.instance_type) == larger


@pytest.mark.parametrize(
    ("instance", "size", "larger"),
    [
        ("ml.m5.large", 30, 60),
        ("ml.m5.large", 60, 100),
        ("ml.m5.large", 100, None),
        ("ml.g5.xlarge", 30, None),
    ],
)
def test_a_volume_grows_to_its_limit_unless_the_disk_is_the_instances_own(instance, size, larger):
    change = LargerVolume(limit=100).apply(Settings({}, instance_type=instance, volume_size=size))
    assert (change and change.settings.volume_size) == larger


def test_a_missing_hyperparameter_is_refused_with_the_likely_one():
    with pytest.raises(InvalidTemplate) as refusal:
        Scale("learning_rate", 0.1).check(Settings({"lr": "1", "epochs": "3", "sagemaker_program": "x"}))
    assert str(refusal.value) == (
        'Scale("learning_rate"): the job has no such hyperparameter. It has: epochs, lr. Did you mean "lr"?'
    )


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: Scale("lr", 1), "factor is 1"),
        (lambda: Scale("lr", -2), "factor is -2"),
        (lambda: Scale("lr", "0.1"), "factor is '0.1'"),
        (lambda: Scale("lr", 0.1, limit=float("nan")), "limit is nan"),
        (lambda: Scale("lr", 0.1).check(Settings({"lr": '"auto"'})), "not a number"),
        (lambda: LargerInstance("m5.large"), "not an instance type"),
        (lambda: LargerInstance().check(Settings({}, instance_type="ml.m5.24xlarge")), "nothing like it"),
        (lambda: LargerVolume(0.5), "factor is 0.5"),
        (lambda: Set("lr", object()), "Give a finite number"),
        (lambda: ExplodingLoss(repair=["lr"]), "'lr' is not a repair"),
    ],
)
def test_a_repair_that_cannot_work_is_refused(build, complaint):
    with pytest.raises(InvalidTemplate, match=complaint):
        build()


@pytest.mark.parametrize("name", ["learning_rate", "learning-rate", "LR", "eta"])
def test_the_default_rule_finds_the_rate_by_its_usual_names(name):
    rules = default_rules(Settings({name: "1", "dropout_rate": "0.5"}))
    assert [[repair.name for repair in rule.repairs] for rule in rules] == [[name], [name], []]


@pytest.mark.parametrize(
    "name", ["batch_size", "batch-size", "per_device_train_batch_size", "mini_batch_size"]
)
def test_out_of_memory_halves_the_training_batch_by_default(name):
    settings = Settings({name: "64", "eval_batch_size": "8"})
    assert plan(default_rules(settings)[2], settings).description == f"{name} 64 -> 32"


def after_running_out(times, **hyperparameters):
    settings = Settings({name: json.dumps(value) for name, value in hyperparameters.items()})
    for _ in range(times):
        settings = (change := plan(default_rules(settings)[-1], settings)).settings
    return [json.loads(value) for value in settings.hyperparameters.values()], change.description


def test_a_halved_batch_is_made_up_for_by_accumulation():
    job = {"per_device_train_batch_size": 16, "gradient_accumulation_steps": 4, "max_steps": 1000}
    assert after_running_out(2, **job) == (
        [4, 16, 1000],
        "per_device_train_batch_size 8 -> 4, gradient_accumulation_steps 8 -> 16",
    )
    assert after_running_out(1, batch_size=5, accumulate_grad_batches="1")[0] == [2, "3"]


def test_with_no_accumulation_a_job_that_counts_steps_takes_more():
    assert after_running_out(1, batch_size=32, max_steps=1000, warmup_steps=50)[0] == [16, 2000, 100]
    assert after_running_out(1, batch_size=32, max_steps=-1, epochs=3, max_iter=200)[0] == [16, -1, 3, 200]
