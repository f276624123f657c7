"""`Check Gate`: holds the metrics that `Check Rules` read against each gate's minimum and maximum."""

from typing import Any

from pipelines.functions.lib import gate


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    return gate.check_floors(event["gates"], event.get("metrics") or {}, event.get("unreadable") or {})
