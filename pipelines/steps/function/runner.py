"""Calls a step's function, in its processing job or its Lambda function. This file travels alone, as source."""

import contextlib
import importlib
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
import traceback
from pathlib import Path
from typing import Any, NoReturn

LINES = "PIPELINES_LINES_"
"""Numbered variables, which together say where each line of the shipped code is in the user's files."""
VALUES, SUMMARY = "value", "summary.json"
"""The output that holds the JSON results, and the file in it which the machine reads."""

_LOG_HEADING = "\n\nThe log ends:"
_LONGEST_HEADLINE = 250
"""In characters. SageMaker cuts an ExitMessage at 1 KB."""


class StepFailed(Exception):
    """The message says why."""


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    settings = json.loads(event["settings"])
    try:
        value = _summary(settings, {name: _as_json(name, each) for name, each in _call(settings).items()})
    except StepFailed:
        raise
    except Exception as error:
        trace = _traceback(error, event["lines"])
        raise StepFailed(f"{_headline(error)}{_LOG_HEADING}\n{trace[-4000:]}") from None
    if "cut" in value:
        raise StepFailed(
            f"It returned more than the {settings['room']:,} bytes that the machine keeps. Run it in a job, "
            'without runs_on="lambda".'
        )
    return value


def main() -> None:
    settings = json.loads("".join(sys.argv[1:]))
    try:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            _write(settings, _call(settings))
    except StepFailed as error:
        _fail(str(error), str(error))
    except Exception as error:
        pieces = (os.environ[name] for name in sorted(os.environ) if name.startswith(LINES))
        _fail(_headline(error), _traceback(error, "".join(pieces)))


def _fail(message: str, for_log: str) -> NoReturn:
    """`message` becomes the job's ExitMessage, which must be UTF-8."""
    with contextlib.suppress(OSError):
        path = Path(os.environ.get("SAGEMAKER_BASE_DIR", "/opt/ml"), "output", "message")
        path.write_text(message[:_LONGEST_HEADLINE], encoding="utf-8", errors="replace")
    sys.exit(for_log)


def _headline(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")[:_LONGEST_HEADLINE]


def _call(settings: dict[str, Any]) -> dict[str, Any]:
    """Gives each result under the name of its output."""
    function = getattr(importlib.import_module(settings["module"]), settings["function"])
    result = function(**{name: _argument(name, each) for name, each in settings["arguments"].items()})
    names, form = list(settings["outputs"]), settings["form"]
    if form == "one":
        return dict.fromkeys(names, result)
    if form == "tuple" and isinstance(result, tuple | list) and len(result) == len(names):
        return dict(zip(names, result, strict=True))
    if form == "dict" and isinstance(result, dict) and result.keys() == {*names}:
        return result
    given = f"the keys {list(result)}" if isinstance(result, dict) else f"a {type(result).__name__}"
    raise StepFailed(f"The function returned {given}. Return a {form} of its outputs: {', '.join(names)}.")


def _argument(name: str, given: dict[str, Any]) -> Any:
    kind = given["kind"]
    if "addresses" in given:
        return [None if uri is None else _read(name, kind, _downloaded(uri)) for uri in given["addresses"]]
    if kind != "value":
        return _read(name, kind, _folder("CHANNEL", given["input"]))
    value = given.get("value")
    if "input" in given:
        value = json.loads(next(_folder("CHANNEL", given["input"]).rglob("*.json")).read_bytes())
        for key in given["keys"]:
            try:
                value = value[key]
            except (LookupError, TypeError):
                raise StepFailed(
                    f"The argument {name} is the item {key!r} of a value that has none."
                ) from None
    # JSON has one type for all numbers, and one for lists and tuples.
    if given["type"] == "float" and type(value) is int:
        return float(value)
    return tuple(value) if given["type"] == "tuple" and isinstance(value, list) else value


def _read(name: str, kind: str, folder: Path) -> Any:
    if kind == "model" and (archive := folder / "model.tar.gz").is_file():
        with tarfile.open(archive) as packed:
            packed.extractall(folder := Path(tempfile.mkdtemp(dir=Path.cwd())), filter="data")
    if kind != "table":
        return folder
    import pandas as pd

    files = sorted(each for each in folder.rglob("*") if each.is_file() and each.name[0] not in "._")
    for each in files:
        with each.open("rb") as file:
            if file.read(4) != b"PAR1":
                raise StepFailed(
                    f"{name} is a DataFrame, which is read from Parquet, and {each.name} is not that. Annotate it as "
                    "a Path, and read the files in the function."
                )
    if not files:
        raise StepFailed(f"{name} is a DataFrame, and its folder has no file to read it from.")
    return pd.read_parquet(files[0]) if len(files) == 1 else pd.read_parquet(folder)


def _downloaded(uri: str) -> Path:
    """A job has only ten inputs, and a list may have more items."""
    import boto3

    folder, (bucket, _, prefix) = (
        Path(tempfile.mkdtemp(dir=Path.cwd())),
        uri.removeprefix("s3://").partition("/"),
    )
    s3 = boto3.client("s3")
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        for each in (each["Key"] for each in page.get("Contents", ()) if not each["Key"].endswith("/")):
            (path := folder / each[prefix.rfind("/") + 1 :]).parent.mkdir(parents=True, exist_ok=True)
            s3.download_file(bucket, each, str(path))
    return folder


def _write(settings: dict[str, Any], results: dict[str, Any]) -> None:
    values = {}
    for name, kind in settings["outputs"].items():
        result = results[name]
        if kind == "value":
            values[name] = _as_json(name, result)
            (_folder("OUTPUT", VALUES) / f"{name}.value.json").write_text(json.dumps(values[name]))
        elif kind == "table" and hasattr(result, "to_parquet"):
            result.to_parquet(_folder("OUTPUT", name) / "data.parquet")
        elif kind == "folder" and isinstance(result, str | os.PathLike):
            _copy(name, Path(result))
        else:
            wanted = "a DataFrame" if kind == "table" else "a Path"
            raise StepFailed(f"Its {name} is a {type(result).__name__}, and its annotation says {wanted}.")
    if values:
        (_folder("OUTPUT", VALUES) / SUMMARY).write_text(json.dumps(_summary(settings, values)))


def _copy(name: str, path: Path) -> None:
    if path.is_file():
        shutil.copyfile(path, _folder("OUTPUT", name) / path.name)
    elif any(each.is_file() for each in path.rglob("*")):
        shutil.copytree(path, _folder("OUTPUT", name), dirs_exist_ok=True, copy_function=shutil.copyfile)
    else:
        raise StepFailed(f"Its {name} is {path}, where it has written no file.")


def _as_json(name: str, result: Any) -> Any:
    def plain(value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's scalars and arrays
        if isinstance(value, dict):
            if odd := [key for key in value if not isinstance(key, str)]:
                raise TypeError(f"the key {odd[0]!r} is not text")
            return {key: plain(each) for key, each in value.items()}
        return list(map(plain, value)) if isinstance(value, list | tuple) else value

    try:
        return json.loads(json.dumps(plain(result), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise StepFailed(f"Its {name} cannot travel as JSON: {error}.") from None


def _summary(settings: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """What the machine keeps. `cut` names the results that are too large. Of a dict, it gets the smallest entries."""

    def size(tree: Any) -> int:
        return len(json.dumps(tree, separators=(",", ":")))

    kept: dict[str, Any] = {}
    room, cut = settings["room"], []
    for name, value in sorted(values.items(), key=size):
        if size(kept) + size(value) <= room:
            kept[name] = value
            continue
        cut.append(name)
        for key, each in sorted(value.items(), key=size) if isinstance(value, dict) else ():
            if size(kept) + size([key, each]) <= room:
                kept.setdefault(name, {})[key] = each
    shown = [kept] if settings["form"] != "one" else list(kept.values())
    return ({"value": shown[0]} if shown else {}) | ({"cut": cut} if cut else {})


def _folder(kind: str, name: str) -> Path:
    return Path(os.environ[f"SM_{kind}_{re.sub('[^A-Z0-9]', '_', name.upper())}"])


def _traceback(error: Exception, lines: str) -> str:
    """With the user's own files and lines, from the first of their frames."""
    places, trace = json.loads(lines or "{}"), error.__traceback__
    while trace and trace.tb_next and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next

    def in_users_file(found: re.Match[str]) -> str:
        if found[1] not in places:
            return found[0]
        file, offsets = places[found[1]]
        offset = [each for start, each in offsets if start <= int(found[2])][-1:]
        return f'File "{file}", line {int(found[2]) + sum(offset)}'

    text = "".join(traceback.format_exception(type(error), error, trace))
    return re.sub(r'File "[^"\n]*?(user_code_\w+)\.py", line (\d+)', in_users_file, text).rstrip()


if __name__ == "__main__":
    main()
