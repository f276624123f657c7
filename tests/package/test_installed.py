"""The package as users get it: from a wheel on the oldest Python, and from git on the newest."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.package.environments import NEWEST, OLDEST, REPO, Environment, python

pytestmark = pytest.mark.slow

IN_VERSION_3 = ("model_trainer", "same_as_run", "same_as_tuner")


def source(folder):
    """A repository of the files as they are now, committed or not."""
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=REPO, text=True)
    for name in listed.splitlines():
        if (REPO / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *words], cwd=folder, check=True)
    return folder


def first_steps(environment):
    """`pipelines init demo`, the command that it prints, and `cdk synth`."""
    command = environment.run("pipelines", "init", "demo").strip().splitlines()[-1]
    printed = environment.run("sh", "-c", command)
    assert "found ExplodingLoss" in printed
    assert json.loads(printed.splitlines()[-1]) == [pytest.approx(313_000, rel=0.05)]

    project = environment.folder / "demo"
    home = str(environment.folder / "cdk-home")
    environment.run(
        REPO / "node_modules/.bin/cdk", "synth", "--quiet", "--ec2creds=false", cwd=project, CDK_HOME=home
    )
    assert "AWS::StepFunctions::StateMachine" in (project / "cdk.out/Pipeline-demo.template.json").read_text()


def test_a_wheel_on_the_oldest_python_with_sagemaker_3(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source(tmp_path / "source")]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "pipelines/py.typed" in names
    assert {name.partition("/")[0] for name in names if ".dist-info" not in name} == {"pipelines"}

    environment = Environment.of(python(OLDEST), tmp_path, wheel)
    environment.run("pipelines", "init", "core")
    assert "Check Rules" in environment.run("pipelines", "definition", "core/pipeline.py")
    assert "`local` extra" in environment.run("pipelines", "run", "core/pipeline.py", status=2)
    assert "`cdk` extra" in environment.run("python", "core/app.py", status=1)

    environment.run("pip", "install", "--quiet", "--upgrade", f"{wheel}[local,cdk]", "pytest", "setuptools")
    first_steps(environment)

    assert "Version: 3." in environment.run("pip", "show", "sagemaker")
    ran = environment.run("pytest", "-q", *(f"tests/specs/test_{each}.py" for each in IN_VERSION_3), cwd=REPO)
    assert " passed" in ran
    assert "skipped" not in ran
    assert (
        float(environment.run("python", "-m", "examples.digits", cwd=tmp_path / "source").split()[-1]) > 0.9
    )


def test_a_git_url_on_the_newest_python(tmp_path):
    url = f"stepfunctions-pipelines[local,cdk] @ git+{source(tmp_path / 'source').as_uri()}"
    environment = Environment.of(python(NEWEST), tmp_path, url, "pytest", "hypothesis")
    first_steps(environment)
    some = [
        "tests/rules",
        "tests/local",
        "tests/machines/test_retraining.py",
        "tests/machines/test_releases.py",
    ]
    environment.run("pytest", "-q", "-m", "not slow", *some, cwd=REPO)
