"""Reads the run that this one builds on: the one that it resumes, or the one that trained its `from_job`."""

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.asl.states import Task
from pipelines.constants import FIND_RUN_TO_RESUME
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.data import GIVEN_INPUTS
from pipelines.graph.machine import Machine
from pipelines.graph.run_input import is_object
from pipelines.graph.variables import (
    EARLIER_RUN,
    EXECUTION_ARN,
    EXECUTION_NAME,
    FROM_JOB,
    INPUT,
    REUSES,
    STEPS,
)
from pipelines.resource_kinds import TRAINING_JOB
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, arn, run_access
from pipelines.specs.names import ORIGINAL_JOB_PREFIX
from pipelines.steps.sagemaker.ownership import OWN_RUNS

_HAS_FINISHED_STEPS = Expr('$exists(<<steps>>[outcome = "Completed" and $type(key) = "string"])', steps=STEPS)
_HAS_FOREIGN_OUTPUT = r"""($own := $replace(<<own>>, /\/+$/, "") & "/";
    $exists(<<resume>>.steps[$not($exists(kind))].outputs.*[$substring($string($), 0, $length($own)) != $own]))"""


def offer_resuming(flow: Machine) -> None:
    """A machine with no function cannot read a history, so `execute()` does that, and gives it as an object."""
    resume, done = flow.inputs.add_key("resume"), flow.label()
    command = concat(
        "\n\nTo go on from the steps that finished, adding --aws for a run on AWS:\n  pipelines resume ",
        EXECUTION_NAME,
    )
    flow.ending.if_failed.append(if_else(_HAS_FINISHED_STEPS, command, ""))
    resumes = flow.choice("Does the run resume another?")
    resumes.when(~(is_object(INPUT) & resume.exists()), done, "no")
    if not any(isinstance(each, Task) and each.function for each in flow.states):
        was_read = done.assigning(
            {EARLIER_RUN: Expr("$merge([<<own>>, <<read>>])", own=EARLIER_RUN, read=resume)}
        )
        # Whoever may start a run may not choose its code, and a job's output may be a model.
        own = flow.variable("own outputs", flow.defaults.output_path)
        is_foreign = Expr(_HAS_FOREIGN_OUTPUT, resume=resume, own=own)
        resumes.when(is_object(resume) & ~is_foreign, was_read, "yes")
        advice = (
            "This machine has no function to read a run with. Use `pipelines resume`, or execute(resume=...)."
        )
        resumes.otherwise(flow.fail("InvalidInput", advice))
    else:
        resumes.otherwise(flow.next())
        followed, to_find_live_model = flow.live_place or (None, [])
        function = Function(
            "trace_sources",
            timeout_seconds=300,
            statements=[run_access(flow.naming.pipeline), *to_find_live_model],
        )
        payload = {"given": INPUT, "execution": EXECUTION_ARN, "followed": followed}
        assign = {INPUT: PAYLOAD.get("input"), EARLIER_RUN: PAYLOAD.get("earlier")}
        find = flow.invoke(FIND_RUN_TO_RESUME, function, {"resume": payload}, assign)
        find.on_error(["NotResumable"], flow.fail("InvalidInput", FUNCTION_ERROR))
        find.on_any_error(flow.fail("InvalidInput", "The run to resume could not be read: ", FUNCTION_ERROR))
    flow.place(done)


def find_run_of_job(flow: Machine) -> None:
    """Goes before all else that a `from_job` run does."""
    shortcut, start = flow.inputs.shortcuts["from_job"], flow.label()
    if (then := shortcut.route) is None:
        is_named = flow.choice("Is an earlier job named?")
        is_named.when(REUSES, start, "yes")
        is_named.otherwise(then := flow.next())
    else:
        shortcut.route = start
    jobs = [
        *flow.arns(TRAINING_JOB, ORIGINAL_JOB_PREFIX),
        arn("sagemaker", f"training-job/{flow.naming.tuning_prefix}*"),
    ]
    statements = [
        Statement(["sagemaker:DescribeTrainingJob", "sagemaker:ListTags"], jobs),
        run_access(flow.naming.pipeline),
    ]
    payload = {
        "job_name": FROM_JOB,
        "own_runs": OWN_RUNS,
        "given": Expr("$merge([{}, <<given>>])", given=GIVEN_INPUTS),
        "names": sorted(flow.data.names_without_training),
        "steps": flow.data.shared_steps,
    }
    # The run may also be resuming one with the same `from_job`.
    steps = Expr("[<<resumed.steps>>, <<found>>.steps]", resumed=EARLIER_RUN, found=PAYLOAD)
    with flow.branch(start):
        function = Function("find_earlier_run", timeout_seconds=300, statements=statements)
        assign = {EARLIER_RUN: EARLIER_RUN.updated(inputs=PAYLOAD.get("inputs"), steps=steps)}
        find = flow.invoke("Find Earlier Run", function, payload, assign)
        find.on_error(
            ["RunUnknown"], flow.fail("InvalidInput", "from_job is ", FROM_JOB, ", ", FUNCTION_ERROR, ".")
        )
        find.on_any_error(
            flow.fail("InvalidInput", "The run of ", FROM_JOB, " could not be read: ", FUNCTION_ERROR)
        )
        flow.goto(then)
