"""Shares out among a loop's items what the run has left of its history and its result."""

from pipelines.asl.expressions import Expr, Variable
from pipelines.graph.machine import Machine
from pipelines.graph.variables import POLLS
from pipelines.rules.evaluation.pacing import EVENTS_A_ROUND

_EVENTS_FOR_ITEMS, _EVENTS_OF_AN_ITEM = 24_000, 16
# Waits that grow by half of an item's age cover two days in this many looks. With more looks, they grow less.
_FEWEST_LOOKS = 24
_SHORT_ATTEMPT, _ATTEMPTS_OF_A_TRAINING = 250, 6
BESIDE_RECORDS = 800
"""The bytes of an item's reply that are no record or attempt, with a short result or cause."""


class _Limits(Variable):
    bytes: Expr
    """Of the result, for all items together."""
    events: Expr
    """What the run's other steps may write into the history, beside their looks at jobs."""


class Budget:
    """It is made before the item's steps are added, and `measure` follows them."""

    def __init__(self, flow: Machine, items: Expr) -> None:
        self._flow, self._width, sizes = flow, flow.scope.frame.width, flow.sizes
        self._limits, self._count = (
            flow.variable("limits", of=_Limits),
            Expr("$max([1, $count(<<all>>)])", all=items),
        )
        self._before = sizes.room, sizes.records, sizes.events, flow.trainings.total()
        self._spare_events = Expr(
            "(<<all>> - <<limits.events>> - <<polls>> * <<round>>) / <<width>>",
            all=_EVENTS_FOR_ITEMS,
            limits=self._limits,
            polls=POLLS,
            round=EVENTS_A_ROUND,
            width=self._width,
        )
        self.bytes_each = Expr("<<limits.bytes>> / <<count>>", limits=self._limits, count=self._count)
        self.attempts = self.least_bytes = self._events = 0

    def measure(self) -> None:
        """Notes what one item needs, and gives the machine back what the item's steps have reserved."""
        sizes, (room, records, events, trainings) = self._flow.sizes, self._before
        self.attempts = _ATTEMPTS_OF_A_TRAINING * (self._flow.trainings.total() - trainings)
        self._events = sizes.events - events + _EVENTS_OF_AN_ITEM
        self.least_bytes = sizes.records - records + BESIDE_RECORDS + self.attempts * _SHORT_ATTEMPT
        sizes.room, sizes.records, sizes.events = room, records, events + _EVENTS_OF_AN_ITEM
        sizes.loops += 1

    def most_items(self) -> tuple[int, Expr]:
        """Once every step has reserved its part: at the most, and after the looks that the run has taken by then."""
        room, events = self._flow.sizes.room_for_a_loop(), self._flow.sizes.events
        self._flow.initial_values[self._limits] = {"bytes": room, "events": events}
        each = self._events + _FEWEST_LOOKS * EVENTS_A_ROUND * bool(self.attempts)
        most = max(min(room // self.least_bytes, (_EVENTS_FOR_ITEMS - events) // self._width // each), 0)
        return most, Expr(
            "$max([0, $min([<<most>>, $floor(<<spare>> / <<each>>)])])",
            most=most,
            spare=self._spare_events,
            each=each,
        )

    def share_of_age(self) -> Expr:
        """Within an item: by how much of its age it waits between two looks at a job."""
        return Expr(
            "<<fewest>> / 2 / $max([<<fewest>>, (<<spare>> / <<count>> - <<events>>) / <<round>>])",
            fewest=_FEWEST_LOOKS,
            spare=self._flow.branches.outside(self._spare_events, POLLS),
            count=self._count,
            events=self._events,
            round=EVENTS_A_ROUND,
        )

    def looks_after(self) -> Expr:
        """For `POLLS`, in the Map's Assign. All that the items may have written counts as looks."""
        return Expr(
            "<<polls>> + $sum([0, $states.result.polls]) + $ceil(<<count>> * <<events>> / <<round>>)",
            polls=POLLS,
            count=self._count,
            events=self._events,
            round=EVENTS_A_ROUND,
        )
