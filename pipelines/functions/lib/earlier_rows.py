"""Holds a new model against the rows that the live one answered, which are what its callers are known to send.

A model that was trained on a broken export fits its own rows well, and only these show it.
"""

from collections.abc import Mapping
from typing import Any

from pipelines.functions.lib.replies import predictions_in, quality, scalar

_LONGEST_NAME = 40
_FAR_FEWER = 10


def on_earlier_rows(earlier: Mapping[str, Any], reply: bytes, own: Mapping[str, Any]) -> dict[str, Any]:
    """The `quality` of the reply. `own` is the request of its own rows that the new model answered, if any.

    `moved` names a column that has changed its place, and `lost` a common class that the model no longer knows.
    `has_shrunk` says that its data has far fewer rows.
    """
    found = quality(reply, earlier["rows"], earlier.get("labels"))
    before, now = earlier.get("unnamed_columns", []), own.get("unnamed_columns", [])
    if before != now and sorted(before) == sorted(now):
        found["moved"] = next(old for old, new in zip(before, now, strict=True) if old != new)[:_LONGEST_NAME]
    if "common_classes" in own and own["leaves_out"] == earlier["leaves_out"]:
        known = {*map(scalar, own["labels"]), *predictions_in(reply, earlier["rows"])}
        if lost := [each for each in earlier.get("common_classes", ()) if scalar(each) not in known]:
            found["lost"] = lost[0][:_LONGEST_NAME]
    if "drawn_from" in own and own["drawn_from"] * _FAR_FEWER < earlier.get("drawn_from", 0):
        found["has_shrunk"] = True
    return found
