"""The git commit of a template's code. It travels in a run's input, so that a commit changes no deployment."""

import subprocess

from pipelines.plan import Plan
from pipelines.specs.aws.uploads import Code, CodeFolder, GeneratedCode
from pipelines.specs.jobs.own_scripts import SCRIPTS

_LIBRARY = SCRIPTS.parent


def commit_of(plan: Plan) -> str | None:
    """That of the checkout which holds the first script, with "-dirty" if it has changes that are not committed."""
    files = (
        each.origin if isinstance(each, GeneratedCode) else path
        for each in plan.uploads
        if isinstance(each, Code | CodeFolder)
        for _, path in each.files()
    )
    if (script := next((path for path in files if not path.is_relative_to(_LIBRARY)), None)) is None:
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        found = subprocess.run(
            command, cwd=script.parent, capture_output=True, text=True, timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return found.stdout.strip()
