"""Starts a training or transform job exactly once, and knows how long to wait for it."""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Retry, Task, Wait
from pipelines.rules.evaluation import pacing
from pipelines.specs.aws.permissions import Statement, arn
from pipelines.stages.calls import DEFAULT_RETRIES, integration, sdk_call

RUNNING = '$not($job.status in ["Completed", "Failed", "Stopped", "Deleting"])'
TIME_LIMIT = Expr("""$max([86400 * $number($not($exists($request.StoppingCondition))),
    $request.StoppingCondition.MaxRuntimeInSeconds, $request.StoppingCondition.MaxWaitTimeInSeconds])""")

# As `rules.pacing.next_wait`, for the states that call no function.
POLL_WAIT = Expr(
    """$ceil($max([
        <<shortest>>, $min([<<longest>>, $waited * <<share>>]),
        $rounds < <<rounds>> / 2 ? 0
          : $max([<<limit>> - $waited, $waited / 10]) / $max([<<rounds>> - $rounds, 50])]))""",
    shortest=pacing.SHORTEST_WAIT,
    longest=pacing.LONGEST_WAIT,
    share=pacing.SHARE_OF_AGE,
    rounds=pacing.ROUNDS,
    limit=TIME_LIMIT,
)


def poll_wait(name: str) -> Wait:
    waited = Expr("$waited + <<wait>>", wait=POLL_WAIT)
    return Wait(name, POLL_WAIT, assign={"rounds": Expr("$rounds + 1"), "waited": waited})


def create_job(
    name: str,
    kind: str,
    *,
    sync: bool,
    on: Sequence[str],
    also: Sequence[Statement] = (),
    sagemaker_statements: Sequence[Statement] = (),
) -> Task:
    """A Task that sends the variable `request`. With `sync`, it also waits for the job's end."""
    also = [Statement(["sagemaker:AddTags"], on), *also]
    call = f"sagemaker:create{kind}"
    if not sync:
        return sdk_call(
            name, call, Expr("$request"), on=on, also=also, sagemaker_statements=sagemaker_statements
        )
    managed_rule = arn("events", f"rule/StepFunctionsGetEventsForSageMaker{kind}sRule")
    return Task(
        name,
        integration(f"{call}.sync"),
        Expr("$request"),
        retry=Retry(["SageMaker.AmazonSageMakerException", "SageMaker.ThrottlingException"], DEFAULT_RETRIES),
        statements=[
            Statement([f"sagemaker:{verb}{kind}" for verb in ("Create", "Describe", "Stop")], on),
            Statement(["events:DescribeRule", "events:PutRule", "events:PutTargets"], [managed_rule]),
            *also,
        ],
        sagemaker_statements=sagemaker_statements,
    )
