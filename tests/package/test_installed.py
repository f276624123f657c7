"""The package as users get it: from a wheel on the oldest Python, and from git on the newest."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.package.environments import NEWEST, OLDEST, REPO, Environment, python

pytestmark = pytest.mark.slow

IN_VERSION_3 = ("images", "model_trainer", "same_as_run", "same_as_tuner")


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


def first_run(environment):
    """`pipelines init demo`, and the command that it prints."""
    command = environment.run("pipelines", "init", "demo").strip().splitlines()[-1]
    printed = environment.run("sh", "-c", command)
    assert "found ExplodingLoss" in printed
    assert json.loads(printed.splitlines()[-1]) == [pytest.approx(313_000, rel=0.05)]
    return environment.folder / "demo"


def synthesize(environment, project):
    home = str(environment.folder / "cdk-home")
    environment.run(
        REPO / "node_modules/.bin/cdk", "synth", "--quiet", "--ec2creds=false", cwd=project, CDK_HOME=home
    )
    assert "AWS::StepFunctions::StateMachine" in (project / "cdk.out/Pipeline-demo.template.json").read_text()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return source(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, repository]
    subprocess.run(build, check=True, capture_output=True)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_holds_every_file_of_the_package_and_no_other(repository, wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    assert names == set(
        subprocess.check_output(["git", "ls-files", "pipelines"], cwd=repository, text=True).split()
    )
    assert {"pipelines/py.typed", "pipelines/runs/report/html/page.html.jinja"} <= names


@pytest.mark.parametrize("sdk", ["sagemaker<3", "sagemaker>=3"])
def test_the_oldest_pip_resolves_all_extras_without_a_search(wheel, tmp_path, sdk):
    assert "aws-cdk-lib" in Environment.of(python(OLDEST), tmp_path).install(
        "--dry-run", f"{wheel}[local,cdk]", sdk
    )


def test_a_wheel_on_the_oldest_python_with_sagemaker_3(repository, wheel, tmp_path):
    environment = Environment.of(python(OLDEST), tmp_path)
    assert environment.install(wheel)["sagemaker"].startswith("3.")
    environment.run("pipelines", "init", "core")
    assert "Check Rules" in environment.run("pipelines", "definition", "core/pipeline.py")
    assert "`local` extra" in environment.run("pipelines", "run", "core/pipeline.py", status=2)
    assert "`cdk` extra" in environment.run("python", "core/app.py", status=1)

    assert "sagemaker" not in environment.install("--upgrade", f"{wheel}[local,cdk]", "pytest", "setuptools")
    synthesize(environment, first_run(environment))

    ran = environment.run("pytest", "-q", *(f"tests/specs/test_{each}.py" for each in IN_VERSION_3), cwd=REPO)
    assert " passed" in ran
    assert "skipped" not in ran
    assert float(environment.run("python", "-m", "examples.digits", cwd=repository).split()[-1]) > 0.9


def test_a_git_url_on_the_newest_python_with_sagemaker_2(repository, tmp_path):
    environment = Environment.of(python(NEWEST), tmp_path)
    url = f"stepfunctions-pipelines[local] @ git+{repository.as_uri()}"
    assert environment.install(url, "sagemaker<3")["sagemaker"].startswith("2.")
    project = first_run(environment)

    # As a teammate would: the package comes from the project alone, which is in another place.
    environment.run("pip", "uninstall", "--yes", "stepfunctions-pipelines")
    project = project.rename(tmp_path / "clone")
    added = environment.install("-r", "requirements.txt", "pytest", "hypothesis", cwd=project)
    assert "sagemaker" not in added
    synthesize(environment, project)

    some = [
        "tests/rules",
        "tests/local",
        "tests/machines/test_retraining.py",
        "tests/machines/test_releases.py",
    ]
    environment.run("pytest", "-q", "-m", "not slow", *some, cwd=REPO)
