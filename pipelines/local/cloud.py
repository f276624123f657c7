"""Opens the local cloud, and closes it again."""

import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pipelines.errors import TargetError
from pipelines.local import folder, locking
from pipelines.local.clock import Clock
from pipelines.local.faults.fault import Fault, Faults
from pipelines.local.isolation import aws_redirected, configured_region, settings_for, shared_clients
from pipelines.specs.aws.uploads import existing_path
from pipelines.targets.target import Cloud, Target

if TYPE_CHECKING:
    from pipelines.local.aws.sns import Notification
    from pipelines.local.sagemaker.images import Command
    from pipelines.local.services import Services


class LocalCloud(Cloud):
    """Takes the place of AWS inside a `with` block, for templates and for any boto3 client made there.

    If another process has the folder open, this waits for it. If that is `pipelines up`, this joins it.

    Args:
        root: The folder for machines, runs, logs, artifacts and endpoint settings.
        region: By default the folder's; for a new one, the one that boto3 would use, or else us-east-1.
        clock: By default real time, which skips waits while no job or endpoint is busy.
    """

    _lasting = False
    _visits = False
    _port = 0

    def __init__(
        self,
        root: str | os.PathLike[str] = ".pipelines",
        *,
        region: str | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.root = Path(root).expanduser().resolve()
        self.region = region or folder.region_of(self.root) or configured_region()
        self.clock = clock or Clock()
        self.url: str | None = None
        """Where the cloud listens, while it is open."""
        self.host: locking.Address | None = None
        """Set while the cloud that serves this one's calls is another process's."""
        self._has_own_ways = clock is not None
        self._faults = Faults()
        self._stack = ExitStack()
        self._running: Services | None = None
        self._new_target: Callable[[str, str | None], Target] | None = None
        self._key = ""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._in_place_of_aws())
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """Abort what still runs, and end every process that the cloud started."""
        try:
            self._stack.close()
        finally:
            self.url = self.host = None

    def inject(self, *faults: Fault) -> None:
        """Make AWS misbehave from now on, as in `cloud.inject(Throttle("CreateTrainingJob"))`."""
        self._has_own_ways = True
        self._refuse_as_guest()
        for fault in faults:
            self._faults.add(fault)

    def heal(self) -> None:
        """Withdraw every fault that was injected."""
        self._faults.clear()

    def settle(self) -> None:
        """Wait for the clean-up after the runs that have ended. As on AWS, it follows their end."""
        self._services.events.settle()

    @property
    def notifications(self) -> list["Notification"]:
        """All that has been published to SNS, each with its `topic`, `subject` and `message`."""
        return list(self._services.topics.published)

    def add_file_system(
        self,
        folder: str | os.PathLike[str],
        kind: Literal["FSxLustre", "EFS"] = "FSxLustre",
        *,
        tags: Mapping[str, str] | None = None,
        file_system_id: str | None = None,
        available: bool = True,
    ) -> str:
        """Let a folder stand in for a file system, and return that file system's id."""
        path = existing_path("The file system's folder", folder)
        return self._services.file_systems.add(path, kind, tags or {}, file_system_id, available)

    def add_image(
        self,
        image: str,
        *,
        train: "Command" = (),
        serve: "Command" = (),
        folder: str | os.PathLike[str] = ".",
        port: int | None = None,
    ) -> None:
        """Let local commands, run in `folder`, stand in for an image's own `train` and `serve` programs.

        `port` is for a server that cannot be told to listen on `SAGEMAKER_BIND_TO_PORT`.
        """
        self._services.images.add(image, train, serve, existing_path("folder", folder), port)

    def target(self, name: str, s3_bucket: str | None, client: Any) -> Target:
        assert self._new_target, "Only an open cloud is asked."
        if client is not None and client.meta.endpoint_url != self.url:
            raise TargetError(
                f"The client of {name} points at {client.meta.endpoint_url}, outside this LocalCloud. "
                "Leave `client` out, or make it inside the `with` block."
            )
        return self._new_target(name, s3_bucket)

    def _start(self, stack: ExitStack) -> None:
        from pipelines.local.deployments import call_host
        from pipelines.local.target import LocalTarget

        try:
            folder.make(self.root)
            self.host = stack.enter_context(locking.entered(self.root, visits=self._visits))
            folder.mark(self.root, self.region)
        except OSError as error:
            raise TargetError(
                f"The local cloud cannot use {self.root}: {error.strerror}. Give it another root."
            ) from None
        deploy: Callable[[str, dict[str, Any]], object]
        if self.host:
            if self._has_own_ways:
                self._refuse_as_guest()
            self.url, self._key = self.host.url, self.host.key
            stack.enter_context(aws_redirected(self.url, self._key, self.region))
            client, deploy = shared_clients(), partial(call_host, self.host)
        else:
            client = self._serve(stack)
            deploy = self._services.deployments.call
        self._new_target = partial(
            LocalTarget, root=self.root, region=self.region, client=client, deploy=deploy
        )

    def _serve(self, stack: ExitStack) -> Callable[[str], Any]:
        try:
            from pipelines.local import engine, gateway, services
        except ModuleNotFoundError as error:
            raise TargetError(
                f"The local cloud needs {error.name}, which comes with the `local` extra: "
                "pip install 'stepfunctions-pipelines[local]'"
            ) from error

        work = self.root / "work"
        stack.callback(shutil.rmtree, work, ignore_errors=True)
        shutil.rmtree(work, ignore_errors=True)

        key = self._key = f"LOCAL{secrets.token_hex(16).upper()}"
        # The port must be known before the services exist, because their clients are made for it.
        door = gateway.Front(key, self._faults)
        url = self.url = stack.enter_context(gateway.listening(door, engine.RequestHandler, self._port))
        stack.enter_context(aws_redirected(url, key, self.region))
        client = shared_clients()
        running = self._running = stack.enter_context(
            services.running(self.root, self.region, self.clock, self._faults, client)
        )
        door.open(running.ours, running.moto)
        running.step_functions.executions.announce_inherited()
        stack.enter_context(
            locking.published(self.root, locking.Address(url, key, os.getpid(), self._lasting))
        )
        return client

    def _refuse_as_guest(self) -> None:
        if self.host:
            raise TargetError(
                f"{self.root} is served by process {self.host.pid}, whose clock, faults, notifications and file "
                "systems are its own. Stop `pipelines up`, or use another root."
            )

    @property
    def _services(self) -> "Services":
        self._refuse_as_guest()
        if self._running is None:
            raise TargetError("This LocalCloud is not open. Use it in a `with` block.")
        return self._running


class Visit(LocalCloud):
    """For a few short calls, which any process that has the folder open will answer."""

    _visits = True


class LastingCloud(LocalCloud):
    """Stays up for other processes, which may start runs in it."""

    _lasting = True

    def __init__(self, root: Path, *, region: str | None, port: int) -> None:
        super().__init__(root, region=region)
        self._port = port

    def settings(self) -> dict[str, str]:
        """The environment variables that lead boto3 and the AWS CLI here."""
        assert self.url, "Only an open cloud is asked."
        return settings_for(self.url, self._key, self.region)
