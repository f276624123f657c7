"""`from_job`: takes a finished job in place of a new attempt. It is then judged as any other.

Find Earlier Job → Read Earlier Job Tags → Can the job be released? ─ no ─→ InvalidInput
"""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Route
from pipelines.constants import PREPROCESSOR_TAG, RECIPE_TAG
from pipelines.stages import attempt
from pipelines.stages.calls import CAUSE, MADE_BY_THIS_PIPELINE, read_tags, sdk_call, tag_value
from pipelines.stages.stage import Context

REUSES = "$exists($input.from_job)"
_NAME = Expr("$input.from_job")
_SETTINGS = Expr("""$merge([
    {"hyperparameters": {}, "instance_type": null, "spot": false},
    {"hyperparameters": $states.result.HyperParameters, "spot": $states.result.EnableManagedSpotTraining,
     "instance_type": $states.result.ResourceConfig.InstanceType}])""")


def offer_reuse(context: Context, scope: Sequence[str], then: Route) -> None:
    def refuse(*why: str) -> Route:
        return context.ending.fail("InvalidInput", "from_job is ", _NAME, *why)

    earlier = {
        "arn": Expr("$states.result.TrainingJobArn"),
        "status": Expr("$states.result.TrainingJobStatus"),
        "record": attempt.new_record(Expr("$states.result.TrainingJobName"), _SETTINGS),
    }
    find = sdk_call(
        "Find Earlier Job",
        "sagemaker:describeTrainingJob",
        {"TrainingJobName": _NAME},
        on=scope,
        assign={"reused": earlier},
    )
    find.on_any_error(
        refuse(
            ", which is not among this pipeline's jobs (a run's result names its own), or could not be read: ",
            CAUSE,
        )
    )
    is_ours = Expr(
        "<<pipeline>> and <<recipe>> = $join([$defaults.tags[Key = <<key>>].Value])",
        pipeline=MADE_BY_THIS_PIPELINE,
        recipe=tag_value(RECIPE_TAG),
        key=RECIPE_TAG,
    )
    found = {"is_ours": is_ours, "preprocessor_job": tag_value(PREPROCESSOR_TAG)}
    tags = find.next(read_tags("Read Earlier Job Tags", Expr("$reused.arn"), on=scope, assign=found))
    tags.on_any_error(refuse(", whose tags could not be read: ", CAUSE))

    usable = tags.next(Choice("Can the job be released?"))
    usable.when("$not($is_ours)", refuse(", which this pipeline or recipe did not train."), "not ours")
    not_done = refuse(", which is ", Expr("$reused.status"), ". Only a job that completed can be released.")
    usable.when('$reused.status != "Completed"', not_done, "not completed")
    usable.when("true", then.assigning(attempt=Expr("$reused.record")), "yes")
    context.shortcuts["from_job"] = Route(find)
