"""Step Functions' optimized integrations, and the permissions that each needs beside the one that its name says.

The sources are AWS's IAM templates for these integrations, and what the CDK's own tasks grant.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.permissions import Statement, arn, s3_access, sync_access
from pipelines.specs.aws.placeholders import ACCOUNT, PARTITION, derive, is_deferred, join


@dataclass(frozen=True)
class Integration:
    actions: Sequence[str]
    """On the ARNs that the user names."""
    to_wait: Sequence[str] = ()
    """What `.sync` adds on those: it describes the job, and stops it if the run is stopped."""
    on_jobs: Sequence[str] = ()
    """What `.sync` adds on `jobs`."""
    jobs: str = ""
    """The resource in their ARNs. By default `*` stands for them."""
    rule: str | None = None
    """The managed EventBridge rule by which `.sync` learns of the end."""
    api: str | None = None
    """The SDK's name for the service, where the arguments are those of its API."""


def _on_application(verb: str) -> Integration:
    return Integration(
        [f"{verb}Application"],
        ["GetApplication"],
        rule="EventsForEMRServerlessApplication",
        api="emrserverless",
    )


INTEGRATIONS: Mapping[str, Integration] = {
    "athena:startQueryExecution": Integration(
        ["StartQueryExecution", "GetQueryExecution"], ["StopQueryExecution"], api="athena"
    ),
    "batch:submitJob": Integration(
        ["SubmitJob"], on_jobs=["DescribeJobs", "TerminateJob"], rule="EventsForBatchJobs", api="batch"
    ),
    "ecs:runTask": Integration(
        ["RunTask"], on_jobs=["DescribeTasks", "StopTask"], jobs="task/*", rule="EventsForECSTask", api="ecs"
    ),
    "elasticmapreduce:addStep": Integration(
        ["AddJobFlowSteps"], ["DescribeStep", "CancelSteps"], rule="EventForEMRAddJobFlowSteps"
    ),
    "elasticmapreduce:createCluster": Integration(
        [],
        on_jobs=["DescribeCluster", "TerminateJobFlows"],
        jobs="cluster/*",
        rule="EventForEMRRunJobFlow",
    ),
    "elasticmapreduce:terminateCluster": Integration(
        ["TerminateJobFlows"], ["DescribeCluster"], rule="EventForEMRTerminateJobFlows"
    ),
    "emr-serverless:startApplication": _on_application("Start"),
    "emr-serverless:startJobRun": Integration(
        ["StartJobRun"],
        on_jobs=["GetJobRun", "CancelJobRun"],
        rule="EventsForEMRServerlessJob",
        api="emrserverless",
    ),
    "emr-serverless:stopApplication": _on_application("Stop"),
    "events:putEvents": Integration(["PutEvents"]),
    "glue:startJobRun": Integration(
        ["StartJobRun"], ["GetJobRun", "GetJobRuns", "BatchStopJobRun"], api="glue"
    ),
    "lambda:invoke": Integration(["InvokeFunction"]),
    "sns:publish": Integration(["Publish"], api="sns"),
    "sqs:sendMessage": Integration(["SendMessage"], api="sqs"),
    "states:startExecution": Integration(
        ["StartExecution"],
        on_jobs=["DescribeExecution", "StopExecution"],
        rule="EventsForStepFunctionsExecution",
        api="sfn",
    ),
}
TAKE_TOKENS = (
    "ecs:runTask",
    "events:putEvents",
    "lambda:invoke",
    "sns:publish",
    "sqs:sendMessage",
    "states:startExecution",
)

_PASSED_TO = {"ecs": "ecs-tasks.amazonaws.com", "emr-serverless": "emr-serverless.amazonaws.com"}
_ROLE_FIELDS = ("ExecutionRoleArn", "TaskRoleArn", "ServiceRole", "JobFlowRole", "AutoScalingRole")
_ON_TABLES = ["GetTable", "GetTables", "GetPartition", "GetPartitions", "BatchGetPartition"]


def statements_for(
    call: str, waits: bool, on: Sequence[str], arguments: Mapping[str, Any]
) -> list[Statement]:
    """`on` may also name roles that the job is passed, and for Athena the buckets that a query reads."""
    integration, service = INTEGRATIONS[call], call.partition(":")[0]
    allowed = (service, "iam", *("s3", "glue") * (service == "athena"))
    by_service = {each: [one for one in on if (service_of(one) or service) == each] for each in allowed}
    if foreign := [each for each in on if (service_of(each) or service) not in allowed]:
        raise InvalidTemplate(
            f"on has {foreign[0]}, on which {call} does not act. Give statements= for that."
        )
    if integration.actions and not by_service[service]:
        raise InvalidTemplate(f"on has no ARN of {service}. Name what {call} acts on.")
    own = by_service[service]
    grants = [(integration.actions, own), (integration.to_wait if waits else (), own)]
    grants += [(integration.on_jobs, _jobs(service, integration, own))] * waits
    statements = [
        Statement([f"{service}:{each}" for each in actions], arns) for actions, arns in grants if actions
    ]
    if waits and integration.rule:
        statements.append(sync_access(f"StepFunctionsGet{integration.rule}Rule"))
    if roles := [*by_service["iam"], *_roles_in(arguments)]:
        passed_to = (
            {"StringEquals": {"iam:PassedToService": _PASSED_TO[service]}} if service in _PASSED_TO else None
        )
        statements.append(Statement(["iam:PassRole"], roles, passed_to))
    if call == "elasticmapreduce:createCluster":
        statements.append(Statement([f"{service}:RunJobFlow"], ["*"]))  # It has no resources to scope to.
        statements.append(Statement([f"{service}:AddTags"], [arn(service, "cluster/*")]))
    return statements + (_for_athena(by_service, arguments) if service == "athena" else [])


def service_of(resource: str) -> str | None:
    """None for a wildcard, or for an ARN that is only known at deployment."""
    found = re.match(r"arn:(?:\$\{[^}]*\}|[^:]*):([\w-]+):", resource)
    return found and found[1]


def _jobs(service: str, integration: Integration, own: Sequence[str]) -> list[str]:
    if service == "emr-serverless":
        return [join(each, "/jobruns/*") if each != "*" else each for each in own]
    if service == "states":
        known = all(":stateMachine:" in each for each in own)
        runs = [
            derive(lambda text: text.replace(":stateMachine:", ":execution:") + ":*", each) for each in own
        ]
        return runs if known else [arn("states", "execution:*")]
    return [arn(service, integration.jobs)] if integration.jobs else ["*"]


def _roles_in(tree: Any) -> Iterator[str]:
    for key, value in tree.items() if isinstance(tree, Mapping) else ():
        if key in _ROLE_FIELDS and isinstance(value, str):
            is_arn = value.startswith("arn:") or is_deferred(value)
            yield value if is_arn else join("arn:", PARTITION, ":iam::", ACCOUNT, f":role/{value}")
        yield from _roles_in(value)


def _for_athena(by_service: Mapping[str, Sequence[str]], arguments: Mapping[str, Any]) -> list[Statement]:
    """A query reads the catalog and the data, and writes its result, with the rights of whoever started it."""
    context = arguments.get("QueryExecutionContext", {})
    database = context.get("Database", "*")
    named = by_service["glue"] or [
        arn("glue", join("database/", database)),
        arn("glue", join("table/", database, "/*")),
    ]
    catalog = [arn("glue", "catalog"), *named]
    statements = [
        Statement(["athena:GetDataCatalog"], [arn("athena", "datacatalog/*")]),
        Statement(
            ["glue:GetDatabase", "glue:GetDatabases"], [each for each in catalog if ":table/" not in each]
        ),
        Statement([f"glue:{each}" for each in _ON_TABLES], catalog),
        Statement(["lakeformation:GetDataAccess"], ["*"]),
    ]
    read = [
        derive(lambda text: "s3://" + text.partition(":::")[2].rstrip("*"), each) for each in by_service["s3"]
    ]
    written = [each] if (each := arguments.get("ResultConfiguration", {}).get("OutputLocation")) else []
    access = [
        *s3_access(["s3:GetObject"], read),
        *s3_access(
            ["s3:GetObject", "s3:PutObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"],
            written,
        ),
    ]
    buckets = [bucket for each in access[1::2] for bucket in each.resources]
    return [*statements, *access, *([Statement(["s3:GetBucketLocation"], buckets)] if buckets else [])]
