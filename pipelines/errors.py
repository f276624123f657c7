"""The errors that this library raises. Lambda functions load this module: standard library only."""

from collections.abc import Iterable
from difflib import get_close_matches


class PipelineError(Exception):
    """The base of every error that this library raises on purpose."""


class InvalidTemplate(PipelineError, ValueError):
    """A template, or one of its parts, cannot work as it was described."""


class InvalidInput(PipelineError, ValueError):
    """A run was refused before it started."""


class TargetError(PipelineError):
    """The account or the local cloud cannot do what was asked of it."""


class MachineStays(UserWarning):
    """`delete()` has left the state machine to the stack that owns it."""


class LikelyToFail(UserWarning):
    """A job's code or data looks broken, although it might work on AWS."""


class MissingPackage(UserWarning):
    """A script imports a package that is neither shipped with it nor in its image on AWS."""


class StaleMachine(UserWarning):
    """`execute()` has started a machine that was deployed before its template changed."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no known word is close."""
    close = get_close_matches(word, list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""
