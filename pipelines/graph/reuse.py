"""Skips a step whose work is done: by the run that this one resumes, or by any run that has filled the cache.

Has the earlier run done it? ─ no ─→ Look Up → Is it cached? ─ no ─→ (the step) → Store ─→
              └─ yes ─────────────────────────────────┴─ yes ───────────────────────────────↑

The cache only saves money, so no failure of it fails a run.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Assign, Route
from pipelines.graph.calls import PAYLOAD
from pipelines.graph.machine import Machine
from pipelines.graph.records import ROOM_FOR_A_RECORD, add_record, new_record, record_of, update_record
from pipelines.graph.run_input import is_false
from pipelines.graph.variables import EARLIER_RUN, NOW_MILLIS, RUN_RESULT, STEPS
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, image_access, s3_access
from pipelines.specs.aws.resources import releases_table

_ACCOUNT = Expr('$split($states.context.Execution.Id, ":")[4]')

# AWS's own hash function takes 10,000 characters, so a long text is hashed in parts.
_KEY = """($text := $string(<<settings>>); $substring($hash($join([$map([0..$floor($length($text) / 2400)],
    function($n) { $hash($substring($text, $n * 2400, 2400), "SHA-256") })]), "SHA-256"), 0, 20))"""
_IS_DONE = """$exists(<<earlier>>) and (<<earlier>>.pinned = true or <<earlier>>.key = <<key>>)
    and $not($exists(<<steps>>[name in <<needs>> and outcome != "Skipped" and $not(resumed = true)]))"""


def digest_of(settings: Any) -> Expr:
    return Expr(_KEY, settings=settings)


def listing(uris: Sequence[str]) -> list[Statement]:
    """What it takes to list or to fingerprint these."""
    return s3_access([], uris)[1:]


def with_earlier_result(keys: Iterable[str]) -> Assign:
    """What a step that is skipped put into the earlier run's result."""
    result = Expr(
        "$merge([<<own>>, $sift(<<earlier>>.result, function($value, $key) { $key in <<keys>> })])",
        own=RUN_RESULT,
        earlier=EARLIER_RUN,
        keys=list(keys),
    )
    return {RUN_RESULT: result}


class Reuse:
    """One step's record, and its ways around doing its work again.

    `settings` is all that decides what the step makes. It also runs again if one of the steps in `needs` has.
    With None for `settings`, it always does.
    """

    def __init__(self, flow: Machine, name: str, settings: Any, needs: Iterable[str] = ()) -> None:
        self._flow, self.name, self._needs = flow, name, [*flow.in_series, *needs]
        self.key = digest_of(settings) if flow.can_resume and settings is not None else None
        self._found: Expr | None = None
        flow.sizes.reserve_in_record(ROOM_FOR_A_RECORD)

    def unless_resumed(
        self, skip: Callable[[Expr], Route], otherwise: Assign | None = None, **fields: Any
    ) -> None:
        """`skip` is given the earlier run's record, which this run takes over with `fields`.

        A `from_job` run pins the records of the steps that its job depends on, whatever has changed since.
        """
        flow, earlier = self._flow, record_of(self.name, EARLIER_RUN.steps)
        if not flow.can_resume:
            return
        flow.has_reusable_steps = True
        is_done = Expr(_IS_DONE, earlier=earlier, key=self.key, steps=STEPS, needs=self._needs)
        reused = add_record(earlier.updated(cached=True, resumed=True, **fields))
        with flow.within(state_prefix=""):
            was_done = flow.choice(f"Has the earlier run done {self.name.strip('()')[:50]}?")
        was_done.when(is_done, skip(earlier).assigning(reused), "yes")
        was_done.when(Expr("true"), flow.next(otherwise), "no")

    def unless_cached(
        self,
        noun: str,
        job: Any,
        reads: Sequence[str],
        images: Sequence[str | None] | None,
        skip: Callable[[Expr], Route],
    ) -> None:
        """`skip` is given the entry. `job` describes the work, and the cache replaces each address by its contents.

        `reads` are its known addresses. `images` is None where they are only known when a run starts.
        """
        flow, self._noun, self._table = self._flow, noun, releases_table(self._flow.naming)
        self._found = found = flow.variable(f"{noun} in cache", {"key": None, "entry": None})
        self._payload = {"table": self._table.name, "job": job, "now": NOW_MILLIS, "account": _ACCOUNT}
        repositories = image_access(None if images is None else [each for each in images if each])
        statements = [
            Statement(["dynamodb:GetItem", "dynamodb:PutItem"], [self._table.arn]),
            *listing([*reads, flow.defaults.output_path, *flow.data.readable]),
            *(Statement(["ecr:DescribeImages"], each.resources) for each in repositories),
        ]
        self._function = Function("cache", timeout_seconds=900, statements=statements)
        asked = {"afresh": is_false("cache"), "seconds": None if flow.cache is True else flow.cache}
        self._invoke(f"Look Up {noun}", asked, {found: PAYLOAD})
        is_cached = flow.choice(f"Is {noun} cached?")
        is_cached.when(found.get("entry").differs_from(None), skip(found.get("entry")), "yes")
        is_cached.when(Expr("true"), flow.next(), "no")

    def store(self, entry: Any, outputs: Any, *, unless: Expr | None = None) -> None:
        """In the cache, if it was asked. `outputs` lists the addresses whose contents must stay as they are."""
        if self._found is None:
            return
        flow, key, done = self._flow, self._found.get("key"), self._flow.label()
        can_store = flow.choice(f"Can {self._noun} be stored?")
        can_store.when(key.equals(None) | unless if unless else key.equals(None), done, "no")
        can_store.otherwise(flow.next())
        self._invoke(f"Store {self._noun}", {"key": key, "entry": entry, "outputs": outputs}, None)
        flow.place(done)

    def started(self, **fields: Any) -> Assign:
        return add_record(new_record(self.name, key=self.key, **fields))

    def from_cache(self, entry: Expr) -> Assign:
        """For a step whose entry is its record."""
        return add_record(entry.updated(name=self.name, cached=True, key=self.key))

    def completed(self, **fields: Any) -> Assign:
        return update_record(self.name, outcome="Completed", **fields)

    def _invoke(self, state: str, payload: dict[str, Any], assign: Any) -> None:
        task = self._flow.invoke(state, self._function, self._payload | payload, assign, table=self._table)
        task.on_any_error(self._flow.next())
