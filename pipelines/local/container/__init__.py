"""Runs local processes in place of containers. `supervisor.py`, `model_server/` and `shims/` run inside them."""

import contextlib
import fcntl
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from pipelines.local.aws.log_files import EventSplitter
from pipelines.local.container.opt_ml import SUPERVISOR

_PIPE_BYTES = 1 << 20
_TRICKLE_BYTES = 1 << 14


def widen_pipe(descriptor: int) -> None:
    """Enlarge a pipe's buffer, so that its reader and writer block less often."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


class ContainerProcess:
    """Runs a command. Its child processes are killed when it ends, and when this process does.

    `opt_ml` is a folder that the command is to see at /opt/ml.
    """

    def __init__(
        self,
        command: Sequence[str],
        cwd: Path,
        environment: Mapping[str, str],
        on_output: Callable[[list[str]], None],
        *,
        opt_ml: Path | None = None,
    ) -> None:
        # The user's environment stands in for the image, less any SM_* variables of an outer job.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SM_")}
        # Every job's code has the same path and time, so a shared cache would give it an earlier job's bytecode.
        inherited.pop("PYTHONPYCACHEPREFIX", None)
        self._process = subprocess.Popen(
            [*SUPERVISOR, str(opt_ml or ""), *command],
            cwd=cwd,
            env={**inherited, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the cloud, which then ends its containers in order.
        )
        self.last_line = ""
        self.output_error: OSError | None = None
        self._output_reader = threading.Thread(target=self._read_output, args=(on_output,), daemon=True)
        self._output_reader.start()

    def terminate(self) -> None:
        """Send SIGTERM."""
        self._send(b"T")

    def interrupt(self) -> None:
        """Send SIGINT."""
        self._send(b"I")

    def kill(self) -> None:
        self._send(b"K")

    def end(self) -> None:
        """Kill it if it still runs, and wait."""
        self.kill()
        self.wait()

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit code, once all output has been passed on; or None if it still runs."""
        try:
            code = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        self._output_reader.join()
        assert self._process.stdin
        self._process.stdin.close()
        return code

    def _send(self, signal_code: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # It has ended already.
            self._process.stdin.write(signal_code)

    def _read_output(self, on_output: Callable[[list[str]], None]) -> None:
        assert self._process.stdout
        splitter = EventSplitter()
        with self._process.stdout as output:
            widen_pipe(output.fileno())
            try:
                for chunk in chain(iter(lambda: output.read(_PIPE_BYTES), b""), [b""]):
                    if lines := splitter.feed(chunk):
                        self.last_line = lines[-1]
                        on_output(lines)
                    if 0 < len(chunk) < _TRICKLE_BYTES:
                        # Reading a chatty script's lines one by one would cost a whole core.
                        time.sleep(0.005)
            except OSError as error:  # The disk is full. Fail the job, because rules and gates need its log.
                self.output_error = error
                self.kill()
