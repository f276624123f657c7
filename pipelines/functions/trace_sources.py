"""Finds what a run builds on.

`Fingerprint Sources` and `Trace Earlier Job` add to its lineage what its addresses do not tell. `Find Run to Resume`
shares the function, because one more would leave room for fewer pipelines in a stack.
"""

from typing import Any, NotRequired, TypedDict

from pipelines.functions.lib.clients import client, ignoring, retried_by_the_machine
from pipelines.functions.lib.fingerprints import TooManyObjects, combined, fingerprint_if_allowed
from pipelines.functions.lib.resuming import Resuming, resumed_by_machine
from pipelines.functions.lib.run_history import last_values, newest_first


class Event(TypedDict):
    # `Find Run to Resume`
    resume: NotRequired[Resuming]
    # Both of the others
    lineage: NotRequired[dict[str, Any]]
    data: NotRequired[dict[str, str]]
    """The address of each input that this run reads."""
    # `Fingerprint Sources`
    code: NotRequired[list[str]]
    manifests: NotRequired[list[str]]
    not_for_training: NotRequired[list[str]]
    """The inputs that only evaluations read."""
    # `Trace Earlier Job`
    execution: NotRequired[str]


def handler(event: Event, context: object) -> dict[str, Any]:
    if "resume" in event:
        with retried_by_the_machine():
            return resumed_by_machine(event["resume"])
    lineage, manifests = event["lineage"], event.get("manifests", ())
    with retried_by_the_machine():
        s3 = client("s3")
        found = {name: _source(s3, uri, name in manifests) for name, uri in event["data"].items()}
        if "execution" in event:
            lineage |= _of_earlier_run(event["execution"])
            return {**lineage, "data": lineage["data"] | found}
        code = combined({str(n): fingerprint_if_allowed(s3, uri) for n, uri in enumerate(event["code"])})
    training = {
        name: each["fingerprint"] for name, each in found.items() if name not in event["not_for_training"]
    }
    return {**lineage, "data": found, "training_data": combined(training), "code": code or lineage["code"]}


def _source(s3: Any, uri: str, is_manifest: bool) -> dict[str, Any]:
    try:
        # A manifest stays the same when the objects that it lists change.
        return {"uri": uri, "fingerprint": None if is_manifest else fingerprint_if_allowed(s3, uri)}
    except TooManyObjects as error:
        return {"uri": uri, "fingerprint": None, "note": str(error)}


def _of_earlier_run(execution: str) -> dict[str, Any]:
    """The data may have been overwritten since a job ran, so only its own run knows. AWS keeps that for 90 days."""
    with ignoring("ExecutionDoesNotExist", "InvalidArn"):
        values = last_values(newest_first(client("stepfunctions"), execution))
        return values["release"].get("lineage") or {}
    return {}
