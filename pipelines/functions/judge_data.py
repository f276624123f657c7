"""`Judge Data`: words what the data checks have found, and says whether it stops the run."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict

from pipelines.functions.lib.clients import retried_by_the_machine
from pipelines.functions.lib.report_limits import MOST_FINDINGS
from pipelines.functions.lib.s3 import read_json

_MOST_NAMED = 6

_WHAT_HAPPENED = {
    "names": "The columns have changed",
    "order": "The order of the columns has changed",
    "empty cells": "Cells have gone empty",
    "type": "Numbers have become text",
    "constant": "One value has taken over",
    "codes": "The codes have changed",
    "scale": "The scale has changed",
    "relation": "A relation has broken",
    "slices": "A slice has lost its rows",
    "label leak": "A column gives the label away",
}


class Event(TypedDict):
    name: str
    report: str
    accept: bool


def handler(event: Event, context: object) -> dict[str, Any]:
    """`cause` is null if the run goes on. `news` then tells of the changes that passed."""
    with retried_by_the_machine():
        found = sorted(read_json(event["report"]), key=lambda each: each["in_traffic"])
    name, otherwise = event["name"], "accepted" if event["accept"] else "failed"
    findings = [
        {"evaluation": name, "outcome": "in_traffic" if each.pop("in_traffic") else otherwise, **each}
        for each in found
    ]
    failed = [each for each in findings if each["outcome"] == "failed"]
    return {
        "findings": findings[:MOST_FINDINGS],
        "cause": _cause(name, failed) if failed else None,
        "news": f"The data of {name} passed with changes.{_sentences(findings)}\n" if findings else "",
    }


def _cause(name: str, failed: list[dict[str, Any]]) -> str:
    to_accept, callers = {"accept_data": True}, ""
    if any(each["check"] in ("names", "order") for each in failed):
        to_accept["compare"] = False
        callers = " The live model cannot read such rows, and the endpoint's callers must change."
    return (
        f"The data of {name} looks broken.{_sentences(failed)}\nCorrect the data. If it is meant, start this run "
        f"again with {json.dumps(to_accept)} in its input.{callers}"
    )


def _sentences(findings: list[dict[str, Any]]) -> str:
    more = f"\nThere are {len(findings) - _MOST_NAMED} more." * (len(findings) > _MOST_NAMED)
    return "".join(f"\n{_sentence(each)}" for each in findings[:_MOST_NAMED]) + more


def _sentence(finding: Mapping[str, Any]) -> str:
    if finding["check"] == "overlap":
        return f"It overlaps the training data: {finding['now']}, against {finding['before']}."
    column = f" ({finding['column']})" if finding["column"] else ""
    why = " The live traffic shows this too." * (finding["outcome"] == "in_traffic")
    return f"{_WHAT_HAPPENED[finding['check']]}{column}. Before: {finding['before']}. Now: {finding['now']}.{why}"
