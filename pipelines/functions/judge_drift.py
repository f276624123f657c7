"""`Judge Drift`: makes the result's `drift` and `note` of what the job wrote."""

from typing import Any, TypedDict

from pipelines.functions.lib.clients import retried_by_the_machine
from pipelines.functions.lib.report_limits import LEAST_REFERENCE_ROWS, MOST_COLUMNS
from pipelines.functions.lib.s3 import read_json

_MOST_NAMED = 10


class Event(TypedDict):
    report: str
    live: str
    min_rows: int


def handler(event: Event, context: object) -> dict[str, Any]:
    with retried_by_the_machine():
        found = read_json(event["report"])
    ranked = sorted(found["columns"], key=lambda each: (not each["drifted"], -each["distance"]))
    columns = [
        {
            "name": each["name"][:80],
            "drifted": each["drifted"],
            "distance": round(each["distance"], 4),
            "p": float(f"{each['p']:.3g}"),
        }
        for each in ranked
    ]
    moved = [each for each in columns if each["drifted"]]
    drift = {
        "drifted": bool(moved) if columns else None,
        "rows": found["rows"],
        "columns": columns[:MOST_COLUMNS],
        "drifted_columns": len(moved),
        "report": event["report"],
        "retraining": None,
    }
    return {"drift": drift, "note": _note(found, moved, event["live"], event["min_rows"])}


def _note(found: dict[str, Any], moved: list[dict[str, Any]], live: str, min_rows: int) -> str:
    rows, skipped = f"{found['rows']:,} rows sent to {live}", found["skipped_requests"]
    if not found["columns"] and found["rows"] >= min_rows:
        least = min(min_rows, LEAST_REFERENCE_ROWS)
        note = f"There are too few rows to tell: the reference has {found['reference_rows']:,}, and needs {least}."
    elif not found["columns"]:
        note = f"There are too few rows to tell: {rows}, and a check needs {min_rows:,}."
    elif moved:
        named = ", ".join(f"{each['name']} (distance {each['distance']:.2f})" for each in moved[:_MOST_NAMED])
        more = f", and {len(moved) - _MOST_NAMED} more" * (len(moved) > _MOST_NAMED)
        note = f"Drift in {len(moved)} of {len(found['columns'])} columns of the {rows}: {named}{more}."
    else:
        note = f"No drift in the {len(found['columns'])} columns of the {rows}."
    return note + f" Requests that could not be read as such rows: {skipped:,}." * bool(skipped)
