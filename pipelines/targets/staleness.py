"""Warns when a run would use a machine that was deployed from an older state of its template.

A deployment appends a fingerprint of the template to the definition's comment, and `execute()` compares it.
The fingerprint leaves out all that a target supplies, and all that differs between two checkouts.
"""

import hashlib
import inspect
import json
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from pipelines.errors import PipelineError, StaleMachine
from pipelines.plan import Plan
from pipelines.specs.aws.placeholders import resolve
from pipelines.specs.aws.uploads import CodeFolder, LocalData, Upload
from pipelines.targets.target import Cloud, Target

_IN_COMMENT = re.compile(r"Fingerprint: (\w+)-(\w+)-(\w+)$")
_CDK_TOKEN = re.compile(r"\{Token\[|\de\+289")
_UNKNOWN = "unknown"
# Data may take gigabytes, so only this much of it is read.
_MAX_FILES, _MAX_FILE_BYTES, _MAX_BYTES = 10_000, 1 << 20, 32 << 20


class Fingerprint(NamedTuple):
    settings: str
    code: str
    data: str

    @classmethod
    def of(cls, plan: Plan) -> "Fingerprint":
        """`plan` is the template's own, without the key, VPC and tags that a CDK construct adds."""
        text = json.dumps(resolve(plan.definition, str), sort_keys=True)
        return cls(
            # The template that starts the run cannot hold the same tokens.
            _UNKNOWN if _CDK_TOKEN.search(text) else _hash([text.encode()]),
            _hash(_sample(each.files()) for each in plan.uploads if not _is_data(each)),
            _hash(_sample(islice(each.files(), _MAX_FILES)) for each in plan.uploads if _is_data(each)),
        )

    def added_to(self, definition: dict[str, Any]) -> dict[str, Any]:
        return definition | {"Comment": f"{definition['Comment']} Fingerprint: {'-'.join(self)}"}


def warn_if_stale(target: Target, plan: Callable[[], Plan]) -> bool:
    """Whether the machine is known to be up to date.

    Makes one call. If that is denied, or the template's files have gone, there is no warning.
    """
    changed: list[str] | None = None
    with suppress(BotoCoreError, ClientError, PipelineError, OSError):
        machine = target.client("stepfunctions").describe_state_machine(stateMachineArn=target.machine_arn)
        changed = _changes(target, machine["definition"], plan)
    if changed:
        warnings.warn(
            f"The template of {target.name} has changed since it was deployed ({', '.join(changed)}), and this "
            "run uses the deployed version. To deploy the change, call create() or run `cdk deploy`.",
            StaleMachine,
            stacklevel=_users_stack_level(),
        )
    return changed == []


def _changes(target: Target, definition: str, make_plan: Callable[[], Plan]) -> list[str] | None:
    if not (found := _IN_COMMENT.search(json.loads(definition).get("Comment", ""))):
        return None
    plan, deployed = make_plan(), Fingerprint(*found.groups())
    current = Fingerprint.of(plan)
    # The local cloud reads data where it lies, so its machine sees new files at once.
    if Cloud.open_one() and all(
        target.address(each) in definition for each in plan.uploads if _is_data(each)
    ):
        current = current._replace(data=_UNKNOWN)
    parts = zip(Fingerprint._fields, deployed, current, strict=True)
    return [part for part, old, new in parts if old != new and _UNKNOWN not in (old, new)]


def _is_data(upload: Upload) -> bool:
    return isinstance(upload, LocalData) and not isinstance(upload, CodeFolder)


def _sample(files: Iterable[tuple[str, Path]]) -> bytes:
    """A digest of each file's name and size, and of contents as far as allowed: scripts, then the smallest."""
    digest, allowed = hashlib.sha256(), _MAX_BYTES
    for _, size, name, path in sorted(
        (path.suffix != ".py", path.stat().st_size, name, path) for name, path in files
    ):
        digest.update(json.dumps([name, size]).encode())
        if allowed > 0:
            with path.open("rb") as file:
                digest.update(start := file.read(_MAX_FILE_BYTES))
            allowed -= len(start)
    return digest.digest()


def _hash(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:10]


def _users_stack_level() -> int:
    """The `stacklevel` at which the caller's warning points at the first line outside this package."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("pipelines."):
        frame, level = frame.f_back, level + 1
    return level
