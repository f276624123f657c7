"""Turns references into expressions."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

from pipelines.asl.expressions import Expr, concat, value_of
from pipelines.graph.flow import Flow, StageError
from pipelines.graph.parameters import Parameters, as_json
from pipelines.graph.records import record_of
from pipelines.graph.variables import ITEM
from pipelines.specs.jobs.references import (
    Field,
    Item,
    Located,
    Output,
    Reference,
    Text,
    parts_of_json,
    replace_references,
    restored,
    root_of,
)
from pipelines.specs.parameter import Parameter

ROOM_FOR_A_VALUE, ROOM_FOR_AN_ITEMS_VALUE = 4000, 1000
"""The most bytes of a step's JSON result that the machine keeps."""


class Values:
    def __init__(self, flow: Flow) -> None:
        self._flow, self.parameters = flow, Parameters(flow)

    @property
    def room(self) -> int:
        return ROOM_FOR_AN_ITEMS_VALUE if self._flow.scope.frame.item else ROOM_FOR_A_VALUE

    def of(self, tree: Any) -> Any:
        """A copy of a JSON tree with an expression for each reference."""
        return replace_references(tree, self._expression)

    def as_text(self, text: str) -> str:
        """Plain text stays as it is."""
        if not isinstance(found := restored(text), Reference):
            return text
        value = self._expression(found)
        if isinstance(found, Parameter) and found.type is float:
            # JSONata writes 1.0 as 1, which many libraries take for a count and not for a share.
            return Expr(r'$replace($string(<<value>>), /^(-?[0-9]+)$/, "$1" & ".0")', value=value)
        return value if isinstance(found, Text) else Expr("$string(<<value>>)", value=value)

    def in_json(self, text: str) -> Expr:
        """JSON text with references in it. Whatever their values are, they stay values."""

        def encoded(part: str, is_whole: bool) -> str:
            if not isinstance(part, Reference):
                return part
            if isinstance(part, Parameter) and part.type is float:
                return self.as_text(part)
            if is_whole:
                return as_json(self._expression(part))
            quoted = as_json(value_of(self.as_text(part)))
            return Expr(
                "($quoted := <<quoted>>; $substring($quoted, 1, $length($quoted) - 2))", quoted=quoted
            )

        return concat(*(encoded(*each) for each in parts_of_json(text)))

    def lacking(self, references: Iterable[Reference]) -> Iterator[tuple[Expr, str]]:
        """For each that a run may turn out not to have: whether it is missing, and the rest of a sentence."""
        for each in dict.fromkeys(references):
            root = root_of(each)
            is_result = isinstance(root, Output) and root.kind == "value"
            if not (is_result or isinstance(each, Field)):
                continue
            is_missing = ~self._expression(each).exists()
            if isinstance(each, Output):
                is_missing |= self.is_cut(each)
            room = (
                "its share of the run's result"
                if isinstance(root, Output) and root.step.body
                else f"the {self.room:,} bytes that the machine keeps of a result"
            )
            limit = f", or is beyond {room}" * is_result
            yield is_missing, f" needs {each!r}, which does not exist{limit}."

    @staticmethod
    def is_cut(output: Output) -> Expr:
        return Expr("<<name>> in [<<cut>>]", name=output.name, cut=record_of(output.step.name).get("cut"))

    def _expression(self, reference: Reference) -> Expr:
        match reference:
            case Output():
                return reduce(Expr.get, reference.path, record_of(reference.step.name))
            case Parameter():
                return self.parameters.value(reference)
            case Item() if reference is self._flow.scope.frame.item:
                return ITEM.value
            case Field(key=int(index)):
                of = self._expression(reference.of)
                return Expr('($of := <<of>>; $type($of) = "array" ? $of[<<index>>])', of=of, index=index)
            case Field():
                of = self._expression(reference.of)
                return Expr(
                    '($of := <<of>>; $type($of) = "object" ? $lookup($of, <<key>>))', of=of, key=reference.key
                )
            case Text():
                return concat(*map(self.as_text, reference.parts))
            case Located():
                return value_of(reference.expression)
        raise StageError(f"it reads {reference!r}, and is not in that ForEach. Give it the ForEach itself.")
