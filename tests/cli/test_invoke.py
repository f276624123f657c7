import json

import pytest

from tests.cli.commands import Project

ECHO = """
def transform_fn(model, body, content_type, accept):
    if body == "fail":
        raise ValueError("no")
    return json.dumps([content_type, accept, body if isinstance(body, str) else list(body)]), "application/json"
"""
QUEUED = """
from pipelines import Async, Serving, TrainingJob, TrainingPipeline

job = TrainingJob.from_script("train.py", framework="sklearn", version="1.9-0")
pipeline = TrainingPipeline(job, pipeline_name="queued", serving=Serving("ml.m5.large", asynchronous=Async()))
"""


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    """Its endpoint answers with what it was sent."""
    project = Project(tmp_path_factory.mktemp("echo"))
    with (project.folder / "train.py").open("a") as script:
        script.write(ECHO)
    assert project("run", "pipeline.py").exit_code == 0
    return project


@pytest.mark.parametrize(
    ("name", "content", "content_type", "body"),
    [
        ("rows.csv", "1,2\r\n3,4\r\n".encode("utf-8-sig"), "text/csv", "1,2\n3,4\n"),
        ("rows.txt", "[[1, 2]]".encode("utf-8-sig"), "application/json", "[[1, 2]]"),
        ("image.png", b"\x89P\r\n", "image/png", [0x89, 80, 13, 10]),
    ],
)
def test_a_file_is_sent_as_the_model_expects_it(echo, name, content, content_type, body):
    (echo.folder / name).write_bytes(content)
    assert json.loads(echo("invoke", "toy", f"@{name}").stdout) == [content_type, "application/json", body]


def test_standard_input_with_both_types_given(echo):
    reply = echo("invoke", "toy", "--content-type", "x/y", "--accept", "text/csv", stdin=b"\r\n1")
    assert json.loads(reply.stdout) == ["x/y", "text/csv", [13, 10, 49]]


@pytest.mark.slow
def test_an_asynchronous_endpoint_is_asked_through_s3_and_takes_more(tmp_path):
    project = Project(tmp_path)
    with (project.folder / "train.py").open("a") as script:
        script.write(ECHO)
    (project.folder / "queued.py").write_text(QUEUED)
    assert project("run", "queued.py").exit_code == 0
    rows = "1,2\n" * 2_000_000
    assert json.loads(project("invoke", "queued", "--accept", "a/b", stdin=rows.encode()).stdout) == [
        "text/csv",
        "a/b",
        rows,
    ]
    reply = project("invoke", "queued", "fail")
    assert (reply.exit_code, "ValueError: no" in reply.stderr) == (1, True)


def test_a_body_that_is_too_large_is_refused(echo):
    reply = echo("invoke", "toy", stdin=b"1,2\n" * 2_000_000)
    assert (reply.exit_code, "SageMaker takes 6,291,456" in reply.stderr) == (2, True)


def test_a_model_that_fails_exits_with_1(echo):
    reply = echo("invoke", "toy", "fail")
    assert (reply.exit_code, "ValueError: no" in reply.stderr) == (1, True)


@pytest.mark.parametrize(
    ("body", "advice"),
    [("", "empty"), ("rows.csv", "@rows.csv"), ("@no.csv", "No such file"), ("--awz", "no option")],
)
def test_a_bad_body(echo, body, advice):
    reply = echo("invoke", "toy", body)
    assert (reply.exit_code, advice in reply.stderr) == (2, True)


def test_text_that_is_not_utf_8_is_refused(echo):
    (echo.folder / "wide.csv").write_text("1,2", encoding="utf-16")
    reply = echo("invoke", "toy", "@wide.csv")
    assert (reply.exit_code, "Save it as UTF-8" in reply.stderr) == (2, True)
