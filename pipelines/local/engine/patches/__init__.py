"""All that we change in moto's interpreter, and only while a cloud is open.

`tests/local/test_conformance*.py` cover each patch, and gate an upgrade of moto.
"""

import logging
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pipelines.local.clock import Clock
from pipelines.local.engine.patches import branches, language, limits, outside
from pipelines.local.engine.patches.patcher import Patcher, moto


@contextmanager
def interpreting(clock: Clock, session: Any, stubs: Mapping[str, Any]) -> Iterator[None]:
    """Inside the block, machines use this clock and call services through this boto3 session."""
    with Patcher() as patch:
        _quiet_and_lean(patch)
        language.strings(patch)
        language.jsonata(patch, clock)
        language.variables(patch)
        language.choices(patch)
        outside.integrations(patch, clock, session, stubs)
        outside.nested_machines(patch)
        outside.timing(patch, clock)
        language.errors(patch)
        language.outputs(patch)
        language.wait_values(patch)
        branches.concurrent_waits(patch, clock)
        limits.items_at_once(patch)
        limits.history_size(patch)
        limits.variable_sizes(patch)
        yield


def _quiet_and_lean(patch: Patcher) -> None:
    """moto logs every caught error with a dump of its state, and keeps every thread that it has run."""
    patch.set(logging.getLogger("moto.stepfunctions"), "handlers", [logging.NullHandler()])
    patch.set(logging.getLogger("moto.stepfunctions"), "propagate", False)
    for name in ("_log_evaluation_step", "_log_exception", "_log_failure_event_exception"):
        patch.set(moto("asl.component.eval_component:EvalComponent"), name, lambda *args, **kwargs: None)
    patch.set_everywhere("TMP_THREADS", deque(maxlen=0))
