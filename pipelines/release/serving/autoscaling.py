"""Keeps a lasting endpoint registered with Application Auto Scaling, however its release ends.

Pause Autoscaling → (the switch) → Apply Autoscaling. After a failure, `Restore Autoscaling` follows the result.
After an abort, the clean-up function does the same.
"""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Route, Task
from pipelines.graph.calls import FUNCTION_ERROR
from pipelines.graph.variables import AUTOSCALING_DUE, SERVING
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, arn
from pipelines.specs.aws.placeholders import ACCOUNT, PARTITION, join
from pipelines.steps.stage import Builder

_SERVICE = "sagemaker.application-autoscaling.amazonaws.com"
_OF_SAGEMAKER = {"StringEquals": {"application-autoscaling:service-namespace": "sagemaker"}}
_TARGETS = [arn("application-autoscaling", "scalable-target/*")]

TO_DELETE_A_SCALED_ENDPOINT = Statement(
    ["application-autoscaling:DeleteScalingPolicy", "application-autoscaling:DeregisterScalableTarget"],
    _TARGETS,
)
_TO_DEREGISTER = Statement(["application-autoscaling:DeregisterScalableTarget"], _TARGETS, _OF_SAGEMAKER)
TO_REMOVE_AUTOSCALING = [
    Statement(["application-autoscaling:DescribeScalingPolicies"], ["*"]),
    _TO_DEREGISTER,
]


def _to_register(endpoints: Sequence[str], configs: Sequence[str]) -> list[Statement]:
    """Auto Scaling checks that the caller could do all that it will do."""
    register = ["application-autoscaling:PutScalingPolicy", "application-autoscaling:RegisterScalableTarget"]
    linked_role = join("arn:", PARTITION, ":iam::", ACCOUNT, f":role/aws-service-role/{_SERVICE}/*")
    return [
        Statement(register, _TARGETS, _OF_SAGEMAKER),
        Statement(["sagemaker:DescribeEndpoint", "sagemaker:UpdateEndpointWeightsAndCapacities"], endpoints),
        Statement(["sagemaker:DescribeEndpointConfig"], configs),
        # It tries these calls with no alarm named, so a grant on its own alarms does not pass.
        Statement(
            ["cloudwatch:DeleteAlarms", "cloudwatch:DescribeAlarms", "cloudwatch:PutMetricAlarm"], ["*"]
        ),
        Statement(
            ["iam:CreateServiceLinkedRole"], [linked_role], {"StringLike": {"iam:AWSServiceName": _SERVICE}}
        ),
    ]


class AutoscalingStates:
    def __init__(self, flow: Builder, endpoints: Sequence[str], configs: Sequence[str]) -> None:
        self._flow, statements = flow, _to_register(endpoints, configs)
        self._function = Function("autoscaling", timeout_seconds=60, statements=[*statements, _TO_DEREGISTER])
        for statement in statements:
            flow.clean_up.allow(statement)
        flow.clean_up.is_needed = flow.clean_up.also_after_success = True
        flow.ending.last_steps.append(self._restore)

    def pause(self, config: Expr, if_failed: Route) -> None:
        """Before `config` is put on the endpoint."""
        flow, done = self._flow, self._flow.label()
        due = SERVING.get("autoscaling").updated(
            endpoint=SERVING.endpoint, variant=SERVING.variant.get("VariantName")
        )
        is_scaled = flow.choice("Is the endpoint autoscaled?")
        is_scaled.when(
            SERVING.get("autoscaling").get("maximum").exists(), flow.next({AUTOSCALING_DUE: due}), "yes"
        )
        is_scaled.otherwise(done)
        payload = {"scaling": AUTOSCALING_DUE, "before": config}
        flow.invoke("Pause Autoscaling", self._function, payload).on_any_error(if_failed)
        flow.place(done)

    def apply(self) -> None:
        """The model stays live, but an endpoint that cannot follow its traffic fails the run."""
        failed = self._flow.fail(
            "AutoscalingFailed",
            "Endpoint ",
            SERVING.endpoint,
            " is serving, but its autoscaling could not be set up: ",
            FUNCTION_ERROR,
        )
        self._if_due("Is autoscaling due?", "Apply Autoscaling").on_any_error(failed)

    def _restore(self) -> None:
        self._if_due("Is autoscaling still due?", "Restore Autoscaling").on_any_error(self._flow.next())

    def _if_due(self, question: str, state: str) -> Task:
        flow, done = self._flow, self._flow.label()
        is_due = flow.choice(question)
        is_due.when(AUTOSCALING_DUE.differs_from(None), flow.next(), "yes")
        is_due.otherwise(done)
        task = flow.invoke(state, self._function, {"scaling": AUTOSCALING_DUE}, {AUTOSCALING_DUE: None})
        flow.place(done)
        return task
