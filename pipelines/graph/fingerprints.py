"""The fingerprints of a run's data, by which a resumed run and the judge tell whether it has changed.

Those of plain data are taken when the run starts. A step takes its own where it is too early for that.
"""

from collections.abc import Iterable, Mapping

from pipelines.asl.expressions import Expr
from pipelines.graph.calls import PAYLOAD
from pipelines.graph.machine import Machine
from pipelines.graph.order import Graph
from pipelines.graph.records import add_record, new_record
from pipelines.graph.reuse import listing
from pipelines.graph.variables import RUN_RESULT, STEPS
from pipelines.specs.aws.function import Function
from pipelines.specs.jobs.channels import known_prefixes
from pipelines.specs.jobs.references import Located, Output, Reference, Text, restored

_ROOM_FOR_DATA = 400

ALL_DATA = Expr("$merge([{}, <<result>>.lineage.data, <<steps>>.sources])", result=RUN_RESULT, steps=STEPS)
"""The `uri` and the `fingerprint` of each, by name."""


def fingerprints_of(names: Iterable[str]) -> Expr:
    return Expr(
        "($all := <<all>>; [$map(<<names>>, function($name) { $lookup($all, $name).fingerprint })])",
        names=sorted(names),
        all=ALL_DATA,
    )


def fingerprint(flow: Machine, step: str, data: Mapping[str, str]) -> Expr:
    """Gives those of a step's `data`, by name. What an earlier step has made goes by that step's record."""
    current = flow.current if flow.scope.is_in_graph else None
    earlier = Graph([current]).steps[:-1] if current else flow.data.steps
    may_have_changed = any(each.writes_outside for one in earlier for each in (one, *one.body))
    plain = {name: uri for name, uri in data.items() if not isinstance(uri, Reference)}
    late = {f"{step}.{name}": uri for name, uri in data.items() if _lies_outside(uri)}
    late |= plain if may_have_changed else {}
    if late:
        _take(flow, step, late)
    return fingerprints_of(plain | late)


def _lies_outside(uri: str) -> bool:
    first = restored(uri.parts[0]) if isinstance(uri, Text) else uri
    is_made = isinstance(first, Located) or (isinstance(first, Output) and first.kind != "value")
    return isinstance(uri, Reference) and not is_made


def _take(flow: Machine, step: str, data: Mapping[str, str]) -> None:
    """If this fails, the data counts as changed."""
    places = [*(each for uri in data.values() for each in known_prefixes(uri)), *flow.data.readable]
    function = Function(
        "trace_sources", timeout_seconds=900, statements=listing([*places, flow.defaults.output_path])
    )
    located = {name: flow.data.locate(name, uri, for_training=True) for name, uri in data.items()}
    payload = {"lineage": {"code": None}, "data": located, "code": [], "not_for_training": []}
    record = new_record(f"({step} data)", outcome="Completed")
    unknown = {name: {"uri": uri, "fingerprint": Expr("$uuid()")} for name, uri in located.items()}
    found = add_record(record | {"sources": PAYLOAD.get("data")})
    with flow.within(state_prefix=""):
        task = flow.invoke(f"Fingerprint Data of {step}", function, payload, found)
    task.on_any_error(flow.next(add_record(record | {"sources": unknown})))
    flow.sizes.reserve_in_record(_ROOM_FOR_DATA * len(data))
    flow.sizes.events += 5
