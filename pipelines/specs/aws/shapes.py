"""Checks a request against botocore's model of the API, and then against the rules that its documentation states.

botocore's own validator skips patterns, enums and maximum lengths, all of which the service enforces.
"""

import gzip
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.aws.documented_rules import RULES
from pipelines.specs.aws.placeholders import is_deferred

# The models' patterns are Java's. These are the classes in them that Python spells differently.
_JAVA_CLASSES = {r"\p{L}": r"\w", r"\p{N}": r"\d", r"\p{Z}": " \u00a0\u3000", r"\p{Alnum}": "a-zA-Z0-9"}
_TYPES: dict[str, tuple[type, ...]] = {
    "structure": (dict,),
    "map": (dict,),
    "list": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "long": (int,),
    "float": (int, float),
    "double": (int, float),
}

Shape = Mapping[str, Any]


@cache
def api_model(service: str) -> dict[str, Any]:
    """botocore's JSON. Its loader is slow to import and to run, so that gets only the models which need merging."""
    from botocore import BOTOCORE_ROOT

    files = sorted(Path(BOTOCORE_ROOT, "data", service).glob("*/service-2.*"))
    is_replaced = os.path.exists(os.path.expanduser(f"~/.aws/models/{service}"))  # noqa: PTH110, PTH111 - needs no home
    if files and "extras" not in files[-1].name and not is_replaced:
        data = files[-1].read_bytes()
        return dict(json.loads(gzip.decompress(data) if files[-1].suffix == ".gz" else data))
    from botocore.loaders import create_loader

    return dict(create_loader().load_service_model(service, "service-2"))


@cache
def service_model(service: str) -> Any:
    from botocore.model import ServiceModel

    return ServiceModel(api_model(service), service)


def request_problems(service: str, operation: str, request: Any) -> list[str]:
    """All that the service would refuse in a request. Placeholders count as valid strings."""
    model = api_model(service)
    problems = list(_problems(model["shapes"], model["operations"][operation]["input"], request, ""))
    rules = RULES.get(operation) if service == "sagemaker" else None
    return list(rules(request)) if rules and not problems else problems


def check_request(operation: str, request: Any, what: str) -> None:
    refuse(what, request_problems("sagemaker", operation, request))


def refuse(what: str, problems: Iterable[str]) -> None:
    """If there are any. `what` goes on from "SageMaker would refuse"."""
    if lines := "".join(f"\n  {each}" for each in problems):
        raise InvalidTemplate(f"SageMaker would refuse {what}:{lines}")


def _problems(shapes: Mapping[str, Shape], member: Shape, value: Any, path: str) -> Iterator[str]:
    shape = shapes[member["shape"]]
    kind = shape["type"]
    if kind not in _TYPES or is_deferred(value):
        return
    fits = isinstance(value, _TYPES[kind]) and isinstance(value, bool) == (kind == "boolean")
    if not fits:
        yield _violation(value, path, f"be of type {kind}")
    elif kind == "structure":
        yield from _structure_problems(shapes, shape, value, path)
    else:
        yield from _range_problems(shape, value, path)
        if kind == "string":
            yield from _string_problems(shape, value, path)
        elif kind == "list":
            for index, item in enumerate(value):
                yield from _problems(shapes, shape["member"], item, f"{path}[{index}]")
        elif kind == "map":
            for key, item in value.items():
                yield from _problems(shapes, shape["key"], key, path)
                yield from _problems(shapes, shape["value"], item, f"{path}.{key}")


def _structure_problems(
    shapes: Mapping[str, Shape], shape: Shape, value: dict[str, Any], path: str
) -> Iterator[str]:
    prefix, members = f"{path}." if path else "", shape["members"]
    for name in shape.get("required", ()):
        if name not in value:
            yield _violation(None, prefix + name, "not be null")
    for name, item in value.items():
        if name in members:
            yield from _problems(shapes, members[name], item, prefix + name)
        else:
            yield f"Unknown field '{prefix}{name}'.{did_you_mean(str(name), members)}"


def _range_problems(shape: Shape, value: Any, path: str) -> Iterator[str]:
    measure, size = ("length", len(value)) if isinstance(value, str | list | dict) else ("value", value)
    if size < shape.get("min", size):
        yield _violation(value, path, f"have {measure} greater than or equal to {shape['min']}")
    if size > shape.get("max", size):
        yield _violation(value, path, f"have {measure} less than or equal to {shape['max']}")


def _string_problems(shape: Shape, value: str, path: str) -> Iterator[str]:
    if (choices := shape.get("enum")) and value not in choices:
        allowed = ", ".join(choices[:8]) + (", ..." if len(choices) > 8 else "")
        yield _violation(value, path, f"satisfy enum value set: [{allowed}].{did_you_mean(value, choices)}")
    if (pattern := shape.get("pattern")) and not _compiled(pattern).fullmatch(value):
        yield _violation(value, path, f"satisfy regular expression pattern: {pattern}")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    for java, python in _JAVA_CLASSES.items():
        pattern = pattern.replace(java, python)
    try:
        return re.compile(re.sub(r"\$\{\d+,\d+\}$", "", pattern))  # Java lets an anchor be repeated.
    except re.error:  # A few name classes that Python lacks. Those are left to AWS.
        return re.compile(".*", re.DOTALL)


def _violation(value: object, path: str, constraint: str) -> str:
    text = str(value)
    shown = "null" if value is None else f"'{text if len(text) <= 80 else text[:77] + '...'}'"
    return f"Value {shown} at '{path}' failed to satisfy constraint: Member must {constraint}"
