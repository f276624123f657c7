"""Lists a loop's items with their names, and refuses those that could not all run."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.errors import InvalidTemplate
from pipelines.graph.compile import ERROR
from pipelines.graph.machine import Machine
from pipelines.graph.parameters import shown
from pipelines.graph.run_input import GOES_BACK, InputCheck, value_check
from pipelines.graph.variables import INPUT
from pipelines.specs.names import MAX_NAME
from pipelines.steps.for_each.budget import Budget

ONLY_ITEM = INPUT.get("item")

_LONGEST_KEY = 100
_TOO_MANY = "fit the history and the result of a run. Split them among several runs, or lower max_attempts."
_LISTED = r"""($given := <<given>>; $type($given) != "array" ? [] : [$map($given, function($value, $n) {(
    $name := $type($value) = "object" ? $value.name : $value;
    $is_named := $type($name) in ["string", "number"];
    $key := $string($is_named ? $name : $n);
    $slug := $is_named ? $replace($replace($lowercase($key), /[^a-z0-9]+/, "-"), /^-|-$/, "") : "";
    {"index": $n, "value": $value, "key": $key, "slug": $slug})})])"""
_REPEATED = """($all := [$map(<<items>>, function($item) { $lookup($item, <<field>>) })];
    $filter(<<items>>, function($item) {
      $count($filter($all, function($each) { $each = $lookup($item, <<field>>) })) > 1 })[0].key)"""


class Items:
    """`prefixes` go before an item's slug in the names of its lasting resources."""

    def __init__(self, flow: Machine, loop: str, given: Any, prefixes: Sequence[str]) -> None:
        self._flow, self._loop, self._prefixes = flow, loop, prefixes
        self._count = len(given) if isinstance(given, list) else 1
        # By way of JSON, because JSONata would flatten lists in a list.
        self._given = Expr("$parse(<<text>>)", text=flow.values.in_json(json.dumps(given)))
        self._can_go_back = bool(prefixes and flow.inputs.way_back)
        self.all = flow.variable("items")

    def listed(self) -> Expr:
        """The value for `all`. A rollback does not get as far as the list, and names its item."""
        if not self._can_go_back:
            return Expr(_LISTED, given=self._given)
        is_text = Expr('$type(<<item>>) = "string"', item=ONLY_ITEM)
        which = f'Say which item of {self._loop} is to go back, as in {{"rollback": true, "item": "eu"}}.'
        self._flow.inputs.add_key(
            "item",
            value_check("item", is_text, f"Give the name of an item of {self._loop}, as text."),
            InputCheck(GOES_BACK & ~ONLY_ITEM.exists(), concat(which)),
        )
        listed = Expr(_LISTED, given=if_else(GOES_BACK, [ONLY_ITEM], self._given))
        return Expr("[<<all>>[$not($exists(<<only>>)) or key = <<only>>]]", all=listed, only=ONLY_ITEM)

    def check(self, budget: Budget) -> None:
        at_best, most = budget.most_items()
        if self._count > at_best:
            raise InvalidTemplate(f"{self._loop} has {self._count} items, and {at_best} {_TOO_MANY}")
        can_run = self._flow.choice("Can the items run?")
        for is_wrong, *cause in self._problems(most):
            can_run.when(is_wrong, self._flow.fail(ERROR, f"{self._loop} ", *cause), "no")
        can_run.otherwise(self._flow.next())

    def _problems(self, most: Expr) -> Iterator[tuple[str, ...]]:
        """Each is a condition, and then the rest of a sentence."""
        number = Expr("$count(<<items>>)", items=self.all)
        is_list = Expr('$type(<<given>>) = "array"', given=self._given)
        yield ~(GOES_BACK | is_list), "goes through a list, and is given ", shown(self._given), "."
        yield ~most.at_least(number), "has ", number, " items, and ", most, f" {_TOO_MANY}"
        if self._prefixes:
            field, longest = "slug", MAX_NAME - max(map(len, self._prefixes))
            odd = Expr('<<all>>[slug = "" or $length(slug) > <<n>>][0].key', all=self.all, n=longest)
            rule = ' An endpoint is named after it, so it needs a letter or digit. A dict goes by its "name".'
        else:
            field, longest, rule = "key", _LONGEST_KEY, ' Give dicts, each with a short "name".'
            odd = Expr("<<all>>[$length(key) > <<n>>][0].key", all=self.all, n=longest)
        too_long = f'", and a name may have {longest} characters.{rule}'
        yield odd.exists(), 'has the item "', odd.cut_to(200), too_long
        twice = Expr(_REPEATED, items=self.all, field=field)
        yield twice.exists(), 'has two items that go by the name of "', twice, '". Give each once.'
        if self._can_go_back:
            yield ONLY_ITEM.exists() & number.equals(0), 'has no item "', ONLY_ITEM.cut_to(200), '".'
