"""How long people wait for the library and its commands, and what a run costs in state transitions.

    python -m benchmarks.speed [--metaflow PYTHON] [--released CHECKOUT]

Each pair runs in turns, as whole processes with their bytecode cached, and the medians are compared.
docs/measurements.md gives the figures.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import boto3

from pipelines import GraphPipeline, ProcessingJob, RetrainingPipeline, Train, TrainingJob
from pipelines.local import LocalCloud, SimulatedClock, faults

PRICE = 0.000025
"""Of one transition of a Standard workflow in us-east-1, in dollars."""
STORED_RUNS = 1000
FLOWS = Path(__file__).with_name("flows")
RUN = ["-m", "pipelines", "run", "pipeline.py"]

SCRIPT = """
import os, sys, time
def model_fn(folder):
    return 1
if __name__ == "__main__":
    for epoch in range(1, 101):
        time.sleep(float(sys.argv[-1]) / 100)
        print(f"epoch {epoch} loss={1 / epoch:.4f}", flush=True)
    open(os.environ.get("SM_MODEL_DIR", ".") + "/model", "w").close()
"""
PIPELINE = """
from pipelines import RetrainingPipeline, TrainingJob
job = TrainingJob.from_script(
    "train.py", framework="sklearn", version="1.9-0", hyperparameters={"learning_rate": 0.1, "seconds": 10}
)
pipeline = RetrainingPipeline(job, pipeline_name="speed")
"""
DIGITS = """
from pipelines import RetrainingPipeline, TrainingJob
job = TrainingJob.from_script(
    {folder!r} + "/train.py", framework="sklearn", version="1.2-1", hyperparameters={{"epochs": 10}}
)
pipeline = RetrainingPipeline(job, inputs={{"train": {folder!r} + "/data/train"}}, pipeline_name="digits")
"""
JOBS = """
from pipelines import GraphPipeline, ProcessingJob
jobs = [
    ProcessingJob.from_script("train.py", name=f"job-{{n}}", arguments=[10], framework="sklearn", version="1.9-0")
    for n in range({count})
]
pipeline = GraphPipeline(*jobs, pipeline_name="jobs-{count}")
"""
FROM_CHECKOUT = "import sys; sys.path.insert(0, sys.argv.pop(1)); from pipelines.cli import main; main()"
FLOW = """
import subprocess, sys
from metaflow import FlowSpec, step
class Speed(FlowSpec):
    @step
    def start(self):
        subprocess.run([sys.executable, "train.py", "10"], check=True)
        self.next(self.end)
    @step
    def end(self):
        pass
Speed()
"""
OLD_PIPELINE = """
import importlib.metadata, sys, types
# The package imports pkg_resources, which setuptools has dropped, for its own version. This is quicker.
sys.modules["pkg_resources"] = types.SimpleNamespace(
    require=lambda name: [importlib.metadata.distribution(name)], get_distribution=importlib.metadata.distribution
)
from sagemaker.estimator import Estimator
from stepfunctions.template import TrainingPipeline
role = "arn:aws:iam::123456789012:role/unused"
estimator = Estimator("image", role, 1, "ml.m5.large", output_path="s3://bucket/")
TrainingPipeline(estimator, role, "s3://bucket/data/", "bucket").workflow.definition.to_dict()
"""
# No command here makes a call. If one did, it would have no keys and find nobody listening.
OFFLINE = {
    "AWS_ACCESS_KEY_ID": "none",
    "AWS_SECRET_ACCESS_KEY": "none",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
}


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "train.py").write_text(SCRIPT)
        (folder / "pipeline.py").write_text(PIPELINE)
        unwanted = ("AWS_", "PIPELINES_", "PYTHONDONTWRITEBYTECODE")
        self._env = {
            name: value for name, value in os.environ.items() if not name.startswith(unwanted)
        } | OFFLINE
        self.metaflow: str | None = None
        """A Python that has Metaflow."""
        self.released: Path | None = None
        """A checkout of the last release."""

    def compare(self, what: str, ours: Sequence[str], baseline: Sequence[str], rounds: int) -> None:
        times = [[self._timed(each) for each in (ours, baseline)] for _ in range(rounds + 1)][1:]
        mine, theirs = map(statistics.median, zip(*times, strict=True))
        print(f"{what}: {mine:.2f} s, the baseline {theirs:.2f} s: {mine / theirs:.2f} times.")

    def _timed(self, arguments: Sequence[str]) -> float:
        began = time.perf_counter()
        subprocess.run(
            arguments if arguments[0] == self.metaflow else [sys.executable, *arguments],
            cwd=self.folder,
            env=self._env,
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - began

    def build(self) -> None:
        ours = ["-c", f"{PIPELINE}pipeline.to_asl()"]
        self.compare("Import and build, beside import sagemaker", ours, ["-c", "import sagemaker"], 7)
        self.compare("Import and build, beside the stepfunctions package", ours, ["-c", OLD_PIPELINE], 5)

    def commands(self) -> None:
        with LocalCloud(self.folder / "many"):
            machines = boto3.client("stepfunctions")
            arn = machines.create_state_machine(
                name="many",
                definition='{"StartAt": "Done", "States": {"Done": {"Type": "Succeed"}}}',
                roleArn="arn:aws:iam::123456789012:role/unused",
            )["stateMachineArn"]
            for _ in range(STORED_RUNS):
                machines.start_execution(stateMachineArn=arn)
        boto = ["-c", "import boto3"]
        self.compare("pipelines --help", ["-m", "pipelines", "--help"], boto, 11)
        for more in ([], ["--all"]):
            command = ["-m", "pipelines", "runs", *more]
            self.compare(
                f"{' '.join(command[1:])}, of {STORED_RUNS:,}", [*command, "--root", "many"], boto, 11
            )

    def run(self) -> None:
        self.compare("pipelines run", RUN, ["train.py", "10"], 3)
        if self.metaflow:
            (self.folder / "flow.py").write_text(FLOW)
            self._env["METAFLOW_USER"] = "benchmark"
            self.compare("pipelines run, beside Metaflow", RUN, [self.metaflow, "flow.py", "run"], 5)

    def checks(self) -> None:
        """A scikit-learn model replaces a live one, which each side keeps in a folder of its own."""
        if not self.released:
            return
        import examples.digits.pipeline as digits

        (self.folder / "digits.py").write_text(DIGITS.format(folder=str(Path(digits.__file__).parent)))
        sides = [("today", Path.cwd()), ("released", self.released.resolve())]
        ours, theirs = (
            ["-c", FROM_CHECKOUT, str(path), "run", "digits.py", "--root", name] for name, path in sides
        )
        self.compare("pipelines run of the digits, beside the last release", ours, theirs, 5)

    def graph(self) -> None:
        for count in (1, 4):
            (self.folder / f"jobs{count}.py").write_text(JOBS.format(count=count))
        self.compare("Four jobs of 10 s, beside one", [*RUN[:-1], "jobs4.py"], [*RUN[:-1], "jobs1.py"], 3)
        times = [[self._build_graph(count, turn) for count in (30, 6)] for turn in range(26)][1:]
        many, few = map(statistics.median, zip(*times, strict=True))
        print(f"Building 30 steps: {many:.2f} s, and 6 steps {few:.2f} s: {many / few:.2f} times.")

    def functions(self) -> None:
        if not self.metaflow:
            return
        ours, theirs = (
            str(shutil.copy(FLOWS / name, self.folder)) for name in ("ours.py", "with_metaflow.py")
        )
        self._env["METAFLOW_USER"] = "benchmark"
        self.compare("Five functions, beside Metaflow", [*RUN[:-1], ours], [self.metaflow, theirs, "run"], 7)
        lengths = [sum(map(bool, Path(each).read_text().splitlines()[1:])) for each in (ours, theirs)]
        print("Lines of code: {} and {}.".format(*lengths))

    def _build_graph(self, count: int, turn: int) -> float:
        """Of every six steps, one trains. Each `turn` has other names, so that no expression has been parsed before."""
        script, began = self.folder / "train.py", time.perf_counter()
        image: dict[str, Any] = {"framework": "sklearn", "version": "1.9-0"}
        goals = []
        for chain in range(count // 6):
            data: dict[str, str] = {}
            for n in range(5):
                name = f"job-{count}-{turn}-{chain}-{n}"
                job = ProcessingJob.from_script(script, name=name, inputs=data, outputs=["rows"], **image)
                data = {"rows": job.output("rows")}
            goals.append(Train(TrainingJob.from_script(script, **image), data, name=f"{name}-model"))
        GraphPipeline(*goals)
        return time.perf_counter() - began

    def rerun(self) -> None:
        """Each run follows an edit, so its code is packed and its machine updated."""
        up = [sys.executable, "-m", "pipelines", "up"]
        with subprocess.Popen(
            up, cwd=self.folder, env=self._env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as cloud:
            assert cloud.stdout
            cloud.stdout.readline()
            extra = []
            for edit in range(4):
                (self.folder / "train.py").write_text(f"{SCRIPT}# {edit}")
                extra.append(self._timed(RUN) - self._timed(["train.py", "10"]))
            cloud.terminate()
        print(f"Another run under pipelines up: {statistics.median(extra[1:]):.2f} s more than the script.")

    def transitions(self) -> None:
        job = TrainingJob.from_script(
            self.folder / "train.py",
            framework="sklearn",
            version="1.9-0",
            hyperparameters={"learning_rate": 0.1, "seconds": 0},
            max_run=2 * 86_400,
        )
        with LocalCloud(self.folder / "long", clock=SimulatedClock()) as cloud:
            (pipeline := RetrainingPipeline(job, pipeline_name="long")).create()
            for hours in (1, 24):
                cloud.inject(faults.Silence(hours * 3600))
                (execution := pipeline.execute()).wait(on_progress=lambda line: None)
                pages = execution.client.get_paginator("get_execution_history").paginate(
                    executionArn=execution.execution_arn
                )
                # AWS also counts the start and the end.
                count = 2 + sum(kind.endswith("StateEntered") for kind in pages.search("events[].type"))
                print(f"A job of {hours} h: {count:,} transitions, ${count * PRICE:.3f}.")


def main(arguments: Sequence[str] = ()) -> None:
    parts = ["build", "commands", "run", "checks", "graph", "functions", "rerun", "transitions"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--metaflow", metavar="PYTHON", help="A Python that has Metaflow, to compare with.")
    parser.add_argument(
        "--released", metavar="CHECKOUT", type=Path, help="The last release, to compare with."
    )
    given = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        bench.metaflow, bench.released = given.metaflow, given.released
        for part in given.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main(sys.argv[1:])
