"""Runs the manual's snippets, and follows its links.

A page's Python blocks are one program, which finds `train.py` and `data/train` of the digits example. Its
`pipelines` commands run in order, in a project from `pipelines init`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from examples.digits.pipeline import HERE, TRAIN

REPO = Path(__file__).parents[1]
PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
# What needs an account, or is the subject of tests/package, tests/cdk, tests/aws or CI itself.
NOT_RUN_HERE = re.compile(r"--aws|^(make|npx|pip |export AWS_|\.venv/bin/|pipelines (init|deploy))")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line and not NOT_RUN_HERE.search(line)]


def succeeds(folder, *command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "CDK_VALIDATION": "false"}
    done = subprocess.run(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def pages_with(snippets):
    return pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.name)


@pytest.mark.slow
@pages_with(lambda page: blocks(page, "python"))
def test_the_python_runs(page, tmp_path):
    shutil.copy(HERE / "train.py", tmp_path)
    shutil.copytree(TRAIN.parent, tmp_path / "data" / "train")
    (tmp_path / "snippets.py").write_text(program := "\n".join(blocks(page, "python")))
    succeeds(tmp_path, sys.executable, *(["-m", "pytest"] if "\ndef test_" in program else []), "snippets.py")


@pytest.mark.slow
@pages_with(commands)
def test_the_commands_run(page, tmp_path):
    succeeds(tmp_path, "pipelines", "init", "demo")
    shutil.copy(REPO / "examples/recipes/pipeline.py", tmp_path / "demo" / "menu.py")
    succeeds(tmp_path / "demo", "sh", "-exc", "\n".join(commands(page)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_every_block_is_of_a_known_kind(page):
    text = page.read_text()
    assert set(re.findall(r"^```(\w+)", text, re.MULTILINE)) <= {"python", "sh", "json", "text"}
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
