import json

import pytest

from pipelines.asl.expressions import Expr
from pipelines.functions.lib.run_history import with_all_hyperparameters
from pipelines.steps.train.attempt import FINAL_METRICS, FULL_RECORDS, SHORT_RECORD, archived


@pytest.mark.parametrize(
    ("listed", "shown"), [(0.9700000286, 0.97), (-1234.56787, -1234.568), (0, 0), (3e38, 3e38)]
)
def test_a_final_metric_loses_the_noise_of_single_precision(value, listed, shown):
    reply = {"FinalMetricDataList": [{"MetricName": "m", "Value": listed}]}
    assert value(FINAL_METRICS, states={"result": reply}) == {"m": shown}


def test_a_shortened_record_is_bounded_whatever_it_held_and_its_hyperparameters_come_back(value):
    hyperparameters = {"rate": "10", "config": "x" * 2500}
    record = {
        "job_name": "j" * 63,
        "outcome": "O" * 40,
        "instance_type": "ml.p5en.48xlarge",
        "spot": False,
        "billable_seconds": 2_419_200,
        "training_seconds": 2_419_200,
        "detail": '"😀\n' * 400,
        "repair": "\\" * 3000,
        "metrics": {f"metric {n}": 0.123456789 for n in range(40)},
        "notices": ["n" * 400],
        "hyperparameters": hyperparameters,
    }
    following = hyperparameters | {"rate": "1"}
    earlier = [{"padding": "p" * FULL_RECORDS}]
    _, short = value(
        archived(Expr("$given"), Expr("$following")), given=record, following=following, earlier=earlier
    )
    assert len(json.dumps(short, separators=(",", ":")).encode()) <= SHORT_RECORD
    assert (
        with_all_hyperparameters([short, {"hyperparameters": following}])[0]["hyperparameters"]
        == hyperparameters
    )
