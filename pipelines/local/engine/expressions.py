"""JSONata as Step Functions offers it, on `jsonata-python`."""

import decimal
import hashlib
import json
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jsonata import Jsonata
from jsonata.functions import Functions
from jsonata.utils import Utils

MAX_DEPTH = 100
"""How deeply AWS lets an evaluation nest. A plain recursive call takes three levels."""


class EvaluationError(Exception):
    """What AWS reports as `States.QueryEvaluationError`."""


def _hash(text: str, algorithm: str) -> str:
    if algorithm not in ("MD5", "SHA-1", "SHA-256", "SHA-384", "SHA-512"):
        raise ValueError(f"$hash knows no algorithm {algorithm!r}")
    return hashlib.new(algorithm.replace("-", "").lower(), text.encode()).hexdigest()


def _range(first: float, last: float, step: float) -> Any:
    """A JSONata sequence, so one number is a scalar and none is undefined."""
    numbers = Utils.create_sequence()
    numbers.extend(range(int(first), int(last) + (1 if step > 0 else -1), int(step)))
    return numbers


def _refuse_eval(*_: object) -> None:
    raise ValueError("$eval is not available in Step Functions. Use $parse")


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "eval": _refuse_eval,
    "hash": _hash,
    "parse": lambda text: _inward(json.loads(text)),
    "partition": lambda items, size: [items[at : at + int(size)] for at in range(0, len(items), int(size))],
    "range": _range,
    "uuid": lambda: str(uuid.uuid4()),
}


class _Utf8Encoder(Functions.Encoder):
    """The library's `$string` would write each letter outside ASCII as an escape, and the reference does not."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"ensure_ascii": False})

    def encode(self, value: Any) -> Any:
        """The library writes a number as JavaScript does only where it stands alone."""
        if isinstance(value, dict) and not self.indent:
            return (
                "{" + ",".join(f"{self.encode(key)}:{self.encode(item)}" for key, item in value.items()) + "}"
            )
        if isinstance(value, list) and not self.indent:
            return "[" + ",".join(map(self.encode, value)) + "]"
        return super().encode(value)


Functions.Encoder = _Utf8Encoder

# The library keeps the expression that it is evaluating in shared state.
_ONE_AT_A_TIME = threading.Lock()
# `$round` and `$formatNumber` use `decimal`, whose default of 28 digits cannot hold every double.
_DECIMALS = decimal.Context(prec=1000)


class _DepthGauge:
    def __init__(self) -> None:
        self._depth = self.deepest = 0

    def enter(self, *_: object) -> None:
        self._depth += 1
        self.deepest = max(self.deepest, self._depth)
        if self._depth > MAX_DEPTH:
            raise RecursionError(f"Stack overflow: an evaluation may nest {MAX_DEPTH} levels")

    def leave(self, *_: object) -> None:
        self._depth -= 1


def evaluate(source: str, variables: Mapping[str, Any], now: float | None = None) -> Any:
    """`now` is the time for `$now` and `$millis`, in seconds since the epoch."""
    return _evaluate(source, variables, now or time.time(), _DepthGauge())


def depth_of(source: str, variables: Mapping[str, Any]) -> int:
    """How many levels the evaluation nests. Like `evaluate`, it raises past `MAX_DEPTH`."""
    _evaluate(source, variables, time.time(), gauge := _DepthGauge())
    return gauge.deepest


def _evaluate(source: str, variables: Mapping[str, Any], now: float, gauge: _DepthGauge) -> Any:
    millis = round(now * 1000)
    bindings = {
        "__evaluate_entry": gauge.enter,
        "__evaluate_exit": gauge.leave,
        "millis": Jsonata.JLambda(lambda: millis),
        "now": Jsonata.JLambda(
            lambda picture=None, zone=None: Functions.datetime_from_millis(millis, picture, zone)
        ),
    } | {name: _inward(value) for name, value in variables.items() if f"${name}" in source}
    with _ONE_AT_A_TIME, decimal.localcontext(_DECIMALS):
        try:
            expression = Jsonata.CURRENT.jsonata = _parsed(source)
            value = expression.evaluate(None, bindings)
        except Exception as error:
            raise EvaluationError(f"The JSONata expression '{source}' threw an error: {error}") from error
    if value is None:
        raise EvaluationError(f"The JSONata expression '{source}' returned nothing (undefined).")
    try:
        return json.loads(json.dumps(Utils.convert_nulls(value), allow_nan=False))
    except (TypeError, ValueError):
        raise EvaluationError(
            f"The JSONata expression '{source}' returned an unsupported result type."
        ) from None


def prepare(source: str) -> None:
    """Parse an expression before it is needed. What is wrong with it shows when it is evaluated."""
    with _ONE_AT_A_TIME, suppress(Exception):
        _parsed(source)


@lru_cache(maxsize=1024)
def _parsed(source: str) -> Any:
    expression = Jsonata(source)
    expression.set_output_convert_nulls(False)
    for name, function in _FUNCTIONS.items():
        expression.register_lambda(name, function)
    return expression


def _inward(value: Any) -> Any:
    """To the library, None means undefined, and JSON's null is an object of its own."""
    if isinstance(value, dict):
        return {key: _inward(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_inward(item) for item in value]
    return Utils.NULL_VALUE if value is None else value
