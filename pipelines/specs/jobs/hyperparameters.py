"""Hyperparameters, from Python values to the strings that a request carries."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from pipelines.errors import InvalidTemplate
from pipelines.rules.settings import encode
from pipelines.specs.aws.placeholders import Placeholder, derive
from pipelines.specs.jobs.references import with_samples
from pipelines.specs.values import check_is_known

PROGRAM = "sagemaker_program"
SUBMIT_DIRECTORY = "sagemaker_submit_directory"
JOB_NAME = "sagemaker_job_name"
INSTANCE_TYPE = "sagemaker_instance_type"
"""The toolkit sets up a distributed job's network by it."""


def encode_all(hyperparameters: Mapping[str, object] | None, script_mode: bool) -> dict[str, str]:
    """Every value as text. Doing this in Python keeps `1.0` and all 17 digits, which JSONata would not."""
    if not isinstance(hyperparameters, Mapping | None):
        raise InvalidTemplate(
            f'hyperparameters is {hyperparameters!r}. Give a dict, such as {{"epochs": 3}}.'
        )
    return {name: _encode(name, value, script_mode) for name, value in (hyperparameters or {}).items()}


def check_one_letter_names(names: Iterable[str], script: Path) -> None:
    """AWS's toolkit passes `C` as `-C`. A script that takes `--C` would crash, or train with its default."""
    for name in (each for each in names if len(str(each)) == 1):
        text = script.read_text(errors="replace")
        takes = {dashes for dashes in ("-", "--") if re.search(rf"[\"']{dashes}{re.escape(name)}[\"']", text)}
        if takes == {"--"} and "SM_HP" not in text:
            raise InvalidTemplate(
                f"SageMaker passes the hyperparameter {name} as -{name}, since it has one letter, and {script.name} "
                f'takes only --{name}. Write add_argument("-{name}", "--{name}", ...), or give it a longer name.'
            )


def sample_hyperparameters(encoded: Mapping[str, str], script_mode: bool) -> dict[str, str]:
    """With a fixed value for each that a run chooses: a parameter's default, or else 1."""
    fixed = with_samples(dict(encoded), is_json=script_mode)
    return {name: each if isinstance(each, str) else str(each) for name, each in fixed.items()}


def for_distribution(distribution: object, framework: str | None, instance_type: str) -> dict[str, str]:
    """Those that make the toolkit start a script through torchrun, as the SDK writes them."""
    if distribution is None:
        return {}
    if distribution not in ("torchrun", {"torch_distributed": {"enabled": True}}):
        raise InvalidTemplate(
            f'distribution is {distribution!r}. Give "torchrun". For any other, use an estimator.'
        )
    if framework not in (None, "huggingface", "pytorch"):
        raise InvalidTemplate(f"The {framework} image has no torchrun. Use pytorch or huggingface.")
    return {
        "sagemaker_torch_distributed_enabled": "true",
        INSTANCE_TYPE: json.dumps(instance_type),
    }


def _encode(name: str, value: object, script_mode: bool) -> str:
    check_is_known(f"The hyperparameter {name!r}", value, takes_values=not str(name).startswith("sagemaker_"))
    if isinstance(value, Placeholder):
        return derive(lambda known: encode(known, script_mode), value)
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(str(value)) if script_mode else str(value)
    try:
        return encode(value, script_mode)
    except (TypeError, ValueError):
        raise InvalidTemplate(
            f"The hyperparameter {name!r} is {value!r}. Give a number, a string, a boolean, a list or a dict."
        ) from None
