"""The rules of a `RetrainingPipeline` that was given none, and the rule behind its gate."""

from pipelines.rules.builtin.exploding_loss import ExplodingLoss
from pipelines.rules.builtin.loss_not_decreasing import LossNotDecreasing
from pipelines.rules.builtin.out_of_resources import OutOfMemory
from pipelines.rules.repairs.rate_search import SearchRate
from pipelines.rules.repairs.repair import Repair, Scale
from pipelines.rules.rule import Rule
from pipelines.rules.settings import Settings


class GateMissed(Rule):
    """A sound job's final metric missed the gate. The machine raises this, since no log shows it."""


def default_rules(settings: Settings) -> list[Rule]:
    """Search for a better rate, or halve the batch, if the job has one by a usual name.

    None of them moves to a dearer instance unasked.
    """
    batch = settings.batch_size_name()
    return [
        ExplodingLoss(_rate_search(settings)),
        LossNotDecreasing(_rate_search(settings)),
        OutOfMemory([Scale(batch, 0.5)] if batch else [], stop=True),
    ]


def gate_rule(settings: Settings) -> Rule:
    return GateMissed(_rate_search(settings), stop=True)


def _rate_search(settings: Settings) -> list[Repair]:
    rate = settings.learning_rate_name()
    if rate == "eta":
        # SageMaker's XGBoost refuses a larger one.
        return [SearchRate(rate, maximum=1)]
    return [SearchRate(rate)] if rate else []
