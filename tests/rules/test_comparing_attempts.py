"""The search for a rate: where it starts, how attempts are compared, and when it ends."""

import math
import random
from dataclasses import replace

import pytest

from pipelines.functions.lib.last_good_run import model_in
from pipelines.rules import Attempt, ExplodingLoss, JobFacts, SearchRate, Settings, default_rules
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.repairs.comparison import best_of, curves_to_beat, next_trial
from pipelines.rules.repairs.history import Budget, LastGood
from pipelines.rules.repairs.results import score_of

SEARCH = SearchRate("lr")
NAN = [math.nan]


def falling(end, first=2.3, count=20):
    return [end + (first - end) / 2**n for n in range(count)]


def attempt(rate, log, *, leader=None, rules=None, **others):
    """What the rules make of a job. `log` has lines, or a loss for each epoch."""
    settings = Settings({name: str(value) for name, value in ({"lr": rate} | others).items()})
    lines = [x if isinstance(x, str) else f"epoch {n} loss={x:.4f}" for n, x in enumerate(log, 1)]
    rules, search = rules or default_rules(settings), {"leader": leader}
    evaluator = Evaluator(rules, hyperparameters=settings.hyperparameters, search=search)
    if finding := evaluator.read("algo-1", lines) or evaluator.check(JobFacts(status="Completed")):
        return Attempt(settings, finding.rule, evaluator.with_context(finding).evidence)
    return Attempt(settings, "Completed", evaluator.evidence())


def next_rate(*history):
    return SEARCH.apply(history[-1].settings, history).settings.number("lr")


def trial_after(*history, search_on="fault"):
    change = next_trial(SEARCH, history, Budget(10), search_on)
    return change and change.settings.number("lr")


def epochs(losses, held_out=None, accuracies=None):
    columns = {"loss": losses, "val_loss": held_out, "val_accuracy": accuracies}
    return [
        f"epoch {n + 1} " + " ".join(f"{name}={values[n]:.4f}" for name, values in columns.items() if values)
        for n in range(len(losses))
    ]


def slowly(end, first=2.3):
    return [first + (end - first) * n / 19 for n in range(20)]


def after_a_good_run(first, rate, **result):
    return replace(first, evidence={**first.evidence, "last_good": [rate, result]})


def scheduled(rates, losses):
    pairs = enumerate(zip(rates, losses, strict=True), 1)
    return [f"step {n} loss={loss:.4f} lr={rate:g}" for n, (rate, loss) in pairs]


@pytest.mark.parametrize(
    ("log", "hyperparameters", "expected"),
    [
        ([], {}, 0.01),
        ([], {"num_train_epochs": 3}, 0.0001),
        ([], {"warmup_steps": 100}, 0.001),
        ([], {"num_leaves": 31}, 0.1),
        (["{'loss': 9.1, 'learning_rate': 45.0, 'epoch': 0.3}"], {}, 0.0001),
        (scheduled([25, 50, 50], [3, 3, 3]), {}, 0.001),
    ],
)
def test_the_first_guess_suits_what_the_job_shows_of_itself(log, hyperparameters, expected):
    assert next_rate(attempt(50, log + NAN, **hyperparameters)) == expected


def test_a_rate_that_the_schedule_scales_is_guessed_on_its_own_scale():
    assert next_rate(attempt(100, scheduled([0.05, 0.1, 0.07, 0.06], [3, 3, 3, *NAN]))) == 1


def test_a_fault_during_the_warm_up_condemns_the_rate_that_was_reached():
    assert next_rate(attempt(0.01, scheduled([1e-4, 2e-4, 3e-4], [3, 3, *NAN]))) == 3e-5


@pytest.mark.parametrize("length", [{"epochs": 20}, {}])
def test_a_late_fault_in_a_run_that_learned_only_halves_the_rate(length):
    assert next_rate(attempt(0.01, falling(0.5, count=14) + NAN, **length)) == 0.005
    assert next_rate(attempt(0.01, falling(0.5, count=2) + NAN, **length)) == 0.001


def test_after_a_late_fault_a_sound_job_at_half_the_rate_ends_the_search():
    late = attempt(0.01, falling(0.8, count=14) + NAN, epochs=20)
    assert trial_after(late, attempt(0.005, falling(0.8), epochs=20)) is None
    assert trial_after(late, attempt(0.005, slowly(1.6), epochs=20)) is not None


def test_the_search_moves_to_any_winner_and_ends_with_half_steps():
    history, rate = [attempt(50, NAN)], 0.01
    while rate:
        history.append(attempt(rate, falling(0.7 + 0.3 * abs(math.log10(rate / 0.0007)))))
        rate = trial_after(*history)
    assert [each.settings.number("lr") for each in history] == [50, 0.01, 0.001, 0.0001, 0.0003, 0.003]
    assert best_of(history) is history[2]


def test_the_search_ends_once_the_loss_has_fallen_tenfold_and_is_low():
    assert trial_after(attempt(50, NAN), attempt(0.01, falling(0.05))) is None
    assert trial_after(attempt(50, NAN), attempt(0.01, falling(2.3, first=90))) is not None


def test_a_booster_that_learns_its_rows_by_heart_does_not_end_the_search():
    crawls = attempt(1e-5, epochs(slowly(5.69, 5.7), slowly(5.79, 5.8)), max_depth=6)
    overfits = attempt(0.6, epochs(falling(0.005, 2.7), falling(3.97, 4.03)), max_depth=6)
    assert trial_after(crawls, overfits) == 0.2
    assert trial_after(overfits) == 0.2
    assert trial_after(attempt(0.2, epochs(falling(0.3, 4.2), falling(3.5, 4.7)), max_depth=6)) is None


@pytest.mark.parametrize("scale", [1, 0.01, 1000])
@pytest.mark.parametrize("name", ["loss", "val_loss"])
def test_a_loss_that_fell_slowly_gets_a_higher_rate_whatever_its_scale(scale, name):
    def log(losses):
        return [f"epoch {n} {name}={scale * loss:.5f}" for n, loss in enumerate(losses, 1)]

    assert trial_after(attempt(0.001, log(slowly(1.5)))) == 0.01
    assert trial_after(attempt(0.001, log(falling(1.5)))) is None


def test_a_slow_fall_near_a_known_kinds_usual_rate_gets_a_half_step():
    assert trial_after(attempt(0.0003, slowly(1.5), warmup_steps=2)) == 0.001


def test_a_lower_loss_ends_a_search_that_a_suspicion_began_but_a_higher_score_widens_it():
    def history(before=None, after=None):
        first = attempt(0.001, epochs(slowly(1.5), accuracies=before))
        return first, attempt(0.01, epochs(falling(0.4), accuracies=after))

    assert trial_after(*history()) is None
    assert trial_after(*history(slowly(0.6, 0.1), slowly(0.85, 0.1))) == 0.1


@pytest.mark.parametrize(
    ("log", "is_stuck"),
    [
        (epochs(falling(2.3, 3.7), accuracies=[0.1, 0.11] * 10), True),
        (epochs(falling(3.1, 4.4), accuracies=[0.05, 0.1] + [0.156] * 18), True),
        (epochs(falling(0.08, 0.5), accuracies=[0.985] * 20), True),
        ([*falling(0.08, 0.5), "val_auc: 0.503"], True),
        ([*falling(0.08, 0.5), "val_f1: 0.0"], True),
        ([*falling(0.08, 0.5), "val_f1: 0.0 val_auc: 0.9"], False),
        (epochs(falling(2.3, 4.4), accuracies=slowly(0.3, 0.1)), False),
        (epochs(falling(0.08), accuracies=slowly(0.97, 0.5)[-8:] + [0.97] * 12), False),
        (epochs([2.1, 1.2, 0.7], accuracies=[0.45, 0.47, 0.46]), False),
        (epochs(falling(0.08), accuracies=[1] * 20), False),
        ([*falling(0.08), *["val_accuracy: 0.55"] * 5], False),
    ],
)
def test_a_score_that_is_stuck_at_chance_is_worth_a_trial(log, is_stuck):
    assert bool(trial_after(attempt(0.01, log))) == is_stuck


def test_the_search_is_not_dropped_while_every_model_is_at_chance():
    at_chance = epochs(falling(2.3, 3.7), accuracies=[0.1] * 20)
    assert trial_after(*(attempt(rate, at_chance) for rate in (0.1, 0.01, 1))) == 0.001


def test_a_job_that_looks_healthy_but_trails_the_last_good_model_gets_that_models_rate():
    first = attempt(0.02, falling(1.0))
    assert trial_after(after_a_good_run(first, 0.0025, loss=0.98)) is None
    assert trial_after(after_a_good_run(first, 0.02, loss=0.7)) is None
    behind = after_a_good_run(first, 0.0025, loss=0.7)
    assert trial_after(behind) == 0.0025
    assert trial_after(behind, attempt(0.0025, falling(0.71))) is None
    assert trial_after(behind, attempt(0.0025, falling(1.1))) is None, "the data has got harder"


def test_a_suspected_rate_that_does_as_well_as_in_the_last_good_run_is_not_tried_again():
    first = attempt(0.001, slowly(1.5))
    assert trial_after(after_a_good_run(first, 0.001, loss=1.5)) is None
    assert trial_after(after_a_good_run(first, 0.001, loss=1.0)) is not None
    assert trial_after(after_a_good_run(first, 0.001)) is not None


def test_a_flat_loss_far_below_the_usual_rate_is_too_low_although_batch_normalization_lifts_the_other():
    flat = attempt(1e-6, epochs([2.5, 2.49] * 5, [2.2] + [2.45, 2.46, 2.45] * 3), epochs=10)
    assert (flat.outcome, flat.evidence["rate"], next_rate(flat)) == ("LossNotDecreasing", "high", 0.01)


@pytest.mark.parametrize(("metric", "flat", "good"), [("merror", 0.8, 0.2), ("auc", 0.74, 0.9)])
def test_a_booster_that_logs_no_loss_is_searched_if_its_metric_never_moves(metric, flat, good):
    def trained(rate, values):
        log = [f"[{n}]\ttrain-{metric}:{x:.5f}\tvalidation-{metric}:{x:.5f}" for n, x in enumerate(values)]
        return attempt(rate, log, max_depth=3)

    history = [trained(1e-6, [flat] * 20), trained(0.1, falling(good, flat))]
    assert trial_after(history[0]) == 0.1
    assert best_of(history) is history[1]
    assert trial_after(*history) is not None
    assert trial_after(history[1]) is None


def test_a_small_loss_is_worth_a_trial_only_if_it_does_not_move_at_all():
    assert trial_after(attempt(1e-8, [0.04] * 20)) == 0.01
    assert trial_after(attempt(0.001, [0.04, 0.041, 0.039, 0.0405] * 5)) is None


def test_a_slow_fall_is_no_suspicion_in_a_model_that_already_overfits():
    assert trial_after(attempt(0.001, epochs(slowly(0.9), slowly(1.5)))) is None


def test_a_regression_that_is_thrown_far_up_and_comes_back_is_worth_a_trial():
    assert trial_after(attempt(10, epochs(falling(108, 1e7), falling(1000, 7e6)))) == 0.01


def test_a_loss_that_is_thrown_up_and_comes_back_to_chance_has_not_learned():
    history = [attempt(1e-8, [2.3] * 20), attempt(0.01, [2.3 + 3 / n for n in range(1, 21)])]
    assert (history[1].outcome, best_of(history), trial_after(*history)) == ("Completed", None, 0.001)


def test_rates_that_all_end_on_one_plateau_send_the_search_below_them():
    ends = {0.1: 1.10, 0.01: 1.12, 1: 1.3}
    assert (
        trial_after(*(attempt(rate, falling(end)) for rate, end in ends.items()), search_on="doubt") == 0.001
    )


@pytest.mark.parametrize("name", ["val_accuracy", "val_r2", "val_accuracy: 0.985 val_auc"])
def test_a_score_counts_for_more_than_a_loss(name):
    scored = [
        attempt(rate, [*falling(end), f"{name}: {score}"])
        for rate, end, score in [(0.1, 0.2, 0.8), (0.01, 0.4, 0.9)]
    ]
    assert best_of(scored) is scored[1]


@pytest.mark.parametrize(
    ("metrics", "gate", "expected"),
    [
        ({"accuracy": 1, "val_auc": 0.7}, None, ("val_auc", 0.7)),
        ({"train_acc": 1, "layer2": 3, "accumulated": 4, "f1_loss": 5}, None, None),
        ({"rmse": 3}, {"maximum": 1}, ("rmse", -3)),
        ({"rmse": 3}, {"minimum": 0, "beat_live": "lower"}, ("rmse", -3)),
        ({"rmse": 3}, {"minimum": 1, "maximum": 2}, ("rmse", -1)),
    ],
)
def test_the_gated_metric_or_a_validation_score_ranks_the_models(metrics, gate, expected):
    assert score_of(metrics, [gate | {"metric": "rmse"}] if gate else []) == expected


@pytest.mark.parametrize(
    ("losses", "outcome"),
    [
        (falling(1.5), "FellBehind"),
        (falling(0.4), "Completed"),
        (falling(0.515), "Completed"),
        ([2.3 * 0.88**n for n in range(20)], "Completed"),
    ],
    ids=["levels off higher", "is ahead", "trails by a hair", "is behind but fast"],
)
def test_a_trial_is_stopped_only_if_it_cannot_catch_up(losses, outcome):
    best = attempt(0.01, falling(0.5))
    leader = curves_to_beat("lr", Settings({"lr": "0.1"}), [best])
    assert attempt(0.1, losses, leader=leader).outcome == outcome


def test_a_trial_with_another_batch_size_is_not_held_against_the_best_curve():
    best = attempt(0.01, falling(0.5), batch_size=64)
    assert curves_to_beat("lr", Settings({"lr": "0.1", "batch_size": "32"}), [best]) is None


def noisy(seed):
    chance = random.Random(seed)
    return [2.3 * chance.uniform(0.7, 1.3) for _ in range(25)]


@pytest.mark.parametrize(
    ("rate", "losses", "others"),
    [
        (1e-8, [0.693] * 3, {}),
        (1e-6, noisy(0), {}),
        (0.1, falling(0.69, first=5), {"num_train_epochs": 3}),
        (0.01, falling(0.2, count=10) + [1.5] * 10, {}),
    ],
    ids=["few and flat", "flat and noisy", "far too high for a fine-tune", "gave back half of its fall"],
)
def test_a_suspicion_costs_a_trial_but_not_the_model(rate, losses, others):
    first = attempt(rate, losses, **others)
    assert "suspicion" in first.evidence
    history = [first, attempt(trial_after(first), NAN, **others)]
    assert best_of(history) is first


@pytest.mark.parametrize(("first", "goes_on"), [(noisy(0), False), ([2.3] * 3, True)])
def test_a_suspicion_is_dropped_after_two_trials_unless_the_job_clearly_did_not_learn(first, goes_on):
    history = [attempt(1e-6, first), attempt(0.01, [2.9] * 3), attempt(0.001, [2.8] * 3)]
    assert bool(trial_after(*history)) == goes_on


@pytest.mark.parametrize(("accuracy", "expected"), [(0.4, 0.01), (0.97, None)])
def test_a_large_moving_loss_at_a_high_rate_is_worth_a_trial_unless_the_model_is_accurate(accuracy, expected):
    assert trial_after(attempt(3, [*(40 / n for n in range(1, 9)), f"val_acc: {accuracy}"])) == expected


def test_a_job_without_the_rule_for_flat_losses_is_not_suspected_of_one():
    assert trial_after(attempt(1e-5, [0.3] * 3, rules=[ExplodingLoss(SEARCH)])) is None


def test_only_doubt_searches_after_a_sound_job_that_looks_unfinished():
    unfinished, finished = attempt(0.01, falling(1.5)), attempt(0.01, falling(0.05))
    assert trial_after(unfinished) is None
    assert trial_after(unfinished, search_on="doubt") == 0.001
    assert trial_after(finished, search_on="doubt") is None


def test_the_last_good_rate_is_that_of_a_model_that_was_kept_and_in_no_doubt():
    attempts = [{"job_name": f"job-{n}", "hyperparameters": {"lr": f"0.{n}"}} for n in (1, 2)]
    result = {"attempts": attempts, "endpoint_name": "churn", "deployed": True}
    assert model_in(result, "lr") == LastGood(0.2, {})
    assert model_in(result | {"kept": {"job_name": "job-1"}}, "lr").rate == 0.1
    assert model_in(result | {"deployed": False}, "lr") is None
    assert model_in(result | {"attempts": [attempts[0] | {"detail": "unchecked"}]}, "lr") is None
    assert model_in(result | {"attempts": []}, "lr") is None


@pytest.mark.parametrize(
    ("other", "counts"), [("FellBehind", True), ("Failed", False), ("NoCapacity", False)]
)
def test_a_model_in_doubt_is_a_good_one_once_it_has_beaten_another_rate(other, counts):
    first = {"job_name": "a", "hyperparameters": {"lr": "0.1"}, "outcome": "Completed", "detail": "in doubt"}
    trial = {"job_name": "b", "hyperparameters": {"lr": "1"}, "outcome": other}
    result = {"endpoint_name": None, "kept": {"job_name": "a"}}
    found = model_in(result | {"attempts": [first | {"measures": {"loss": 2}}, trial]}, "lr")
    assert found == (LastGood(0.1, {"loss": 2}) if counts else None)
    assert model_in(result | {"attempts": [first, trial]}, "lr") is None, "it had not learned"
