"""Opens the local cloud, and closes it again."""

import os
import re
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
from pipelines.local.isolation import Redirection, configured_region
from pipelines.specs.aws.uploads import existing_path
from pipelines.targets.target import Cloud, Target

if TYPE_CHECKING:
    from pipelines.local.aws.sns import Notification
    from pipelines.local.sagemaker.images import Command
    from pipelines.local.services import Services


class LocalCloud(Cloud):
    """Takes the place of AWS inside a `with` block, for templates and for any boto3 client made there.

    `start()` and `stop()` do the same without a block. If another process has the folder open, this waits
    for it to end, unless it is `pipelines up`, which this joins.

    Args:
        root: The folder for machines, runs, logs, artifacts and endpoint settings.
        region: By default the folder's; for a new one, the one that boto3 would use, or else us-east-1.
        clock: By default real time, which skips waits while no job or endpoint is busy.
    """

    _lasting = False
    _joins_any_host = False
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
        """The address of the other process that serves the folder, if this cloud has joined one."""
        self._has_clock_or_faults = clock is not None
        self._faults = Faults()
        self._stubs: dict[str, Callable[[dict[str, Any]], Any]] = {}
        self._stack = ExitStack()
        self._running: Services | None = None
        self._new_target: Callable[[str, str | None], Target] | None = None
        self._redirection: Redirection | None = None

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

    def start(self) -> Self:
        """Open the cloud until `stop()`, as across the cells of a notebook. A second call does nothing."""
        return self if self.url else self.__enter__()

    def stop(self) -> None:
        """Close the cloud, as leaving a `with` block does. `start()` opens it again."""
        self.__exit__()

    def inject(self, *faults: Fault) -> None:
        """Make AWS misbehave from now on, as in `cloud.inject(Throttle("CreateTrainingJob"))`."""
        self._has_clock_or_faults = True
        self._require_hosting()
        for fault in faults:
            self._faults.add(fault)

    def stub(self, call: str, function: Callable[[dict[str, Any]], Any]) -> None:
        """Have `function` answer a call of machines, such as "glue:startJobRun", in the runs that start from now on.

        It is given the arguments, and returns the reply. If it raises, the call fails. For `.waitForTaskToken` its
        reply is the callback's, and with None the run waits for `send_task_success`.
        """
        if not (
            found := re.search(r"([\w-]+:\w+)(\.[\w:]+)?$", str(call).removesuffix(":2"))
        ) or not callable(function):
            raise TargetError(
                f'stub() is given {call!r} and {function!r}. Give "glue:startJobRun" and a function.'
            )
        self._has_clock_or_faults = True
        self._require_hosting()
        self._stubs[found[1]] = function

    def heal(self) -> None:
        """Withdraw every fault that was injected."""
        self._faults.clear()

    def settle(self) -> None:
        """Wait for the clean-up after the runs that have ended. As on AWS, it follows their end."""
        self._services.triggers.settle()
        self._services.settle_runs()

    def advance(self, seconds: float, *, jump: bool = False) -> None:
        """Let time pass at once. Schedules fire on the way, and each run ends before the clock moves on.

        Runs that are under way are waited for first, so `advance(0)` waits for those that triggers have started.
        With `jump`, a schedule that is due meanwhile fires only once, at the end.
        """
        triggers, until = self._services.triggers, self.clock.unskipped() + seconds
        while True:
            while triggers.settle() | self.clock.wait_until_idle():
                self._services.events.settle()
            if (left := until - self.clock.unskipped()) <= 0:
                return
            due = triggers.seconds_to_next()
            self.clock.advance_to(self.clock.now() + (left if jump or due is None else min(left, due)))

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
        assert self._new_target, "Cloud.open_one() gives only an open cloud."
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
            self.host = stack.enter_context(locking.entered(self.root, joins_any_host=self._joins_any_host))
            folder.mark(self.root, self.region)
        except OSError as error:
            raise TargetError(
                f"The local cloud cannot use {self.root}: {error.strerror}. Give it another root."
            ) from None
        client: Callable[[str], Any]
        deploy: Callable[[str, dict[str, Any]], object]
        if self.host:
            if self._has_clock_or_faults:
                self._require_hosting()
            client = self._redirect(stack, self.host.url, self.host.key).client
            deploy = partial(call_host, self.host)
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

        key = f"LOCAL{secrets.token_hex(16).upper()}"
        # The port must be known before the services exist, because their clients are made for it.
        front = gateway.Gateway(key, self._faults)
        url = stack.enter_context(gateway.listening(front, engine.RequestHandler, self._port))
        redirection = self._redirect(stack, url, key)
        stack.callback(setattr, redirection, "is_closed", True)
        client = redirection.client
        running = self._running = stack.enter_context(
            services.running(self.root, self.region, self.clock, self._faults, self._stubs, client)
        )
        front.open(running.ours, running.moto)
        running.step_functions.executions.announce_inherited()
        running.settle_runs()
        running.triggers.start()
        stack.enter_context(
            locking.published(self.root, locking.Address(url, key, os.getpid(), self._lasting))
        )
        return client

    def _redirect(self, stack: ExitStack, url: str, key: str) -> Redirection:
        self.url, self._redirection = url, Redirection(url, key, self.region)
        stack.enter_context(self._redirection.applied())
        return self._redirection

    def _require_hosting(self) -> None:
        if self.host:
            raise TargetError(
                f"{self.root} is served by process {self.host.pid}, whose clock, faults, notifications and file "
                "systems are its own. Stop `pipelines up`, or use another root."
            )

    @property
    def _services(self) -> "Services":
        self._require_hosting()
        if self._running is None:
            raise TargetError("This LocalCloud is not open. Use it in a `with` block, or call start().")
        return self._running


class BriefCloud(LocalCloud):
    """For a few short calls. It joins any process that has the folder open, and does not wait for its end."""

    _joins_any_host = True


class LastingCloud(LocalCloud):
    """Stays up for other processes, which may start runs in it."""

    _lasting = True

    def __init__(self, root: Path, *, region: str | None, port: int) -> None:
        super().__init__(root, region=region)
        self._port = port

    def settings(self) -> dict[str, str]:
        """The environment variables that lead boto3 and the AWS CLI here."""
        assert self._redirection, "The cloud is open."
        return self._redirection.settings
