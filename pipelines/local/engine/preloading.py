"""What a machine's states load on their first use. It adds up to a second, which a run can spend while a job trains."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from moto.backends import get_backend
from moto.core.utils import get_service_model

from pipelines.asl.jsonata import sources_in
from pipelines.local.api import ACCOUNT
from pipelines.local.engine import expressions

_FOR_A_RELEASE: tuple[Any, ...] = ("dynamodb", "cloudwatch")


def preload(definition: Mapping[str, Any], program: Any, has_ended: Callable[[], bool]) -> None:
    for service in _FOR_A_RELEASE:
        if not has_ended():
            get_backend(service)[ACCOUNT]
            importlib.import_module(f"moto.{service}.urls")
            get_service_model(service)
    for name, state in definition["States"].items():
        if not has_ended():
            program.states.states.get(name)
            for source in sources_in(state):
                expressions.prepare(source.strip())
