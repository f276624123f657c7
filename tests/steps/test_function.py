"""Functions as steps."""

import inspect
import json
import linecache
import re
import tarfile
from datetime import date
from pathlib import Path
from typing import TypedDict

import boto3
import pandas as pd
import pytest

from pipelines import GraphPipeline, InvalidTemplate, Parameter, Train, TrainingPipeline, step
from pipelines.stages import s3_access
from tests.support.helpers import tripled
from tests.support.runs import describe_job, job_of, names_of, put, run, steps_of, toy_job

OFFSET = 10
DAY = Parameter("day", "2026-01-01")


def shifted(number):
    return tripled(number) + OFFSET


@step
def load(raw: Path, day: str) -> pd.DataFrame:
    rows = pd.read_csv(raw / "rows.csv")
    return rows[rows.x > 0].assign(y=rows.x.clip(0).map(shifted), day=day)


@step(outputs=["train", "facts"])
def split(rows: pd.DataFrame, share: float = 0.5) -> tuple[Path, dict]:
    rows.to_csv("train.csv", index=False)
    facts = {"index": list(rows.index), "y": rows.y.sum(), "day": rows.day.iloc[0], "share": repr(share)}
    return Path("train.csv"), facts | {"curve": list(range(5000))}


@step
def count(curve: list[int]) -> int:
    return len(curve)


@step
def compute(number: int) -> int:
    return shifted(number)


@step(runs_on="lambda")
def compute_quickly(number: int) -> int:
    return compute.function(number)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if text in line)


@pytest.mark.slow
def test_tables_folders_and_values_travel_between_functions(cloud):
    put("s3://lake/raw/rows.csv", "x\n0\n1\n2\n")
    parts = split(load("s3://lake/raw/", DAY), 1)
    goals = count(parts.output("facts")["curve"]), compute_quickly(parts["facts"]["y"])
    day = '"; {% $states %} \\ $(id) é😀\n'
    result = run(GraphPipeline(*goals, pipeline_name="p"), parameters={"day": day})
    assert result.error is None, result.cause
    values = steps_of(result, "value")
    assert (values["count"], values["compute_quickly"]) == (5000, shifted(29))
    facts = boto3.client("s3").get_object(
        Bucket="pipelines-local",
        Key=steps_of(result, "outputs")["split"]["value"].split("/", 3)[3] + "facts.value.json",
    )
    assert json.load(facts["Body"]) | {"curve": None} == {
        "index": [1, 2],
        "y": 29,
        "day": day,
        "share": "1.0",
        "curve": None,
    }
    assert result.lineage["parameters"] == {"day": day}
    assert result.lineage["data"]["raw"]["fingerprint"]


@pytest.mark.parametrize("function", [compute, compute_quickly], ids=["job", "lambda"])
def test_a_traceback_has_the_users_own_files_and_lines(cloud, function):
    cause = run(GraphPipeline(function(-1), pipeline_name="p")).cause
    assert re.findall(r'File "(.+)", line (\d+)', cause)[-3:] == [
        ("tests/steps/test_function.py", str(line_of(compute.function, "return"))),
        ("tests/steps/test_function.py", str(line_of(shifted, "return"))),
        ("tests/support/helpers.py", str(line_of(tripled, "raise"))),
    ]
    assert cause.endswith("ValueError: -1 is negative")
    assert re.match(
        r"The step compute\w* (in job \S+ )?failed: ValueError: -1 is negative\n\nThe log ends", cause
    )


@pytest.mark.slow
def test_a_function_feeds_a_template_and_is_cached(cloud):
    @step
    def rate(rows: pd.DataFrame) -> float:
        return 0.1 * len(rows)

    put("s3://lake/raw/rows.csv", "x\n1\n2\n")
    rows = load("s3://lake/raw/", DAY)
    job = toy_job(learning_rate=rate(rows), note=f"of {DAY}")
    pipeline = TrainingPipeline(job, inputs={"train": rows}, deploy=False, cache=True, pipeline_name="p")
    first, again, other = run(pipeline), run(pipeline), run(pipeline, parameters={"day": 'a"b'})
    given = describe_job(job_of(other))["HyperParameters"]
    assert (given["learning_rate"], json.loads(given["note"])) == ("0.2", 'of a"b')
    assert [steps_of(each, "cached")["load"] for each in (first, again, other)] == [False, True, False]
    assert (steps_of(again, "value")["rate"], job_of(again)) == (0.2, job_of(first))


@pytest.mark.slow
def test_a_model_arrives_unpacked_and_a_lambda_function_has_only_its_statements(cloud):
    @step
    def files(model: Path) -> list[str]:
        return sorted(each.name for each in model.iterdir())

    def size(uri: str, names: list[str]) -> int:
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        return boto3.client("s3").head_object(Bucket=bucket, Key=key)["ContentLength"]

    model = Train(toy_job(), name="model")
    allowed = step(size, runs_on="lambda", statements=s3_access(["s3:GetObject"], ["s3://pipelines-local/"]))
    result = run(GraphPipeline(allowed(model, files(model)), pipeline_name="p"))
    assert steps_of(result, "value")["files"] == ["model.json"]
    assert steps_of(result, "value")["size"] > 0


def module_with(tmp_path, monkeypatch, name, text):
    (tmp_path / f"{name}.py").write_text("from pipelines import *\n" + text)
    monkeypatch.syspath_prepend(tmp_path)
    return __import__(name)


@pytest.mark.slow
def test_a_resumed_run_keeps_a_function_whose_lines_have_only_moved(cloud, tmp_path, monkeypatch):
    text = "@step\ndef one() -> int:\n    return 1\n@step\ndef two(n: int) -> int:\n    return n // {}\n"
    text += "one = one()\npipeline = GraphPipeline(two(one), pipeline_name='p')\n"
    module = module_with(tmp_path, monkeypatch, "moved", text.format(0))
    failed = run(module.pipeline)
    (tmp_path / "moved.py").write_text("from pipelines import *\n\n\n# Mended\n" + text.format(1))
    exec(compile((tmp_path / "moved.py").read_text(), module.__file__, "exec"), vars(module))
    result = run(module.pipeline, resume=failed)
    assert (failed.error, steps_of(result, "cached"), steps_of(result, "value")) == (
        "ProcessingFailed",
        {"one": True, "two": False},
        {"one": 1, "two": 1},
    )
    assert len(names_of("ProcessingJob")) == 3


def in_notebook(monkeypatch, *cells):
    """As IPython runs cells: their source is only in linecache."""
    names = {"__name__": "__main__", "step": step}
    for number, cell in enumerate(cells):
        file = f"<ipython-input-{number}>"
        monkeypatch.setitem(linecache.cache, file, (len(cell), None, cell.splitlines(keepends=True), file))
        exec(compile(cell, file, "exec"), names)
    return names


def test_a_notebooks_function_takes_its_helpers_and_constants(cloud, monkeypatch):
    names = in_notebook(
        monkeypatch,
        "import math as m\nfrom statistics import mean\nLIMITS = {'top': 2.5}\n",
        "def top():\n    return m.ceil(LIMITS['top'])\n",
        "@step\ndef answer(n: int) -> float:\n    return mean([top(), n])\n",
    )
    assert steps_of(run(GraphPipeline(names["answer"](4), pipeline_name="p")), "value") == {"answer": 3.5}


def test_a_notebooks_object_is_refused_with_the_remedy(monkeypatch):
    names = in_notebook(monkeypatch, "class Scale: pass\n", "@step\ndef scale() -> None:\n    Scale()\n")
    with pytest.raises(InvalidTemplate, match=r"it uses Scale, .* move it to a \.py file"):
        names["scale"]()


def test_it_keeps_its_signature_and_its_plain_function():
    assert list(inspect.signature(load).parameters) == ["raw", "day"]
    assert (compute.__name__, compute.function(1)) == ("compute", 13)


def test_two_calls_are_numbered_and_different_data_keeps_different_names():
    plan = GraphPipeline(load("s3://lake/a/", "x"), load("s3://lake/b/", "x"), compute(1, name="own")).plan()
    assert plan.channels == ["raw", "load-2.raw"]
    assert "Process own" in {each.state_id for each in plan.tasks}


class Parts(TypedDict):
    rows: pd.DataFrame
    size: int


def parts() -> Parts: ...
def bare(rows) -> None: ...
def no_result(rows: int): ...
def dated(day: date) -> None: ...
def counts() -> dict[int, int]: ...
def many(*rows: int) -> None: ...


def uses_optuna() -> None:
    import optuna  # noqa: F401


def uses_the_parameter() -> str:
    return DAY


def test_a_typed_dict_gives_each_output_its_own_type():
    made = step(parts, outputs=["rows", "size"])()
    assert (made["rows"].kind, made["size"].kind) == ("table", "value")


def test_requirements_travel_and_allow_their_imports(tmp_path):
    (code,) = GraphPipeline(step(uses_optuna, requirements=["Optuna>=4"])()).plan().uploads
    code.pack(tmp_path / "code.tar.gz")
    with tarfile.open(tmp_path / "code.tar.gz") as archive:
        assert archive.extractfile("requirements.txt").read() == b"Optuna>=4\n"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: step(bare), "The argument rows of bare has no annotation"),
        (lambda: step(no_result), "no annotation of its result"),
        (lambda: step(dated), "annotated as datetime.date, which cannot travel"),
        (lambda: step(counts), r"annotated as dict\[int, int\], which cannot travel"),
        (lambda: step(many), "Give each argument a plain name"),
        (lambda: step(lambda: 1), "defined with def"),
        (lambda: step(parts, instance="ml.m5.large"), "takes no instance. Did you mean"),
        (lambda: step(parts, outputs=["a", "b"]), "has 2 outputs"),
        (lambda: step(uses_optuna)(), r"needs the module optuna. .* @step\(requirements="),
        (lambda: step(uses_the_parameter)(), "Pass a Parameter or a step's result as an argument"),
        (lambda: step(load.function, runs_on="lambda")("s3://a/b", "x"), "its raw is a folder"),
        (lambda: compute(), "missing a required argument: 'number'"),
        (lambda: compute(date.today()), "cannot travel as JSON"),
        (lambda: compute(DAY), r"annotated as int, and is given Parameter\('day'\)"),
        (lambda: count(list(range(9000))), "Put them in a file"),
        (lambda: compute(load("s3://a/b", "x")), "is a table. Take a Path"),
        (lambda: split(pd.DataFrame()), "is a DataFrame, which cannot travel"),
        (lambda: compute(split("s3://a/b")), r"has 2 outputs. Name one"),
        (lambda: load(f"data/{DAY}", "x"), "must start with s3://"),
        (lambda: GraphPipeline(compute), "has the function compute. Call it"),
    ],
)
def test_what_cannot_work_is_refused_when_built(build, message):
    with pytest.raises(InvalidTemplate, match=message):
        build()
