"""Registers a model that has passed, and waits for a person to approve it.

Create Model Group → Register Model → Notify Approver → Wait for Approval → Mark Approved

If the run then fails, for whatever reason, `Mark Rejected` follows its result.
"""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr, updated
from pipelines.asl.states import Choice, Route, State
from pipelines.specs.aws.permissions import Statement, arn, s3_access
from pipelines.specs.release.gate import APPROVAL_STATE, Approval
from pipelines.stages.attempt import TAGS
from pipelines.stages.calls import CAUSE, FEW_RETRIES, sdk_call
from pipelines.stages.stage import Context, Stage
from pipelines.stages.turns import releases_table

# The registry takes at most 50 entries, in the characters that tags allow.
METADATA = Expr(r"""(
    $clean := function($text) { $substring($replace($text, /[^a-zA-Z0-9 _.:\/=+@-]/, "_"), 0, 128) };
    $merge([
      {"run": $run.name, "job": $attempt.job_name, "execution": $run.tags[0].Value},
      $each($attempt.metrics, function($value, $name) { {$clean("metric:" & $name): $string($value)} })])
)""")


def _packages(group: str) -> list[str]:
    return [arn("sagemaker", f"model-package/{group}/*"), arn("sagemaker", f"model-package-group/{group}")]


class Register(Stage):
    """Adds a version to the group `name`, which the IAM wildcard `pattern` covers."""

    def __init__(self, name: str, pattern: str, containers: Sequence[Expr], *, pending: bool) -> None:
        self.name, self.pattern, self.containers, self.pending = name, pattern, containers, pending

    def build(self, context: Context, then: State) -> State:
        arguments = {
            "ModelPackageGroupName": self.name,
            "ClientToken": Expr("$run.id"),
            "ModelApprovalStatus": "PendingManualApproval" if self.pending else "Approved",
            "InferenceSpecification": {"Containers": list(self.containers)},
            "CustomerMetadataProperties": METADATA,
        }
        register = sdk_call(
            "Register Model",
            "sagemaker:createModelPackage",
            arguments,
            on=_packages(self.pattern),
            assign={"release": updated("release", model_package=Expr("$states.result.ModelPackageArn"))},
            # The registry checks the artifact with the caller's own rights.
            also=s3_access(["s3:GetObject"], [context.job.request["OutputDataConfig"]["S3OutputPath"]])[:1],
        )
        register.on_any_error(
            context.ending.fail("DeployFailed", "The model could not be registered: ", CAUSE)
        )
        register.next(then)
        context.ending.last_steps.append(self._reject_if_failed)

        # Usually the group exists. If it is missing for another reason, the next call says so.
        scope = _packages(self.pattern)[1:]
        group = sdk_call(
            "Create Model Group",
            "sagemaker:createModelPackageGroup",
            {"ModelPackageGroupName": self.name, "Tags": TAGS},
            on=scope,
            retries=FEW_RETRIES,
            also=[Statement(["sagemaker:AddTags"], scope)],
        )
        group.on_any_error(Route(register))
        group.next(register)
        return group

    def _reject_if_failed(self, then: State) -> State:
        """Whoever deploys the latest approved version must not get one whose release failed."""
        has_failed = Choice("Did a registered model fail?")
        mark = _mark(self.pattern, "Rejected", Expr("$failure.cause"), then, Route(then))
        has_failed.when("$failure != null and $release.model_package != null", Route(mark), "yes")
        has_failed.default_choice(then)
        return has_failed


class Approve(Stage):
    """`group` is the IAM wildcard of the group whose newest version's status follows the answer, if any."""

    def __init__(self, approval: Approval, group: str | None) -> None:
        self.approval, self.group = approval, group

    def build(self, context: Context, then: State) -> State:
        ending, table = context.ending, releases_table(context)
        # A Task can only wait after a call that carries its token. This one changes nothing and cannot be lost
        # as a message can. Whoever answers reads the token from the history.
        wait = sdk_call(
            APPROVAL_STATE,
            "dynamodb:getItem.waitForTaskToken",
            {
                "TableName": table.name,
                "Key": {"pk": {"S": Expr("$states.context.Task.Token")}, "sk": {"S": "approval"}},
            },
            on=[table.arn],
            table=table,
            timeout_seconds=self.approval.timeout,
            assign={
                "answer": Expr(
                    '$exists($states.result.reason) ? $string($states.result.reason) : "Approved."'
                )
            },
        )
        unmarked = ending.fail(
            "DeployFailed", "The model was approved, but the registry did not take that: ", CAUSE
        )
        wait.next(_mark(self.group, "Approved", Expr("$answer"), then, unmarked) if self.group else then)
        wait.on_error(["Rejected"], ending.fail("Rejected", "The release was rejected: ", CAUSE))
        late = ending.fail("Rejected", f"Nobody approved the release within {self.approval.timeout:,} s.")
        wait.on_error(["States.Timeout"], late)
        wait.on_any_error(ending.fail("DeployFailed", "The run could not wait for approval: ", CAUSE))

        run, metrics = Expr("$states.context.Execution.Name"), Expr("$string($attempt.metrics)")
        return ending.notifier.tell(
            "Notify Approver",
            "approval needed",
            *("Training job ", Expr("$attempt.job_name"), " has passed, with the metrics ", metrics),
            f". Answer within {self.approval.timeout:,} s, adding --aws for a run on AWS:\n  pipelines approve ",
            *(run, "\n  pipelines reject ", run),
            then=Route(wait),
        ).to


def _mark(group: str, status: str, reason: Expr, then: State, on_error: Route) -> State:
    arguments = {
        "ModelPackageArn": Expr("$release.model_package"),
        "ModelApprovalStatus": status,
        "ApprovalDescription": Expr(r'$substring($replace(<<reason>>, /\s+/, " "), 0, 1000)', reason=reason),
    }
    mark = sdk_call(f"Mark {status}", "sagemaker:updateModelPackage", arguments, on=_packages(group))
    mark.on_any_error(on_error)
    mark.next(then)
    return mark
