"""A `ModelTrainer`'s job: the arguments and `SM_*` variables that the SDK's drivers give a script.

The drivers themselves need /opt/ml, and would install the job's requirements into the user's environment.
"""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from pipelines.local.aws.s3 import Objects
from pipelines.local.sagemaker.training_host import LaunchSpec, TrainingHost, decoded, hardware
from pipelines.specs.jobs.channels import s3_source

DRIVERS = "sm_drivers"
CODE = "code"

_IN_TRAINING_ENV = (
    *("current_host", "current_instance_type", "hosts", "master_addr", "master_port", "input_data_config"),
    *("input_config_dir", "input_data_dir", "input_dir", "log_level", "model_dir", "network_interface_name"),
    *("num_cpus", "num_gpus", "num_neurons", "output_data_dir", "resource_config"),
)


def uses_drivers(job: dict[str, Any]) -> bool:
    return any(f"/{DRIVERS}/" in word for word in job["AlgorithmSpecification"].get("ContainerArguments", []))


def launch(host: TrainingHost, objects: Objects) -> LaunchSpec:
    source, distributed = (
        json.loads((host.channel_dir(DRIVERS) / name).read_bytes())
        for name in ("sourcecode.json", "distributed.json")
    )
    code = host.channel_dir(CODE)
    code.mkdir(exist_ok=True)
    if (source.get("source_dir") or "").endswith(".tar.gz"):
        (archive,) = objects.named_by(s3_source(host.channels()[CODE]))
        objects.unpack(archive.uri, code)
    script, requirements = source.get("entry_script"), source.get("requirements")
    return LaunchSpec(
        _command(source, host.hyperparameters(), code),
        code,
        {f"SM_{name.upper()}": _text(value) for name, value in _variables(host, source, distributed).items()},
        code=code,
        program=code / script if script else None,
        requirements=code / {"auto": "requirements.txt"}.get(requirements, requirements)
        if requirements
        else None,
        distribution=None if not distributed else "torch" if "smp" in distributed else "other",
    )


def _command(source: dict[str, Any], hyperparameters: dict[str, Any], code: Path) -> list[str]:
    if source.get("command"):
        words = source["command"].split() + [shlex.quote(str(each)) for each in source.get("args") or ()]
        return ["bash", "-ec", " ".join(words)]
    arguments = [
        word
        for name, value in hyperparameters.items()
        for word in (f"--{name}", _text(decoded(value) if isinstance(value, str) else value))
    ]
    script = source["entry_script"]
    if script.endswith(".py"):
        return [sys.executable, script, *arguments]
    (code / script).chmod(0o755)
    return ["/bin/sh", "-c", '"./$0" "$@"', script, *arguments]


def _variables(host: TrainingHost, source: dict[str, Any], distributed: dict[str, Any]) -> dict[str, Any]:
    resources, hyperparameters = host.resource_config(), host.hyperparameters()
    hosts = sorted(resources["hosts"])
    channels = {name: str(host.channel_dir(name)) for name in host.channels()}
    variables = hardware() | {
        "channels": list(channels),
        "current_host": host.name,
        "current_host_rank": hosts.index(host.name),
        "current_instance_type": resources["current_instance_type"],
        "entry_script": source.get("entry_script"),
        "host_count": len(hosts),
        "hosts": hosts,
        "hps": hyperparameters,
        "input_config_dir": str(host.input_dir / "config"),
        "input_data_config": host.input_data_config(),
        "input_data_dir": str(host.input_dir / "data"),
        "input_dir": str(host.input_dir),
        "log_level": 20,
        "master_addr": "algo-1",
        "master_port": 7777,
        "model_dir": str(host.model_dir),
        "network_interface_name": resources["network_interface_name"],
        "output_data_dir": str(host.output_dir / "data"),
        "output_dir": str(host.output_dir),
        "output_failure": str(host.output_dir / "failure"),
        "resource_config": resources,
        "source_dir": str(host.channel_dir(CODE)),
        **{f"channel_{name}": path for name, path in channels.items()},
        **{
            f"hp_{name.replace('-', '_')}": value
            for name, value in hyperparameters.items()
            if "=" not in name
        },
    }
    if distributed:
        variables["distributed_config"] = distributed
        variables["distributed_driver_dir"] = str(host.channel_dir(DRIVERS) / "distributed_drivers")
    variables["training_env"] = {name: variables[name] for name in _IN_TRAINING_ENV} | {
        "channel_input_dirs": channels,
        "hyperparameters": hyperparameters,
        "job_name": host.job["TrainingJobName"],
    }
    return variables


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
