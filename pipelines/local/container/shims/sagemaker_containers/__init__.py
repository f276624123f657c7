"""Stands in for the parts of AWS's older toolkit that scripts import. It no longer installs."""

import json
import os
from types import SimpleNamespace


def training_env() -> SimpleNamespace:
    return SimpleNamespace(**json.loads(os.environ["SM_TRAINING_ENV"]))
