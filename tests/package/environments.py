"""Environments outside the checkout, with whatever pip picks for them."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

REPO = Path(__file__).parents[2]
OLDEST, NEWEST = "3.11", "3.14"
# A healthy install sets aside a few files, such as a release whose parts are not all published yet. A search, over 100.
MOST_SET_ASIDE = 15


def python(version):
    """`.ci/run` puts both on the PATH."""
    found = sys.executable if sys.version.startswith(f"{version}.") else shutil.which(f"python{version}")
    if not found or subprocess.run([found, "--version"], capture_output=True).returncode:
        assert not os.environ.get("CI"), f"python{version} is missing"
        pytest.skip(f"needs python{version} on the PATH")
    return found


def files_tried(printed):
    """The wheels and source archives that pip opened, or read the metadata of."""
    pattern = r"^ *(?:Downloading|Using cached|Processing) (?:\S*/)?(\S+?\.(?:whl|tar\.gz|zip))"
    return sorted(set(re.findall(pattern, printed, re.MULTILINE)))


@dataclass
class Environment:
    folder: Path

    @classmethod
    def of(cls, interpreter, folder):
        subprocess.run([interpreter, "-m", "venv", folder / "venv"], check=True)
        return cls(folder)

    def install(self, *words, cwd=None):
        """`pip install`, which fails if pip searches through versions. Gives the versions that it added."""
        report = self.folder / "report.json"
        # Compiling every module takes longer than the rest, and few are ever imported.
        printed = self.run("pip", "install", "--no-compile", "--report", report, *words, cwd=cwd)
        chosen = [each["metadata"] for each in json.loads(report.read_bytes())["install"]]
        tried = files_tried(printed)
        assert len(tried) >= len(chosen) - 1, f"pip's output has changed:\n{printed[-8000:]}"
        assert len(tried) - len(chosen) <= MOST_SET_ASIDE, (
            f"pip searched. See boto3 in pyproject.toml: {tried}"
        )
        return {each["name"]: each["version"] for each in chosen}

    def run(self, *words, cwd=None, status=0, **variables):
        """As in a shell where the environment is activated. Gives all that was printed."""
        path = os.pathsep.join([str(self.folder / "venv/bin"), os.environ["PATH"]])
        env = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        done = subprocess.run(
            list(map(str, words)),
            cwd=cwd or self.folder,
            env=env | {"PATH": path, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout[-8000:]
        return done.stdout
