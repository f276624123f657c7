"""What starts runs unattended: a schedule, or new data in S3."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from typing import Any

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.parameter import Parameter

_RATE = re.compile(r"rate\((?:1 (minute|hour|day)|([2-9]|[1-9]\d+) (minute|hour|day)s)\)")
_SECONDS = {"minute": 60, "hour": 3600, "day": 86_400}


@dataclass(frozen=True)
class Schedule:
    """Starts a run with `input`. `expression` is EventBridge's: `rate(1 day)`, or `cron(0 3 * * ? *)` in UTC."""

    expression: str
    input: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        try:
            self.next_after(0)
        except Exception as error:
            raise InvalidTemplate(
                f'Schedule: expression is {self.expression!r}. Give one such as "rate(1 day)", "rate(6 hours)" or '
                f'"cron(0 3 * * ? *)". {error}'
            ) from None

    def next_after(self, moment: float) -> float | None:
        """In seconds since the epoch. None if it never fires again."""
        if rate := _RATE.fullmatch(self.expression):
            return moment + int(rate[2] or 1) * _SECONDS[rate[1] or rate[3]]
        if not (cron := re.fullmatch(r"cron\((.*)\)", self.expression)):
            raise ValueError
        from aws_croniter import AwsCroniter

        (found,) = AwsCroniter(cron[1]).get_next(datetime.fromtimestamp(moment, UTC))
        return float(found.timestamp()) if found else None


@dataclass(frozen=True)
class NewData:
    """Starts one run whenever a file called `marker` is written below `uri`. The marker's folder is the run's data.

    `channels` names the data that it replaces, and may be left out if the pipeline has only one. With a list of
    several, each reads the subfolder of its own name. A dict gives each its subfolder.
    """

    uri: str
    marker: str = "_SUCCESS"
    channels: str | Sequence[str] | Mapping[str, str] | None = None
    _: KW_ONLY
    input: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.uri, str) and re.fullmatch(r"s3://[^/\s*?]+(/[^*?]*)?", self.uri)):
            raise InvalidTemplate(
                f"NewData: uri is {self.uri!r}. Give a folder such as s3://bucket/incoming/."
            )
        if not isinstance(self.marker, str) or not self.marker or "/" in self.marker:
            raise InvalidTemplate(
                f'marker is {self.marker!r}. Give a file\'s name with no slash, such as "_SUCCESS".'
            )

    @property
    def bucket(self) -> str:
        return self.uri.removeprefix("s3://").partition("/")[0]

    @property
    def folder(self) -> str:
        """Ends in a slash, so that `data` does not cover `data-private`."""
        prefix = self.uri.removeprefix("s3://").partition("/")[2]
        return prefix if not prefix or prefix.endswith("/") else f"{prefix}/"


Trigger = Schedule | NewData


@dataclass(frozen=True)
class RunRequirements:
    """What a trigger must know of a machine, to refuse runs that would all fail."""

    name: str
    input_keys: Sequence[str]
    channels: Sequence[str] | None
    endpoint_per_run: bool
    parameters: Mapping[str, Parameter]

    def checked_input(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        if self.endpoint_per_run:
            raise InvalidTemplate(
                f"{self.name} makes a new endpoint on every run, and each is billed until it is deleted, so "
                'nothing may start it unattended. Give it serving=Serving("ml.m5.large"), or deploy=False.'
            )
        try:
            run_input: dict[str, Any] = json.loads(json.dumps({**(given or {})}, allow_nan=False))
        except (TypeError, ValueError):
            raise InvalidTemplate(
                f'input is {given!r}. Give a dict of JSON values, such as {{"hyperparameters": {{"epochs": 3}}}}.'
            ) from None
        if "job_name" in run_input:
            raise InvalidTemplate(
                "A trigger's input has a job_name, which only one run can have. Leave it out."
            )
        known = self.input_keys
        if unknown := [key for key in run_input if key not in (*known, "Comment")]:
            hint = did_you_mean(unknown[0], known) or f" The keys are: {', '.join(known)}."
            raise InvalidTemplate(f"A trigger's input has the unknown key {unknown[0]!r}.{hint}")
        if "recipe" in known and "recipe" not in run_input:
            raise InvalidTemplate(
                'A trigger of a RecipePipeline must name one, as in input={"recipe": "my-model"}.'
            )
        inputs = run_input.get("inputs", {})
        if not isinstance(inputs, dict) or not all(str(uri).startswith("s3://") for uri in inputs.values()):
            raise InvalidTemplate(
                f'A trigger\'s inputs are {inputs!r}. Give S3 URIs, as in {{"train": "s3://bucket/folder/"}}.'
            )
        for channel in inputs:
            self._channel(channel)
        self._check_parameters(run_input.get("parameters", {}))
        return run_input

    def settings_of(self, trigger: NewData) -> dict[str, Any]:
        """For the `start_run` function, but for the machine's ARN."""
        given = trigger.channels
        if isinstance(given, Mapping):
            subfolders = {name: f"{folder.strip('/')}/".lstrip("/") for name, folder in given.items()}
        elif given and not isinstance(given, str) and len(given) > 1:
            subfolders = {name: f"{name}/" for name in given}
        else:
            subfolders = {
                self._channel(given if isinstance(given, str) else next(iter(given or ()), None)): ""
            }
        return {
            "bucket": trigger.bucket,
            "prefix": trigger.folder,
            "marker": trigger.marker,
            "channels": {self._channel(name): folder for name, folder in subfolders.items()},
            "input": self.checked_input(trigger.input),
        }

    def _check_parameters(self, given: Any) -> None:
        if not isinstance(given, dict):
            raise InvalidTemplate(f"A trigger's parameters are {given!r}. Give a dict of values, by name.")
        for name, value in given.items():
            if (known := self.parameters.get(name)) is None:
                raise InvalidTemplate(
                    f"{self.name} has no parameter {name!r}. It has: {', '.join(self.parameters)}."
                )
            if not known.takes(value):
                raise InvalidTemplate(f"A trigger's parameter {name} is {value!r}. {known.advice}")

    def _channel(self, given: str | None) -> str:
        known = self.channels
        if given is None and known is not None and len(known) == 1:
            return known[0]
        if given is not None and (known is None or given in known):
            return given
        has = (
            "Its channels are known only when a run starts"
            if known is None
            else f"It has: {', '.join(known) or 'none that reads S3'}"
        )
        if given is None:
            raise InvalidTemplate(f"Say which channel of {self.name} gets the new data. {has}.")
        raise InvalidTemplate(
            f"{self.name} has no channel {given!r}. {has}.{did_you_mean(given, known or ())}"
        )
