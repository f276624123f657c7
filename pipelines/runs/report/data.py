"""Gathers what a report says, through AWS's APIs alone."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from pipelines.functions.lib.s3 import split_uri
from pipelines.rules import Rule
from pipelines.runs import history
from pipelines.runs.report.job_output import JobOutput
from pipelines.runs.result import RunResult


@dataclass
class ReportData:
    description: Mapping[str, Any]
    events: list[history.Event]
    """Oldest first."""
    definition: Mapping[str, Any] | None
    result: Mapping[str, Any]
    outputs: list[JobOutput]
    """One for each attempt."""
    rule_names: set[str]
    drift: Mapping[str, Any] | None = None
    quality: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, client: Callable[[str], Any], execution_arn: str) -> "ReportData":
        machines = client("stepfunctions")
        description = machines.describe_execution(executionArn=execution_arn)
        newest_first = list(history.newest_first(machines, execution_arn, page_size=1000))
        result, rules = _result(description, newest_first).to_dict(), _rules(newest_first)
        logs, sagemaker = client("logs"), client("sagemaker")
        outputs = [JobOutput.of(logs, sagemaker, attempt, rules) for attempt in result["attempts"]]
        definition = _definition(machines, description)
        names, checks = (
            {rule.name for rule in rules},
            [_report(client, result.get(each)) for each in ("drift", "quality")],
        )
        return cls(description, newest_first[::-1], definition, result, outputs, names, *checks)


def _report(client: Callable[[str], Any], check: object) -> Any:
    """What the charts of a check show is too large for the result. Its file may have been deleted since."""
    match check:
        case {"report": str(uri)}:
            bucket, key = split_uri(uri)
            with suppress(ClientError):
                return json.load(client("s3").get_object(Bucket=bucket, Key=key)["Body"])
    return None


def _result(description: Mapping[str, Any], newest_first: list[history.Event]) -> RunResult:
    status, values = description["status"], history.last_values(newest_first)
    if "run" not in values:  # It has not got past its first state, or is no pipeline.
        return RunResult(status, description.get("error"), description.get("cause"))
    if status == "RUNNING":
        return history.result_so_far(values, description["name"])
    return history.result(description, newest_first)


def _definition(machines: Any, description: Mapping[str, Any]) -> Any:
    """As it was when the run started, or else as it is now. The machine may be gone altogether."""
    with suppress(ClientError):
        machine = machines.describe_state_machine_for_execution(executionArn=description["executionArn"])
        return json.loads(machine["definition"])
    with suppress(ClientError):
        machine = machines.describe_state_machine(stateMachineArn=description["stateMachineArn"])
        return json.loads(machine["definition"])
    return None


def _rules(events: Iterable[history.Event]) -> list[Rule]:
    """The rules that the run sent to `Check Rules`, less any that cannot be made again here."""
    for event in events:
        parameters = event.get("taskScheduledEventDetails", {}).get("parameters", "")
        # A user's own step may call a function with anything.
        with suppress(ValueError, LookupError, TypeError):
            payload = json.loads(parameters)["Payload"]
            payload = json.loads(payload) if isinstance(payload, str) else payload
            if {"job_name", "rules", "check"} <= set(payload):
                return [rule for rule in map(_rule, payload["rules"]) if rule]
    return []


def _rule(data: Mapping[str, Any]) -> Rule | None:
    try:
        return Rule.from_dict(data)
    except (Exception, SystemExit):  # A user's own rule is imported from their code, which may do anything.
        return None
