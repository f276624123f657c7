"""A model's containers as processes, behind an endpoint or for a transform job."""

import http.client
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pipelines.local.aws.s3 import StorageError
from pipelines.local.container import ContainerProcess, opt_ml, runtime
from pipelines.local.container.model_server import KEY_HEADER, KEY_VARIABLE, OLD_FLASK_VARIABLE
from pipelines.local.isolation import LOOPBACK
from pipelines.local.sagemaker.images import ImagePrograms
from pipelines.local.sagemaker.models import containers_of, data_source_of
from pipelines.local.sagemaker.records import Backends
from pipelines.specs.jobs.images import SERVED_BY_FLASK, framework_of
from pipelines.specs.jobs.server_limits import TIMEOUT_VARIABLE, default_limits

Reply = tuple[int, str, bytes]
"""The status, the content type and the body."""

_MODEL_DIR = "/opt/ml/model"
_PING_SECONDS = 2
_HAS_OLD_FLASK = re.compile(r":(0\.|1\.[0-7]-\d(?!-py312))")


class StartupFailed(Exception):
    """The message is the `FailureReason` of the endpoint or job."""


class Unhealthy(StartupFailed):
    """A container ended, or took too long, before it answered a ping. The message is its last line."""


class ServedModel:
    """Several containers are a serial pipeline: the reply of each is the request of the next."""

    def __init__(
        self, backends: Backends, model: dict[str, Any], folder: Path, log_group: str, stream: str
    ) -> None:
        self._backends, self._model, self._folder = backends, model, folder
        specs = containers_of(model)
        self._servers = []
        for number, spec in enumerate(specs, 1):
            suffix = f"/{spec.get('ContainerHostname', f'container-{number}')}" if len(specs) > 1 else ""
            log = backends.logs.stream(log_group, stream + suffix)
            self._servers.append(_ModelContainer(backends, spec, folder / str(number), log.append))

    def start(
        self, seconds: float, cancelled: Callable[[], bool], environment: Mapping[str, str] | None = None
    ) -> None:
        """Return once every container answers pings."""
        try:
            for server in self._servers:
                server.launch(environment or {}, isolated=bool(self._model.get("EnableNetworkIsolation")))
            clock = self._backends.clock
            deadline = clock.now() + seconds
            for server in self._servers:
                server.await_ping(lambda: clock.now() > deadline or cancelled())
        except StartupFailed:
            self.stop()
            raise
        except (StorageError, OSError) as error:
            self.stop()
            raise StartupFailed(str(error)) from None

    def is_alive(self) -> bool:
        return all(server.container and server.container.wait(0) is None for server in self._servers)

    def request(self, method: str, path: str, body: bytes, headers: dict[str, str], seconds: float) -> Reply:
        *before, last = self._servers
        for server in before:
            # The caller's Accept is for the last container. The others answer in their default.
            without_accept = {name: value for name, value in headers.items() if name != "Accept"}
            status, content_type, body = server.request(method, path, body, without_accept, seconds)
            if status != 200:
                return status, content_type, body
            headers = headers | {"Content-Type": content_type}
        return last.request(method, path, body, headers, seconds)

    def terminate(self) -> None:
        for server in self._servers:
            if server.container:
                server.container.terminate()

    def kill(self) -> None:
        for server in self._servers:
            if server.container:
                server.container.kill()

    def stop(self) -> None:
        self.terminate()
        for container in filter(None, (server.container for server in self._servers)):
            if container.wait(2) is None:
                container.end()
        shutil.rmtree(self._folder, ignore_errors=True)


class _ModelContainer:
    """One container. `folder` stands in for /opt/ml."""

    def __init__(
        self, backends: Backends, spec: dict[str, Any], folder: Path, log: Callable[[Sequence[str]], None]
    ) -> None:
        self._backends, self._spec, self._folder, self._log = backends, spec, folder, log
        self._key = secrets.token_hex(16)
        self._port = 0
        self._missing: str | None = None
        self._limits: dict[str, int] = {}
        """Those of the image's own server, by the variable that sets each."""
        self.container: ContainerProcess | None = None

    def launch(self, overrides: Mapping[str, str], *, isolated: bool) -> None:
        environment = {**self._spec.get("Environment", {}), **overrides}
        model_dir = self._fetch_model()
        environment["SM_MODEL_DIR"] = str(model_dir)
        programs = self._backends.images.get(self._spec.get("Image"))
        if programs and programs.serve:
            self._launch_program(programs, environment)
        else:
            self._launch_script(model_dir, environment, isolated=isolated)

    def await_ping(self, timed_out: Callable[[], bool]) -> None:
        assert self.container
        while not self._answers_ping():
            if self.container.wait(0.01) is not None or timed_out():
                self._log([self._missing] if self._missing else [])
                raise Unhealthy(f"{self.container.last_line} {self._missing or ''}".strip())

    def _answers_ping(self) -> bool:
        if not self._port and (port_file := self._folder / "port").exists():
            self._port = int(port_file.read_text())
        try:
            return bool(self._port) and self.request("GET", "/ping", b"", {}, _PING_SECONDS)[0] == 200
        except (OSError, http.client.HTTPException):
            return False

    def _launch_script(self, model_dir: Path, environment: dict[str, str], *, isolated: bool) -> None:
        code_dir = self._fetch_code(environment.get("SAGEMAKER_SUBMIT_DIRECTORY", ""), isolated=isolated)
        framework = framework_of(self._spec.get("Image"))
        has_script = "SAGEMAKER_PROGRAM" in environment or (code_dir / "inference.py").is_file()
        if not has_script and framework != "pytorch":  # PyTorch's image has a default for every hook.
            raise StartupFailed(
                "The local cloud serves scripts, not images, and this model has no script: only "
                f"{self._spec.get('Image')}. Give Serving an entry_point, or name the image's program with "
                "cloud.add_image(image, serve=...)."
            )
        if isolated and framework in SERVED_BY_FLASK and environment.get("PIP_NO_BUILD_ISOLATION") != "0":
            raise StartupFailed(
                f"The {framework} image runs `pip install .` on the script, which downloads setuptools, and the "
                "model has network isolation. Set PIP_NO_BUILD_ISOLATION=0 in the container's Environment."
            )
        if _HAS_OLD_FLASK.search(self._spec.get("Image", "")):
            environment = environment | {OLD_FLASK_VARIABLE: "1"}
        self._limits = _server_limits(framework, environment)
        code_dir.mkdir(parents=True, exist_ok=True)
        self._missing = runtime.missing_requirements(code_dir / "requirements.txt")
        command = [sys.executable, "-m", runtime.MODEL_SERVER, framework or "", str(self._folder / "port")]
        variables = runtime.variables(self._folder, code_dir, environment | {KEY_VARIABLE: self._key})
        self._run(command, code_dir, variables, wants_opt_ml=opt_ml.is_mentioned(code_dir))

    def _launch_program(self, programs: ImagePrograms, environment: dict[str, str]) -> None:
        try:
            # Whatever holds the port would answer the pings in place of the new model.
            self._port = runtime.free_port(programs.port or 0)
        except OSError:
            raise StartupFailed(
                f"Port {programs.port} is taken, perhaps by this image's last model. Have the program listen "
                "on SAGEMAKER_BIND_TO_PORT, and leave `port` out."
            ) from None
        self._log(
            [f"Waiting for {programs.serve[0]} to listen on port {self._port} (SAGEMAKER_BIND_TO_PORT)."]
        )
        environment = environment | {"SAGEMAKER_BIND_TO_PORT": str(self._port)}
        variables = runtime.variables(self._folder, None, environment)
        self._run(programs.serve, programs.folder, variables, wants_opt_ml=True)

    def _run(self, command: list[str], cwd: Path, variables: dict[str, str], *, wants_opt_ml: bool) -> None:
        mount_problem = opt_ml.mount_problem() if wants_opt_ml else None
        self._log([note for note in (self._missing, mount_problem) if note])
        mounted = self._folder if wants_opt_ml and not mount_problem else None
        self.container = ContainerProcess(command, cwd, variables, self._log, opt_ml=mounted)

    def request(self, method: str, path: str, body: bytes, headers: dict[str, str], seconds: float) -> Reply:
        if refusal := self._too_large("request", body):
            return 413, "text/plain", refusal
        patience = self._limits.get(TIMEOUT_VARIABLE, seconds)
        try:
            reply = self._send(method, path, body, headers, min(patience, seconds))
        except TimeoutError:
            if patience >= seconds:
                raise
            return (
                502,
                "text/plain",
                f"The image's server gave up after {patience} s: {TIMEOUT_VARIABLE}.".encode(),
            )
        return (500, "text/plain", refusal) if (refusal := self._too_large("response", reply[2])) else reply

    def _too_large(self, side: str, body: bytes) -> bytes | None:
        for variable, most in self._limits.items():
            if variable.endswith(f"_MAX_{side.upper()}_SIZE") and len(body) > most:
                return (
                    f"The {side} has {len(body):,} bytes, and the server takes {most:,}: {variable}.".encode()
                )
        return None

    def _send(self, method: str, path: str, body: bytes, headers: dict[str, str], seconds: float) -> Reply:
        with closing(http.client.HTTPConnection(LOOPBACK, self._port, timeout=seconds)) as connection:
            connection.request(method, path, body, headers | {KEY_HEADER: self._key})
            reply = connection.getresponse()
            return reply.status, reply.headers.get("Content-Type", ""), reply.read()

    def _fetch_model(self) -> Path:
        objects, model_dir = self._backends.objects, self._folder / "model"
        model_dir.mkdir(parents=True)
        if source := data_source_of(self._spec):
            if source["CompressionType"] == "Gzip":
                objects.unpack(source["S3Uri"], model_dir)
            else:
                objects.fetch_prefix(source["S3Uri"], model_dir)
        return model_dir

    def _fetch_code(self, location: str, *, isolated: bool) -> Path:
        if not location.startswith("s3://"):
            inside = location.removeprefix("file://").removeprefix(_MODEL_DIR)
            return self._folder / "model" / (inside.strip("/") if _MODEL_DIR in location else "code")
        if isolated:
            raise StartupFailed(
                f"The model has network isolation, so its container cannot download {location}. Put the "
                f"script in the artifact's code/, and set SAGEMAKER_SUBMIT_DIRECTORY to {_MODEL_DIR}/code."
            )
        self._backends.objects.unpack(location, code_dir := self._folder / "code")
        return code_dir


def _server_limits(framework: str | None, environment: Mapping[str, str]) -> dict[str, int]:
    try:
        return {name: int(environment.get(name, usual)) for name, usual in default_limits(framework).items()}
    except ValueError as error:
        raise StartupFailed(f"A limit of the image's server must be a whole number: {error}") from None
