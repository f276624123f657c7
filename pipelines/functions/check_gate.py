"""`Check Gate`: holds the metrics that `Check Rules` read against each gate's minimum and maximum."""

from typing import Any, TypedDict

from pipelines.functions.lib import gate


class Event(TypedDict):
    gates: list[gate.GateDict]
    metrics: dict[str, float] | None
    unreadable: dict[str, str] | None


def handler(event: Event, context: object) -> dict[str, Any]:
    return gate.check_floors(event["gates"], event.get("metrics") or {}, event.get("unreadable") or {})
