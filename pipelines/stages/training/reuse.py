"""`from_job`: takes a finished job in place of a new attempt. It is then judged as any other.

Find Earlier Job → Read Earlier Job Tags → Can the job be released? ─ no ─→ InvalidInput
"""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr, Variable, if_else
from pipelines.asl.states import Route
from pipelines.constants import RECIPE_TAG
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import CAUSE, REPLY
from pipelines.stages.core.ownership import MADE_BY_THIS_PIPELINE, read_tags, tag_value
from pipelines.stages.core.run_input import is_name, value_check
from pipelines.stages.core.variables import ATTEMPT, DEFAULTS, INPUT, PIPELINE_TAGS
from pipelines.stages.training import attempt

FROM_JOB = INPUT.get("from_job")
REUSES = FROM_JOB.exists()

SETTINGS_OF_JOB = Expr("""$merge([
    {"hyperparameters": {}, "instance_type": null, "spot": false},
    {"hyperparameters": $states.result.HyperParameters, "spot": $states.result.EnableManagedSpotTraining,
     "instance_type": $states.result.ResourceConfig.InstanceType}])""")
"""After DescribeTrainingJob."""

_IS_OURS = MADE_BY_THIS_PIPELINE & tag_value(RECIPE_TAG).equals(
    Expr("$join([<<tags>>[Key = <<key>>].Value])", tags=PIPELINE_TAGS, key=RECIPE_TAG)
)


class _EarlierJob(Variable):
    arn: Expr
    status: Expr
    record: Expr


def offer_reuse(flow: Builder, arns: Sequence[str], then: Route) -> None:
    name = flow.reused_job or FROM_JOB

    def refuse(*why: str) -> Route:
        return flow.fail("InvalidInput", if_else(REUSES, "from_job is ", "The cached job is "), name, *why)

    check = value_check(
        "from_job", is_name(FROM_JOB, 63), "Give the name of one of this pipeline's training jobs."
    )
    job, is_ours = flow.variable("earlier job", of=_EarlierJob), flow.variable("earlier job is ours")
    found = {
        "arn": REPLY.get("TrainingJobArn"),
        "status": REPLY.get("TrainingJobStatus"),
        "record": attempt.new_record(REPLY.get("TrainingJobName"), SETTINGS_OF_JOB, DEFAULTS)
        | flow.reused_job_facts,
    }
    with flow.branch(flow.inputs.add_shortcut("from_job", REUSES, check, needs_data=True)):
        find = flow.call(
            "Find Earlier Job",
            "sagemaker:describeTrainingJob",
            {"TrainingJobName": name},
            on=arns,
            assign={job: found, **flow.from_job_facts},
        )
        unknown = (
            ", which is not among this pipeline's jobs (a run's result names its own), or could not be read: "
        )
        find.on_any_error(refuse(unknown, CAUSE))
        tags = read_tags(
            flow, "Read Earlier Job Tags", job.arn, on=arns, assign={is_ours: _IS_OURS, **flow.from_job_tags}
        )
        tags.on_any_error(refuse(", whose tags could not be read: ", CAUSE))

        usable = flow.choice("Can the job be released?")
        usable.when(~is_ours, refuse(", which this pipeline or recipe did not train."), "not ours")
        not_done = refuse(", which is ", job.status, ". Only a job that completed can be released.")
        usable.when(job.status.differs_from("Completed"), not_done, "not completed")
        usable.when(Expr("true"), then.assigning({ATTEMPT: job.record}), "yes")
