"""Records each call that a machine or a function makes, and holds it against the plan's statements.

tests/cdk/test_permissions.py shows that the synthesized roles have exactly these statements.
"""

import sys
import threading
from typing import Any, NamedTuple

from botocore.client import BaseClient

from pipelines.local.aws.functions import Functions
from pipelines.local.aws.iam import allows, permissions_for
from pipelines.local.target import LocalTarget
from pipelines.targets.target import Cloud
from tests.support.runs import eventually

MACHINE = "machine"
_INVOKE = Functions._run.__code__
# A run's own data is granted by `allow_inputs_from`, and the function does without what it may not read.
_MAY_BE_DENIED = {("FindRequests", "s3:GetObject"), ("FindRequests", "s3:ListBucket")}


class Caller(NamedTuple):
    pipeline: str
    role: str
    """MACHINE, or a function's name."""
    state: str | None = None
    environment: Any = None
    """The interpreter's, for a state."""

    def abort(self):
        """Stop the execution as the console would, while this call is on its way."""
        arn = self.environment.states.context_object.context_object_data["Execution"]["Id"]
        stop = Cloud.open_one().target("", None, None).client("stepfunctions").stop_execution
        threading.Thread(target=stop, kwargs={"executionArn": arn}).start()
        eventually(lambda: not self.environment.is_running())


class Need(NamedTuple):
    pipeline: str
    role: str
    action: str
    resource: str


def caller():
    """Who is making the call that this thread is in the middle of. None for the test and for the cloud itself.

    It raises for a machine or a function that it cannot identify, so that a rename cannot silence the check.
    """
    frame, modules = sys._getframe(), set()
    while frame := frame.f_back:
        if frame.f_code.co_name == "_eval_execution":
            context = (environment := frame.f_locals["env"]).states.context_object.context_object_data
            return Caller(context["StateMachine"]["Name"], MACHINE, context["State"]["Name"], environment)
        if frame.f_code is _INVOKE:
            pipeline, _, function = frame.f_locals["function"].name.rpartition("-")
            return Caller(pipeline, function)
        modules.add(frame.f_globals.get("__name__", ""))
    if unknown := [name for name in modules if name.startswith(("moto.stepfunctions", Functions.__module__))]:
        raise LookupError(f"{unknown[0]} makes a call for a role that caller() cannot identify.")
    return None


class Calls:
    def __init__(self, monkeypatch):
        self.needs, self.denied = set(), set()
        self.granted = {}
        """The statements of each role of each pipeline that has been deployed."""
        self.around = lambda caller, operation, call: call()
        """Makes each call of a machine or a function. A test may put in its own."""
        self._our_states = {}
        prepare, make_call = LocalTarget.prepare, BaseClient._make_api_call

        def prepare_and_note(target, plan):
            prepare(target, plan)
            self._note(target, plan)

        def check_and_call(client, operation, request):
            if (who := caller()) is None:
                return make_call(client, operation, request)
            self._check(who, client, operation, request)
            return self.around(who, operation, lambda: make_call(client, operation, request))

        monkeypatch.setattr(LocalTarget, "prepare", prepare_and_note)
        monkeypatch.setattr(BaseClient, "_make_api_call", check_and_call)

    def allows(self, pipeline, role, action, resource):
        return allows(self.granted[pipeline].get(role, ()), action, resource)

    def watch(self, pipeline, policy):
        """For a machine whose role has this policy."""
        self.granted[pipeline.name] = {MACHINE: policy["Statement"]}
        self._our_states[pipeline.name] = {task.state_id for task in pipeline.plan().tasks}

    def _note(self, target, plan):
        roles = {MACHINE: plan.statements} | {each.name: each.statements for each in plan.functions}
        self.granted[plan.name] = target.resolve(
            {role: [each.to_dict() for each in statements] for role, statements in roles.items()}
        )
        self._our_states[plan.name] = {task.state_id for task in plan.tasks}

    def _check(self, who, client, operation, request):
        # Users grant what their own steps need.
        if who.pipeline in self.granted and who.state in (None, *self._our_states[who.pipeline]):
            for action, resource in permissions_for(client, operation, request):
                self.needs.add(need := Need(who.pipeline, who.role, action, resource or "*"))
                if not self.allows(*need) and need[1:3] not in _MAY_BE_DENIED:
                    self.denied.add(need)
