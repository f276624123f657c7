"""Imports moto's interpreter without its Batch integration, which loads all of EC2 and takes over a second."""

import importlib
import sys
from types import ModuleType
from typing import Any

_BATCH = "moto.stepfunctions.parser.asl.component.state.exec.state_task.service.state_task_service_batch"


def _batch_task() -> Any:
    return importlib.import_module(_BATCH).StateTaskServiceBatch()


def import_interpreter() -> None:
    if _BATCH in sys.modules:
        return
    stub = sys.modules[_BATCH] = ModuleType(_BATCH)
    vars(stub)["StateTaskServiceBatch"] = _batch_task
    try:
        importlib.import_module("moto.stepfunctions.parser.backend.execution_worker")
    finally:
        del sys.modules[_BATCH]
