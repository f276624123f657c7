"""Finds what AWS would refuse in a definition: broken links, bad expressions, unknown actions and fields."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from pipelines.asl.jsonata import expression_problems, sources_in
from pipelines.errors import did_you_mean
from pipelines.specs.aws.shapes import Shape, api_model

_INTEGRATION = re.compile(r"arn:[^:]+:states:::(?P<sdk>aws-sdk:)?(?P<service>[\w-]+):(?P<action>\w+)(\..+)?")
# Those that our own states call. Listing all of botocore's services takes as long as building a template.
_USUAL_SERVICES = {
    **{name: name for name in ("dynamodb", "lambda", "s3", "sagemaker", "sns")},
    "cloudwatchlogs": "logs",
    "eventbridge": "events",
    "sfn": "stepfunctions",
    "cloudwatchevents": "events",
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
    return _USUAL_SERVICES.get(service) or _all_services().get(service, service)


@cache
def _all_services() -> dict[str, str]:
    from botocore.loaders import create_loader
    from botocore.utils import CLIENT_NAME_TO_HYPHENIZED_SERVICE_ID_OVERRIDES as IDS

    names = create_loader().list_available_services("service-2")
    return {IDS.get(name, name).replace("-", ""): name for name in names}


def pascal_case(name: str) -> str:
    """Step Functions starts every field with a capital, whatever the API itself does."""
    return name[:1].upper() + name[1:]


def definition_problems(definition: Mapping[str, Any]) -> list[str]:
    return [f"{state}: {problem}" for state, problem in problems_by_state(definition)]


def problems_by_state(machine: Mapping[str, Any], language: str | None = None) -> Iterator[tuple[str, str]]:
    """Each problem with the name of its state. `language` is the default of the machine around a branch."""
    states, language = machine["States"], language or machine.get("QueryLanguage", "JSONPath")
    if machine["StartAt"] not in states:
        yield "StartAt", f"names {machine['StartAt']!r}, which is not a state"
    reached = {machine["StartAt"], *(target for state in states.values() for target in next_states(state))}
    for name, state in states.items():
        if name not in reached:
            yield name, "no state leads to it"
        yield from ((name, problem) for problem in _state_problems(state, states))
        if state.get("QueryLanguage", language) == "JSONata":
            yield from ((name, problem) for problem in _expression_problems(state))
        for branch in branches(state):
            yield from problems_by_state(branch, language)


def exits(state: Mapping[str, Any]) -> list[Any]:
    """The parts of a state that may have a Next and an Assign."""
    return [state, *state.get("Choices", ()), *state.get("Catch", ())]


def next_states(state: Mapping[str, Any]) -> list[str]:
    return list(filter(None, [*(each.get("Next") for each in exits(state)), state.get("Default")]))


def assignments(state: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for part in exits(state):
        yield from part.get("Assign", {}).items()


def state_names(machine: Mapping[str, Any]) -> Iterator[str]:
    """Of all branches too, across which names must be unique."""
    for name, state in machine["States"].items():
        yield name
        for branch in branches(state):
            yield from state_names(branch)


def branches(state: Mapping[str, Any]) -> list[Any]:
    return [
        *state.get("Branches", ()),
        *(state[key] for key in ("Iterator", "ItemProcessor") if key in state),
    ]


def _expression_problems(state: Mapping[str, Any]) -> Iterator[str]:
    gives_result = state["Type"] in ("Task", "Parallel", "Map")
    for field, value in state.items():
        if field in ("Branches", "Comment", "ItemProcessor", "Iterator"):
            continue
        has_result = gives_result and field in ("Assign", "Output")
        for source in sources_in(value):
            for problem in expression_problems(source, in_catcher=field == "Catch", has_result=has_result):
                yield f"in the expression {textwrap.shorten(source, 120)!r}, {problem}"


def _state_problems(state: Mapping[str, Any], states: Mapping[str, Any]) -> Iterator[str]:
    for target in next_states(state):
        if target not in states:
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
    service, action = integration["service"], integration["action"]
    if not integration["sdk"]:
        if service not in _OPTIMIZED:
            return
        if action not in _OPTIMIZED[service]:
            yield f"{service} has no optimized integration {action!r}"
            return
    yield from argument_problems(service, action, arguments)


def argument_problems(service: str, action: str, arguments: object) -> Iterator[str]:
    """By botocore's model of the call."""
    from botocore.exceptions import UnknownServiceError

    try:
        model = api_model(botocore_name(service))
    except UnknownServiceError:
        yield f"botocore knows no service {service!r}"
        return
    if action[:1].isupper() or pascal_case(action) not in model["operations"]:
        actions = [name[:1].lower() + name[1:] for name in model["operations"]]
        yield f"{service} has no action {action!r}.{did_you_mean(action, actions)}"
    elif member := model["operations"][pascal_case(action)].get("input"):
        yield from _field_problems(model["shapes"], member, arguments, action)
        # botocore does without one, but Step Functions may not.
        is_put = (service, action) == ("s3", "putObject")
        if is_put and isinstance(arguments, dict) and not arguments.keys() & {"Body", "Body.$"}:
            yield "putObject lacks the required field 'Body'"


def _field_problems(shapes: Mapping[str, Shape], member: Shape, value: object, path: str) -> Iterator[str]:
    """What an expression will give is unknown here, so only the fields that are written out count."""
    shape = shapes[member["shape"]]
    if shape["type"] == "list" and isinstance(value, list):
        for item in value:
            yield from _field_problems(shapes, shape["member"], item, path)
    elif shape["type"] == "structure" and isinstance(value, dict) and not shape.get("document"):
        members = {pascal_case(name): each for name, each in shape["members"].items()}
        # The SDK integrations write a run of capitals as a word: DBName is DbName.
        members |= {_as_words(name): each for name, each in members.items()}
        given = {name.removesuffix(".$"): item for name, item in value.items()}
        for name in map(pascal_case, shape.get("required", ())):
            if name not in given and _as_words(name) not in given:
                yield f"{path} lacks the required field {name!r}"
        for name, item in given.items():
            if name in members:
                yield from _field_problems(shapes, members[name], item, f"{path}.{name}")
            else:
                yield f"{path} has no field {name!r}.{did_you_mean(name, members)}"


@cache
def _as_words(name: str) -> str:
    return re.sub(r"(?<=[A-Z])[A-Z]+(?![a-z])", lambda run: run[0].lower(), name)
