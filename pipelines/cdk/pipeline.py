"""The construct that deploys a template."""

from collections.abc import Mapping, Sequence
from typing import Any

import aws_cdk as cdk
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from pipelines.cdk import validation
from pipelines.cdk.alerts import Alerts, new_topic
from pipelines.cdk.definition import INHERITED_TAGS
from pipelines.cdk.functions import Handler
from pipelines.cdk.grants import grant, key_use
from pipelines.cdk.job_access import job_access
from pipelines.cdk.machine import new_machine
from pipelines.cdk.network import Network
from pipelines.cdk.outputs import publish_addresses
from pipelines.cdk.resolver import Parts, StackResolver
from pipelines.cdk.sharing import share_models
from pipelines.cdk.stack_limits import StackLimits, nests_functions
from pipelines.cdk.storage import Retention, new_bucket, new_key, new_table
from pipelines.cdk.triggers import Triggers
from pipelines.errors import InvalidTemplate
from pipelines.plan import Plannable
from pipelines.specs.aws.deployment_defaults import DeploymentDefaults, function_name
from pipelines.specs.aws.permissions import s3_access
from pipelines.specs.aws.placeholders import TOPIC, TRAINING_ROLE, is_deferred
from pipelines.specs.aws.resources import Table
from pipelines.specs.aws.tags import Tags, merge_tags
from pipelines.specs.triggers import NewData
from pipelines.targets.staleness import Fingerprint

_TAKE_FINGERPRINTS = {"Cache", "Checkpoints", "TraceSources"}


class Pipeline(Construct):
    """A template's state machine, with the functions, tables, roles and assets that it needs.

    The machine has the template's name, which is how `template.execute()` finds it. A template that follows
    another gets the bucket, training role, key and VPC of that one's construct.

    Args:
        template: Any template with a `pipeline_name`.
        bucket: For models and for the data that `execute()` uploads. By default the template's `s3_bucket`,
            or else a new one.
        role: The machine's role, to which its statements are added. By default a new one. A role that the
            template names is used as it is, and gets none.
        training_role: The role that SageMaker assumes, to which its statements are added. By default a new
            one, unless the job names its own.
        topic: For notifications and alarms. By default a new one, if the template notifies.
        encryption_key: Encrypts what jobs write, and a new bucket and topic. True makes a key.
        vpc: Where jobs and endpoints run. True makes one that reaches only S3.
        vpc_subnets: By default the VPC's private subnets.
        security_groups: By default a new one, which lets a job's instances reach each other.
        tags: For all that the construct and its runs create, beside those of `Tags.of(...)`.
        logging: Whether the machine logs its transitions. By default yes, unless the template names a role.
        tracing: Whether it sends traces to X-Ray, with the same default.
        log_retention: For the logs of the machine and of its functions.
        removal_policy: For data, and for what live endpoints need. By default they outlast the stack.
        auto_delete_objects: Empty a new bucket when it is removed. It needs `RemovalPolicy.DESTROY`.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        template: Plannable,
        bucket: s3.IBucket | None = None,
        role: iam.IRole | None = None,
        training_role: iam.IRole | None = None,
        topic: sns.ITopic | None = None,
        encryption_key: kms.IKey | bool | None = None,
        vpc: ec2.IVpc | bool | None = None,
        vpc_subnets: ec2.SubnetSelection | None = None,
        security_groups: Sequence[ec2.ISecurityGroup] = (),
        tags: Tags | None = None,
        logging: bool | None = None,
        tracing: bool | None = None,
        log_retention: logs.RetentionDays = logs.RetentionDays.THREE_MONTHS,
        removal_policy: cdk.RemovalPolicy = cdk.RemovalPolicy.RETAIN,
        auto_delete_objects: bool = False,
    ) -> None:
        self._check_template(template)
        validation.check_given_once("a bucket", bucket, "s3_bucket", template.s3_bucket)
        validation.check_given_once("a role", role, "role", template.role)
        validation.check_constructs(
            bucket=bucket,
            role=role,
            training_role=training_role,
            topic=topic,
            encryption_key=encryption_key,
            vpc=vpc,
        )
        validation.check_vpc(bool(vpc), bool(vpc_subnets or security_groups))
        validation.check_removal(removal_policy, auto_delete_objects)
        super().__init__(scope, id)
        name = template.name
        self.pipeline_name: str = name
        """The deployed name: `pipeline_name[-stage]`."""
        others = [c for c in self.node.root.node.find_all() if isinstance(c, Pipeline) and c is not self]
        validation.check_name_is_free(self, name, [other for other in others if other.pipeline_name == name])
        stack = cdk.Stack.of(self)
        earlier_in_stack = sum(cdk.Stack.of(other).node.path == stack.node.path for other in others)
        if not earlier_in_stack:
            stack.node.add_validation(StackLimits(stack))
        has_place = bool((bucket or template.s3_bucket) and training_role)
        if followed := validation.followed_among(self, template, others, is_needed=not has_place):
            bucket, training_role = bucket or followed.bucket, training_role or followed._training_role
            encryption_key = encryption_key or followed.encryption_key

        self._retention = retention = Retention(log_retention, removal_policy)
        self.encryption_key: kms.IKey | None = (
            new_key(self, retention) if encryption_key is True else encryption_key or None
        )
        self.network: Network | None = followed.network if followed else None
        """Has `vpc` and `security_groups`, if jobs run in a VPC."""
        if vpc:
            self.network = Network(
                self,
                "Network",
                vpc=None if vpc is True else vpc,
                subnets=vpc_subnets,
                security_groups=security_groups,
                retention=retention,
            )
        self._plan = plan = template.plan(self._deployment_defaults())
        validation.check_region(self, plan)
        validation.check_data(self, plan, has_new_vpc=vpc is True, follows=bool(template.follows))
        for tag in merge_tags(tags, plan.tags):
            cdk.Tags.of(self).add(tag["Key"], tag["Value"])

        if template.s3_bucket:
            bucket = s3.Bucket.from_bucket_name(self, "NamedBucket", template.s3_bucket)
        self.bucket: s3.IBucket = bucket or new_bucket(
            self, self.encryption_key, retention, auto_delete_objects
        )
        self.topic = topic or (new_topic(self, name, self.encryption_key) if plan.uses(TOPIC) else None)
        self._training_role: iam.IRole | None = training_role or self._new_training_role()
        self.tables = {table.role: self._new_table(table) for table in plan.tables}
        self._alerts = Alerts(self, self.topic)
        handlers = self._new_handlers(is_nested=nests_functions(plan, earlier_in_stack))
        # It makes a model's first requests of its training rows.
        self._row_reader = handlers["FindRequests"].role if "FindRequests" in handlers else None
        self.functions = {key: handler.function for key, handler in handlers.items()}

        parts = Parts(self.bucket, self._training_role, self.topic, self.functions)
        self._resolver = resolver = self._new_resolver(parts)
        definition = resolver.resolve(plan.definition)
        self.state_machine, self._machine_role = self._new_machine(
            _with_fingerprint(definition, template),
            role or self._named_role(),
            # A role that gets no statements from us may lack these, and the deployment would fail.
            logging=plan.role is None if logging is None else logging,
            tracing=plan.role is None if tracing is None else tracing,
        )
        grant(self._machine_role, resolver.statements(plan.statements))
        for function in plan.functions:
            grant(handlers[function.name].role, resolver.statements(function.statements))
        self._grant_training_role(definition)
        self._add_event_rules()
        self.alarm = self._alerts.alarm(
            "FailedRunsAlarm", self.metric_failed(), f"A run of {name} failed. Its cause is in the console."
        )
        self._triggers = Triggers(self, plan, self.state_machine, self._alerts, retention)
        self._add_the_templates_triggers()
        self.alarms = {each.name: self._alerts.lasting_alarm(each) for each in plan.alarms}
        """The template's own, such as `Drift`."""
        if plan.shared_with:
            share_models(self, plan, self.bucket, self.encryption_key)
        publish_addresses(self, self.state_machine, parts)

    @property
    def training_role(self) -> iam.IRole:
        """The role that SageMaker assumes. Grant it whatever else the script or the endpoint uses."""
        if self._training_role is None:
            raise InvalidTemplate(
                f"The job of {self.pipeline_name} names its own role, so nothing can be granted to it here. "
                "Give the construct that role as training_role, as from iam.Role.from_role_arn()."
            )
        return self._training_role

    def allow_inputs_from(self, bucket: s3.IBucket, prefix: str = "") -> None:
        """Let a run name any data under `prefix` in its `inputs`."""
        validation.check_constructs(bucket=bucket)
        self._allow_reading([f"s3://{bucket.bucket_name}/{validation.checked_folder(prefix)}"])
        for role in filter(None, (self.training_role, self._row_reader)):
            grant(role, key_use(bucket.encryption_key, writes=False))

    def run_on_schedule(
        self, id: str, schedule: events.Schedule, *, input: Mapping[str, Any] | None = None
    ) -> events.Rule:
        """Start a run with `input` on a schedule, which is in UTC."""
        return self._triggers.on_schedule(id, schedule, self._trigger_input(input))

    def run_on_new_data(
        self,
        id: str,
        bucket: s3.IBucket,
        prefix: str = "",
        *,
        marker: str = "_SUCCESS",
        channel: str | None = None,
        input: Mapping[str, Any] | None = None,
    ) -> events.Rule:
        """Start one run whenever `marker` is written under `prefix`, with the marker's folder as `channel`.

        `channel` may be left out if the job has only one.
        """
        validation.check_constructs(bucket=bucket)
        uri = f"s3://{bucket.bucket_name}/{validation.checked_folder(prefix)}"
        return self._on_new_data(id, bucket, NewData(uri, marker, channel, input=input))

    def grant_start_execution(self, grantee: iam.IGrantable) -> iam.Grant:
        return self.state_machine.grant_start_execution(grantee)

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow describing the machine and its runs, as `wait()` and the check for a stale machine do."""
        return self.state_machine.grant_read(grantee)

    def metric_started(self, **options: Any) -> cloudwatch.Metric:
        return self.state_machine.metric_started(**options)

    def metric_succeeded(self, **options: Any) -> cloudwatch.Metric:
        return self.state_machine.metric_succeeded(**options)

    def metric_failed(self, **options: Any) -> cloudwatch.Metric:
        return self.state_machine.metric_failed(**options)

    def metric_aborted(self, **options: Any) -> cloudwatch.Metric:
        return self.state_machine.metric_aborted(**options)

    def metric_timed_out(self, **options: Any) -> cloudwatch.Metric:
        return self.state_machine.metric_timed_out(**options)

    def metric_time(self, **options: Any) -> cloudwatch.Metric:
        return self.state_machine.metric_time(**options)

    @staticmethod
    def _check_template(template: Plannable) -> None:
        validation.check_template(template)

    def _new_table(self, table: Table) -> dynamodb.Table:
        return new_table(self, table, self._retention)

    def _new_resolver(self, parts: Parts) -> StackResolver:
        return StackResolver(self, self._plan, parts)

    def _new_machine(
        self, definition: Any, role: iam.IRole | None, *, logging: bool, tracing: bool
    ) -> tuple[sfn.StateMachine, iam.IRole]:
        name, retention = self.pipeline_name, self._retention
        made = new_machine(
            self, name, definition, role=role, retention=retention, logging=logging, tracing=tracing
        )
        return made, made.role

    def _deployment_defaults(self) -> DeploymentDefaults:
        network = self.network
        return DeploymentDefaults(
            tags={INHERITED_TAGS: "here"},
            kms_key=self.encryption_key.key_arn if self.encryption_key else None,
            subnets=network.subnet_ids if network else (),
            security_groups=[group.security_group_id for group in network.security_groups] if network else (),
        )

    def _new_training_role(self) -> iam.Role | None:
        if not self._plan.uses(TRAINING_ROLE):
            return None
        role = iam.Role(self, "TrainingRole", assumed_by=iam.ServicePrincipal("sagemaker.amazonaws.com"))
        # Endpoints outlast the stack, and need their role to scale, to be patched and to be deleted.
        self._retention.apply_to(role)
        return role

    def _named_role(self) -> iam.IRole | None:
        if (role := self._plan.role) is None:
            return None
        arn = role if is_deferred(role) or role.startswith("arn:") else self._resolver.named_role(role)
        return iam.Role.from_role_arn(self, "NamedRole", arn, mutable=False)

    def _new_handlers(self, *, is_nested: bool) -> dict[str, Handler]:
        scope = cdk.NestedStack(self, "Functions") if is_nested else self
        prefix = f"{self.pipeline_name}-nested" if is_nested else self.pipeline_name
        on_events = {rule.function.name for rule in self._plan.event_rules}
        return {
            function.name: Handler(
                scope,
                function.name,
                function,
                retention=self._retention,
                name=function_name(prefix, function),
                dead_letters=self._alerts.dead_letters if function.name in on_events else None,
            )
            for function in self._plan.functions
        }

    def _grant_training_role(self, definition: Any) -> None:
        if self._training_role is None:
            cdk.Annotations.of(self).add_warning_v2(
                "pipelines:ownTrainingRole",
                f"The job of {self.pipeline_name} names its own role, which gets no access to the bucket, code "
                "and data of this stack. To add it, give the construct that role as training_role.",
            )
            return
        statements = [*self._plan.sagemaker_statements, *job_access(definition)]
        # What execute() uploads; and the code of earlier deployments, which a live endpoint downloads again.
        more = [
            f"s3://{self.bucket.bucket_name}/{self.pipeline_name}/data/",
            self._resolver.uploads.folder_uri,
        ]
        statements += s3_access(["s3:GetObject"], list(filter(None, more)))
        grant(self._training_role, self._resolver.statements(statements))

    def _allow_reading(self, uris: Sequence[str]) -> None:
        for role in filter(None, (self._training_role, self._row_reader)):
            grant(role, self._resolver.statements(s3_access(["s3:GetObject"], uris)))
        for name in self.functions.keys() & _TAKE_FINGERPRINTS:
            grant(self.functions[name].role, self._resolver.statements(s3_access([], uris)[1:]))  # type: ignore[arg-type]

    def _trigger_input(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        run_input = self._plan.requirements.checked_input(given)
        self._allow_reading(list(run_input.get("inputs", {}).values()))
        return run_input

    def _on_new_data(self, id: str, bucket: s3.IBucket, trigger: NewData) -> events.Rule:
        self._trigger_input(trigger.input)
        own, folder = f"{self.pipeline_name}/", trigger.folder
        if bucket.bucket_name == self.bucket.bucket_name and (not folder or folder.startswith(own)):
            raise InvalidTemplate(
                f"prefix is {folder!r}, and runs write under {own} in that bucket, so one could start the next. "
                'Give another, such as "incoming/".'
            )
        rule = self._triggers.on_new_data(id, bucket, trigger)
        if self._training_role:
            self.allow_inputs_from(bucket, folder)
        else:
            self._allow_reading([trigger.uri])
        return rule

    def _add_the_templates_triggers(self) -> None:
        for number, each in enumerate(self._plan.triggers, start=1):
            if isinstance(each, NewData):
                bucket = s3.Bucket.from_bucket_name(self, f"Trigger{number}Bucket", each.bucket)
                self._on_new_data(f"Trigger{number}", bucket, each)
            else:
                self.run_on_schedule(
                    f"Trigger{number}", events.Schedule.expression(each.expression), input=each.input
                )

    def _add_event_rules(self) -> None:
        for each in self._plan.event_rules:
            fields = self._resolver.resolve(dict(each.pattern))
            pattern = events.EventPattern(**{key.replace("-", "_"): value for key, value in fields.items()})
            rule = events.Rule(self, f"{each.name}Rule", event_pattern=pattern)
            self._alerts.deliver(rule, self.functions[each.function.name])


def _with_fingerprint(definition: dict[str, Any], template: Plannable) -> dict[str, Any]:
    try:
        return Fingerprint.of(template.plan()).added_to(definition)
    except InvalidTemplate:  # It needs the construct's VPC, say, so execute() could not compare it either.
        return definition
