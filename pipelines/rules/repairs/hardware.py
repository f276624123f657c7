"""Repairs that give a job more to run on."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.rules.instances import INSTANCES, has_own_disk, next_larger
from pipelines.rules.repairs.history import Attempt
from pipelines.rules.repairs.repair import Change, Repair
from pipelines.rules.settings import Settings
from pipelines.rules.validation import is_finite, whole

_LARGEST_VOLUME = 16_384


class LargerInstance(Repair):
    """Move to the next of `instance_types`.

    With none given, move to the next size in the job's family, or, if a GPU ran out of memory, to a
    family with more on each GPU.
    """

    def __init__(self, instance_types: str | Sequence[str] = ()) -> None:
        self.instance_types = (instance_types,) if isinstance(instance_types, str) else tuple(instance_types)
        for item in self.instance_types:
            if not (isinstance(item, str) and re.fullmatch(r"ml\.[a-z0-9-]+\.[a-z0-9]+", item)):
                raise InvalidTemplate(
                    f'LargerInstance: {item!r} is not an instance type. Write it as in "ml.m5.2xlarge".'
                )

    def __str__(self) -> str:
        return f"LargerInstance({', '.join(self.instance_types)})"

    def arguments(self) -> dict[str, Any]:
        return {"instance_types": list(self.instance_types)}

    def check(self, settings: Settings) -> None:
        now = settings.instance_type
        if now and not self.instance_types and not (next_larger(now) or next_larger(now, gpu_memory=True)):
            why = "nothing like it is larger" if now in INSTANCES else "it is not a type that we know"
            raise InvalidTemplate(
                f"{self}: the job runs on {now}, and {why}. "
                'List the types to try: LargerInstance(["ml...."]).'
            )

    def apply(self, settings: Settings, history: Sequence[Attempt] = ()) -> Change | None:
        now, listed = settings.instance_type, self.instance_types
        if listed:
            ahead = listed[listed.index(now) + 1 :] if now in listed else listed
            larger = next((item for item in ahead if item != now), None)
        else:
            resource = history[-1].evidence.get("resource") if history else None
            larger = next_larger(now, gpu_memory=resource == "gpu_memory")
        if larger is None:
            return None
        return Change(replace(settings, instance_type=larger), f"instance_type {now} -> {larger}")


class LargerVolume(Repair):
    """Multiply the volume's size by `factor`, up to `limit` GB. An instance with its own disk has none."""

    def __init__(self, factor: float = 2, limit: int = _LARGEST_VOLUME) -> None:
        if not is_finite(factor) or factor <= 1:
            raise InvalidTemplate(
                f"LargerVolume: factor is {factor!r}. It must be a number above 1, such as 2."
            )
        self.factor = factor
        self.limit = whole("LargerVolume", "limit", limit)

    def __str__(self) -> str:
        return f"LargerVolume(limit={self.limit})"

    def arguments(self) -> dict[str, Any]:
        return {"factor": self.factor, "limit": self.limit}

    def check(self, settings: Settings) -> None:
        if settings.volume_size >= self.limit:
            raise InvalidTemplate(
                f"{self}: the job's volume is {settings.volume_size} GB already. Raise limit."
            )

    def apply(self, settings: Settings, history: Sequence[Attempt] = ()) -> Change | None:
        now = settings.volume_size
        size = math.ceil(min(now * self.factor, self.limit, _LARGEST_VOLUME))
        if size <= now or has_own_disk(settings.instance_type):
            return None
        return Change(replace(settings, volume_size=size), f"volume_size {now} -> {size}")
