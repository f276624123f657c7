"""One host of a job while it runs: its program, its pipes and its log."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from pipelines.local.container import ContainerProcess, opt_ml, runtime
from pipelines.local.isolation import LOOPBACK
from pipelines.local.sagemaker import drivers, inputs, toolkit
from pipelines.local.sagemaker.checkpoint_sync import CheckpointSync
from pipelines.local.sagemaker.records import Backends
from pipelines.local.sagemaker.threaded_jobs import MAX_REASON
from pipelines.local.sagemaker.training_host import (
    OPT_ML,
    CannotRunLocally,
    LaunchSpec,
    TrainingHost,
    host_names,
)
from pipelines.specs.jobs.hyperparameters import PROGRAM
from pipelines.specs.jobs.images import is_amazon_algorithm


class HostRun:
    """The constructor downloads the host's data and code."""

    container: ContainerProcess | None = None

    def __init__(self, backends: Backends, host: TrainingHost) -> None:
        self.host, self._backends = host, backends
        choose = self._launcher()
        host.create_folders()
        self._pipes = inputs.provide(host, backends)
        self._sync = None
        if "CheckpointConfig" in host.job and host.checkpoint_dir:
            self._sync = CheckpointSync(backends, host.job["CheckpointConfig"]["S3Uri"], host.checkpoint_dir)
        self._launch = choose()
        self._missing = runtime.missing_requirements(self._launch.requirements)
        self._notes = [self._missing] if self._missing else []
        self._mounts = self._wants_opt_ml()
        if self._launch.distribution == "other":
            self._notes.append(
                "The local cloud starts one process for each instance, with no MPI or other launcher."
            )
        for key, folder in (
            ("CheckpointConfig", host.checkpoint_dir),
            ("TensorBoardOutputConfig", host.tensorboard_dir),
        ):
            if key in host.job and not folder:
                self._notes.append(
                    f"The local cloud uploads a {key}'s LocalPath only if it is under {OPT_ML}."
                )

    def start(
        self, log: Callable[[Sequence[str]], None], on_output: Callable[[list[str]], None], port: int
    ) -> None:
        """Start the program. `port` is the `MASTER_PORT` of a distributed job."""
        host, launch = self.host, self._launch
        log([*self._notes, f"Invoking script with the following command: {_command_line(launch.command)}"])
        variables = {
            **host.job.get("Environment", {}),
            **launch.variables,
            **(_ranks(host, port) if launch.distribution == "torch" else {}),
            "AWS_REGION": self._backends.region,
            "TRAINING_JOB_NAME": host.job["TrainingJobName"],
            "TRAINING_JOB_ARN": host.job["TrainingJobArn"],
        }
        for pipe in self._pipes:
            pipe.start()
        self.container = ContainerProcess(
            launch.command,
            launch.folder,
            runtime.variables(host.base, launch.code, variables),
            on_output,
            opt_ml=host.base if self._mounts else None,
        )

    def check_pipes(self) -> None:
        for pipe in self._pipes:
            if pipe.error:
                raise pipe.error

    def sync_checkpoints(self, *, is_last: bool = False) -> None:
        if self._sync:
            self._sync.run(is_last=is_last)

    def close(self) -> None:
        if self.container:
            self.container.end()
        for pipe in self._pipes:
            pipe.close()

    def failure_reason(self) -> str:
        assert self.container
        if (own := self.host.output_dir / "failure").is_file():
            with own.open(encoding="utf-8", errors="replace") as file:
                return f"AlgorithmError: {file.read(MAX_REASON)}"
        code = self.container.wait()
        # The toolkit takes any SIGKILL for the kernel's answer to a lack of memory.
        extra = "OutOfMemory: Process killed by SIGKILL (signal 9)" if code == 137 else self._missing
        return (
            f"AlgorithmError: ExecuteUserScriptError:\nExitCode {code}\n"
            f'ErrorMessage "{self.container.last_line[:600]}"\n'
            + (f'ExtraInfo "{extra}"\n' if extra else "")
            + f'Command "{_command_line(self._launch.command)}"'
        )

    def _launcher(self) -> Callable[[], LaunchSpec]:
        host, objects = self.host, self._backends.objects
        algorithm = host.job["AlgorithmSpecification"]
        if drivers.uses_drivers(host.job):
            return lambda: drivers.launch(host, objects)
        if PROGRAM in host.hyperparameters():
            return lambda: toolkit.launch(host, objects)
        image = algorithm.get("TrainingImage") or algorithm.get("AlgorithmName")
        for name, value in host.job.get("HyperParameters", {}).items() if is_amazon_algorithm(image) else ():
            if value.startswith('"') and not name.startswith("sagemaker_"):
                raise ValueError(
                    f"Hyperparameter {name}: the built-in algorithm takes no quotes, as in {value}."
                )
        if not (programs := self._backends.images.get(image)) or not programs.train:
            raise CannotRunLocally(
                f"It runs scripts, not images, and this job has no script: only {image}. If you have the "
                "image's program, name it with cloud.add_image(image, train=...)."
            )
        program = algorithm.get("ContainerEntrypoint") or programs.train
        return lambda: LaunchSpec(program + algorithm.get("ContainerArguments", []), programs.folder)

    def _wants_opt_ml(self) -> bool:
        job, launch = self.host.job, self._launch
        own = [
            text for name, text in job.get("HyperParameters", {}).items() if not name.startswith("sagemaker_")
        ]
        in_settings = any(OPT_ML in text for text in [*own, *job.get("Environment", {}).values()])
        needs = in_settings or opt_ml.is_required_by(launch.program)
        if not (needs or launch.code is None or opt_ml.is_mentioned(launch.code)):
            return False
        if (mount_problem := opt_ml.mount_problem()) and needs:
            raise CannotRunLocally(mount_problem)
        self._notes += [mount_problem] if mount_problem else []
        return not mount_problem


def _ranks(host: TrainingHost, port: int) -> dict[str, str]:
    """What torchrun sets, for one process on each host."""
    hosts = host_names(host.job)
    rank = str(hosts.index(host.name))
    return {
        "RANK": rank,
        "GROUP_RANK": rank,
        "WORLD_SIZE": str(len(hosts)),
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
        "MASTER_ADDR": LOOPBACK,
        "MASTER_PORT": str(port),
    }


def _command_line(command: list[str]) -> str:
    return " ".join(shlex.join([Path(command[0]).name, *command[1:]]).splitlines())
