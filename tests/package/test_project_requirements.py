"""What `pipelines init` writes for another computer to install."""

import importlib.metadata
import json
import sys
import zipfile

import pytest
from click.testing import CliRunner

from pipelines.cli import main
from tests.package.environments import REPO


def init(folder):
    assert CliRunner().invoke(main, ["init", str(folder)]).exit_code == 0
    return [
        line for line in (folder / "requirements.txt").read_text().splitlines() if not line.startswith("#")
    ]


@pytest.fixture
def installed_from(monkeypatch):
    def pretend(origin):
        # Once another test has imported the backport, that is whose class a distribution has.
        kind = type(importlib.metadata.distribution("stepfunctions-pipelines"))
        read = kind.read_text
        monkeypatch.setattr(
            kind,
            "read_text",
            lambda self, name: json.dumps(origin) if name == "direct_url.json" else read(self, name),
        )

    return pretend


def test_a_copy_from_a_folder_goes_into_the_project_and_no_path_of_this_computer_does(
    tmp_path, installed_from
):
    installed_from({"url": REPO.as_uri(), "dir_info": {}})
    wheel = init(tmp_path)[0].removesuffix("[local,cdk]")
    assert "pipelines/runs/report/html/page.html.jinja" in zipfile.ZipFile(tmp_path / wheel).namelist()
    for name in ("requirements.txt", "cdk.json"):
        text = (tmp_path / name).read_text()
        assert [each for each in ("file:", str(REPO), str(tmp_path), sys.prefix) if each in text] == []


@pytest.mark.parametrize(
    ("origin", "ending"),
    [
        ({}, "==" + importlib.metadata.version("stepfunctions-pipelines")),
        ({"url": "https://example.com/p.whl"}, " @ https://example.com/p.whl"),
        (
            {"url": "https://example.com/p", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            " @ git+https://example.com/p@abc",
        ),
    ],
)
def test_a_source_that_others_can_reach_is_named(tmp_path, installed_from, origin, ending):
    installed_from(origin)
    assert init(tmp_path)[0] == f"stepfunctions-pipelines[local,cdk]{ending}"
    assert not (tmp_path / "vendor").exists()


def test_versions_are_pinned_and_compiled_ones_for_this_python_only(tmp_path):
    lines, version = init(tmp_path), importlib.metadata.version
    assert {f"{name}=={version(name)}" for name in ("sagemaker", "aws-cdk-lib")} <= set(lines)
    assert f'numpy=={version("numpy")}; python_version == "3.{sys.version_info.minor}"' in lines


def test_a_project_with_its_own_requirements_gets_no_wheel(tmp_path):
    (tmp_path / "requirements.txt").write_text("mine\n")
    assert init(tmp_path) == ["mine"]
    assert not (tmp_path / "vendor").exists()
