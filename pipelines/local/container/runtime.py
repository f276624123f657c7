"""Sets up the user's Python environment to stand in for an image."""

import os
import socket
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path

from pipelines.local.isolation import LOOPBACK

MODEL_SERVER = "pipelines_model_server"
"""The name under which a container imports `model_server/`. Importing `pipelines` would slow its start."""

_SHIMS = Path(__file__).with_name("shims")


def variables(base: Path, code: Path | None, given: Mapping[str, str]) -> dict[str, str]:
    """A container's variables. `base` stands in for /opt/ml."""
    python_path = [code, given.get("PYTHONPATH"), os.environ.get("PYTHONPATH"), _link_helpers(base)]
    # `python` in a shell script must be the interpreter that has the user's packages.
    path = [Path(sys.executable).parent, given.get("PATH"), os.environ.get("PATH", os.defpath)]
    return {
        **given,
        "PATH": os.pathsep.join(str(each) for each in path if each),
        "PYTHONPATH": os.pathsep.join(str(each) for each in python_path if each),
        "SAGEMAKER_BASE_DIR": str(base),
    }


def without_pip(variables: Mapping[str, str]) -> dict[str, str]:
    """For a command that runs pip itself, which must not change the user's own environment."""
    folder = str(_SHIMS / "no_pip")
    return {
        **variables,
        **{name: os.pathsep.join([folder, variables[name]]) for name in ("PATH", "PYTHONPATH")},
    }


def _link_helpers(base: Path) -> Path:
    """A folder with the model server, and a shim for each of AWS's toolkits that is not installed."""
    (folder := base / "helpers").mkdir()
    (folder / MODEL_SERVER).symlink_to(Path(__file__).with_name("model_server"))
    for shim in _SHIMS.glob("sagemaker_*"):
        if find_spec(shim.name) is None:
            (folder / shim.name).symlink_to(shim)
    return folder


def free_port(wanted: int = 0) -> int:
    """Any port that is free now, or the wanted one. Raises `OSError` if that is taken."""
    with socket.create_server((LOOPBACK, wanted)) as listener:
        port: int = listener.getsockname()[1]
        return port


def missing_requirements(path: Path | None) -> str | None:
    """A sentence that names what a requirements file asks for and this environment lacks."""
    if path is None or not path.is_file() or not (unmet := list(_unmet(path, set()))):
        return None
    return (
        f"The local cloud does not install {path.name}, and this environment lacks: {', '.join(unmet)}. "
        "Install what the script needs with pip."
    )


def _unmet(path: Path, seen: set[Path]) -> Iterator[str]:
    from importlib import metadata

    from packaging.requirements import InvalidRequirement, Requirement

    seen.add(path.resolve())
    for line in path.read_text(encoding="utf-8-sig", errors="replace").replace("\\\n", " ").splitlines():
        text = f" {line}".partition(" #")[0].partition(" --hash")[0].strip()
        option, _, value = text.partition(" ")
        if option in ("-r", "--requirement") and (other := path.parent / value.strip()).is_file():
            yield from () if other.resolve() in seen else _unmet(other, seen)
        if not text or text.startswith("-"):
            continue
        try:
            wanted = Requirement(text)
            if wanted.marker is None or wanted.marker.evaluate():
                version = metadata.version(wanted.name)
                if not wanted.specifier.contains(version, prereleases=True):
                    yield f"{wanted.name}{wanted.specifier} (it has {version})"
        except metadata.PackageNotFoundError:
            yield f"{wanted.name}{wanted.specifier}"
        except InvalidRequirement:  # A bare path or URL has no name to look for, and may hold a password.
            continue
