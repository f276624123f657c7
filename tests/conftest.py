"""Keeps every test away from AWS, and checks all that a test builds, evaluates and calls."""

import atexit
import gc
import json
import os
import re
import signal
import sys

import pytest

for name in [name for name in os.environ if name.startswith(("AWS_", "PIPELINES_"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    CDK_DISABLE_CLI_TELEMETRY="true",
    CDK_DISABLE_VERSION_CHECK="true",
    JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION="1",
    OMP_NUM_THREADS="1",
    SAGEMAKER_SUPPRESS_V2_WARNING="1",
)

# moto, botocore and parse trees leave many lasting objects, which the collector would scan again and again.
gc.set_threshold(200_000)
atexit.register(gc.freeze)

# Under `&` or `nohup` these signals are ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

from pipelines.local import LocalCloud  # noqa: E402
from pipelines.plan import Plan  # noqa: E402
from tests.support.asl_validator import AslValidator, with_sample_values  # noqa: E402
from tests.support.iam_table import problems_in_plan  # noqa: E402
from tests.support.policy import Calls  # noqa: E402


@pytest.fixture(scope="session")
def asl_validator():
    asl_validator = AslValidator()
    yield asl_validator
    asl_validator.close()


@pytest.fixture(autouse=True)
def _plans_are_valid(asl_validator, monkeypatch):
    built, make_plan = [], Plan.of

    def recording(*args, **kwargs):
        built.append(plan := make_plan(*args, **kwargs))
        return plan

    monkeypatch.setattr(Plan, "of", recording)
    yield
    assert [p for plan in built for p in asl_validator.problems_in(with_sample_values(plan.definition))] == []
    assert [problem for plan in built for problem in problems_in_plan(plan)] == []


@pytest.fixture(autouse=True)
def evaluations(asl_validator, monkeypatch):
    """What the test's machines have evaluated, as JSON with `source` and `variables`. npm's jsonata must agree."""
    evaluations, start = [], LocalCloud._start

    def start_and_record(*args):
        start(*args)
        engine = sys.modules.get("pipelines.local.engine.expressions")  # A `BriefCloud` may not load it.
        if engine and not hasattr(engine.evaluate, "records"):
            monkeypatch.setattr(engine, "evaluate", _recording(engine.evaluate, evaluations))

    monkeypatch.setattr(LocalCloud, "_start", start_and_record)
    yield evaluations
    assert asl_validator.disagreements([json.loads(each) for each in dict.fromkeys(evaluations)])[:3] == []


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """Every call of a machine or a function is one that its role allows."""
    yield (calls := Calls(monkeypatch))
    assert calls.denied == set()


def _recording(evaluate, evaluations):
    def recording(source, variables, *now):
        used = {name: value for name, value in variables.items() if f"${name}" in source}
        record = {"source": source, "variables": used}
        try:
            record["value"] = evaluate(source, variables, *now)
        except Exception as error:
            record["error"] = str(error)
            raise
        finally:
            if not re.search(r"\$(uuid|now|millis|random)\(", source):
                evaluations.append(json.dumps(record))
        return record["value"]

    recording.records = True
    return recording


@pytest.fixture
def cloud(tmp_path):
    with LocalCloud(tmp_path / "cloud") as cloud:
        yield cloud


@pytest.fixture
def value(asl_validator):
    """Evaluates an expression, on which the local engine and the reference JSONata must agree."""
    from pipelines.local.engine.expressions import evaluate

    def value(expression, **variables):
        ours = evaluate(expression.source, variables)
        assert asl_validator.evaluate(expression.source, **variables) == {"value": ours}
        return ours

    return value
