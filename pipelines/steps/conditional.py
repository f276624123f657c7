"""`If` and `Fail`. Each step of an `If` is behind a choice of its own: see `graph/compile.py`."""

from collections.abc import Iterator, Sequence
from typing import Any

from pipelines.asl.expressions import Expr, concat, value_of
from pipelines.errors import InvalidTemplate
from pipelines.graph.compile import ERROR
from pipelines.graph.parameters import shown
from pipelines.graph.recorded import recorded
from pipelines.graph.records import add_record, amend_record, new_record
from pipelines.specs.conditions import Condition
from pipelines.specs.jobs.references import Reference, references_in
from pipelines.specs.node import Node, checked_steps, names_needed
from pipelines.steps.stage import Builder, Step, as_references

_COMPARISONS = (">", ">=", "<", "<=")


class If(Step):
    """Runs `then` if the condition holds, and else `otherwise`. Each is a step, or a list of them.

    The condition is a comparison of references, or a reference that is true or false. A step that only one case needs
    belongs to that case. A step that needs a skipped one is skipped too, but one that is `after` the `If` always runs.
    """

    def __init__(
        self,
        condition: Any,
        then: Any,
        otherwise: Any = None,
        *,
        name: str | None = None,
        after: Sequence[Node] = (),
    ) -> None:
        super().__init__("if" if name is None else name, after=after)
        self.has_default_name = name is None
        self._condition = _checked(self.name, condition)
        self.cases = {
            value: checked_steps(f"{self.name}: {argument}", [] if steps is None else steps)
            for value, argument, steps in ((True, "then", then), (False, "otherwise", otherwise))
        }

    @property
    def references(self) -> list[Reference]:
        return list(references_in(self._condition))

    def add_with_record(self, flow: Builder) -> None:
        # A Choice cannot catch the error of comparing text with a number.
        if mistakes := list(self._mistakes(flow, self._condition)):
            is_sound = flow.choice("Can the condition be decided?")
            for is_wrong, cause in mistakes:
                failed = flow.fail(ERROR, f"The condition of {self.name} ", *cause)
                is_sound.when(is_wrong, failed.assigning(add_record(new_record(self.name))), "no")
            is_sound.otherwise(flow.next())
        holds = _expression(flow, self._condition)
        with recorded(flow, self.name, names_needed(self), settings=holds):
            flow.assign("Decide", amend_record(self.name, value=holds))
        flow.sizes.events += 12

    def _mistakes(self, flow: Builder, condition: Any) -> Iterator[tuple[Expr, Sequence[str]]]:
        if not isinstance(condition, Condition):
            value = flow.value(condition)
            cause = (f"needs true or false, and {condition!r} is ", shown(value), ".")
            yield Expr('$type(<<value>>) != "boolean"', value=value), cause
        elif condition.operator in _COMPARISONS:
            left, right = (value_of(flow.values.of(each)) for each in condition.operands)
            is_wrong = Expr(
                '$not($type(<<a>>) = $type(<<b>>) and $type(<<a>>) in ["number", "string"])', a=left, b=right
            )
            yield is_wrong, ("cannot compare ", shown(left), " with ", shown(right), ".")
        elif condition.operator != "=":
            for each in condition.operands:
                yield from self._mistakes(flow, each)


def _checked(name: str, given: Any) -> Any:
    given = as_references(given)
    if isinstance(given, Reference):
        if given.kind not in (None, "value"):
            raise InvalidTemplate(f"{name}: the condition is {given!r}, which is data. Give a JSON value.")
        return given
    if not isinstance(given, Condition):
        raise InvalidTemplate(
            f"{name}: the condition is {given!r}, which no run can change. Compare a reference with >, < or "
            ".equals(), and not with == or !=."
        )
    if given.operator not in ("=", *_COMPARISONS):
        return Condition(given.operator, tuple(_checked(name, each) for each in given.operands))
    operands = tuple(
        as_references(each.item() if hasattr(each, "dtype") else each) for each in given.operands
    )
    for each in operands:
        is_data = isinstance(each, Reference) and each.kind not in (None, "value")
        if is_data or not isinstance(each, str | int | float | list | dict | None):
            raise InvalidTemplate(f"{name}: the condition compares {each!r:.100}, which is not a JSON value.")
    return Condition(given.operator, operands)


def _expression(flow: Builder, condition: Any) -> Expr:
    if not isinstance(condition, Condition):
        return value_of(flow.values.of(condition))
    operands = [_expression(flow, each) for each in condition.operands]
    if condition.operator == "not":
        return ~operands[0]
    return Expr(f"<<a>> {condition.operator} <<b>>", a=operands[0], b=operands[1])


class Fail(Step):
    """Ends the run as `CheckFailed`, with `message` as the cause. That may be an f-string with references in it."""

    def __init__(self, message: str, *, name: str | None = None, after: Sequence[Node] = ()) -> None:
        super().__init__("fail" if name is None else name, after=after)
        if not (isinstance(message, str) and message):
            raise InvalidTemplate(f"Fail: message is {message!r}. Say why the run fails.")
        self.has_default_name, self.message = name is None, message

    def add_with_record(self, flow: Builder) -> None:
        # Each state needs a way in, and only a choice can offer one to the steps that never follow.
        failed = flow.fail("CheckFailed", concat(flow.values.as_text(self.message)))
        fails = flow.choice("Fail")
        fails.when(Expr("true"), failed.assigning(add_record(new_record(self.name))), "always")
        fails.otherwise(flow.next())
