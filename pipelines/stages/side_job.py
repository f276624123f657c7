"""A job that is not an attempt: the preprocessor's, a transform, or a repack. It runs once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Pass, Route, State
from pipelines.specs.aws.permissions import LogStreams, Statement, arn
from pipelines.stages.calls import CAUSE, adopt_own, sdk_call
from pipelines.stages.clean_up import forget, may_leave, resource_type
from pipelines.stages.jobs import RUNNING, create_job, poll_wait
from pipelines.stages.stage import Context


@dataclass(frozen=True)
class SideJob:
    """`state` is the name of the Task that creates it, and `noun` stands in the other states' names."""

    state: str
    noun: str
    kind: str
    name: Expr
    request: Expr
    """All but the name."""
    names: list[str]
    """IAM's wildcards for the name."""
    sync: bool
    error: str = "TrainingFailed"
    also: Sequence[Statement] = ()
    sagemaker_statements: Sequence[Statement] = ()
    assign: Mapping[str, Any] = field(default_factory=dict)
    """Once it has completed. `$job.artifact` is a training job's model."""

    def build(self, context: Context, then: State) -> State:
        kind, ending = self.kind, context.ending
        scope = [arn("sagemaker", f"{resource_type(kind)}/{name}") for name in self.names]
        context.declare({"rounds": 0})
        ending.clean_up.covers(kind, scope)
        ending.clean_up.is_needed |= not self.sync
        name = Expr(f"$request.{kind}Name")
        subject = (f"The {self.noun.lower()} ", name)

        summary = Expr(f"""$merge([{{"reason": "", "artifact": null}}, {{"status": $states.result.{kind}Status,
            "reason": $states.result.FailureReason, "artifact": $states.result.ModelArtifacts.S3ModelArtifacts}}])""")
        describe = sdk_call(
            f"Describe {self.noun}",
            f"sagemaker:describe{kind}",
            {f"{kind}Name": name},
            on=scope,
            assign={"job": summary},
        )
        describe.on_any_error(ending.fail(self.error, *subject, " could not be read: ", CAUSE))
        wait = poll_wait(f"Wait for {self.noun}")
        wait.next(describe)

        group = f"/aws/sagemaker/{kind}s"
        streams = [LogStreams(group, name) for name in self.names]
        log = {"LogGroupName": group, "LogStreamNamePrefix": Expr('<<name>> & "/"', name=name)}
        error = Expr('$job.status = "Stopped" ? <<stopped>> : <<error>>', error=self.error,
                     stopped="TrainingStopped" if self.error == "TrainingFailed" else self.error)  # fmt: skip
        failed = ending.fail_with_log(
            error, *subject, " is ", Expr("$job.status"), ". ", Expr("$job.reason"), log=log, streams=streams
        )
        how = describe.next(Choice(f"How did the {self.noun.lower()} end?"))
        how.when(
            '$job.status = "Completed"', Route(then, {**self.assign, "leftovers": forget(name)}), "completed"
        )
        how.when(f"$not({RUNNING})", failed, "failed")
        how.default_choice(wait)

        create = create_job(
            self.state,
            kind,
            sync=self.sync,
            on=scope,
            also=self.also,
            sagemaker_statements=self.sagemaker_statements,
        )
        refused = ending.fail(self.error, *subject, " could not be started: ", Expr("$refusal"))
        find = adopt_own(self.noun, kind, name, on=scope, ours=Route(describe), otherwise=refused)
        create.on_any_error(Route(find, {"refusal": CAUSE}))
        create.next(describe)

        request = Expr(
            f'$merge([<<request>>, {{"{kind}Name": <<name>>}}])', request=self.request, name=self.name
        )
        start = Pass(
            f"Start {self.noun}",
            assign={"request": request, "waited": 0, "leftovers": may_leave({kind: self.name})},
        )
        start.next(create)
        return start
