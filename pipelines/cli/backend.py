"""Where a command acts: in a local cloud's folder, or in an AWS account."""

import functools
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipelines.cli.accounts import Account, unavailable
from pipelines.cli.failures import Refused

if TYPE_CHECKING:
    from pipelines.targets.target import Target

Command = Callable[..., None]

NOTHING_HERE = "Start with `pipelines run FILE`, or give --root or --aws."

_DEFAULT_ROOT = Path(".pipelines")

root_option = click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    default=_DEFAULT_ROOT,
    envvar="PIPELINES_ROOT",
    show_default=True,
    help="The local cloud's folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")


def _set_stage(ctx: click.Context, param: click.Parameter, stage: str | None) -> None:
    if stage is not None:
        os.environ["PIPELINES_STAGE"] = stage


stage_option = click.option(
    "--stage",
    callback=_set_stage,
    expose_value=False,
    help="The stage of a pipeline that names none. By default PIPELINES_STAGE.",
)


@dataclass(frozen=True)
class Backend:
    aws: bool
    root: Path
    region: str | None = None
    profile: str | None = None

    @property
    def poll_seconds(self) -> float:
        return 3 if self.aws else 0.1

    def command(self, *words: str) -> str:
        """A command line for the user to copy, which uses the same backend."""
        options = {
            "--root": None if self.aws or self.root == _DEFAULT_ROOT else str(self.root),
            "--region": self.region,
            "--profile": self.profile,
        }
        given = [word for name, value in options.items() if value for word in (name, value)]
        return shlex.join(["pipelines", *words, *(["--aws"] if self.aws else []), *given])

    def with_own_paths(self, text: str, sources: Callable[[], Iterable[tuple[str, str]]] = tuple) -> str:
        """Names the user's files in place of a job's copies, which are gone once it has ended.

        `sources` gives each file's name in a job with its path here. Without one path, that name is shown.
        """
        if "/code/" not in text:
            return text
        known = functools.cache(lambda: set(sources()))

        def own(copy: re.Match[str]) -> str:
            paths = [path for name, path in known() if name == copy[1]]
            return paths[0] if len(paths) == 1 else copy[1]

        container = rf'(?:{re.escape(str(self.root.resolve()))}/work/[^\s"]+?|(?<=File ")/opt/ml[^\s"]*?)'
        return re.sub(rf'{container}/code/([^\n":]+)', own, text)

    def with_disk_paths(self, lines: Iterable[str]) -> Iterator[str]:
        """Below a line that ends with an address in the local cloud's S3, says where that is on disk."""
        for line in lines:
            yield line
            before, _, key = line.partition(" s3://")
            if key and not self.aws and os.path.exists(path := self.root / "s3" / key):  # noqa: PTH110 (Path.exists raises on a long name)
                yield f"{'  on disk:':<{len(before)}} {path}"

    @contextmanager
    def running(self) -> Iterator[bool]:
        """Point templates and boto3 at this backend. Yields whether a run would outlast the block."""
        if self.aws:
            self._sign_in()
            yield True
            return
        from pipelines.local import LocalCloud

        with LocalCloud(self.root, region=self.region) as cloud:
            yield cloud.host is not None

    @contextmanager
    def connected(self, *, makes_folder: bool = False) -> Iterator[Account]:
        """Like `running`, for a few short calls, which need not wait for another process's run to end."""
        if self.aws:
            yield self.reading()
            return
        from pipelines.local.cloud import BriefCloud

        if not makes_folder:
            self.check_folder()
        with BriefCloud(self.root, region=self.region) as cloud:
            yield Account(cloud.target("", None, None).client, lambda name: cloud.target(name, None, None))

    def reading(self) -> Account:
        """For calls that change nothing. A local cloud is not opened for them."""
        if self.aws:
            from pipelines.targets.aws import AwsTarget

            self._sign_in()
            return Account(
                AwsTarget("", None, None, None).client, lambda name: AwsTarget(name, None, None, None)
            )
        from pipelines.local.reading import FolderReader

        self.check_folder()
        reader = FolderReader(self.root)

        def target(name: str) -> "Target":
            from pipelines.local.target import LocalTarget

            return LocalTarget(name, None, reader.root, reader.region, reader.client, unavailable)

        return Account(reader.client, target)

    @property
    def is_unused(self) -> bool:
        return not self.aws and not (self.root / "format.json").exists()

    def check_folder(self) -> None:
        if self.is_unused:
            raise Refused(f"There is no local cloud in {self.root}. {NOTHING_HERE}")

    def _sign_in(self) -> None:
        import boto3
        from botocore.exceptions import NoCredentialsError, NoRegionError

        # The user's file may make sessions of its own, which must agree with ours.
        if region := self.region or (None if "AWS_DEFAULT_REGION" in os.environ else os.getenv("AWS_REGION")):
            os.environ["AWS_DEFAULT_REGION"] = region
        if self.profile:
            os.environ["AWS_PROFILE"] = self.profile
        boto3.setup_default_session(profile_name=self.profile)
        if boto3.DEFAULT_SESSION.region_name is None:
            raise NoRegionError
        if boto3.DEFAULT_SESSION.get_credentials() is None:
            raise NoCredentialsError


def backend_options(command: Command) -> Command:
    """Adds the options that choose a backend. The command gets it as `backend`."""

    @click.option("--aws", is_flag=True, help="Act in your AWS account, not on this computer.")
    @click.option("--profile", help="With --aws: the profile whose credentials to use.")
    @click.option("--region", help="By default the one that boto3 would use.")
    @root_option
    @functools.wraps(command)
    def with_backend(aws: bool, profile: str | None, region: str | None, root: Path, **others: Any) -> None:
        if profile and not aws:
            raise Refused("--profile chooses AWS credentials, which a local command never uses. Add --aws.")
        command(backend=Backend(aws, root.expanduser(), region, profile), **others)

    return with_backend


def assume_a_region() -> None:
    """For commands that only build a template. An estimator cannot be made without a region."""
    from pipelines.local.isolation import configured_region

    os.environ.setdefault("AWS_DEFAULT_REGION", configured_region())
