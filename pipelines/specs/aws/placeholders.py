"""Values that only a target knows: its bucket, its roles, its region's images, where it put an upload.

A placeholder is a string that reads `${Name}`, so a definition can be shown before it has a target. It is
recognised by its type and never by that text, because a user's own value may read the same.
"""

from collections.abc import Callable, Iterator
from typing import Any, Self

MANAGED_ROLE = "arn:aws:iam::000000000000:role/pipelines-managed"
"""Give this to an SDK class that insists on a role, to use the one that the target supplies."""


class Placeholder(str):
    """Stands for a string that a target supplies."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Supplied(Placeholder):
    """One of the fixed facts about a target, listed below."""

    def __new__(cls, name: str) -> Self:
        return super().__new__(cls, f"${{{name}}}")


ACCOUNT = Supplied("Account")
BUCKET = Supplied("Bucket")
PARTITION = Supplied("Partition")
REGION = Supplied("Region")
TOPIC = Supplied("Topic")
TRAINING_ROLE = Supplied("TrainingRole")


class NamedRole(Placeholder):
    """A role given by name. Its ARN may hold a path, which only the account knows."""

    name: str

    def __new__(cls, name: str) -> Self:
        self = super().__new__(cls, f"${{Role:{name}}}")
        self.name = name
        return self


class Derived(Placeholder):
    """A string computed from others, once the placeholders among them are known."""

    compute: Callable[..., str]
    parts: tuple[str, ...]

    def __new__(cls, compute: Callable[..., str], *parts: str) -> Self:
        self = super().__new__(cls, compute(*parts))
        self.compute, self.parts = compute, parts
        return self


def is_deferred(value: object) -> bool:
    """Whether a value is only known at deployment, so that it cannot be checked: ours, or a CDK token."""
    if isinstance(value, int | float):
        return value < -1e289  # CDK writes a token for a number as a huge negative one.
    return isinstance(value, Placeholder) or (isinstance(value, str) and "${Token[" in value)


def derive(compute: Callable[..., str], *parts: str) -> str:
    """`compute(*parts)`, put off for as long as one of the parts is a placeholder."""
    return Derived(compute, *parts) if any(isinstance(p, Placeholder) for p in parts) else compute(*parts)


def join(*parts: str) -> str:
    """Concatenate strings. Unlike `+` or an f-string, this keeps the placeholders among them."""
    return derive(lambda *known: "".join(known), *parts)


def resolve(tree: Any, supply: Callable[[Placeholder], str]) -> Any:
    """A copy of a JSON tree with every placeholder replaced by what `supply` gives for it."""
    if isinstance(tree, Derived):
        return tree.compute(*(resolve(part, supply) for part in tree.parts))
    if isinstance(tree, Placeholder):
        return supply(tree)
    if isinstance(tree, dict):
        return {key: resolve(value, supply) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [resolve(item, supply) for item in tree]
    return str(tree) if isinstance(tree, str) else tree


def placeholders_in(tree: Any) -> Iterator[Placeholder]:
    """Every placeholder that `resolve` would ask for."""
    if isinstance(tree, Derived):
        yield from placeholders_in(tree.parts)
    elif isinstance(tree, Placeholder):
        yield tree
    elif isinstance(tree, dict | list | tuple):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from placeholders_in(item)


def role_arn(role: str | None) -> str:
    """The job's role, as an ARN or as the placeholder for one."""
    if role is None or role == MANAGED_ROLE:
        return TRAINING_ROLE
    return role if is_deferred(role) or role.startswith("arn:") else NamedRole(role)
