"""A new project's requirements: the versions installed here, in a form that works on another computer."""

import base64
import hashlib
import importlib.metadata
import importlib.resources
import json
import os
import sys
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

_PACKAGE = "stepfunctions-pipelines"
_EXTRAS = "[local,cdk]"


def pinned() -> list[str]:
    """The lines of requirements.txt: this package, and each package that it names."""
    named = [Requirement(each) for each in importlib.metadata.requires(_PACKAGE) or ()]
    # In version 3 of the SDK, this is the package that lists AWS's images.
    named.append(Requirement("sagemaker-core"))
    return [_shared_source() or f"./{_wheel_path()}{_EXTRAS}", *sorted(filter(None, map(_pin, named)))]


def vendor(project: Path) -> None:
    """Packs the installed package as the wheel that `pinned` names, if no other computer could fetch it."""
    path = project / _wheel_path()
    if _shared_source() or os.path.lexists(path):
        return
    installed, root = (
        importlib.metadata.distribution(_PACKAGE),
        Path(str(importlib.resources.files("pipelines"))),
    )
    info = f"{_PACKAGE.replace('-', '_')}-{installed.version}.dist-info"
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
        for file in sorted(root.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts:
                wheel.write(file, file.relative_to(root.parent))
        for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
            wheel.writestr(f"{info}/{name}", installed.read_text(name) or "")
        rows = [_record(name, wheel.read(name)) for name in wheel.namelist()]
        wheel.writestr(f"{info}/RECORD", "\n".join([*rows, f"{info}/RECORD,,\n"]))


def _shared_source() -> str | None:
    """The requirement for where this copy came from. None if that is a folder or a file on this computer."""
    installed = importlib.metadata.distribution(_PACKAGE)
    match json.loads(installed.read_text("direct_url.json") or "{}"):
        case {"url": url} if url.startswith("file:"):
            return None
        case {"url": url, "vcs_info": {"vcs": vcs, "commit_id": commit}}:
            return f"{_PACKAGE}{_EXTRAS} @ {vcs}+{url}@{commit}"
        case {"url": url}:
            return f"{_PACKAGE}{_EXTRAS} @ {url}"
        case _:
            return f"{_PACKAGE}{_EXTRAS}=={installed.version}"


def _pin(requirement: Requirement) -> str | None:
    found = next(iter(importlib.metadata.distributions(name=requirement.name)), None)
    if found and requirement.specifier.contains(found.version, prereleases=True):
        # Compiled packages are built for a few Pythons only, so on another Python pip must be free to choose.
        compiled = "Root-Is-Purelib: false" in (found.read_text("WHEEL") or "")
        marker = f'; python_version == "{sys.version_info.major}.{sys.version_info.minor}"'
        return f"{requirement.name}=={found.version.partition('+')[0]}{marker if compiled else ''}"
    if requirement.name == "aws-cdk-lib":
        # It decides what is deployed, so it is pinned before it is installed: to the version that is tested.
        return f"aws-cdk-lib=={next(iter(requirement.specifier)).version}.*"
    return None


def _wheel_path() -> str:
    return f"vendor/{_PACKAGE.replace('-', '_')}-{importlib.metadata.version(_PACKAGE)}-py3-none-any.whl"


def _record(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}"
