"""`Check Rules` and `Check Gate`, called as a machine calls them, on a job that has completed."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pipelines.functions import check_gate, check_rules
from pipelines.functions.lib import slow_expressions
from pipelines.local.clock import Clock
from pipelines.local.sagemaker.metrics import FinalMetrics
from pipelines.rules import ExplodingLoss, LogPattern

ACCURACY = {"accuracy": "accuracy=([0-9.]+)"}
GATES = [{"metric": "accuracy", "minimum": 0.9, "maximum": None}]
SLOW, SENTENCE = r"((?:\w+\s*)+) accuracy", "An ordinary sentence that the script prints before it trains."


class Log:
    def __init__(self, lines, cursors):
        self.lines, self.cursors = lines, dict(cursors or {})

    def streams(self):
        return ["job/algo-1-1"]

    def pages(self, stream):
        unread, self.cursors[stream] = self.lines[self.cursors.get(stream, 0) :], len(self.lines)
        yield [{"message": line, "timestamp": 1} for line in unread]


@pytest.fixture
def check(monkeypatch):
    """Gives the last reply, with the seconds waited. SageMaker lists `listed` after `late` seconds."""

    def until_it_ends(lines, rules=(), described=None, listed=None, late=0, hyperparameters=None, **event):
        reply, waited = {}, 0

        def describe(**_):
            values = (listed or {}).items() if waited >= late else ()
            definitions = [{"Name": name, "Regex": regex} for name, regex in (described or {}).items()]
            return {
                "TrainingJobStatus": "Completed",
                "CreationTime": datetime.fromtimestamp(0, UTC),
                "ResourceConfig": {},
                "HyperParameters": hyperparameters or {},
                "AlgorithmSpecification": {"MetricDefinitions": definitions},
                "FinalMetricDataList": [{"MetricName": name, "Value": value} for name, value in values],
            }

        monkeypatch.setattr(check_rules, "client", lambda _: SimpleNamespace(describe_training_job=describe))
        monkeypatch.setattr(check_rules, "JobLog", lambda logs, name, cursors: Log(lines, cursors))
        context = SimpleNamespace(get_remaining_time_in_millis=lambda: 100_000)
        event |= {"job_name": "job", "rules": [rule.to_dict() for rule in rules], "now": 0}
        while not reply.get("ended"):
            reply = check_rules.handler(event | {"check": reply}, context)
            reply = json.loads(json.dumps(reply, allow_nan=False))
            waited += reply.get("wait", 0)
        return reply | {"waited": waited}

    return until_it_ends


def judged(reply, gates=GATES):
    return check_gate.handler({"gates": gates} | {key: reply[key] for key in ("metrics", "unreadable")}, None)


def test_the_gate_judges_the_log_and_not_sagemakers_list(check):
    reply = check(["accuracy=0.95", "accuracy=0.10#015"], listed={"accuracy": 0.95}, metrics=ACCURACY)
    detail = "accuracy is 0.1, below the minimum of 0.9"
    verdict = {"metric": "accuracy", "value": 0.1, "passed": False, "detail": detail}
    assert judged(reply) == {"gate": [verdict], "missed": detail}


def test_an_unreadable_value_misses_with_its_line(check):
    reply = check(["accuracy=0.95", "epoch 2 accuracy=None"], metrics=ACCURACY, gated=["accuracy"])
    assert "in the line 'epoch 2 accuracy=None'" in judged(reply)["missed"]


@pytest.mark.parametrize(("printed", "passes"), [("10.0%", False), ("95%", True), ("10", True)])
def test_a_percentage_must_also_meet_a_floor_that_is_a_fraction(check, printed, passes):
    reply = check([f"accuracy={printed}"], metrics=ACCURACY, floors=GATES)
    assert (judged(reply)["missed"] is None) == passes


def test_a_training_score_printed_last_does_not_pass_the_gate(check):
    reply = check(["accuracy=0.10", "train_accuracy=0.99"], metrics=ACCURACY, floors=GATES)
    assert judged(reply)["missed"] == "accuracy is 0.1, below the minimum of 0.9"


@pytest.mark.parametrize(("value", "passes"), [(0.9, True), (0.8999999999999999, True), (0.89999999, False)])
def test_a_floor_forgives_only_binary_noise(value, passes):
    assert (judged({"metrics": {"accuracy": value}, "unreadable": {}})["missed"] is None) == passes


def test_only_a_gated_metric_that_we_cannot_read_is_waited_for(check):
    late = {"listed": {"accuracy": 0.97}, "late": 200}
    ours = check(["accuracy=0.97"], metrics=ACCURACY, gated=["accuracy"], **late)
    theirs = check(["done"], metrics={}, gated=["accuracy"], **late)
    assert ours["metrics"] == theirs["metrics"] == {"accuracy": 0.97}
    assert ours["waited"] == check(["done"], metrics={}, gated=[], **late)["waited"] < 200 <= theirs["waited"]


def test_the_wait_for_a_metric_ends(check):
    reply = check(["done"], metrics={}, gated=["accuracy"])
    assert reply["waited"] < 700
    assert judged(reply)["missed"] == "the job reported no accuracy"


def test_a_finding_carries_the_metrics(check):
    with pytest.raises(Exception, match="loss was nan") as raised:
        check(["loss=1 accuracy=0.5", "loss=nan"], [ExplodingLoss()], metrics=ACCURACY)
    assert json.loads(str(raised.value))["metrics"] == {"accuracy": 0.5}


def test_a_slow_expression_hangs_neither_a_rule_nor_the_local_cloud(check, monkeypatch):
    monkeypatch.setattr(slow_expressions, "CPU_SECONDS", 0.2)
    with pytest.raises(slow_expressions.SlowExpression, match="of a rule"):
        check([SENTENCE], [LogPattern(SLOW)], metrics={})
    metrics = FinalMetrics([{"Name": "accuracy", "Regex": SLOW}], Clock())
    metrics.scan([SENTENCE])
    with pytest.raises(slow_expressions.SlowExpression, match="of metric accuracy"):
        metrics.values()
