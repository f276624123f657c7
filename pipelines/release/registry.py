"""Registers a model that has passed, and waits for a person to approve it.

Create Model Group → Register Model → Notify Approver → Wait for Approval → (the deployment) → Approve Version

A version is pending until its release has succeeded. After any other ending, `Settle Version` follows the result.
After an abort, the clean-up function does the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, if_else
from pipelines.asl.states import Assign, Task
from pipelines.graph.calls import CAUSE, FEW_RETRIES, FUNCTION_ERROR, REPLY
from pipelines.graph.variables import EXECUTION_NAME, FAILURE, HAS_FAILED, REGISTRY_DUE, RUN, RUN_RESULT, tags
from pipelines.release.history import LivePlace
from pipelines.release.judge import EVIDENCE, OF_EVALUATIONS
from pipelines.release.model import containers_of
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, arn, s3_access
from pipelines.specs.aws.resources import releases_table
from pipelines.specs.release.gate import APPROVAL_STATE, Approval
from pipelines.specs.release.registry import group_policy
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel, is_promoted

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


@dataclass(frozen=True)
class Registry:
    """The group `name`, which the IAM wildcard `pattern` covers."""

    name: str
    pattern: str

    @property
    def groups(self) -> list[str]:
        return [arn("sagemaker", f"model-package-group/{self.pattern}")]

    @property
    def versions(self) -> list[str]:
        return [arn("sagemaker", f"model-package/{self.pattern}/*")]

    @property
    def to_settle(self) -> list[Statement]:
        return [
            Statement(["sagemaker:DescribeModelPackage", "sagemaker:UpdateModelPackage"], self.versions),
            Statement(["sagemaker:ListModelPackages"], ["*"]),
        ]

    def rolled_back(self, release: Expr) -> dict[str, Any]:
        """For `REGISTRY_DUE`."""
        return {
            "group": self.name,
            "release": release,
            "not_before": 0,
            "is_rolled_back": True,
            "followed": None,
        }

    def settle(self, flow: Builder, state: str, **payload: Any) -> Task:
        function = Function("update_registry", timeout_seconds=300, statements=self.to_settle)
        return flow.invoke(state, function, {"due": REGISTRY_DUE, **payload}, {REGISTRY_DUE: None})


@dataclass
class Register(Stage):
    """`statements` let the machine read the images, which the registry checks with the caller's rights."""

    registry: Registry
    place: LivePlace | None
    statements: Sequence[Statement] = ()
    share_with: Sequence[str] = ()

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        name, groups, place = self.registry.name, self.registry.groups, self.place
        due = {"group": name, "release": RUN.name, "not_before": RUN.start, "is_rolled_back": False}
        flow.assign("Start Registration", {REGISTRY_DUE: due | {"followed": place and place.followed(flow)}})
        flow.clean_up.is_needed = flow.clean_up.also_after_success = True
        for statement in [*self.registry.to_settle, *(place.to_find_live_model(flow) if place else ())]:
            flow.clean_up.allow(statement)
        group = flow.call(
            "Create Model Group",
            "sagemaker:createModelPackageGroup",
            {"ModelPackageGroupName": name, "Tags": tags()},
            on=groups,
            retries=FEW_RETRIES,
            also=[Statement(["sagemaker:AddTags"], groups)],
        )
        # Usually the group exists. If it is missing for another reason, the next call says so.
        group.on_any_error(flow.next())
        if self.share_with:
            policy = {
                "ModelPackageGroupName": name,
                "ResourcePolicy": group_policy(name, self.share_with),
            }
            share = flow.call("Share Model Group", "sagemaker:putModelPackageGroupPolicy", policy, on=groups)
            share.on_any_error(flow.fail("DeployFailed", "The registry's group could not be shared: ", CAUSE))

        arguments = {
            "ModelPackageGroupName": name,
            "ClientToken": RUN.id,
            "ModelApprovalStatus": "PendingManualApproval",
            "InferenceSpecification": {"Containers": containers_of(model)},
            "CustomerMetadataProperties": Expr(
                _METADATA, model=model, run=RUN, release=RUN_RESULT, verdicts=OF_EVALUATIONS
            ),
        }
        version = REPLY.get("ModelPackageArn")
        register = flow.call(
            "Register Model",
            "sagemaker:createModelPackage",
            arguments,
            on=self.registry.versions,
            assign={RUN_RESULT: RUN_RESULT.updated(model_package=version), **_due(version=version)},
            also=[*s3_access(["s3:GetObject"], [flow.defaults.output_path])[:1], *self.statements],
        )
        register.on_any_error(flow.fail("DeployFailed", "The model could not be registered: ", CAUSE))
        flow.ending.last_steps.append(lambda: self._settle(flow))
        return model

    def _settle(self, flow: Builder) -> None:
        """If this fails, the clean-up tries again."""
        done, is_due = flow.label(), flow.choice("Is a version's status due?")
        is_due.when(REGISTRY_DUE.differs_from(None), flow.next(), "yes")
        is_due.otherwise(done)
        why_not = if_else(HAS_FAILED, FAILURE.cause, RUN_RESULT.note)
        settle = self.registry.settle(
            flow, "Settle Version", is_released=RUN_RESULT.deployed, why_not=why_not
        )
        settle.on_any_error(done)
        flow.place(done)


@dataclass
class ApproveVersion(Stage):
    """Goes last, since whoever deploys the latest approved version trusts that it has passed everything."""

    registry: Registry

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        unmarked = flow.fail(
            "DeployFailed", "The model has passed, but the registry did not take that: ", FUNCTION_ERROR
        )
        approve = self.registry.settle(flow, "Approve Version", is_released=True)
        approve.on_any_error(unmarked.assigning(_due(is_released=True)))
        return model


@dataclass
class Approve(Stage):
    """Waits for a person."""

    approval: Approval
    notifies = True

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        table, timeout = releases_table(flow.naming), self.approval.timeout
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
            *(EXECUTION_NAME, "\n  pipelines reject ", EXECUTION_NAME),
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
            assign=_due(answer=Expr("$string($states.result.reason)")),
        )
        wait.on_error(["Rejected"], flow.fail("Rejected", "The release was rejected: ", CAUSE))
        late = f"Nobody approved the release within {timeout:,} s. Start another run, or raise Approval's timeout."
        wait.on_error(["States.Timeout"], flow.fail("Rejected", late))
        wait.on_any_error(flow.fail("DeployFailed", "The run could not wait for approval: ", CAUSE))
        return model


@dataclass
class LeavePending(Stage):
    """The version stays as it was registered, for a person to approve in the registry."""

    notifies = True

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        note = Expr(
            '$join([<<note>>[$ != null], <<version>> & " waits for approval in the Model Registry."], " ")',
            note=RUN_RESULT.note,
            version=RUN_RESULT.model_package,
        )
        flow.assign("Leave Version Pending", {REGISTRY_DUE: None, RUN_RESULT: RUN_RESULT.updated(note=note)})
        return model


def _due(**fields: Any) -> Assign:
    return {REGISTRY_DUE: if_else(REGISTRY_DUE.equals(None), None, REGISTRY_DUE.updated(**fields))}
