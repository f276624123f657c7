"""Warns of a script that does not parse, or that imports what is neither shipped with it nor in its image."""

import ast
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from pipelines.errors import LikelyToFail, MissingPackage
from pipelines.specs.aws.uploads import Code, GeneratedCode, uploads_in
from pipelines.specs.jobs.images import HelperImage, framework_of

_IN_BOTH = """
    PIL bcrypt blinker boto3 botocore certifi cffi charset_normalizer click cloudpickle cryptography dateutil flask
    future gevent google greenlet gunicorn idna inotify_simple itsdangerous jinja2 jmespath joblib markupsafe mms nacl
    narwhals numpy packaging pandas paramiko pip pkg_resources psutil pyarrow pytz requests retrying s3transfer
    sagemaker_containers sagemaker_inference scipy setuptools six sklearn threadpoolctl typing_extensions tzdata urllib3
    werkzeug yaml"""
_IN_IMAGES = {
    "sklearn": f"{_IN_BOTH} sagemaker_sklearn_container sagemaker_training".split(),
    "xgboost": f"""{_IN_BOTH} cuda dask dask_cuda distributed fsspec llvmlite matplotlib mpl_toolkits msgpack numba
        pynvml sagemaker_algorithm_toolkit sagemaker_xgboost_container smdebug toolz tornado xgboost""".split(),
}
"""The modules of the current images. The deep learning images have hundreds, which change with each version."""
_STANDARD = sys.stdlib_module_names | {"cgi", "distutils", "imp"}
_CATCHES_IMPORT_ERROR = {"BaseException", "Exception", "ImportError", "ModuleNotFoundError"}


def modules_in(image: str) -> set[str] | None:
    """None if they are unknown."""
    known = _IN_IMAGES.get(framework_of(image) or "")
    return None if known is None else set(known)


def warn_of_missing_packages(image: str | None, request: object) -> None:
    """`request` names the code. Code with a `requirements.txt` or a `setup.py` installs what it needs."""
    if isinstance(image, HelperImage):
        return
    known = modules_in(image or "")
    for code in uploads_in(request):
        if not isinstance(code, Code) or isinstance(code, GeneratedCode):
            continue
        files = dict(code.files())
        is_complete = known is not None and not files.keys() & {"requirements.txt", "setup.py"}
        for name, modules in _outside_imports(code.program, files):
            missing = modules - _STANDARD - (known or set())
            for folder in (code.script.parent, *({Path.cwd()} & {*code.script.parents})):
                if own := {each for each in missing if _has_module(folder, each)}:
                    missing -= own
                    _warn(name, own, f"the job does not get, so it would crash. {_to_ship(folder, code)}")
            if missing and is_complete:
                _warn(
                    name,
                    missing,
                    f"AWS's {framework_of(image)} image lacks, so it would crash there. List what it needs in a "
                    "requirements.txt in the script's source_dir.",
                )


def _warn(importer: str, modules: set[str], why: str) -> None:
    warnings.warn(
        f"{importer} imports {' and '.join(sorted(modules))}, which {why}", MissingPackage, stacklevel=1
    )


def _has_module(folder: Path, module: str) -> bool:
    return (folder / f"{module}.py").is_file() or any((folder / module).glob("*.py"))


def _to_ship(folder: Path, code: Code) -> str:
    script = code.script.relative_to(folder).as_posix()
    renamed = f', and the script as "{script}"' * (script != code.program)
    return f'Give source_dir="{os.path.relpath(folder)}"{renamed}.'


def _outside_imports(program: str, files: Mapping[str, Path]) -> Iterator[tuple[str, set[str]]]:
    """The program and each shipped module that it loads, with what they import from elsewhere."""
    files_of: dict[str, set[str]] = {}
    for name in files:
        for part in name.partition(".")[0].split("/"):
            files_of.setdefault(part, set()).add(name)
    waiting, seen = [program], {program}
    while waiting:
        importer = waiting.pop()
        modules = _imports_of(importer, files[importer])
        own = {name for module in modules for name in files_of.get(module, ())}
        waiting += sorted(name for name in own - seen if name.endswith(".py"))
        seen |= own
        yield importer, modules - files_of.keys()


def _imports_of(name: str, path: Path) -> set[str]:
    try:
        return set(_required(ast.parse(path.read_bytes(), path)))
    except SyntaxError as error:
        # Only a warning: the image's Python may be newer, and the job may never load the file.
        if name.endswith(".py"):
            python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
            where = f"{name}, line {error.lineno or 1},"
            warnings.warn(f"{where} is not valid in {python}: {error.msg}.", LikelyToFail, stacklevel=1)
    except (OSError, ValueError, RecursionError):
        pass
    return set()


def _required(node: ast.AST) -> Iterator[str]:
    """Less the imports that the code is ready to do without."""
    if isinstance(node, ast.Import):
        yield from (each.name.partition(".")[0] for each in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module.partition(".")[0]
    elif not _is_optional(node):
        for child in ast.iter_child_nodes(node):
            yield from _required(child)


def _is_optional(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return "TYPE_CHECKING" in ast.unparse(node.test)
    return (
        isinstance(node, ast.Try)
        and any(isinstance(statement, ast.Import | ast.ImportFrom) for statement in node.body)
        and any(
            each.type is None
            or _CATCHES_IMPORT_ERROR & {getattr(name, "id", "") for name in ast.walk(each.type)}
            for each in node.handlers
        )
    )
