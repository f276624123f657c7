"""The request that moves a lasting endpoint to another config, and what is prepared for it."""

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.asl.states import Assign, Route
from pipelines.constants import WAKE_ALARM
from pipelines.graph.calls import PAYLOAD
from pipelines.graph.variables import RUN, SERVING, SWITCH, tags
from pipelines.release.decision import WANTS_ROLLBACK
from pipelines.release.history import ReleaseHistory
from pipelines.release.serving.autoscaling import TO_REMOVE_AUTOSCALING
from pipelines.release.serving.rollout import Endpoint
from pipelines.resource_kinds import ENDPOINT_CONFIG
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, arn, machine_arn
from pipelines.specs.release.serving import update_fields
from pipelines.steps.stage import Builder

# An update would shrink the fleet to its config's count. Keep it if something else has made it larger.
_WAS_SCALED = """$exists(<<serving.variant>>.InitialInstanceCount) and $exists(<<seen.instances>>)
    and <<seen.instances>> > <<serving.variant>>.InitialInstanceCount
    and $not(<<seen.instances>> in [<<live>>.count])"""

# Going back happens all at once, and under no alarms: those may be ringing because of what it replaces.
_REQUEST = """$merge([
    {"EndpointName": <<serving.endpoint>>, "EndpointConfigName": <<target>>},
    <<target>> = <<run.name>> ? <<update>> : {},
    <<was_scaled>>
      ? {"RetainAllVariantProperties": true,
         "ExcludeRetainedVariantProperties": [{"VariantPropertyType": "DataCaptureConfig"}]} : {}])"""


class Switch:
    """`target` names the config that the endpoint is to get."""

    def __init__(self, flow: Builder, endpoint: Endpoint, history: ReleaseHistory, target: Expr) -> None:
        self._flow, self._endpoint, self._history, self._target = flow, endpoint, history, target
        self._was_scaled, self._update = flow.variable("was scaled", False), flow.variable("update", {})
        self._alarms = [arn("cloudwatch", f"alarm:{flow.naming.prefix}*-5xx")]
        parts = {"target": target, "update": self._update, "was_scaled": self._was_scaled}
        self.request = Expr(_REQUEST, serving=SERVING, run=RUN, **parts)
        """That of UpdateEndpoint."""

    def keep_fleet(self) -> Assign:
        """Once the endpoint has been described."""
        seen = self._endpoint.seen
        live = self._history.entry(seen.config)
        return {self._was_scaled: Expr(_WAS_SCALED, serving=SERVING, seen=seen, live=live)}

    def begin(self, answers: Expr) -> Assign:
        """Tells the clean-up. A model that has given no `answers` bakes under an alarm, but a serverless one cannot."""
        flow = self._flow
        flow.clean_up.is_needed = flow.clean_up.also_after_success = True
        flow.clean_up.allow(Statement(["sagemaker:DescribeEndpoint"], self._endpoint.arns))
        flow.clean_up.allow(Statement(["cloudwatch:DeleteAlarms"], self._alarms))
        machine = machine_arn(flow.naming.pipeline)
        flow.clean_up.allow(Statement(["states:StartExecution"], [machine]))
        has_instances = SERVING.variant.get(
            "InstanceType"
        ).exists() & self._endpoint.seen.is_serverless.equals(False)
        alarm = if_else(answers.get("called").equals(False) & has_instances, concat(RUN.stem, "-5xx"), None)
        switch = if_else(WANTS_ROLLBACK, None, {"endpoint": SERVING.endpoint, "alarm": alarm})
        return {SWITCH: switch, **self.keep_fleet()}

    def prepare(self, if_failed: Route, *, is_async: bool) -> None:
        flow, done = self._flow, self._flow.label()
        is_update = flow.choice("Is it an update?")
        is_update.when(self._endpoint.is_absent, done, "no")
        is_update.otherwise(flow.next())
        rollback = {
            "variant": self._history.entry(self._target).get("variant"),
            "asynchronous": self._endpoint.seen.asynchronous,
            "tags": tags(),
        }
        # A config that somebody else made, whose endpoint this pipeline took over, is left as it is.
        is_ours = self._history.entry(self._target).get("count").exists() | Expr(
            "$contains(<<target>>, <<prefix>>)", target=self._target, prefix=flow.naming.prefix
        )
        payload = {
            "serving": Expr('$sift(<<all>>, function($value, $key) { $key != "smoke_tests" })', all=SERVING),
            "target": self._target,
            "rollback": if_else(WANTS_ROLLBACK & is_ours, rollback, None),
            "alarm": if_else(WANTS_ROLLBACK, None, SWITCH.get("alarm")),
            "bake": update_fields(None),
        }
        on_configs = [
            "AddTags",
            "CreateEndpointConfig",
            "DeleteEndpointConfig",
            "DescribeEndpointConfig",
            "ListTags",
        ]
        wake_alarms = [arn("cloudwatch", f"alarm:{WAKE_ALARM}{each}") for each in self._endpoint.patterns]
        statements = [
            Statement([f"sagemaker:{action}" for action in on_configs], flow.arns(ENDPOINT_CONFIG)),
            Statement(["cloudwatch:PutMetricAlarm"], self._alarms),
            *TO_REMOVE_AUTOSCALING,
            *([Statement(["cloudwatch:DeleteAlarms"], wake_alarms)] if is_async else []),
        ]
        prepared = {
            self._update: PAYLOAD.get("update"),
            self._was_scaled: self._was_scaled & ~PAYLOAD.get("removed_autoscaling"),
        }
        function = Function("prepare_switch", statements=statements)
        flow.invoke("Prepare Switch", function, payload, prepared).on_any_error(if_failed)
        flow.place(done)
