"""A container gets its signals, however the local cloud was started."""

import signal
import sys

import pytest

from pipelines.local.container import ContainerProcess
from tests.support.runs import eventually


@pytest.mark.parametrize(
    ("number", "send"),
    [(signal.SIGINT, ContainerProcess.interrupt), (signal.SIGTERM, ContainerProcess.terminate)],
)
def test_a_container_gets_a_signal_that_the_cloud_ignores(tmp_path, number, send):
    command, lines = [sys.executable, "-c", "import time; print('ready'); time.sleep(600)"], []
    handler = signal.signal(number, signal.SIG_IGN)
    try:
        process = ContainerProcess(command, tmp_path, {}, lines.extend)
    finally:
        signal.signal(number, handler)
    try:
        eventually(lambda: lines)
        send(process)
        assert process.wait(20) == 128 + number
    finally:
        process.kill()
