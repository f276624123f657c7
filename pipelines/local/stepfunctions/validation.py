"""Refuses a definition as CreateStateMachine and UpdateStateMachine would."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from pipelines.asl.checks import definition_problems, state_names
from pipelines.local import engine
from pipelines.local.api import ApiError, invalid

_MAX_DEFINITION_BYTES = 1024 * 1024
_MAX_NAME = 80


def check_definition(text: str) -> None:
    if (size := len(text.encode(errors="surrogatepass"))) > _MAX_DEFINITION_BYTES:
        raise invalid(
            f"The definition has {size:,} bytes, and Step Functions allows {_MAX_DEFINITION_BYTES:,}."
        )
    try:
        machine = json.loads(text, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise ApiError("InvalidDefinition", f"INVALID_JSON_DESCRIPTION: {error}") from None
    # The other checks rely on the definition's having the right shape.
    problems = engine.syntax_problems(machine) or [
        *definition_problems(machine),
        *_state_name_problems(machine),
        *_variable_problems(machine, outer=frozenset()),
    ]
    if problems:
        raise ApiError("InvalidDefinition", f"SCHEMA_VALIDATION_FAILED: {'; '.join(problems)}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(merged := dict(pairs)) < len(pairs):
        raise ValueError(
            f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} occurs twice in one object"
        )
    return merged


def _state_name_problems(machine: Mapping[str, Any]) -> Iterator[str]:
    for name, count in Counter(state_names(machine)).items():
        if not 1 <= len(name) <= _MAX_NAME:
            yield f"{name}: a state's name must have 1 to {_MAX_NAME} characters"
        if count > 1:
            yield f"{name}: {count} states have this name, which must be unique across all branches"


def _variable_problems(machine: Mapping[str, Any], outer: frozenset[str]) -> Iterator[str]:
    """`outer` holds the variables that the enclosing scopes assign."""
    assigned = [
        (name, variable.removesuffix(".$"))
        for name, state in machine["States"].items()
        for owner in (state, *state.get("Choices", ()), *state.get("Catch", ()))
        for variable in owner.get("Assign", ())
    ]
    for name, variable in assigned:
        if variable == "states":
            yield f"{name}: the variable name 'states' is reserved"
        elif not variable.isidentifier() or len(variable) > _MAX_NAME:
            yield f"{name}: {variable!r} is not an identifier of at most {_MAX_NAME} characters"
        elif variable in outer:
            yield f"{name}: the variable {variable!r} is already assigned in an outer scope"
    visible = outer | {variable for _, variable in assigned}
    for state in machine["States"].values():
        for branch in filter(
            None, (*state.get("Branches", ()), state.get("Iterator"), state.get("ItemProcessor"))
        ):
            is_distributed = branch.get("ProcessorConfig", {}).get("Mode") == "DISTRIBUTED"
            yield from _variable_problems(branch, frozenset() if is_distributed else visible)
