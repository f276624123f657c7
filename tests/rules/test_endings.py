"""How a job ends: on a message about a NaN, on a loss that is not finite, or back at chance. The logs are made up."""

# ruff: noqa: E501

import math
import random

import pytest

from pipelines.rules import ExplodingLoss, JobFacts, replay
from pipelines.rules.evaluation.evaluator import Evaluator

LEARNING = [f"epoch {n} loss: {2 / n:.3f}" for n in range(1, 6)]
TOOLKIT = [
    "2025-01-02 10:11:12,345 sagemaker-training-toolkit ERROR    Reporting training FAILURE",
    "2025-01-02 10:11:12,345 sagemaker-training-toolkit ERROR    ExecuteUserScriptError:",
    "2025-01-02 10:11:12,345 sagemaker-training-toolkit ERROR    Encountered exit_code 1",
]


def watched(lines):
    evaluator = Evaluator([ExplodingLoss()])
    return evaluator, evaluator.read("algo-1", lines)


def verdict(lines, status="Completed", **facts):
    evaluator, finding = watched(lines)
    return finding or evaluator.check(JobFacts(status=status, **facts))


DIES_OF_NAN = [
    "RuntimeError: Encountered NaN.",
    "InvalidArgumentError: LossTensor is inf or nan. : Tensor had NaN values",
    "tensorflow.python.framework.errors_impl.InvalidArgumentError: Nan in summary histogram for: conv1/weights",
    "tensorflow.python.training.basic_session_run_hooks.NanLossDuringTrainingError: NaN loss during training.",
    "FloatingPointError: invalid value (nan) encountered in jit(dot_general)",
    "FloatingPointError: overflow encountered in matmul",
    "ValueError: array must not contain infs or NaNs",
    "ValueError: Input contains NaN.",
    "ValueError: Input y_pred contains infinity or a value too large for dtype('float32').",
    "ValueError: Detected nan and/or inf values in `fc1.weight`. Check your forward pass for numerically unstable operations.",
    "ValueError: Expected parameter loc (Tensor of shape (64, 2)) of distribution Normal to satisfy the constraint Real(), but found invalid values:\ntensor([[nan, nan],",
    "ValueError: matrix contains invalid numeric entries",
    "ValueError: cannot convert float NaN to integer",
    "ValueError: weights are not a number any more",
    "RuntimeError: all elements of input should be between 0 and 1",
    "Loss.cu:94: operator(): block: [0,0,0], thread: [1,0,0] Assertion `input_val >= zero && input_val <= one` failed.\nRuntimeError: CUDA error: device-side assert triggered",
    "RuntimeError: The total norm of order 2.0 for gradients from `parameters` is non-finite, so it cannot be clipped.",
    "RuntimeError: (PreconditionNotMet) There are NAN or INF (num_nan=3, num_inf=0) in [device=gpu:0, op=matmul]",
    "_catboost.CatBoostError: Training has stopped (degenerate solution on iteration 12, NaN in leaf values)",
    "xgboost.core.XGBoostError: [10:11:12] Check failed: !std::isnan(loss_chg)",
    "[rank1]: AssertionError: Model diverged with loss = NaN",
    "my.errors.DivergenceError: the model has diverged",
    "Traceback (most recent call last):\n    assert not torch.isnan(loss)\nAssertionError",
    "Traceback (most recent call last):\n    assert torch.isfinite(loss).all()\nAssertionError",
    "Traceback (most recent call last):\n    assert all(np.isfinite(weights))\nAssertionError",
    "NaN in weights\nRuntimeError: training aborted",
    "CRITICAL - parameters became infinite",
    "FATAL: got NaNs at step 600",
    "the loss exploded, giving up",
    "Gradients contain inf",
    "ValueError: Loss contains NaN for the current batch of data",
    "terminate called after throwing an instance of 'fasttext::DenseMatrix::EncounteredNaNError'",
    "RuntimeError: NaN in logits\ntorch.distributed.elastic.multiprocessing.errors.ChildFailedError:",
    "RuntimeError: NaN in logits\nsubprocess.CalledProcessError: Command 'python train.py' returned non-zero exit status 1.",
]


@pytest.mark.parametrize("words", DIES_OF_NAN)
def test_a_job_that_dies_of_a_nan_in_whatever_words_has_diverged(words):
    assert verdict([*LEARNING, *words.split("\n"), *TOOLKIT], "Failed").rule == "ExplodingLoss"
    assert verdict([*LEARNING, *words.split("\n")], "InProgress") is None or "= NaN" in words


@pytest.mark.parametrize(
    "words",
    [
        "ValueError: Input X contains NaN.\nMLPClassifier does not accept missing values encoded as NaN natively.",
        "ValueError: Input y contains NaN.",
        "ValueError: Input sample_weight contains NaN.",
        "ValueError: column 'age' has NaN values. The model needs numbers",
        "pandas.errors.IntCastingNaNError: Cannot convert non-finite values (NA or inf) to integer",
        "xgboost.core.XGBoostError: Check failed: valid: Label contains NaN, infinity or a value too large.",
        "xgboost.core.XGBoostError: Input data contains `inf` or a value too large, while `missing` is not set to `inf`",
        "    x = np.nan_to_num(weights)\nTypeError: unsupported operand",
        "    if torch.isnan(loss):\nRuntimeError: Boolean value of Tensor with more than one value is ambiguous",
        "    best_loss = float('inf')\nRuntimeError: no such device",
        "    best_loss = np.inf\nRuntimeError: no such device",
        "WARNING: NaN gradient, skipping step\nRuntimeError: DataLoader worker exited unexpectedly",
        "Found inf in gradients\nRuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "Gradient overflow.  Skipping step, loss scaler 0 reducing loss scale to 32768.0\nKilled",
        "No NaN in the weights\nRuntimeError: cannot open file",
        "RuntimeWarning: overflow encountered in exp\nKeyError: 'label'",
        "RecursionError: infinite recursion in model",
        "OverflowError: Python int too large to convert to C long",
        "RuntimeError: financial_model.pt not found, see INFO above",
        "RuntimeError: size mismatch in kl_divergence loss",
    ],
)
def test_a_job_that_dies_of_something_else_has_not(words):
    assert verdict([*LEARNING, *words.split("\n"), *TOOLKIT], "Failed") is None


def test_before_the_first_loss_only_a_message_about_the_model_counts():
    assert verdict(["ValueError: Input contains NaN."], "Failed") is None
    assert verdict(["ValueError: weights contain NaN"], "Failed")


def test_the_failure_reason_counts_where_the_log_is_missing():
    reason = 'AlgorithmError: ExecuteUserScriptError:\nExitCode 1\nErrorMessage "{}"\nCommand "python train.py --stop_on_nan_loss 1"'
    assert verdict([], "Failed", failure_reason=reason.format("ValueError: NaN in the weights"))
    assert verdict([], "Failed", failure_reason=reason.format("KeyError: 'x'")) is None


@pytest.mark.parametrize(
    "words",
    [
        "NaN detected in weights; stopping early",
        "Stopping: loss is not finite",
        "WARNING: model parameters contain NaNs",
        "Training diverged.",
        "Training failed: RuntimeError: Encountered NaN.",
        "\n".join(f"step {n}: NaN loss, skipping batch" for n in range(12)),
    ],
)
def test_a_job_that_ends_on_such_words_and_exits_with_0_has_diverged(words):
    assert verdict([*LEARNING, *words.split("\n"), "Saved the model"])


@pytest.mark.parametrize(
    "words",
    [
        "No NaN in the weights, stopping as planned",
        "Training will stop if the loss is NaN",
        "NaN losses: 0",
        "weights have nan: False",
        "terminate_on_nan=True",
        "Checking for NaN in the model",
        "NaN loss, skipping batch",
        "NaN gradient, skipping step",
        "Gradients contain inf",
        "Early stopping: best loss was inf at the start",
        "Early stopping. precision: nan for class 3",
        "Early stopping, the model's auc: nan",
        "Replaced 12 NaN values in column age",
        "UserWarning: One or more of the test scores are non-finite: [nan 0.9]",
        "RuntimeWarning: overflow encountered in exp",
        "Stopping early: KL divergence loss reached its target",
        "The model has not diverged",
        "Model saved; NaN check passed",
        "weights NaN-free, stopping",
        "The model handles NaN natively",
        "Training finished with 2 NaN loss batches out of 5000",
        "GradScaler found inf gradients 3 times; training stopped normally",
        "  return np.where(np.isnan(loss), 0, loss)",
        "Model saved after removing NaN rows",
        "exported the model for inf1 instances, exiting",
    ],
)
def test_a_healthy_job_may_speak_of_nan(words):
    assert verdict([*LEARNING, words]) is None
    assert verdict([words, *LEARNING]) is None


def epochs(training, validation=()):
    held_out = dict(zip(range(len(training), 0, -1), reversed(validation), strict=False))
    return [
        f"epoch {n} loss: {loss:.4f}" + (f" val_loss: {held_out[n]:.4f}" if n in held_out else "")
        for n, loss in enumerate(training, 1)
    ]


def test_a_validation_loss_counts_if_it_ends_not_finite():
    training = [2, 1, 0.5, 0.3]
    assert "last validation loss" in verdict(epochs(training, [2, 1, 0.6, math.inf])).detail
    assert "validation set has rows" in verdict(epochs(training, [math.nan] * 4)).detail
    assert verdict(epochs(training, [2, math.nan, 0.6, 0.5])) is None


def test_an_error_rate_does_not_hide_a_validation_loss_that_is_not_finite():
    line = "[LightGBM] [Info] Iteration:{}, {} : {}"
    rounds = [(1, "training l2", 0.5), (1, "valid_1 binary_logloss", "nan"), (1, "valid_1 binary_error", 0.5)]
    assert verdict([line.format(*each) for each in rounds])


def batches(means, each, noise):
    rng = random.Random(0)
    losses = [
        mean * math.exp(rng.gauss(0, 0.02 if mean > 2.2 else noise)) for mean in means for _ in range(each)
    ]
    return [f"step {n} loss: {loss:.4f}" for n, loss in enumerate(losses)]


FALLING = [2.1 * 0.85**n + 0.1 for n in range(20)]


@pytest.mark.parametrize(
    "log",
    [
        pytest.param(epochs([2.3, 0.5, 2.3, 2.3]), id="four epochs"),
        pytest.param(epochs([0.55, 0.4, 0.35, 0.3, 0.694, 0.693, 0.693]), id="two classes"),
        pytest.param(epochs([1.3, 0.9, 0.8, 0.7, 6.1, 2.4, 2.31, 2.3]), id="after a spike"),
        pytest.param(epochs([*FALLING * 1, *[0.15] * 20, 2.3, 2.3]), id="two of many epochs"),
        pytest.param(epochs([2, 1, 0.5, 0.3, 2.2], [1.5, 0.9, 0.6, 0.5, 2.3]), id="one epoch, validated"),
        pytest.param(epochs([2, 1, 0.5, 0.3, 0.4], [1.5, 0.9, 0.6, 0.5, 2.3]), id="in the last batches"),
        pytest.param(epochs([*FALLING, 2.3, 2.3, 2.3], [0.3, 2.3, 2.3, 2.3]), id="seldom validated"),
        pytest.param([*epochs(FALLING, [0.3]), *epochs([2.3] * 4)], id="after the last validation"),
        pytest.param(
            [*batches(FALLING, 100, 0.3), *batches([2.3], 20, 0)], id="the last hundredth of the batches"
        ),
        pytest.param(
            [f"[{n}]\tvalid-mlogloss:{x}" for n, x in enumerate([2, 1, 0.6, 0.5, 2.3, 2.3])], id="a booster"
        ),
    ],
)
def test_a_loss_that_learned_and_ends_back_at_chance_has_collapsed(log):
    finding = verdict(log)
    assert "went back to" in finding.detail
    assert not finding.evidence.get("is_suspicion")


@pytest.mark.parametrize(
    "log",
    [
        pytest.param(epochs([0.6, 0.3, 0.1, 0.03, 0.01], [0.4, 0.28, 0.35, 0.55, 0.75]), id="overfitting"),
        pytest.param(
            [f"[{n}]\tvalid-logloss:{x}" for n, x in enumerate([0.6, 0.4, 0.3, 0.4, 0.5, 0.6, 0.7])],
            id="an overfitted booster",
        ),
        pytest.param(epochs([2, 1, 0.5, 2.3, 2.3, 0.9, 0.4]), id="it recovers"),
        pytest.param(
            epochs([2, 1, 0.5, 0.3, 2.3, 2.3], [1.5, 0.9, 0.6, 0.5, 0.5, 0.45]), id="validation is fine"
        ),
        pytest.param(epochs([1, 0.5, 0.3, 2.3, 1.9, 1.6, 1.4]), id="a second stage"),
        pytest.param(epochs([2, 1, 0.5, 0.3] * 5), id="five folds"),
        pytest.param(batches([0.3] * 20, 50, 0.8), id="noisy batches of a fine-tune"),
        pytest.param([*batches(FALLING, 100, 0.3), *batches([2.3], 2, 0)], id="two bad batches"),
    ],
)
def test_a_loss_that_only_looks_so_is_let_be(log):
    assert verdict(log) is None


SUMMARY = "{{'train_runtime': '9.1', 'train_samples_per_second': '88', 'train_loss': '{}', 'epoch': '3'}}"


def test_trainers_summary_is_the_final_loss_of_a_log_that_has_no_other():
    evaluator, _ = watched([SUMMARY.format(79.26), "***** train metrics *****", "  train_loss    =    79.26"])
    assert (evaluator.evidence()["result"], evaluator.last_loss) == ({"loss": 79.26}, 79.26)
    assert "logging_steps" in evaluator.why_unchecked
    assert replay([SUMMARY.format(79.26)]).metrics["loss"] == [79.26]

    evaluator, _ = watched(["{'eval_loss': '0.9'}", "{'eval_loss': '0.8'}", SUMMARY.format(1.034)])
    assert evaluator.evidence()["result"] == {"loss": 1.034, "validation_loss": 0.8}
    evaluator, _ = watched(["{'loss': '0.5'}", SUMMARY.format(1.034)])
    assert evaluator.evidence()["result"] == {"loss": 0.5}


@pytest.mark.parametrize("value", ["nan", "inf", "0"])
def test_trainers_summary_shows_a_job_that_diverged(value):
    assert verdict([SUMMARY.format(value)]).rule == "ExplodingLoss"


@pytest.mark.parametrize(
    ("line", "scores"),
    [
        ("{'eval_f1': '0.7', 'eval_accuracy': '0.75'}", {"validation_f1": 0.7, "validation_accuracy": 0.75}),
        (
            "loss: 0.4 - accuracy: 0.99 - val_loss: 0.5 - val_acc: 0.8",
            {"accuracy": 0.99, "validation_accuracy": 0.8},
        ),
        ("[9]\tvalidation_0-auc:0.99\tvalidation_1-auc:0.8", {"validation_auc": 0.8}),
        ("[9]\ttraining's auc: 0.99\tvalid_1's auc: 0.8", {"training_auc": 0.99, "validation_auc": 0.8}),
        ("Test set: Average loss: 0.1, Accuracy: 9750/10000 (98%)", {"validation_accuracy": 0.975}),
        ("Test Error:\n Accuracy: 44.1%, Avg loss: 0.5", {"validation_accuracy": 0.441}),
        ("Accuracy on the test set: 97.5", {"validation_accuracy": 0.975}),
        ("Validation ROC AUC = 0.8, pr_auc=0.4", {"validation_auc": 0.8, "validation_aucpr": 0.4}),
        ("2025-01-02 10:11:12,345 INFO the finished model has an F1 score of 0.8", {"f1": 0.8}),
        ("    accuracy                           0.95       100", {"accuracy": 0.95}),
        ("val_r2=-0.3", {"validation_r2": -0.3}),
        ("val_auc=0.8\nval_auc=nan", {"validation_auc": None}),
        ("best_val_accuracy=0.9 target_accuracy=0.99 precision: 16", None),
        ("Map: 100%|##########| 800/800", None),
        ("SM_HP_ACCURACY=0.9", None),
    ],
)
def test_the_last_scores_are_read_as_fractions(line, scores):
    assert watched(line.split("\n"))[0].evidence().get("scores") == scores
