"""Our handlers as Lambda functions."""

from collections.abc import Mapping

import aws_cdk as cdk
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from pipelines.cdk.assets import handler_code
from pipelines.cdk.definition import json_text
from pipelines.cdk.grants import grant
from pipelines.cdk.nag import explain_role_dependency
from pipelines.cdk.storage import Retention
from pipelines.errors import InvalidTemplate
from pipelines.functions.lib.environment import SETTINGS
from pipelines.specs.aws.function import MEMORY_MB, Function
from pipelines.specs.aws.permissions import Statement

# Lambda allows 4 KB of environment. The rest is room for tokens to grow.
_MAX_SETTINGS = 3500


class Handler(Construct):
    """A function with a role and a log group of its own. The role starts with only the right to log."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        spec: Function,
        *,
        retention: Retention,
        name: str | None = None,
        settings: Mapping[str, object] | None = None,
        dead_letters: sqs.IQueue | None = None,
    ) -> None:
        super().__init__(scope, id)
        text = json_text(cdk.Stack.of(self), settings)
        if len(text) > _MAX_SETTINGS:
            raise InvalidTemplate(
                f"The settings of {scope.node.path} take {len(text)} characters, and a Lambda function has "
                f"room for {_MAX_SETTINGS}. Give it less: long values belong in the template."
            )
        log_group = logs.LogGroup(
            self, "Logs", retention=retention.logs, removal_policy=retention.removal_policy
        )
        self.role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        grant(
            self.role, [Statement(["logs:CreateLogStream", "logs:PutLogEvents"], [log_group.log_group_arn])]
        )
        self.function = lambda_.Function(
            self,
            "Function",
            function_name=name,
            runtime=lambda_.Runtime.PYTHON_3_14,
            code=handler_code(self, spec.user_code),
            handler=spec.handler,
            timeout=cdk.Duration.seconds(spec.timeout_seconds),
            memory_size=MEMORY_MB,
            role=self.role,
            log_group=log_group,
            environment={SETTINGS: text} if settings else None,
            dead_letter_queue=dead_letters,
        )
        explain_role_dependency(self.function)
