"""Registers a model that has passed, and waits for a person to approve it.

Create Model Group → Register Model → Notify Approver → Wait for Approval → Mark Approved

If the run then fails, or its model loses to the live one, `Mark Rejected` follows its result.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.asl.expressions import Expr, if_else
from pipelines.asl.states import Task
from pipelines.specs.aws.permissions import Statement, arn, s3_access
from pipelines.specs.aws.resources import releases_table
from pipelines.specs.release.gate import APPROVAL_STATE, Approval
from pipelines.specs.release.registry import group_policy
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import CAUSE, FEW_RETRIES, REPLY
from pipelines.stages.core.stage import Stage, TrainedModel, is_promoted
from pipelines.stages.core.variables import FAILURE, HAS_FAILED, RELEASE, RUN, tags
from pipelines.stages.release.model import containers_of
from pipelines.stages.release.verdicts import EVIDENCE, HAS_LOST, OF_EVALUATIONS

# The registry takes at most 50 entries, in the characters that tags allow.
_METADATA = r"""(
    $clean := function($text) { $substring($replace($text, /[^a-zA-Z0-9 _.:\/=+@-]/, "_"), 0, 128) };
    $metrics := [$each(<<model.metrics>>, function($value, $name) { {$clean("metric:" & $name): $string($value)} })];
    $evidence := [$map(<<verdicts>>, function($v) {(
      $key := $clean($v.evaluation & ":" & $substring($v.metric, 0, 90));
      $merge([{$key & ":candidate": $string($v.value)},
        $type($v.live) = "number" ? {$key & ":live": $string($v.live)} : {},
        $type($v.difference) = "array"
          ? {$key & ":difference": $string($v.difference[0]) & " to " & $string($v.difference[1])} : {}]))})];
    $merge([{"run": <<run.name>>, "job": <<model.job_name>>, "execution": <<run.tags>>[0].Value}, $evidence[[0..9]],
      $sift(<<release>>.lineage[$ != null], function($value, $key) { $key in ["code", "commit"] and $value != null }),
      $metrics[[0..(39 - 3 * $min([10, $count($evidence)]))]]])
)"""


def _packages(group: str) -> list[str]:
    return [arn("sagemaker", f"model-package/{group}/*")]


@dataclass
class Register(Stage):
    """Adds a version to the group `name`, which the IAM wildcard `pattern` covers.

    `statements` let the machine read the images, which the registry checks with the caller's rights.
    """

    name: str
    pattern: str
    pending: bool
    statements: Sequence[Statement] = ()
    share_with: Sequence[str] = ()

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        groups = [arn("sagemaker", f"model-package-group/{self.pattern}")]
        group = flow.call(
            "Create Model Group",
            "sagemaker:createModelPackageGroup",
            {"ModelPackageGroupName": self.name, "Tags": tags()},
            on=groups,
            retries=FEW_RETRIES,
            also=[Statement(["sagemaker:AddTags"], groups)],
        )
        # Usually the group exists. If it is missing for another reason, the next call says so.
        group.on_any_error(flow.next())
        if self.share_with:
            policy = {
                "ModelPackageGroupName": self.name,
                "ResourcePolicy": group_policy(self.name, self.share_with),
            }
            share = flow.call("Share Model Group", "sagemaker:putModelPackageGroupPolicy", policy, on=groups)
            share.on_any_error(flow.fail("DeployFailed", "The registry's group could not be shared: ", CAUSE))

        arguments = {
            "ModelPackageGroupName": self.name,
            "ClientToken": RUN.id,
            "ModelApprovalStatus": "PendingManualApproval" if self.pending else "Approved",
            "InferenceSpecification": {"Containers": containers_of(model)},
            "CustomerMetadataProperties": Expr(
                _METADATA, model=model, run=RUN, release=RELEASE, verdicts=OF_EVALUATIONS
            ),
        }
        register = flow.call(
            "Register Model",
            "sagemaker:createModelPackage",
            arguments,
            on=_packages(self.pattern),
            assign={RELEASE: RELEASE.updated(model_package=REPLY.get("ModelPackageArn"))},
            also=[*s3_access(["s3:GetObject"], [flow.defaults.output_path])[:1], *self.statements],
        )
        register.on_any_error(flow.fail("DeployFailed", "The model could not be registered: ", CAUSE))
        flow.ending.last_steps.append(lambda: self._reject_if_failed(flow))
        return model

    def _reject_if_failed(self, flow: Builder) -> None:
        """Whoever deploys the latest approved version must not get one whose release failed or that lost."""
        done = flow.label()
        has_failed = flow.choice("Did a registered model fail?")
        is_worse = HAS_LOST | Expr(
            '$contains($string(<<note>>), "the repaired model\'s is")', note=RELEASE.note
        )
        has_failed.when(
            (HAS_FAILED | is_worse) & RELEASE.model_package.differs_from(None), flow.next(), "yes"
        )
        has_failed.otherwise(done)
        _mark(flow, self.pattern, "Rejected", if_else(HAS_FAILED, FAILURE.cause, RELEASE.note)).on_any_error(
            done
        )
        flow.place(done)


@dataclass
class Approve(Stage):
    """`group` is the IAM wildcard of the group whose newest version's status follows the answer, if any."""

    approval: Approval
    group: str | None
    notifies = True

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        table, timeout, answer = releases_table(flow.naming), self.approval.timeout, flow.variable("answer")
        run = Expr("$states.context.Execution.Name")
        flow.notify(
            "Notify Approver",
            "approval needed",
            *(
                if_else(is_promoted(model.job_name), "Version ", "Training job "),
                model.job_name,
                " has passed, with the metrics ",
                model.metrics,
                ".",
                EVIDENCE,
            ),
            f" Answer within {timeout:,} s, adding --aws for a run on AWS:\n  pipelines approve ",
            *(run, "\n  pipelines reject ", run),
        )
        # A Task can only wait after a call that carries its token. This one changes nothing and cannot be lost
        # as a message can. Whoever answers reads the token from the history.
        key = {"pk": {"S": Expr("$states.context.Task.Token")}, "sk": {"S": "approval"}}
        wait = flow.call(
            APPROVAL_STATE,
            "dynamodb:getItem.waitForTaskToken",
            {"TableName": table.name, "Key": key},
            on=[table.arn],
            table=table,
            timeout_seconds=timeout,
            assign={
                answer: Expr('$exists($states.result.reason) ? $string($states.result.reason) : "Approved."')
            },
        )
        wait.on_error(["Rejected"], flow.fail("Rejected", "The release was rejected: ", CAUSE))
        wait.on_error(
            ["States.Timeout"], flow.fail("Rejected", f"Nobody approved the release within {timeout:,} s.")
        )
        wait.on_any_error(flow.fail("DeployFailed", "The run could not wait for approval: ", CAUSE))
        if self.group:
            unmarked = flow.fail(
                "DeployFailed", "The model was approved, but the registry did not take that: ", CAUSE
            )
            _mark(flow, self.group, "Approved", answer).on_any_error(unmarked)
        return model


def _mark(flow: Builder, group: str, status: str, reason: Expr) -> Task:
    arguments = {
        "ModelPackageArn": RELEASE.model_package,
        "ModelApprovalStatus": status,
        "ApprovalDescription": Expr(r'$substring($replace(<<reason>>, /\s+/, " "), 0, 1000)', reason=reason),
    }
    return flow.call(f"Mark {status}", "sagemaker:updateModelPackage", arguments, on=_packages(group))
