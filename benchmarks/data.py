"""What the local cloud adds to moving data: pipes, channels, artifacts, a job's output and predictions.

    python -m benchmarks.data [--megabytes 1000]

Memory is the growth of this process's peak, which is the cloud's. docs/measurements.md gives the figures.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import boto3

from pipelines import RetrainingPipeline, TrainingJob, TrainingPipeline
from pipelines.local import LocalCloud
from pipelines.testing import log_lines

MB = 1_000_000

DRAIN = """
import os, sys, time
with open(sys.argv[1] if sys.argv[1:] else os.environ["SM_CHANNEL_TRAINING"] + "_0", "rb", buffering=0) as pipe:
    began, buffer, total = time.perf_counter(), bytearray(1 << 20), 0
    while size := pipe.readinto(buffer):
        total += size
print(total / (time.perf_counter() - began))
"""
MODEL = """
import os, sys
def model_fn(folder):
    return os.path.getsize(folder + "/weights")
def transform_fn(size, *_):
    return str(size), "text/plain"
if __name__ == "__main__":
    block = os.urandom(1_000_000)
    with open(os.environ["SM_MODEL_DIR"] + "/weights", "wb") as file:
        file.writelines([block] * int(sys.argv[2]))
"""
CHATTER = """
import sys
for step in range(1, int(sys.argv[2]) * 10_000 + 2):
    print(f"step {step:8}\\tloss={1 / step ** 0.5:.6f}\\tlr=0.001".ljust(99, "."))
"""
IDLE_SERVER = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 1\\r\\n\\r\\n1")
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


class Bench:
    def __init__(self, folder: Path, megabytes: int) -> None:
        self.folder, self.megabytes = folder, megabytes
        self.small, self.large = folder / "small", folder / "large"
        self.small.write_bytes(b"1")
        with self.large.open("wb") as file:
            file.writelines([os.urandom(MB)] * megabytes)

    def script(self, text: str) -> Path:
        (path := self.folder / "script.py").write_text(text)
        return path

    def job(self, text: str, **arguments: Any) -> TrainingJob:
        return TrainingJob.from_script(self.script(text), framework="sklearn", version="1.9-0", **arguments)

    def pipe(self) -> None:
        job = self.job(DRAIN, input_mode="Pipe")
        run(TrainingPipeline(job, inputs=self.small, deploy=False))
        os.mkfifo(fifo := self.folder / "fifo")
        before, ours, theirs = peak_megabytes(), [], []
        for _ in range(3):
            _, result = run(TrainingPipeline(job, inputs=self.large, deploy=False))
            ours.append(float(list(log_lines(result.attempts[0]["job_name"]))[-1][1]))
            with subprocess.Popen(["sh", "-c", 'exec cat "$0" > "$1"', self.large, fifo]):
                theirs.append(float(subprocess.check_output([sys.executable, self.script(DRAIN), fifo])))
        print(
            f"Pipe channel: {max(ours) / MB:,.0f} MB/s, cat {max(theirs) / MB:,.0f} MB/s: "
            f"{max(ours) / max(theirs):.2f} times (at least 0.5). Memory +{peak_megabytes() - before:.0f} MB."
        )

    def file(self) -> None:
        job = self.job("")
        small, large = (
            min(run(TrainingPipeline(job, inputs=data, deploy=False))[0] for _ in range(3))
            for data in (self.small, self.large)
        )
        print(f"File channel: {large:.2f} s, one byte {small:.2f} s: adds {large - small:.2f} s (under 1).")

    def artifact(self) -> None:
        run(TrainingPipeline(self.job(MODEL, hyperparameters={"size": 1})))
        before = peak_megabytes()
        seconds, result = run(TrainingPipeline(self.job(MODEL, hyperparameters={"size": self.megabytes})))
        served = int(ask(boto3.client("sagemaker-runtime"), result.endpoint_name))
        print(
            f"Artifact: {served / MB:,.0f} MB from the job to its endpoint in {seconds:.1f} s. "
            f"Memory +{peak_megabytes() - before:.0f} MB."
        )

    def output(self) -> None:
        def chatter(size: int) -> float:
            job = self.job(CHATTER, hyperparameters={"size": size}, metrics={"accuracy": r"accuracy=(\S+)"})
            return run(RetrainingPipeline(job, pipeline_name="chatter", deploy=False, notify=False))[0]

        size, quiet = self.megabytes // 10, min(chatter(0) for _ in range(2))
        before, processor = peak_megabytes(), time.process_time()
        loud = chatter(size)
        processor = time.process_time() - processor
        command = [sys.executable, str(self.script(CHATTER)), "--size", str(size)]
        with (self.folder / "output").open("w") as file:
            alone = timed(lambda: subprocess.run(command, stdout=file, check=True))
        print(
            f"Output: {size} MB under the default rules {loud:.1f} s ({processor:.1f} s of the cloud's CPU), no output "
            f"{quiet:.1f} s, the script alone {alone:.1f} s: adds {loud - alone:.1f} s. "
            f"Memory +{peak_megabytes() - before:.0f} MB."
        )

    def prediction(self) -> None:
        endpoint = run(TrainingPipeline(self.job(MODEL, hyperparameters={"size": 0})))[1].endpoint_name
        with subprocess.Popen(
            [sys.executable, "-c", IDLE_SERVER], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                assert server.stdout
                url = f"http://127.0.0.1:{int(server.stdout.readline())}"
                clients = [
                    boto3.client("sagemaker-runtime"),
                    boto3.client("sagemaker-runtime", endpoint_url=url),
                ]
                rounds = [[timed(ask, client, endpoint) for client in clients] for _ in range(500)]
            finally:
                server.kill()
        ours, idle = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
        print(f"Prediction: {ours:.2f} ms, an idle server {idle:.2f} ms: {ours / idle:.2f} times.")


def run(pipeline: TrainingPipeline) -> tuple[float, Any]:
    began = time.perf_counter()
    pipeline.create()
    result = pipeline.execute().wait()
    return time.perf_counter() - began, result


def ask(client: Any, endpoint: str) -> Any:
    return client.invoke_endpoint(EndpointName=endpoint, ContentType="text/csv", Body="1")["Body"].read()


def timed(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB


def main(arguments: list[str] | None = None) -> None:
    parts = ["pipe", "file", "artifact", "output", "prediction"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=1000, help="The output is a tenth of this.")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args(arguments or [])
    with tempfile.TemporaryDirectory() as folder, LocalCloud(Path(folder, "cloud")):
        bench = Bench(Path(folder), options.megabytes)
        for part in options.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main(sys.argv[1:])
