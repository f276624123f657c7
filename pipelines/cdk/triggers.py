"""What starts runs unattended: a schedule, or new data in S3."""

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
from pipelines.errors import InvalidTemplate
from pipelines.plan import Plan
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.jobs.channels import s3_source
from pipelines.specs.triggers import NewData

_MAX_INPUT = 8192
_NOTIFICATIONS_HANDLER = "BucketNotificationsHandler050a0587b7544547bf325f094a3db834"


@dataclass(frozen=True)
class Triggers:
    scope: Construct
    plan: Plan
    machine: sfn.IStateMachine
    alerts: Alerts
    retention: Retention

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

    def on_new_data(self, id: str, bucket: s3.IBucket, trigger: NewData) -> events.Rule:
        folder, marker = trigger.folder, trigger.marker
        settings: dict[str, Any] = {
            "machine": self.machine.state_machine_arn,
            **self.plan.requirements.settings_of(trigger),
        }
        for channels in values_of(self.plan.definition, "InputDataConfig"):
            for each in channels if isinstance(channels, list) else ():
                if (
                    each["ChannelName"] in settings["channels"]
                    and s3_source(each)["S3DataType"] != "S3Prefix"
                ):
                    raise InvalidTemplate(
                        f"Channel {each['ChannelName']} reads a manifest, and new data comes as a folder."
                    )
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
