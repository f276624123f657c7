import json
import subprocess
import sys

import pytest

from pipelines.cli import COMMANDS
from pipelines.cli.backend import Backend
from pipelines.cli.loading import TemplateFile
from tests.cli.commands import PIPELINE, REPO, Project


def test_help_lists_every_command_and_loads_none():
    program = """
import sys
from pipelines.cli import main
main(["--help"], standalone_mode=False)
print([name for name in sys.modules if name.startswith(("boto", "moto", "pipelines.cli.commands"))])
"""
    text = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=REPO)
    assert all(f"\n  {name} " in text for name in COMMANDS)
    assert text.endswith("[]\n")


def test_every_command_has_help(project):
    assert {path.stem for path in (REPO / "pipelines/cli/commands").glob("[!_]*.py")} == set(COMMANDS)
    assert [name for name in COMMANDS if f"pipelines {name}" not in project(name, "--help").stdout] == []


def test_a_misspelt_command(project):
    reply = project("rnus")
    assert (reply.exit_code, 'Did you mean "runs"?' in reply.stderr) == (2, True)


def test_parameters_merge_over_the_input_and_reach_the_script_as_typed(project):
    project.write("pipeline.py", "{'deploy': False}", "import os\nprint('chatter'); os.system('echo more')\n")
    given = '{"hyperparameters": {"a": 2.0, "b": 1, "learning_rate": 7}, "job_name": "try-1"}'
    (project.folder / "input.json").write_text(given.replace(", ", ",\r\n"), encoding="utf-8-sig")
    typed = ["learning_rate=1.0", "version=1.10", "id=007", "note=a=b {% 1 %} é"]

    with project.started(
        "run", "pipeline.py", "--json", "--input", "@input.json", *(f"-p{each}" for each in typed),
        stderr=subprocess.PIPE,
    ) as process:  # fmt: skip
        progress = process.communicate()[1].decode()

    assert (process.returncode, json.loads(process.log.read_text())["status"]) == (0, "SUCCEEDED")
    assert "chatter\nmore\n" in progress
    assert "Attempt 1" in progress
    arguments = "-a 2.0 -b 1 --id 007 --learning_rate 1.0 --note 'a=b {% 1 %} é' --version 1.10"
    assert arguments in project("logs", "try-1").stdout


def test_a_failed_run_exits_with_1_and_shows_the_traceback_and_the_next_commands(project):
    (project.folder / "src").mkdir()
    (project.folder / "train.py").rename(project.folder / "src/train.py")
    (path := project.folder / "pipeline.py").write_text(
        path.read_text().replace('"train.py"', '"src/train.py"')
    )
    reply = project("run", "pipeline.py", "-p", "flaw=crash", "--name", "x")
    assert 'File "src/train.py", line' in reply.stdout
    assert 'File "train.py", line' in project("logs", "x").stdout
    assert reply.stdout.endswith(
        "pipelines logs x\nTo run it again: "
        """pipelines run pipeline.py --input '{"hyperparameters": {"flaw": "crash"}}'\n"""
    )
    assert reply.exit_code == 1
    assert "TrainingFailed after 1 attempt" in reply.stdout
    assert "ZeroDivisionError: the toy broke" in reply.stdout


@pytest.mark.slow
def test_a_graph_ends_with_what_its_last_steps_gave(project):
    (project.folder / "graph.py").write_text("""
from pathlib import Path
from pipelines import GraphPipeline, step
@step
def first() -> int:
    return 20
@step
def double(number: int) -> int:
    return 2 * number
@step
def table(number: int) -> "pandas.DataFrame":
    return pandas.DataFrame({"n": [number]})
import pandas
pipeline = GraphPipeline(double(number := first()), table(number), pipeline_name="graph")
""")
    ending = project("run", "graph.py").stdout.partition("Succeeded.\n")[2]
    assert ("  double: 40\n" in ending, "first" in ending) == (True, False)
    assert list((project.folder / ending.partition("on disk:")[2].split()[0]).iterdir())


@pytest.mark.parametrize("given", ['{"hyperparams": {}}', '{"job_name": "a b"}'])
def test_input_that_the_machine_refuses_exits_with_2(project, given):
    reply = project("run", "pipeline.py", "--json", "--input", given)
    assert (reply.exit_code, json.loads(reply.stdout)["error"]) == (2, "InvalidInput")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["pipelin.py"], 'Did you mean "pipeline.py"?'),
        (["."], "is a folder"),
        (["pipeline.py", "-p", "lr"], "Give KEY=VALUE"),
        (["pipeline.py", "--input", "{'a': 1}"], "double quotes"),
        (["pipeline.py", "--input", "{“a”: 1}"], "curly quotes"),
        (["pipeline.py", "--input", "[]"], "Give a JSON object"),
        (["pipeline.py", "--input", '{"a": NaN}'], "Write it as a string"),
        (["pipeline.py", "--input", '{"a": 1, "a": 2}'], '"a" twice'),
        (["pipeline.py", "--input", "input.json"], "--input @input.json"),
        (["pipeline.py", "--input", "@absent.json"], "absent.json: No such file"),
        (["pipeline.py", "--profile", "p"], "Add --aws"),
    ],
)
def test_a_wrong_call_is_one_line_and_creates_nothing(project, words, advice):
    reply = project("run", *words)
    assert (reply.exit_code, reply.stdout, reply.stderr.count("\n")) == (2, "", 1)
    assert advice in reply.stderr
    assert not project.root.exists()


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("x = 1", "defines no pipeline"),
        ("x = (", "SyntaxError"),
        ("\nimport absent_module", "line 2"),
        ("raise SystemExit", "if __name__"),
        (
            "import pipelines\npipelines.TrainingJob.from_script('no.py', framework='sklearn')",
            "line 2: The script",
        ),
    ],
)
def test_a_file_that_gives_no_pipeline(project, source, advice):
    (project.folder / "bad.py").write_text(source)
    reply = project("definition", "bad.py")
    assert (reply.exit_code, advice in reply.stderr, "loading.py" in reply.stderr) == (2, True, False)


def test_a_file_that_opens_a_cloud_of_its_own(project):
    (project.folder / "bad.py").write_text("from pipelines.local import LocalCloud\nwith LocalCloud(): pass")
    assert "line 2: the file opens a LocalCloud" in project("run", "bad.py").stderr


def test_one_of_several_pipelines_is_picked_by_variable_or_by_name(project):
    source = "from pipeline import *\npipeline = RetrainingPipeline(job, pipeline_name='first')\n"
    source += "other = RetrainingPipeline(job, pipeline_name='second')\n"
    (project.folder / "two.py").write_text(source + "if __name__ == '__main__': raise SystemExit")
    try:
        assert "several pipelines: pipeline, other" in project("definition", "two.py").stderr
        assert 'Did you mean "other"?' in project("definition", "two.py:othr").stderr
        for name in ("other", "second"):
            comment = json.loads(project("definition", f"two.py:{name}", "--stage", "dev").stdout)["Comment"]
            assert "second-dev" in comment
    finally:
        del sys.modules["pipeline"]


@pytest.mark.parametrize(
    ("source", "chosen", "deployed"),
    [
        (
            "from pipeline import pipeline as training\nscoring = scores(training)",
            "toy-scores",
            ["toy-scores"],
        ),
        ("import pipeline\na = pipeline.pipeline\nb = c = scores(a)", "toy-scores", ["toy-scores"]),
        ("from pipeline import pipeline", "toy", ["toy"]),
        (PIPELINE.replace("OPTIONS", "{}") + "scoring = scores(pipeline)", "toy", ["toy", "toy-scores"]),
    ],
    ids=["imported", "aliases", "only imported", "both its own"],
)
def test_a_files_own_pipeline_wins_over_one_that_it_imports(project, monkeypatch, source, chosen, deployed):
    scores = (
        "from pipelines import ScoringPipeline\nscores = lambda of: ScoringPipeline(of, 's3://lake/new/')\n"
    )
    (path := project.folder / "score.py").write_text(scores + source)
    monkeypatch.chdir(project.folder)
    monkeypatch.syspath_prepend(project.folder)
    file = TemplateFile(path, None)
    try:
        assert (file.load().name, [each.name for each in file.load_all()]) == (chosen, deployed)
        assert file.load_deployed_as("toy").name == "toy"
    finally:
        sys.modules.pop("pipeline", None)


def test_only_a_traceback_loses_the_containers_path(tmp_path):
    text = 'File "/opt/ml/processing/input/code/prep.py", line 1\nIt is in /opt/ml/code/prep.py'
    shown = Backend(True, tmp_path).with_own_paths(text, lambda: [("prep.py", "src/prep.py")])
    assert shown == 'File "src/prep.py", line 1\nIt is in /opt/ml/code/prep.py'


def test_graph(project):
    assert project("graph", "pipeline.py").stdout.startswith("<svg")
    assert "ExplodingLoss" in project("graph", "pipeline.py", "--states", "--format", "mermaid").stdout
    assert project("graph", "pipeline.py", "-o", "docs/g.md").exit_code == 0
    assert (project.folder / "docs/g.md").read_text().startswith("```mermaid")
    assert project("graph", "pipeline.py", "-o", "g.png").exit_code == 2
    assert not project.root.exists()


def test_init_makes_a_project_whose_command_works(project):
    reply = project("init", "My demo")
    folder, run, invoke = reply.stdout.strip().splitlines()[-1].split("&&")
    assert folder.strip() == "cd 'My demo'"
    project.folder /= "My demo"

    result = project.json(*run.split()[-2:])
    (price,) = json.loads(project(*invoke.split()[-3:]).stdout)

    assert [attempt["outcome"] for attempt in result["attempts"]] == ["ExplodingLoss", "Completed"]
    assert price == pytest.approx(313_000, rel=0.05)


def test_init_overwrites_nothing(project):
    before = (project.folder / "train.py").read_text()
    reply = project("init", ".")
    assert (reply.exit_code, "already has" in reply.stderr) == (2, True)
    assert (project.folder / "train.py").read_text() == before
    assert not (project.folder / "app.py").exists()


def test_a_runs_input_may_name_local_data(tmp_path):
    project = Project(tmp_path, '{"inputs": {"train": "old"}, "deploy": False}')
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.csv").write_text("1")
    (tmp_path / "train.py").write_text("import os; print('sees', os.listdir(os.environ['SM_CHANNEL_TRAIN']))")

    assert project("run", "pipeline.py", "--input", '{"inputs": {"train": "new"}}').exit_code == 0
    assert "sees ['new.csv']" in project("logs", "last").stdout
    misspelt = project("run", "pipeline.py", "--input", '{"inputs": {"train": "neww"}}')
    assert misspelt.exit_code == 2
    assert 'Did you mean "new"' in misspelt.stderr
