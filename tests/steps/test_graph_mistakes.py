"""Python that looks right in a graph, and would compute with the wrong value or let a bad model through."""

import importlib
import re
import sys
from pathlib import Path

import pytest

from pipelines import (
    Fail,
    ForEach,
    GraphPipeline,
    If,
    InvalidTemplate,
    Parameter,
    Release,
    Train,
    TrainingJob,
    step,
)
from tests.support.runs import names_of, run, toy_job

DAY, COUNT, QUICK = Parameter("day", "2026-01-02"), Parameter("count", 5), Parameter("quick", False)


@step
def numbers() -> list[int]:
    return [1, 2, 3]


@step
def doubled(number: float) -> float:
    return 2 * number


@step
def listed(folder: Path) -> int:
    return len(list(folder.iterdir()))


@step(runs_on="lambda")
def is_fine() -> bool:
    return False


@step(runs_on="lambda")
def objects() -> None:
    raise ValueError("The model is bad.")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: 1 if QUICK else 100,
        lambda: COUNT * 2,
        lambda: COUNT + 1,
        lambda: COUNT - 1,
        lambda: COUNT + COUNT,
        lambda: len(numbers()),
        lambda: DAY.replace("-", ""),
        lambda: DAY.split("-"),
        lambda: DAY[:4],
        lambda: DAY.startswith("2026"),
        lambda: "2026" in DAY,
        lambda: DAY == "2026-01-02",
        lambda: COUNT != 5,
        lambda: f"{COUNT:03}",
        lambda: listed(Path("data") / DAY),
        lambda: doubled(f"{DAY}".upper()),
    ],
)
def test_a_reference_is_not_taken_for_its_value(mistake):
    with pytest.raises(InvalidTemplate, match="only known during a run"):
        mistake()


def test_a_reference_can_be_put_into_text_and_looked_up():
    joined = "s3://lake/" + DAY + "/"
    assert joined == f"s3://lake/{DAY}/"
    assert [COUNT, DAY].index(DAY) == 1


def test_a_result_must_have_the_type_of_the_argument():
    with pytest.raises(
        InvalidTemplate, match=r"number of doubled is annotated as float, and is given numbers"
    ):
        doubled(numbers())
    assert doubled(listed("s3://lake/raw/")).step.name == "doubled"


def test_a_misspelt_metric_is_refused_before_training(tmp_path):
    (script := tmp_path / "train.py").write_text("")
    job = TrainingJob.from_script(
        script, framework="sklearn", version="1.9-0", metrics={"accuracy": r"a=(\S+)"}
    )
    with pytest.raises(InvalidTemplate, match=r"no such metric\. It has: accuracy"):
        Train(job, name="model").metric("acc")


@pytest.mark.parametrize(
    "goals",
    [
        lambda model: [Release(model, after=is_fine())],
        lambda model: [is_fine(), Release(model)],
        lambda model: [ForEach([1], lambda _: Release(model, after=is_fine()), name="each")],
    ],
)
def test_a_check_whose_answer_nobody_reads_is_refused(goals):
    with pytest.raises(InvalidTemplate, match="is_fine gives true or false, which nothing reads"):
        GraphPipeline(*goals(Train(toy_job(), name="model")))


@pytest.mark.parametrize(
    ("check", "error"),
    [
        (lambda model: If(is_fine(after=model), None, Fail("The model is bad.")), "CheckFailed"),
        (lambda model: objects(after=model), "StepFailed"),
    ],
)
def test_a_check_beside_a_release_stops_it(cloud, check, error):
    model = Train(toy_job(), name="model")
    result = run(GraphPipeline(Release(model), check(model), pipeline_name="p"))
    assert (result.error, result.deployed, names_of("Endpoint")) == (error, False, [])
    assert "The model is bad." in result.cause


HELPERS = """
REGISTRY = {}
LIMIT = 1
SIZES = [1]

def register(function):
    REGISTRY[function.__name__] = function
    return function

def set_limit(limit):
    global LIMIT
    LIMIT = limit

def get_limit():
    return LIMIT
"""


@pytest.fixture
def step_that_returns(tmp_path, monkeypatch):
    """Calls a function that returns an expression, in a file with those lines at its top."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MY_LIMIT", "0.9")
    (tmp_path / "limit.txt").write_text("3")
    (tmp_path / "own_helpers.py").write_text(HELPERS)

    def call(top, expression):
        head = "import os, sys\nimport own_helpers\nfrom own_helpers import *\nfrom pipelines import step\n"
        (tmp_path / "own_flow.py").write_text(
            f"{head}{top}\n@step\ndef look() -> list:\n    return [{expression}]\n"
        )
        return importlib.import_module("own_flow").look()

    yield call
    for name in ("own_flow", "own_helpers"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("top", "expression", "cause"),
    [
        ("@register\ndef double(x): ...", "list(REGISTRY)", "sets REGISTRY to {}"),
        ("set_limit(7)", "get_limit()", "sets LIMIT to 1, and code that does not travel has made it 7"),
        ("MODE = 'dev'\nif __name__ != '__main__': MODE = 'prod'", "MODE", "has made it 'prod'"),
        ("MOST = float(os.environ.get('MY_LIMIT', '0.1'))", "MOST", "the variable MY_LIMIT of this shell"),
        (
            "with open('limit.txt') as file: MOST = file.read()",
            "MOST",
            "MOST is read from a file that stays here",
        ),
        ("MOST = len(sys.argv)", "MOST", "command line"),
    ],
)
def test_a_constant_that_would_differ_in_the_job_is_refused(step_that_returns, top, expression, cause):
    with pytest.raises(InvalidTemplate, match=re.escape(cause)):
        step_that_returns(top, expression)


@pytest.mark.parametrize(
    ("top", "expression"),
    [
        ("SIZES.append(2)", "SIZES"),
        ("DONE = own_helpers.set_limit(7)", "DONE, own_helpers.get_limit()"),
        ("MOST = os.environ.get('ONLY_IN_THE_JOB')", "MOST"),
        ("UNUSED = os.environ['MY_LIMIT']", "LIMIT"),
    ],
)
def test_a_change_that_travels_too_is_no_difference(step_that_returns, top, expression):
    assert step_that_returns(top, expression).step.name == "look"
