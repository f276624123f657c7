"""`pipelines init`."""

import importlib.resources
import os
import random
import re
import shlex
import shutil
import sys
from pathlib import Path
from string import Template

import click

from pipelines.cli.failures import Refused
from pipelines.cli.project import requirements
from pipelines.cli.terminal import Terminal
from pipelines.specs.names import deployed_name, name_problem


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--name", help="The name of the pipeline and of its endpoint. By default DIR's.")
def init(folder: Path, name: str | None) -> None:
    """Make a project in DIR that runs and deploys as it stands. No file is overwritten."""
    if name is None:
        name = re.sub(r"[^a-zA-Z0-9]+", "-", folder.resolve().name.lower())[:40].strip("-") or "my-model"
    if problem := name_problem("--name", name):
        raise Refused(problem)
    endpoint, files = deployed_name(name, None).replace("_", "-").lower(), _files(name)
    # A folder that is a repository already keeps its own.
    kept = [each for each in ("README.md", ".gitignore", "requirements.txt") if (folder / each).exists()]
    if taken := [each for each in files if each not in kept and os.path.lexists(folder / each)]:
        raise Refused(f"{folder} already has {', '.join(taken)}. Give a new folder.")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for each in files.keys() - kept:
        (folder / each).write_text(files[each], encoding="utf-8")
    if "requirements.txt" not in kept:
        requirements.vendor(folder)

    program = _program()
    steps = [
        *([] if folder.resolve() == Path.cwd() else [f"cd {shlex.quote(_not_an_option(str(folder)))}"]),
        f"{program} run pipeline.py",
        f"{program} invoke {endpoint} 120,4,10",
    ]
    terminal = Terminal()
    terminal.say(
        f"Made the project {name} in {folder}." + (f" It keeps your {', '.join(kept)}." if kept else "")
    )
    terminal.say("Train it, watch it repair itself, and ask it for a prediction:\n")
    terminal.say(f"  {' && '.join(steps)}", "heading")


def _files(name: str) -> dict[str, str]:
    values = {"name": name, "endpoint": name.lower(), "requirements": "\n".join(requirements.pinned())}
    files = {
        each.name.removesuffix(".tmpl"): Template(each.read_text("utf-8")).substitute(values)
        for each in importlib.resources.files("pipelines.cli.project").iterdir()
        if each.name.endswith(".tmpl")
    }
    files[".gitignore"] = files.pop("gitignore")
    return files | {"data/houses.csv": _houses()}


def _houses() -> str:
    chance, rows = random.Random(0), ["area,rooms,age,price"]
    for _ in range(200):
        area, rooms, age = chance.randint(40, 220), chance.randint(1, 7), chance.randint(0, 80)
        price = 50_000 + 2_000 * area + 8_000 * rooms - 900 * age + chance.gauss(0, 15_000)
        rows.append(f"{area},{rooms},{age},{price:.0f}")
    return "\n".join(rows) + "\n"


def _program() -> str:
    """How to call this command again, also if its environment is not activated."""
    script = Path(sys.executable).with_name("pipelines")
    in_full = [str(script)] if script.exists() else [sys.executable, "-m", "pipelines"]
    found = shutil.which("pipelines")
    return "pipelines" if found and Path(found).parent.samefile(script.parent) else shlex.join(in_full)


def _not_an_option(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
