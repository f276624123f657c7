"""Script mode: the arguments and `SM_*` variables that the toolkit in a framework's image gives a script."""

import json
import sys
from typing import Any

from pipelines.local.aws.s3 import Objects
from pipelines.local.sagemaker.training_host import (
    OPT_ML,
    CannotRunLocally,
    LaunchSpec,
    TrainingHost,
    hardware,
    host_names,
)
from pipelines.specs.jobs.channels import s3_source
from pipelines.specs.jobs.hyperparameters import JOB_NAME, PROGRAM, SUBMIT_DIRECTORY
from pipelines.specs.jobs.images import framework_of

_LOG_LEVEL = "sagemaker_container_log_level"
_RESERVED = {PROGRAM, SUBMIT_DIRECTORY, JOB_NAME, _LOG_LEVEL, "_tuning_objective_metric"} | {
    f"sagemaker_{name}" for name in ("region", "enable_cloudwatch_metrics", "s3_output")
}
_TORCH = ("torch_distributed", "pytorch_ddp")
_OTHER = (
    *("mpi", "parameter_server", "distributed_dataparallel"),
    *("pytorch_xla_multi_worker", "multi_worker_mirrored_strategy"),
)
_NOT_VARIABLES = (
    *("additional_framework_parameters", "channel_input_dirs", "distribution_hosts", "hyperparameters"),
    *("is_master", "is_modelparallel_enabled", "is_smddpmprun_installed"),
    *("is_smddprun_installed", "job_name", "master_hostname", "topology"),
)


def launch(host: TrainingHost, objects: Objects) -> LaunchSpec:
    if fields := host.job["AlgorithmSpecification"].keys() & {"ContainerArguments", "ContainerEntrypoint"}:
        raise CannotRunLocally(
            f"On AWS its {max(fields)} would run, and not the toolkit that starts its script."
        )
    code = host.base / "code"
    objects.unpack(_code_uri(host), code)
    facts = _training_env(host)
    name, arguments = str(facts["user_entry_point"]), _arguments(facts["hyperparameters"])
    program = code / name
    distribution = _distribution(facts["additional_framework_parameters"])
    if distribution == "torch" and (not name.endswith(".py") or (code / "setup.py").exists()):
        raise ValueError("torchrun starts only a Python script, and none whose code has a setup.py.")
    if framework_of(host.job["AlgorithmSpecification"].get("TrainingImage")) == "xgboost":
        variables = host.job.get("Environment", {})
        if host.job.get("EnableNetworkIsolation") and variables.get("PIP_NO_BUILD_ISOLATION") != "0":
            raise ValueError(
                "The xgboost image runs `pip install .` on the script, which downloads setuptools, and the job has "
                "network isolation. Set PIP_NO_BUILD_ISOLATION=0 in its Environment."
            )
        command = [sys.executable, "-m", name.removesuffix(".py")]  # This image runs only modules.
    elif not program.resolve().is_relative_to(code.resolve()) or not program.is_file():
        raise ValueError(f"The job's code has no {name}.")
    elif not name.endswith(".py"):
        program.chmod(0o755)
        command = ["/bin/sh", "-c", '"./$0" "$@"', name]  # The shell also runs a file with no #! line.
    elif (code / "setup.py").exists():
        command = [sys.executable, "-m", name.removesuffix(".py").replace("/", ".")]
    else:
        command = [sys.executable, name]
    variables = {name: value for name, value in facts.items() if name not in _NOT_VARIABLES} | {
        "channels": sorted(facts["channel_input_dirs"]),
        "framework_params": facts["additional_framework_parameters"],
        "hps": facts["hyperparameters"],
        "training_env": facts,
        "user_args": arguments,
        **{f"channel_{name}": path for name, path in facts["channel_input_dirs"].items()},
        **{f"hp_{name}": value for name, value in facts["hyperparameters"].items() if "=" not in name},
    }
    return LaunchSpec(
        command + arguments,
        code,
        {f"SM_{name.upper()}": _variable(value) for name, value in variables.items()},
        code=code,
        program=program,
        requirements=code / "requirements.txt",
        distribution=distribution,
    )


def _training_env(host: TrainingHost) -> dict[str, Any]:
    given, resources = host.hyperparameters(), host.resource_config()
    for_toolkit = {name for name in given if name.startswith("sagemaker_") or name in _RESERVED}
    parameters = {name: given[name] for name in for_toolkit - _RESERVED}
    groups = {group["instance_group_name"]: group for group in resources["instance_groups"]}
    own_group = resources["current_group_name"]
    distributing = parameters.get(
        "sagemaker_distribution_instance_groups", [own_group] if _distribution(parameters) else []
    )
    distribution_hosts = host_names(host.job, distributing) if distributing else []
    master = (distribution_hosts or resources["hosts"])[0]
    return hardware() | {
        "additional_framework_parameters": parameters,
        "channel_input_dirs": {name: str(host.channel_dir(name)) for name in host.channels()},
        "current_host": host.name,
        "current_instance_group": own_group,
        "current_instance_group_hosts": groups[own_group]["hosts"],
        "current_instance_type": resources["current_instance_type"],
        "distribution_hosts": distribution_hosts,
        "distribution_instance_groups": distributing,
        "framework_module": None,
        "hosts": resources["hosts"],
        "hyperparameters": {name: value for name, value in given.items() if name not in for_toolkit},
        "input_config_dir": str(host.input_dir / "config"),
        "input_data_config": host.input_data_config(),
        "input_dir": str(host.input_dir),
        "instance_groups": list(groups),
        "instance_groups_dict": groups,
        "is_hetero": len(groups) > 1,
        "is_master": host.name == master,
        "is_modelparallel_enabled": None,
        "is_smddpmprun_installed": False,
        "is_smddprun_installed": False,
        "job_name": host.job["TrainingJobName"],
        "log_level": given.get(_LOG_LEVEL, 20),
        "master_hostname": master,
        "model_dir": str(host.model_dir),
        "module_dir": given.get(SUBMIT_DIRECTORY),
        "module_name": str(given[PROGRAM]).removesuffix(".py"),
        "network_interface_name": resources["network_interface_name"],
        "output_data_dir": str(host.output_dir / "data"),
        "output_dir": str(host.output_dir),
        "output_intermediate_dir": str(host.output_dir / "intermediate"),
        "resource_config": resources,
        "topology": [],
        "user_entry_point": given[PROGRAM],
    }


def _distribution(parameters: dict[str, Any]) -> str | None:
    for kind, names in (("torch", _TORCH), ("other", _OTHER)):
        if any(parameters.get(f"sagemaker_{name}_enabled") for name in names):
            return kind
    return None


def _code_uri(host: TrainingHost) -> str:
    location = str(host.hyperparameters().get(SUBMIT_DIRECTORY))
    # With network isolation the SDK sends the code as a channel, and names its path in the container.
    for name, channel in host.channels().items():
        if location.startswith(f"{OPT_ML}/input/data/{name}/"):
            return str(s3_source(channel).get("S3Uri"))
    if not location.startswith("s3://"):
        raise CannotRunLocally(f"The script is not in S3, but inside the image ({location}).")
    if host.job.get("EnableNetworkIsolation"):
        raise ValueError(
            f"The job has network isolation, so its container cannot download {location}. Send the code as a "
            f"channel, and set {SUBMIT_DIRECTORY} to {OPT_ML}/input/data/<channel>/sourcedir.tar.gz."
        )
    return location


def _arguments(hyperparameters: dict[str, Any]) -> list[str]:
    return [
        word
        for name, value in sorted(hyperparameters.items())
        for word in (f"{'--' if len(name) > 1 else '-'}{name}", _argument(value))
    ]


def _argument(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{key}={item}" for key, item in sorted(value.items()))
    return "" if value is None else str(value)


def _variable(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
