"""Warns of a script that imports what its image lacks. Locally it would run, on the user's own packages."""

import ast
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from pipelines.errors import MissingPackage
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
    if isinstance(image, HelperImage) or (framework := framework_of(image)) not in _IN_IMAGES:
        return
    for code in (each for each in uploads_in(request) if isinstance(each, Code)):
        files = dict(code.files())
        if isinstance(code, GeneratedCode) or files.keys() & {"requirements.txt", "setup.py"}:
            continue
        for name, modules in _outside_imports(code.program, files):
            if missing := sorted(modules - _STANDARD - {*_IN_IMAGES[framework]}):
                warnings.warn(
                    f"{name} imports {' and '.join(missing)}, which AWS's {framework} image lacks, so it would "
                    "crash there. List what it needs in a requirements.txt in the script's source_dir.",
                    MissingPackage,
                    stacklevel=1,
                )


def _outside_imports(program: str, files: Mapping[str, Path]) -> Iterator[tuple[str, set[str]]]:
    """The program and each shipped module that it loads, with what they import from elsewhere."""
    waiting, seen = [program], {program}
    while waiting:
        importer, outside = waiting.pop(), set[str]()
        for module in _imports_of(files[importer]):
            own = {name for name in files if module in PurePosixPath(name.partition(".")[0]).parts}
            outside |= set() if own else {module}
            waiting += [name for name in own - seen if name.endswith(".py")]
            seen |= own
        yield importer, outside


def _imports_of(path: Path) -> Iterator[str]:
    try:
        yield from list(_required(ast.parse(path.read_bytes(), path)))
    except (SyntaxError, ValueError, RecursionError):  # Not Python, or broken: the job will say so.
        return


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
