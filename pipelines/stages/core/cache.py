"""Skips a job whose code, data, image and settings have the same contents as an earlier sound one's.

Look Up → Is it cached? ─ no ─→ (the job) → Store ─→
                └─ yes ─────────────────────────────↑

The cache only saves money, so no failure of it fails a run.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Route
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, image_access, s3_access
from pipelines.specs.aws.resources import releases_table
from pipelines.stages.core.calls import PAYLOAD
from pipelines.stages.core.run_input import is_false

if TYPE_CHECKING:
    from pipelines.stages.core.builder import Builder

_NOW = Expr("$toMillis($states.context.State.EnteredTime)")
_ACCOUNT = Expr('$split($states.context.Execution.Id, ":")[4]')


def listing(uris: Sequence[str]) -> list[Statement]:
    """What it takes to fingerprint these."""
    return s3_access([], uris)[1:]


class CachedJob:
    """One job's use of the cache. `job` is all that decides what it makes.

    `reads` are its known addresses. `images` is None where they are only known when a run starts.
    """

    def __init__(
        self, flow: "Builder", noun: str, job: Any, reads: Sequence[str], images: Sequence[str | None] | None
    ) -> None:
        self._flow, self._noun, self._table = flow, noun, releases_table(flow.naming)
        self._found = flow.variable(f"{noun} in cache", {"key": None, "entry": None})
        self.entry = self._found.get("entry")
        """What the earlier run stored, or null."""
        self._payload = {"table": self._table.name, "job": job, "now": _NOW, "account": _ACCOUNT}
        repositories = image_access(None if images is None else [each for each in images if each])
        statements = [
            Statement(["dynamodb:GetItem", "dynamodb:PutItem"], [self._table.arn]),
            *listing([*reads, flow.defaults.output_path, *flow.data.readable]),
            *(Statement(["ecr:DescribeImages"], each.resources) for each in repositories),
        ]
        self._function = Function("cache", timeout_seconds=900, statements=statements)

    def look_up(self, if_cached: Route) -> None:
        flow = self._flow
        asked = {"afresh": is_false("cache"), "seconds": None if flow.cache is True else flow.cache}
        self._invoke(f"Look Up {self._noun}", asked, {self._found: PAYLOAD})
        is_cached = flow.choice(f"Is {self._noun} cached?")
        is_cached.when(self.entry.differs_from(None), if_cached, "yes")
        is_cached.otherwise(flow.next())

    def store(self, entry: Any, outputs: Any, *, unless: Expr | None = None) -> None:
        """`outputs` lists the addresses whose contents must be unchanged for the entry to hold."""
        flow, key, done = self._flow, self._found.get("key"), self._flow.label()
        can_store = flow.choice(f"Can {self._noun} be stored?")
        can_store.when(key.equals(None) | unless if unless else key.equals(None), done, "no")
        can_store.otherwise(flow.next())
        self._invoke(f"Store {self._noun}", {"key": key, "entry": entry, "outputs": outputs}, None)
        flow.place(done)

    def _invoke(self, state: str, payload: dict[str, Any], assign: Any) -> None:
        task = self._flow.invoke(state, self._function, self._payload | payload, assign, table=self._table)
        task.on_any_error(self._flow.next())
