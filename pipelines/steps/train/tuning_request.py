"""The expression that turns a job and its search into a CreateHyperParameterTuningJob request."""

from pipelines.asl.expressions import Expr
from pipelines.specs.jobs.search import Search
from pipelines.steps.train import attempt
from pipelines.steps.train.job_variables import JobVariables

# What a trial's definition shares with a training request.
_AS_IN_TRAINING = [
    *("AlgorithmSpecification", "EnableInterContainerTrafficEncryption", "EnableManagedSpotTraining"),
    *("EnableNetworkIsolation", "Environment", "InputDataConfig", "OutputDataConfig", "RetryStrategy"),
    *("RoleArn", "StoppingCondition", "VpcConfig"),
]

# SageMaker needs a range. So where a run fixes them all, one trial runs, with one choice for the first.
_CONFIG = """(
    $config := <<config>>; $fixed := [$keys(<<fixed>>)];
    $names := [$config.ParameterRanges.*.Name];
    $limits := $config.ResourceLimits;
    $count($names[$ in $fixed]) = 0 ? $config
    : $count($names[$not($ in $fixed)]) = 0
      ? {"Strategy": "Random", "HyperParameterTuningJobObjective": $config.HyperParameterTuningJobObjective,
         "ResourceLimits": {"MaxNumberOfTrainingJobs": 1, "MaxParallelTrainingJobs": 1},
         "ParameterRanges": {"CategoricalParameterRanges":
           [{"Name": $names[0], "Values": [$lookup(<<values>>, $names[0])]}]}}
    : $merge([$config, {
        "ParameterRanges": $merge([$each($config.ParameterRanges, function($ranges, $kind) {
          {$kind: [$ranges[$not(Name in $fixed)]]} })]),
        "ResourceLimits": $sift($limits, function($value, $key) {
          $config.Strategy != "Grid" or $key != "MaxNumberOfTrainingJobs" })}])
)"""

_REQUEST = """(
    $job := <<job>>; $config := <<config>>; $searched := [$config.ParameterRanges.*.Name];
    $static := $sift($job.HyperParameters, function($value, $name) { $not($name in $searched) });
    $merge([<<more>>, {"HyperParameterTuningJobConfig": $config, "Tags": $job.Tags,
      "TrainingJobDefinition": $merge([
        $sift($job, function($value, $key) { $key in <<shared>> }),
        {"StaticHyperParameters": $merge([{}, $static]), <<resources>>: $job.ResourceConfig,
         "CheckpointConfig": <<checkpoints>>}])}])
)"""


def request(
    config: Expr, search: Search, own: JobVariables, fixed: Expr, name: Expr, variables: Expr | None = None
) -> Expr:
    """All but the name. The hyperparameters that are keys of `fixed` leave the search.

    Spot trials get no checkpoint URI unasked. If AWS gave them all one prefix, each would resume from another's.
    """
    job = attempt.request(own.defaults, own.settings, own.tags, retrains=False, job_name=name)
    return Expr(
        _REQUEST,
        job=attempt.with_variables(job, variables) if variables else job,
        config=Expr(_CONFIG, config=config, fixed=fixed, values=own.settings.hyperparameters),
        more=dict(search.more),
        shared=_AS_IN_TRAINING,
        resources=search.resources_field,
        checkpoints=own.defaults.request.get("CheckpointConfig"),
    )
