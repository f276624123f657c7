"""Failure alerts: the SNS topic, CloudWatch alarms and the dead-letter queue."""

from functools import cached_property

import aws_cdk as cdk
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from pipelines.cdk.nag import acknowledge
from pipelines.specs.aws.resources import Alarm


def new_topic(scope: Construct, name: str | None, key: kms.IKey | None) -> sns.Topic:
    topic = sns.Topic(scope, "Topic", topic_name=name, master_key=key, enforce_ssl=True)
    # Any policy replaces the default one, which is what lets alarms publish.
    alarms = iam.ServicePrincipal("cloudwatch.amazonaws.com").with_conditions(
        {"StringEquals": {"aws:SourceAccount": cdk.Stack.of(scope).account}}
    )
    topic.add_to_resource_policy(
        iam.PolicyStatement(actions=["sns:Publish"], principals=[alarms], resources=[topic.topic_arn])
    )
    if key:
        key.add_to_resource_policy(
            iam.PolicyStatement(
                actions=["kms:Decrypt", "kms:GenerateDataKey*"], principals=[alarms], resources=["*"]
            )
        )
    return topic


class Alerts:
    """Makes its resources in `scope`. Alarms publish to the topic, if there is one."""

    def __init__(self, scope: Construct, topic: sns.ITopic | None) -> None:
        self._scope, self._topic = scope, topic

    def alarm(
        self,
        id: str,
        metric: cloudwatch.IMetric,
        description: str,
        missing: cloudwatch.TreatMissingData = cloudwatch.TreatMissingData.NOT_BREACHING,
    ) -> cloudwatch.Alarm:
        """Goes off while the metric is 1 or more."""
        alarm = cloudwatch.Alarm(
            self._scope,
            id,
            metric=metric,
            threshold=1,
            evaluation_periods=1,
            treat_missing_data=missing,
            alarm_description=description,
        )
        if self._topic:
            alarm.add_alarm_action(actions.SnsAction(self._topic))
        return alarm

    def lasting_alarm(self, alarm: Alarm) -> cloudwatch.Alarm:
        """Between two runs it stays as it is."""
        metric = cloudwatch.Metric(
            namespace=alarm.namespace,
            metric_name=alarm.metric,
            dimensions_map=dict(alarm.dimensions),
            statistic="Maximum",
        )
        return self.alarm(f"{alarm.name}Alarm", metric, alarm.description, cloudwatch.TreatMissingData.IGNORE)

    @cached_property
    def dead_letters(self) -> sqs.Queue:
        """For events that EventBridge could not deliver, and those on which a function kept failing."""
        queue = sqs.Queue(
            self._scope,
            "DeadLetters",
            retention_period=cdk.Duration.days(14),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )
        acknowledge(queue, "SQS3", "This is the dead-letter queue.")
        self.alarm(
            "DeadLettersAlarm",
            queue.metric_approximate_number_of_messages_visible(),
            "An event was not handled, so a job may still be running or a run may not have started. "
            "The event and its error are in the dead-letter queue.",
        )
        return queue

    def deliver(self, rule: events.Rule, function: lambda_.IFunction) -> None:
        rule.add_target(targets.LambdaFunction(function, dead_letter_queue=self.dead_letters))
