"""Runs steps once for each item of a list, in a Map state.

List Items → Can the items run? → Run Items ─ for each ─→ Start Item → (its steps) ─→ Record Results

An item is like a run of its own: it has its own names, tags, attempts and result. All share one history and one
result, so what is left of both is shared out before the first starts.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat, if_else, value_of
from pipelines.asl.states import Map
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.run_history import CALL, CHOICE
from pipelines.graph.branches import CHANGED_RESULT, JOINED, NEW_STEPS, shortened_attempts
from pipelines.graph.ending import ALL_ATTEMPTS
from pipelines.graph.order import Graph
from pipelines.graph.parameters import as_json
from pipelines.graph.records import ROOM_FOR_A_RECORD, add_record, amend_record, new_record, record_of
from pipelines.graph.sizes import size_of
from pipelines.graph.variables import (
    EARLIER_RUN,
    FAILURE,
    HAS_FAILED,
    ITEM,
    ITEM_INDEX,
    NOW_MILLIS,
    POLLS,
    RUN,
    RUN_RESULT,
    SERVING,
    STEPS,
    own_identity,
)
from pipelines.specs.jobs.references import Item, Kind, Output, Reference, references_in, restored, root_of
from pipelines.specs.node import Node, checked_steps, named_needs, needs
from pipelines.specs.values import check_whole
from pipelines.steps.for_each.budget import BESIDE_RECORDS, Budget
from pipelines.steps.for_each.items import ONLY_ITEM, Items
from pipelines.steps.stage import Builder, Step, as_references

MOST_AT_ONCE = 40
"""In an inline Map."""
_SHORTEST_RESULT, _LONGEST_CAUSE = 400, 1000
_OF_A_RESULT = [
    "item",
    "outcome",
    "outputs",
    "value",
    "deployed",
    "endpoint_name",
    "model_name",
    "model_package",
]

# A resumed run reads a job's value again. Any other step that loses its value runs again, but a call keeps it.
_ESSENTIAL = """[$map(<<steps>>[$not($exists(jobs))], function($step) {(
    $is_cut := $exists($step.value) and $not($step.kind = <<call>>) and $length($string($step.value)) > 40;
    $merge([$sift($step, function($value, $key) { $not($key in <<bulky>> or $key = "value" and $is_cut) }),
      $step.kind = <<choice>> or $is_cut and $not($exists($step.outputs.value)) ? {"key": null} : {}]))})]"""
_BULKY = ["metrics", "data", "settings", "image", "news", "hint", "sources", "cause"]
_IS_RESUMED = """$not($exists(<<steps>>[outcome != "Skipped" and $substring(name, 0, 1) != "("
    and $not(resumed = true)]))"""


class ForEach(Step):
    """Runs the step or the steps that `body(item)` gives, for each of `items`, `concurrency` at a time.

    `items` is a list, or a reference to one. The steps that do not depend on the item run once, before. As a
    reference, it is the list of the items' results. An item that is a dict goes by its "name".
    """

    outputs = ("results",)

    def __init__(
        self,
        items: Any,
        body: Callable[[Any], Any],
        *,
        name: str,
        concurrency: int = 4,
        after: Sequence[Node] = (),
    ) -> None:
        super().__init__(name, after=after)
        check_whole(f"{name}: concurrency", concurrency, 1, MOST_AT_ONCE)
        items = as_references(list(items) if isinstance(items, range) else items)
        self._items = restored(items) if isinstance(items, str) else items
        if not isinstance(self._items, list) and getattr(self._items, "kind", "") not in (None, "value"):
            raise InvalidTemplate(
                f"{name}: items is {items!r:.100}. Give a list, or a reference to a JSON list."
            )
        try:
            json.dumps(self._items, allow_nan=False)
        except (TypeError, ValueError):
            raise InvalidTemplate(f"{name}: items is {items!r:.100}, which cannot travel as JSON.") from None
        if not callable(body):
            raise InvalidTemplate(
                f"{name}: body is {body!r}. Give a function that takes an item and returns a step."
            )
        self._item, self._concurrency = Item(name), concurrency
        given = body(self._item)
        goals = checked_steps(f"{name}: what body returns", given)
        is_one = isinstance(given, Step) and len(given.outputs) == 1
        self._result = given if isinstance(given, Output) else given.result if is_one else None
        self._goal = goals[0] if len(goals) == 1 else None
        self.kind_of_results: Kind | None = self._result.kind if self._result else "value"
        self.body = self._per_item(goals)
        if inner := [each for each in self.body if each.body]:
            raise InvalidTemplate(
                f"The ForEach {inner[0].name} is inside {name}. Have a function list the pairs, and go through those."
            )
        shared = [each for step in self.body for each in needs(step) if each not in self.body]
        self._graph, self.after = Graph(goals, shared), list(dict.fromkeys([*self.after, *shared]))

    def _reference_to(self, name: str) -> Output:
        return Output(self, name, "value", ("value",))

    @property
    def references(self) -> list[Reference]:
        return list(references_in(self._items))

    def _per_item(self, goals: Sequence[Node]) -> list[Node]:
        steps, inside = Graph(goals).steps, set(goals)
        while more := [
            step
            for step in steps
            if step not in inside
            and (
                step.is_release
                or any(root_of(each) is self._item for each in step.references)
                or not inside.isdisjoint(needs(step))
                or any(step in case for each in inside for case in each.cases.values())
                or (step.is_part and any(step in named_needs(each) for each in inside))
            )
        ]:
            inside.update(more)
        return [step for step in steps if step in inside]

    def add_with_record(self, flow: Builder) -> None:
        prefixes = [each for step in self.body if isinstance(step, Step) for each in step.name_prefixes(flow)]
        items, results = Items(flow, self.name, self._items, prefixes), flow.variable("results")
        flow.sizes.reserve_in_record(ROOM_FOR_A_RECORD)
        flow.assign("List Items", {items.all: items.listed(), **add_record(new_record(self.name))})
        budget = Budget(flow, items.all)
        flow.later(lambda: items.check(budget))
        state = flow.add(
            Map(flow.named("Run Items"), assign={}, Items=items.all, MaxConcurrency=self._concurrency)
        )

        def add_states() -> None:
            flow.later(lambda: self._start_item(flow, budget, has_release=bool(prefixes)))
            flow.add_graph(self._graph)
            budget.measure()

        first = {ITEM: Expr("$states.input"), ITEM_INDEX: Expr("$states.input.index"), POLLS: 0}
        frame: dict[str, Any] = {"width": 1, "own_result": {}, "item": self._item}
        flow.branches.add_scope(state, "m", add_states, lambda: self._reply(flow, budget), first, **frame)
        state.assigning({**JOINED, POLLS: budget.looks_after(), results: Expr("[$states.result.given]")})
        self._record_results(flow, results)

    def _start_item(self, flow: Builder, budget: Budget, *, has_release: bool) -> None:
        own_steps = Expr(
            "[<<all>>[$not($exists(item)) or item = <<item.key>>]]", all=EARLIER_RUN.steps, item=ITEM
        )
        own: dict[Variable, Any] = {
            RUN: own_identity(flow.naming, concat(f"{self.name}/", ITEM.key)),
            ITEM: ITEM.updated(share=budget.share_of_age(), start=NOW_MILLIS),
            EARLIER_RUN: EARLIER_RUN.updated(steps=own_steps),
        }
        if has_release:
            endpoint = if_else(SERVING.endpoint.equals(None), None, concat(SERVING.endpoint, "-", ITEM.slug))
            own[SERVING] = SERVING.updated(endpoint=endpoint)
        flow.assign("Start Item", own)

    def _reply(self, flow: Builder, budget: Budget) -> dict[str, Any]:
        """Where the item's share of the result is too small, its records are shortened first, and then its result."""
        given = self._result_of_item(flow)
        result = if_else(~HAS_FAILED & given.exists(), given, None)
        slack = Expr(
            "<<each>> - <<least>> + <<n>>",
            each=budget.bytes_each,
            least=budget.least_bytes,
            n=_SHORTEST_RESULT,
        )
        is_too_long = size_of(result).at_least(slack)
        is_cut = is_too_long if self._result is None else is_too_long | flow.values.is_cut(self._result)
        cause = Expr(
            "$substring(<<cause>>, 0, $floor($min([<<longest>>, <<slack>>])))",
            cause=concat("Item ", ITEM.key, f" of {self.name}: ", FAILURE.cause),
            longest=_LONGEST_CAUSE,
            slack=slack,
        )
        whole = Expr("[<<a>>, <<b>>, <<c>>, <<d>>]", a=NEW_STEPS, b=ALL_ATTEMPTS, c=result, d=FAILURE)
        fits = budget.bytes_each.at_least(size_of(whole).plus(BESIDE_RECORDS))
        essential = Expr(_ESSENTIAL, steps=NEW_STEPS, call=CALL, choice=CHOICE, bulky=_BULKY)
        return {
            "steps": if_else(fits, NEW_STEPS, essential),
            "attempts": if_else(fits, ALL_ATTEMPTS, shortened_attempts(max(budget.attempts, 1))),
            "failure": if_else(HAS_FAILED, FAILURE.updated(cause=cause), None),
            "result": if_else(ONLY_ITEM.exists(), CHANGED_RESULT, {}),
            "given": {
                "value": if_else(is_too_long, None, result),
                "is_cut": is_cut,
                "deployed": RUN_RESULT.deployed,
                "is_resumed": Expr(_IS_RESUMED, steps=NEW_STEPS),
            },
        }

    def _result_of_item(self, flow: Builder) -> Expr:
        """A step with no one output, such as a release, gives what its record says."""
        if self._result is not None:
            return value_of(flow.values.of(self._result))
        if self._goal is None:
            return value_of({"item": ITEM.key})
        return Expr(
            "$sift(<<record>>, function($value, $key) { $key in <<keys>> })",
            record=record_of(self._goal.name),
            keys=_OF_A_RESULT,
        )

    def _record_results(self, flow: Builder, results: Expr) -> None:
        # By way of JSON, because JSONata would flatten results that are lists.
        values = Expr(
            '$parse("[" & $join([$map(<<results>>, function($each) { <<json>> })], ",") & "]")',
            results=results,
            json=as_json(Expr("$each.value")),
        )
        record = amend_record(
            self.name,
            value=values,
            cut=Expr("true in [<<results>>.is_cut] ? <<all>>", results=results, all=self.outputs),
            resumed=Expr(
                "$count(<<results>>) > 0 and $not(false in [<<results>>.is_resumed])", results=results
            ),
            outcome=if_else(HAS_FAILED, "InProgress", "Completed"),
        )
        deployed = RUN_RESULT.deployed | Expr("true in [<<results>>.deployed]", results=results)
        flow.assign(
            "Record Results", {STEPS: record[STEPS], RUN_RESULT: RUN_RESULT.updated(deployed=deployed)}
        )
        has_failed = flow.choice("Has an item failed?")
        flow.ending.when_failed(has_failed)
        has_failed.otherwise(flow.next())
