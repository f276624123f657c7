"""A shim for what scripts import from `sagemaker-containers`, which does not install on a recent Python."""

import json
import os
from types import SimpleNamespace


def training_env() -> SimpleNamespace:
    return SimpleNamespace(**json.loads(os.environ["SM_TRAINING_ENV"]))
