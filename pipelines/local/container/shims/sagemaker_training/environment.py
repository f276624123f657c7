"""What a job knows about itself."""

import json
import os
from typing import Any

base_dir = os.environ["SAGEMAKER_BASE_DIR"]
code_dir, model_dir = f"{base_dir}/code", f"{base_dir}/model"
input_dir, input_config_dir = f"{base_dir}/input", f"{base_dir}/input/config"
output_dir, output_data_dir = f"{base_dir}/output", f"{base_dir}/output/data"


class Environment(dict[str, Any]):
    """Each entry of `SM_TRAINING_ENV`, as a key and as an attribute."""

    def __init__(self) -> None:
        super().__init__(json.loads(os.environ["SM_TRAINING_ENV"]))
        vars(self).update(self)


def read_hyperparameters() -> Any:
    return Environment()["hyperparameters"]


def read_resource_config() -> Any:
    return Environment()["resource_config"]


def read_input_data_config() -> Any:
    return Environment()["input_data_config"]


def channel_path(channel: str) -> str:
    return f"{input_dir}/data/{channel}"
