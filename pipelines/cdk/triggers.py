"""What starts runs unattended: a schedule, or new data in S3."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus

import aws_cdk as cdk
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from pipelines.cdk.alerts import Alerts
from pipelines.cdk.definition import json_text, values_of
from pipelines.cdk.functions import Handler
from pipelines.cdk.grants import grant
from pipelines.cdk.nag import acknowledge, explain_role_dependency
from pipelines.cdk.storage import Retention
from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.plan import Plan
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.jobs.channels import s3_source

_MAX_INPUT = 8192
_NOTIFICATIONS_HANDLER = "BucketNotificationsHandler050a0587b7544547bf325f094a3db834"


@dataclass(frozen=True)
class Triggers:
    scope: Construct
    plan: Plan
    machine: sfn.IStateMachine
    alerts: Alerts
    retention: Retention

    def checked_input(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        """Refuse a trigger whose runs would all fail, or would each leave a billed endpoint."""
        if self.plan.endpoint_per_run:
            raise InvalidTemplate(
                f"{self.plan.name} makes a new endpoint on every run, and each is billed until it is deleted, so "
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
        known = self.plan.input_keys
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
        return run_input

    def on_schedule(self, id: str, schedule: events.Schedule, run_input: dict[str, Any]) -> events.Rule:
        if not isinstance(schedule, events.Schedule):
            raise InvalidTemplate(
                f'schedule is {schedule!r}. Give one such as aws_events.Schedule.cron(hour="3", minute="0").'
            )
        text = json_text(cdk.Stack.of(self.scope), run_input)
        if len(text) > _MAX_INPUT:
            raise InvalidTemplate(
                f"The input of {id} takes {len(text)} characters, and EventBridge allows {_MAX_INPUT}. "
                "Long values belong in the template."
            )
        target = targets.SfnStateMachine(
            self.machine, input=_Json(text), dead_letter_queue=self.alerts.dead_letters
        )
        return events.Rule(Construct(self.scope, id), "Rule", schedule=schedule, targets=[target])

    def on_new_data(
        self,
        id: str,
        bucket: s3.IBucket,
        folder: str,
        marker: str,
        channel: str | None,
        run_input: dict[str, Any],
    ) -> events.Rule:
        if not isinstance(marker, str) or not marker or "/" in marker:
            raise InvalidTemplate(
                f'marker is {marker!r}. Give a file\'s name with no slash, such as "_SUCCESS".'
            )
        channel = self._channel(channel)
        for channels in values_of(self.plan.definition, "InputDataConfig"):
            for each in channels if isinstance(channels, list) else ():
                if each["ChannelName"] == channel and s3_source(each)["S3DataType"] != "S3Prefix":
                    raise InvalidTemplate(
                        f"Channel {channel} reads a manifest, and new data comes as a folder."
                    )
        settings = {
            "machine": self.machine.state_machine_arn,
            "bucket": bucket.bucket_name,
            "prefix": folder,
            "marker": marker,
            "channel": channel,
            "input": run_input,
        }
        scope = Construct(self.scope, id)
        handler = Handler(
            scope,
            "StartRun",
            Function("start_run", timeout_seconds=30),
            retention=self.retention,
            settings=settings,
            dead_letters=self.alerts.dead_letters,
        )
        listing = Statement(
            ["s3:ListBucket"], [bucket.bucket_arn], {"StringLike": {"s3:prefix": f"{folder}*"}}
        )
        grant(handler.role, [Statement(["states:StartExecution"], [self.machine.state_machine_arn]), listing])
        _send_events(bucket)
        detail = {"bucket": {"name": [bucket.bucket_name]}, "object": {"key": _marker_keys(folder, marker)}}
        pattern = events.EventPattern(source=["aws.s3"], detail_type=["Object Created"], detail=detail)
        rule = events.Rule(scope, "Rule", event_pattern=pattern)
        self.alerts.deliver(rule, handler.function)
        return rule

    def _channel(self, given: str | None) -> str:
        known = self.plan.channels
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
            raise InvalidTemplate(f"Say which channel of {self.plan.name} gets the new data. {has}.")
        raise InvalidTemplate(
            f"{self.plan.name} has no channel {given!r}. {has}.{did_you_mean(given, known or ())}"
        )


class _Json(events.RuleTargetInput):
    """`from_object` would drop nulls, and `from_text` would quote the whole."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text

    def bind(self, rule: object) -> events.RuleTargetInputProperties:
        return events.RuleTargetInputProperties(input=self._text)


def _marker_keys(folder: str, marker: str) -> list[object]:
    """Matches the marker at any depth under the folder, whether or not the event's key is URL-encoded."""

    def encoded(text: str) -> str:
        return text if cdk.Token.is_unresolved(text) else quote_plus(text, safe="/")

    def literal(text: str) -> str:
        return text.replace("\\", "\\\\").replace("*", r"\*")

    keys: list[object] = []
    for start, end in dict.fromkeys([(folder, marker), (encoded(folder), encoded(marker))]):
        keys += [start + end, {"wildcard": f"{literal(start)}*/{literal(end)}"}]
    return keys


def _send_events(bucket: s3.IBucket) -> None:
    """A bucket sends nothing to EventBridge until it is told to. CDK tells it through a function of its own."""
    bucket.enable_event_bridge_notification()
    if handler := cdk.Stack.of(bucket).node.try_find_child(_NOTIFICATIONS_HANDLER):
        policy = "arn:<AWS::Partition>:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole"
        acknowledge(handler, f"IAM4[Policy::{policy}]", "CDK's own function for a bucket's notifications.")
        explain_role_dependency(handler)
