import pytest

from pipelines.asl.expressions import Expr
from pipelines.steps.train.log_end import last_losses


@pytest.mark.parametrize(
    ("log", "not_finite"),
    [
        (["epoch 1 loss=0.5", "epoch 2 loss=nan", "saved"], ["loss"]),
        (["Loss: NaN", "then loss is 0.4"], []),
        (["{'loss': 0.1}", "{'eval_loss': 'nan', 'epoch': 3}"], ["eval_loss"]),
        (["val loss inf, train loss 1e-3"], ["val loss"]),
        (["loss: 0.3#015loss: tensor(nan)"], ["loss"]),
        (["[9]#011train-logloss:-nan"], ["train-logloss"]),
        (["loss=0.2 best_loss=inf loss_scale=inf", "loss INFO done", "loss: information"], []),
        (["ready"], []),
        ([], []),
    ],
)
def test_the_last_value_of_each_loss_counts(value, log, not_finite):
    found = value(last_losses(Expr("$log")), log=log)
    assert [name for name, start in found.items() if start in ("nan", "inf")] == not_finite
