"""The construct that watches jobs which no pipeline started."""

import re
from collections.abc import Sequence

import aws_cdk as cdk
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from constructs import Construct

from pipelines.cdk.alerts import Alerts, new_topic
from pipelines.cdk.functions import Handler
from pipelines.cdk.grants import grant, key_use
from pipelines.cdk.nag import acknowledge
from pipelines.cdk.storage import Retention
from pipelines.cdk.validation import check_constructs
from pipelines.constants import EXECUTION_TAG
from pipelines.errors import InvalidTemplate
from pipelines.functions import monitor_job
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.values import check_flag


class JobMonitor(Construct):
    """Publishes, once, each finding of SageMaker Debugger or its profiler on a job that no pipeline started.

    It sees only the rules that a job was started with, in the stack's account and region.

    Args:
        rules: The rules to report, as in their `rule_to_invoke`. None reports all.
        stop: Whether to stop the job too.
        job_name_prefix: Look only at the jobs whose names start with this.
        topic: By default a new one.
        log_retention: For the function's logs.
        removal_policy: For the function's logs.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        rules: Sequence[str] | None = ("LowGPUUtilization",),
        stop: bool = False,
        job_name_prefix: str = "",
        topic: sns.ITopic | None = None,
        log_retention: logs.RetentionDays = logs.RetentionDays.THREE_MONTHS,
        removal_policy: cdk.RemovalPolicy = cdk.RemovalPolicy.RETAIN,
    ) -> None:
        _check(rules, stop, job_name_prefix)
        check_constructs(topic=topic)
        super().__init__(scope, id)
        self.topic = topic or new_topic(self, None, None)
        alerts, table = Alerts(self, self.topic), self._new_table()
        self.dead_letters = alerts.dead_letters
        handler = Handler(
            self,
            "MonitorJob",
            Function("monitor_job", timeout_seconds=monitor_job.TIMEOUT_SECONDS),
            retention=Retention(log_retention, removal_policy),
            dead_letters=self.dead_letters,
            settings={
                "rules": None if rules is None else list(rules),
                "stop": stop,
                "job_name_prefix": job_name_prefix,
                "pipeline_tag": EXECUTION_TAG,
                "topic": self.topic.topic_arn,
                "table": table.table_name,
            },
        )
        self.function = handler.function

        # Whether IAM sees a job's name in its own case or in lower case has changed over the years.
        jobs = [
            cdk.Stack.of(self).format_arn(service="sagemaker", resource=f"training-job/{prefix}*")
            for prefix in (job_name_prefix, job_name_prefix.lower())
        ]
        statements = [
            Statement(["sagemaker:ListTags", *(["sagemaker:StopTrainingJob"] if stop else [])], jobs),
            Statement(["dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:PutItem"], [table.table_arn]),
            Statement(["sns:Publish"], [self.topic.topic_arn]),
        ]
        grant(handler.role, [*statements, *key_use(self.topic.master_key, writes=True)])
        self.rule = events.Rule(self, "Rule", event_pattern=_pattern(rules))
        alerts.deliver(self.rule, self.function)
        if topic is None:
            cdk.CfnOutput(self, "TopicArn", value=self.topic.topic_arn)

    def _new_table(self) -> dynamodb.Table:
        table = dynamodb.Table(
            self,
            "Reported",
            partition_key=dynamodb.Attribute(name=monitor_job.KEY, type=dynamodb.AttributeType.STRING),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            time_to_live_attribute=monitor_job.EXPIRES,
            removal_policy=cdk.RemovalPolicy.DESTROY,
        )
        acknowledge(table, "DDB3", "It only remembers what was published. Losing it could repeat a message.")
        return table


def _pattern(rules: Sequence[str] | None) -> events.EventPattern:
    """Each rule runs as a processing job, which ends as Completed when the rule fires."""
    detail: dict[str, object] = {
        "ProcessingJobStatus": ["Completed"],
        "ExitMessage": [{"prefix": monitor_job.FIRED}],
    }
    if rules is not None:
        detail["Environment"] = {"rule_to_invoke": list(rules)}
    return events.EventPattern(source=["aws.sagemaker"], detail_type=[monitor_job.DETAIL_TYPE], detail=detail)


def _check(rules: object, stop: object, prefix: object) -> None:
    are_names = isinstance(rules, list | tuple) and rules and all(r and isinstance(r, str) for r in rules)
    if rules is not None and not are_names:
        raise InvalidTemplate(
            f'rules is {rules!r}. Give a list of names, such as ["LowGPUUtilization"], or None for all.'
        )
    check_flag("stop", stop)
    if not (isinstance(prefix, str) and re.fullmatch(r"[a-zA-Z0-9-]{0,63}", prefix)):
        raise InvalidTemplate(
            f'job_name_prefix is {prefix!r}. Use letters, digits and hyphens, such as "research-".'
        )
