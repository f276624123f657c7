"""What a step's function takes with it: its code, and the packages that this may import."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.uploads import Code, GeneratedCode
from pipelines.specs.aws.user_code import IN_A_FUNCTION, Bundle, Runtime, bundle_function
from pipelines.specs.jobs.image_packages import modules_in
from pipelines.specs.jobs.offline import scratch_folder
from pipelines.steps.function import runner

RUNNER = Path(runner.__file__)
_PASS_IT = "Pass a Parameter or a step's result as an argument"
_IN_LAMBDA = IN_A_FUNCTION._replace(
    advice=f'That has only the standard library and boto3, so leave out runs_on="lambda". {_PASS_IT}'
)
_LONGEST_VARIABLE, _MOST_VARIABLES = 256, 40


def for_lambda(function: Callable[..., Any]) -> tuple[Bundle, str]:
    """Gives its handler too."""
    found, source = bundle_function(function, _IN_LAMBDA), RUNNER.read_text()
    module = f"step_runner_{hashlib.sha256(source.encode()).hexdigest()[:16]}"
    return found._replace(code={**found.code, module: source}), f"{module}.handler"


def for_job(function: Callable[..., Any], image: str, requirements: Sequence[str]) -> tuple[Bundle, Code]:
    known = modules_in(image)
    advice = (
        "Its image lacks that. List its package in @step(requirements=[...]), and install it here if the two names "
        f"differ. {_PASS_IT}"
    )
    modules = None if known is None else known | _modules_of(requirements)
    found = bundle_function(function, Runtime("its job", modules, advice, None if known is None else (3, 12)))
    files = {f"{name}.py": source for name, source in found.code.items()} | {RUNNER.name: RUNNER.read_text()}
    files |= {"requirements.txt": "".join(f"{each}\n" for each in requirements)} if requirements else {}
    folder = scratch_folder() / hashlib.sha256(json.dumps(files).encode()).hexdigest()
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    code = GeneratedCode(RUNNER.name, folder)
    code.origin = Path(function.__code__.co_filename)
    return found, code


def lines_of(found: Bundle) -> str:
    return json.dumps(found.lines, separators=(",", ":"))


def as_variables(lines: str) -> dict[str, str]:
    """Nothing if they are too many. A traceback then counts the lines of the shipped code."""
    starts = range(0, len(lines), _LONGEST_VARIABLE)
    pieces = {
        f"{runner.LINES}{n:02}": lines[start : start + _LONGEST_VARIABLE] for n, start in enumerate(starts)
    }
    return pieces if len(pieces) <= _MOST_VARIABLES else {}


def _modules_of(requirements: Sequence[str]) -> set[str]:
    if not isinstance(requirements, list | tuple):
        raise InvalidTemplate(f'requirements is {requirements!r}. Give a list, such as ["lightgbm==4.6.0"].')
    if not requirements:
        return set()
    from importlib.metadata import packages_distributions

    names = set()
    for each in requirements:
        if not (found := re.fullmatch(r"([A-Za-z0-9][\w.-]*)([ \[<>=!~;@].*)?", str(each))):
            raise InvalidTemplate(f'requirements has {each!r}. Give a package, such as "lightgbm==4.6.0".')
        names.add(_plain(found[1]))
    installed = packages_distributions().items()
    return names | {module for module, packages in installed if names & {*map(_plain, packages)}}


def _plain(package: str) -> str:
    return re.sub(r"[-_.]+", "_", package).lower()
