"""Finds mistakes in a definition that `asl-validator` lets through and AWS does not."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pipelines.errors import did_you_mean
from pipelines.specs.aws.shapes import service_model

_INTEGRATION = re.compile(r"arn:[^:]+:states:::(?P<sdk>aws-sdk:)?(?P<service>[\w-]+):(?P<action>\w+)(\..+)?")
_BOTOCORE_NAMES = {
    "cloudwatchlogs": "logs",
    "eventbridge": "events",
    "sagemakerruntime": "sagemaker-runtime",
    "sfn": "stepfunctions",
}
_OPTIMIZED = {
    "lambda": {"invoke"},
    "sagemaker": {
        "createEndpoint",
        "createEndpointConfig",
        "createHyperParameterTuningJob",
        "createLabelingJob",
        "createModel",
        "createProcessingJob",
        "createTrainingJob",
        "createTransformJob",
        "updateEndpoint",
    },
}


def botocore_name(service: str) -> str:
    """The name that botocore has for a service in a Task's `Resource`."""
    return _BOTOCORE_NAMES.get(service, service)


def pascal_case(name: str) -> str:
    """Step Functions starts every field with a capital, whatever the API itself does."""
    return name[:1].upper() + name[1:]


def definition_problems(definition: Mapping[str, Any]) -> list[str]:
    return list(_machine_problems(definition))


def state_names(machine: Mapping[str, Any]) -> Iterator[str]:
    """Of all branches too, across which names must be unique."""
    for name, state in machine["States"].items():
        yield name
        for branch in _branches(state):
            yield from state_names(branch)


def _branches(state: Mapping[str, Any]) -> list[Any]:
    return [
        *state.get("Branches", ()),
        *(state[key] for key in ("Iterator", "ItemProcessor") if key in state),
    ]


def _machine_problems(machine: Mapping[str, Any]) -> Iterator[str]:
    states = machine["States"]
    if machine["StartAt"] not in states:
        yield f"StartAt names {machine['StartAt']!r}, which is not a state"
    for name, state in states.items():
        yield from (f"{name}: {problem}" for problem in _state_problems(state, states))
        for branch in _branches(state):
            yield from _machine_problems(branch)


def _state_problems(state: Mapping[str, Any], states: Mapping[str, Any]) -> Iterator[str]:
    exits = [state, *state.get("Choices", ()), *state.get("Catch", ())]
    for target in [each.get("Next") for each in exits] + [state.get("Default")]:
        if target is not None and target not in states:
            yield f"goes on to {target!r}, which is not a state"
    for field in ("Retry", "Catch"):
        handlers = state.get(field, [])
        for index, handler in enumerate(handlers, start=1):
            errors = handler["ErrorEquals"]
            if "States.ALL" in errors and (len(errors) > 1 or index < len(handlers)):
                yield f"States.ALL must stand alone, and in the last entry of {field}"
    if integration := _INTEGRATION.fullmatch(state.get("Resource", "")):
        yield from _call_problems(integration, state.get("Arguments", state.get("Parameters", {})))


def _call_problems(integration: re.Match[str], arguments: object) -> Iterator[str]:
    from botocore.exceptions import UnknownServiceError

    service, action = integration["service"], integration["action"]
    if not integration["sdk"]:
        if service not in _OPTIMIZED:
            return
        if action not in _OPTIMIZED[service]:
            yield f"{service} has no optimized integration {action!r}"
            return
    try:
        model = service_model(botocore_name(service))
    except UnknownServiceError:
        yield f"botocore knows no service {service!r}"
        return
    actions = {name[:1].lower() + name[1:]: name for name in model.operation_names}
    if action not in actions:
        yield f"{service} has no action {action!r}.{did_you_mean(action, actions)}"
    elif shape := model.operation_model(actions[action]).input_shape:
        yield from _field_problems(shape, arguments, action)


def _field_problems(shape: Any, value: object, path: str) -> Iterator[str]:
    """What an expression will give is unknown here, so only the fields that are written out count."""
    if shape.type_name == "list" and isinstance(value, list):
        for item in value:
            yield from _field_problems(shape.member, item, path)
    elif shape.type_name == "structure" and isinstance(value, dict) and not shape.is_document_type:
        members = {pascal_case(name): member for name, member in shape.members.items()}
        given = {name.removesuffix(".$"): item for name, item in value.items()}
        for name in map(pascal_case, shape.required_members):
            if name not in given:
                yield f"{path} lacks the required field {name!r}"
        for name, item in given.items():
            if name in members:
                yield from _field_problems(members[name], item, f"{path}.{name}")
            else:
                yield f"{path} has no field {name!r}.{did_you_mean(name, members)}"
