"""A run's `parameters`: their values and their checks."""

from pipelines.asl.expressions import Expr, concat
from pipelines.errors import InvalidTemplate
from pipelines.graph.flow import Flow
from pipelines.graph.run_input import EACH_KEY, InputCheck, for_each_key, is_object, value_check
from pipelines.graph.sizes import size_of
from pipelines.graph.variables import INPUT
from pipelines.specs.parameter import Parameter

MOST_BYTES = 8000

_GIVEN = INPUT.get("parameters")
_JSON_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}


class Parameters:
    def __init__(self, flow: Flow) -> None:
        self._flow, self._defaults = flow, flow.variable("parameters")
        self.known: dict[str, Parameter] = {}
        self.all = Expr("$merge([<<defaults>>, <<given>>])", defaults=self._defaults, given=_GIVEN)

    def value(self, parameter: Parameter) -> Expr:
        if not self.known.setdefault(parameter.name, parameter).is_like(parameter):
            raise InvalidTemplate(
                f"Two parameters are called {parameter.name!r}, with different defaults or choices. Rename one."
            )
        self._flow.initial_values.setdefault(self._defaults, {})[parameter.name] = parameter.default
        return _GIVEN.get(parameter.name).or_else(self._defaults.get(parameter.name))

    def checks(self) -> list[InputCheck]:
        names = list(self.known)
        return [
            value_check("parameters", is_object(_GIVEN), f'Give an object, as in {{"{names[0]}": ...}}.'),
            value_check(
                "parameters",
                ~size_of(_GIVEN).at_least(MOST_BYTES),
                f"They may take {MOST_BYTES:,} bytes. Put long values in a file in S3.",
            ),
            for_each_key(
                _GIVEN,
                ~EACH_KEY.is_in(names),
                "The pipeline has no parameter",
                f"It has: {', '.join(names)}.",
            ),
            *map(_check, self.known.values()),
        ]


def _check(parameter: Parameter) -> InputCheck:
    given = _GIVEN.get(parameter.name)
    is_valid = Expr("$type(<<given>>) = <<type>>", given=given, type=_JSON_TYPES[parameter.type])
    if parameter.type is int:
        is_valid &= Expr("$floor(<<given>>) = <<given>> and $abs(<<given>>) < 1e15", given=given)
    if parameter.choices is not None:
        is_valid &= given.is_in(parameter.choices)
    message = concat(f"The parameter {parameter.name} is ", shown(given), f". {parameter.advice}")
    return InputCheck(given.exists() & ~is_valid, message)


def as_json(value: Expr) -> Expr:
    """`$string` leaves a string as it is, and a list would swallow a list."""
    return Expr('($json := $string({"v": <<value>>}); $substring($json, 5, $length($json) - 6))', value=value)


def shown(value: Expr) -> Expr:
    """In an error's message."""
    return as_json(value).cut_to(200)
