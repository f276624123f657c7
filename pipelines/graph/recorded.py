"""Gives any states the record of a step, and has a resumed run skip them unless they have changed."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Task
from pipelines.graph.flow import StageError
from pipelines.graph.machine import Machine
from pipelines.graph.reuse import Reuse, with_earlier_result
from pipelines.graph.variables import INPUT
from pipelines.specs.aws.uploads import uploads_in
from pipelines.specs.jobs.references import holds_reference

_SETTINGS_IN_INPUT = Expr(
    '$sift(<<input>>, function($value, $key) { $not($key in ["Comment", "commit", "job_name", "resume"]) })',
    input=INPUT,
)
_ROOM_FOR_OUTPUT = 1100


@contextmanager
def recorded(
    flow: Machine, name: str, needs: Iterable[str] = (), *, resumable: bool = True, settings: Any = None
) -> Iterator[dict[str, Any]]:
    """Around the step's states. Put its outputs into the dict.

    `settings` is all that decides what it makes. By default that is its states, and the run's input.
    """
    made_of, done, outputs = flow.variable(f"{name[:40]} definition", None), flow.label(), dict[str, Any]()
    settings = [made_of, _SETTINGS_IN_INPUT] if settings is None else settings
    reuse, keys = Reuse(flow, name, settings if resumable else None, needs), list[str]()

    def add_start() -> None:
        if resumable:
            reuse.unless_resumed(lambda _: done.assigning(with_earlier_result(keys)))
        with flow.within(state_prefix=""):
            flow.assign(f"Start {name.strip('()')}"[:80], reuse.started())

    flow.later(add_start)
    states, variables, result = len(flow.states), {*flow.initial_values}, {*flow.result_keys}
    yield outputs
    keys += (key for key in flow.result_keys if key not in result)
    own = flow.states[states:]
    first_values = [value for variable, value in flow.initial_values.items() if variable not in variables]
    # A handler's module is named after its contents, and so is the address of an upload.
    handlers = [each.function.handler for each in own if isinstance(each, Task) and each.function]
    written = [
        [each.state_id, each.extra, [rule.to_dict() for rule, _ in each.choices or ()]] for each in own
    ]
    if holds_reference(json.dumps([written, outputs])):
        raise StageError("it uses a reference as text. Give flow.value(reference) in its place.")
    tree = [written, first_values, handlers, outputs]
    digest = hashlib.sha256(json.dumps(tree).encode()).hexdigest()
    flow.initial_values[made_of] = [digest, *uploads_in(tree)]
    flow.sizes.reserve_in_record(_ROOM_FOR_OUTPUT * len(outputs))
    with flow.within(state_prefix=""):
        flow.assign(f"Finish {name.strip('()')}"[:80], reuse.completed(outputs=outputs))
    flow.place(done)
