"""Turns what can go wrong into a line with the fix, and an exit status."""

import errno
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

RUN_FAILED, BAD_CALL, INTERRUPTED = 1, 2, 130

_SIGN_IN = "Sign in again, as with `aws sso login`, or choose other credentials with --profile."
_BAD_CREDENTIALS = ("ExpiredToken", "InvalidClientTokenId", "InvalidSignature", "UnrecognizedClient")


class Refused(click.ClickException):
    """A wrong call or bad input."""

    exit_code = BAD_CALL


@contextmanager
def explained() -> Iterator[None]:
    """An error that is not foreseen here is a bug, and keeps its traceback."""
    try:
        with _signals_interrupt(), _plain_warnings():
            yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise
    except Exception as error:
        from pipelines.text import printable

        if (message := explanation(error)) is None:
            raise
        raise Refused(printable(message)) from None


def explanation(error: Exception) -> str | None:
    from botocore import exceptions as aws

    from pipelines.errors import PipelineError

    match error:
        case PipelineError():
            return str(error)
        case aws.NoCredentialsError() | aws.PartialCredentialsError():
            return "There are no AWS credentials. Run `aws configure`, give --profile, or leave out --aws."
        case aws.NoRegionError():
            return "No AWS region is set. Give --region, or set AWS_DEFAULT_REGION."
        case aws.ProfileNotFound():
            return f"{error}. `aws configure list-profiles` shows those that exist."
        case aws.SSOError() | aws.TokenRetrievalError() | aws.CredentialRetrievalError():
            return f"{_one_line(error)}. {_SIGN_IN}"
        case aws.ConnectionError() | aws.HTTPClientError():
            return (
                f"{_one_line(error)}. Check the network and the region, or that the local cloud is still up."
            )
        case aws.ClientError() if error.response["Error"].get("Code", "").startswith(_BAD_CREDENTIALS):
            return f"AWS refused the credentials: {error.response['Error'].get('Message')} {_SIGN_IN}"
        case aws.ClientError() | aws.BotoCoreError():
            return _one_line(error)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return "The disk is full. `pipelines clean` frees space."
        case OSError(filename=str()):
            return f"{error.filename}: {error.strerror}."
    return None


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Show this library's own warnings once each, without a file name and a line of source."""
    show, shown = warnings.showwarning, set[str]()

    def show_plainly(message: Warning | str, category: type[Warning], *where: Any, **others: Any) -> None:
        if category.__module__ != "pipelines.errors":
            show(message, category, *where, **others)
        elif str(message) not in shown:
            shown.add(str(message))
            click.echo(f"Warning: {message}", err=True)

    warnings.showwarning = show_plainly
    try:
        yield
    finally:
        warnings.showwarning = show


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """`kill` and a closed terminal end a command as Ctrl-C does. `nohup` is respected."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
