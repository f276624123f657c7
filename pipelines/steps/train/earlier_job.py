"""Takes a finished job in place of a new attempt, and has it judged as any other.

`from_job` names it, or else the cache or the run that is resumed.

Find Earlier Job → Read Earlier Job Tags → Can the job be released? ─ no ─→ InvalidInput
"""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr, Variable, if_else, value_of
from pipelines.asl.states import Route
from pipelines.constants import RECIPE_TAG, STEP_TAG
from pipelines.graph.calls import CAUSE, REPLY
from pipelines.graph.variables import ATTEMPT, PIPELINE_TAGS
from pipelines.steps.sagemaker.ownership import MADE_BY_THIS_PIPELINE, read_tags, tag_value
from pipelines.steps.stage import Builder
from pipelines.steps.train.job_variables import JobVariables

SETTINGS_OF_JOB = Expr("""$merge([
    {"hyperparameters": {}, "instance_type": null, "spot": false},
    {"hyperparameters": $states.result.HyperParameters, "spot": $states.result.EnableManagedSpotTraining,
     "instance_type": $states.result.ResourceConfig.InstanceType}])""")
"""After DescribeTrainingJob."""

_IS_OURS = MADE_BY_THIS_PIPELINE & tag_value(RECIPE_TAG).equals(
    Expr("$join([<<tags>>[Key = <<key>>].Value])", tags=PIPELINE_TAGS, key=RECIPE_TAG)
)


# Should the job miss a gate, the repair must start from the hyperparameters that it really had.
_AS_TRAINED = """$merge([<<settings.hyperparameters>>, $sift($states.result.HyperParameters, function($value, $name) {
    $not($contains($name, /^(sagemaker|_tuning)_/) or $exists($lookup(<<defaults.holds_job_name>>, $name))) })])"""


class _EarlierJob(Variable):
    arn: Expr
    status: Expr
    record: Expr


def offer_reuse(flow: Builder, own: JobVariables, arns: Sequence[str], then: Route) -> None:
    name, as_trained = own.reused, Expr(_AS_TRAINED, settings=own.settings, defaults=own.defaults)
    facts = {
        own.settings: if_else(own.is_named, own.settings, own.settings.updated(hyperparameters=as_trained)),
        **(flow.from_job_facts if own.is_main else {}),
    }

    def refuse(*why: str) -> Route:
        return flow.fail(
            "InvalidInput", if_else(own.is_named, "from_job is ", "The job to reuse is "), name, *why
        )

    job, is_ours = flow.variable("earlier job", of=_EarlierJob), flow.variable("earlier job is ours")
    step = flow.variable("earlier job step")
    found = {
        "arn": REPLY.get("TrainingJobArn"),
        "status": REPLY.get("TrainingJobStatus"),
        "record": own.new_record(REPLY.get("TrainingJobName"), SETTINGS_OF_JOB)
        | {"cached": ~own.is_named if flow.cache else Expr("<<is_found>> ? true", is_found=~own.is_named)},
    }
    with flow.branch(own.reuse):
        find = flow.call(
            "Find Earlier Job",
            "sagemaker:describeTrainingJob",
            {"TrainingJobName": name},
            on=arns,
            assign={job: value_of(found), **facts},
        )
        unknown = (
            ", which is not among this pipeline's jobs (a run's result names its own), or could not be read: "
        )
        find.on_any_error(refuse(unknown, CAUSE))
        assign = {is_ours: _IS_OURS, step: tag_value(STEP_TAG), **(flow.from_job_tags if own.is_main else {})}
        tags = read_tags(flow, "Read Earlier Job Tags", job.arn, on=arns, assign=assign)
        tags.on_any_error(refuse(", whose tags could not be read: ", CAUSE))

        usable = flow.choice("Can the job be released?")
        usable.when(~is_ours, refuse(", which this pipeline or recipe did not train."), "not ours")
        is_anothers = own.is_named & ~step.is_in(["", own.step])
        usable.when(
            is_anothers,
            refuse(", which the step ", step, " trained. Make that the step to release."),
            "another's",
        )
        not_done = refuse(", which is ", job.status, ". Only a job that completed can be released.")
        usable.when(job.status.differs_from("Completed"), not_done, "not completed")
        usable.when(Expr("true"), then.assigning({ATTEMPT: job.record}), "yes")
