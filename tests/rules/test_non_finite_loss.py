import pytest

from pipelines.rules import ExplodingLoss, JobFacts
from pipelines.rules.builtin.non_finite_loss import NonFiniteLoss, with_finite_loss
from pipelines.rules.evaluation.evaluator import Evaluator


@pytest.mark.parametrize(
    ("log", "fires"),
    [
        (["loss=0.5", "loss=nan"], True),
        (["loss=nan", "loss=0.5"], False),
        (["loss=1", "loss=1e9"], False),
        (["loss=0.5 val_loss=inf"], True),
        (["box_loss=1 cls_loss=nan dfl_loss=2"], True),
        (["{'loss': 1.2, 'grad_norm': 3}", "{'loss': 0.0, 'grad_norm': nan}"], True),
        (["{'loss': 1.2, 'grad_norm': inf}"], False),
    ],
)
def test_only_how_a_loss_ends_counts(log, fires):
    evaluator = Evaluator([NonFiniteLoss()])
    assert evaluator.read("log", log) is None
    assert bool(evaluator.check(JobFacts(status="Completed"))) is fires


def test_it_is_added_unless_exploding_loss_follows_the_usual_loss():
    given = [[], [ExplodingLoss()], [ExplodingLoss(metric="reward")]]
    assert [isinstance(with_finite_loss(each)[-1], NonFiniteLoss) for each in given] == [True, False, True]
