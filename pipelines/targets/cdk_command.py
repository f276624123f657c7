"""Runs the CDK command line with a target's own region and credentials."""

import os
import shutil
import subprocess
import sys
from collections import deque
from importlib.util import find_spec
from pathlib import Path

from botocore.exceptions import ClientError

from pipelines.errors import TargetError
from pipelines.targets.aws import AwsTarget

_BOOTSTRAP_VERSION = "/cdk-bootstrap/hnb659fds/version"
_LAST_LINES = 12


class CdkCommand:
    """Raises if this computer or the account is not ready, with all that the user must run."""

    def __init__(self, target: AwsTarget) -> None:
        self._target, self._command = target, _find_command()
        steps = []
        if not (shutil.which("node") and self._command):
            steps.append("Install Node.js 20 or newer, with npm, from https://nodejs.org")
        if find_spec("aws_cdk") is None:
            steps.append('Install this package\'s `cdk` extra: pip install "aws-cdk-lib>=2.275" constructs')
        if not self._is_bootstrapped():
            where = f"aws://{target.account()}/{target.region}"
            steps.append(f"Prepare the account and region for CDK, once: npx aws-cdk bootstrap {where}")
        if steps:
            raise TargetError(
                f"{target.name} needs more than a state machine, so it is deployed with the AWS CDK. Nothing "
                f"has been changed. {'. '.join(steps)}"
            )

    def deploy(self, assembly: Path, stack: str) -> None:
        """Its progress goes to `sys.stderr`, which a notebook shows too."""
        options = ["--require-approval=never", "--progress=events", "--no-color", "--ec2creds=false"]
        options += ["--no-notices", "--no-version-reporting"]
        last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        with subprocess.Popen(
            [*self._command, "deploy", stack, "--app", assembly.name, *options],
            cwd=assembly.parent,  # Away from the cdk.json of the user's own app.
            env=self._environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                sys.stderr.write(line)
                last_lines.append(line)
        if process.returncode:
            raise TargetError(f"`cdk deploy` of the stack {stack} failed:\n{''.join(last_lines).strip()}")

    def _is_bootstrapped(self) -> bool:
        try:
            self._target.client("ssm").get_parameter(Name=_BOOTSTRAP_VERSION)
        except ClientError as error:
            # CDK reads it through a role of its own, so the caller need not be allowed to.
            return bool(error.response["Error"]["Code"] != "ParameterNotFound")
        return True

    def _environment(self) -> dict[str, str]:
        """CDK would prefer a profile to keys, and that may be another account's than the client's."""
        keys, region = self._target.credentials(), self._target.region
        unwanted = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SESSION_TOKEN", "AWS_CREDENTIAL_EXPIRATION")
        return {name: value for name, value in os.environ.items() if name not in unwanted} | {
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            **({"AWS_SESSION_TOKEN": keys.token} if keys.token else {}),
            "AWS_REGION": region,
            "AWS_DEFAULT_REGION": region,
            "CDK_DISABLE_CLI_TELEMETRY": "true",
            "CDK_DISABLE_VERSION_CHECK": "true",
        }


def _find_command() -> list[str]:
    """The project's own `cdk`, else the computer's, else the newest, which npx fetches."""
    folders = [each for start in (Path.cwd(), Path(sys.prefix)) for each in (start, *start.parents)]
    own = os.pathsep.join(str(each / "node_modules" / ".bin") for each in folders)
    if found := shutil.which("cdk", path=own) or shutil.which("cdk"):
        return [found]
    return [npx, "--yes", "aws-cdk@2"] if (npx := shutil.which("npx")) else []
