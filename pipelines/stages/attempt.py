"""The expressions that turn settings into one attempt's request, and a finished job into its record."""

from pipelines.asl.expressions import Expr
from pipelines.specs.jobs.hyperparameters import JOB_NAME
from pipelines.stages.run_input import instance_kind

_SETTINGS = Expr("$settings")
TAGS = Expr("$append($defaults.tags, $run.tags)")

_JOB_NAME = Expr("""$run.original_names and $count($earlier) = 0
    ? $run.job : $run.job & "-" & $string($count($earlier) + 1)""")


def new_record(name: str = _JOB_NAME, settings: str = _SETTINGS) -> Expr:
    return Expr(
        r"""($settings_used := <<settings>>; {
    "job_name": <<name>>,
    "hyperparameters": $merge([{}, $each($settings_used.hyperparameters, function($value, $name) {
      $substring($name, 0, 10) = "sagemaker_" or $exists($lookup($defaults.holds_job_name, $name)) ? {}
      : {$name: $contains($value, /^"([^"\x5c\x00-\x1f]|\x5c["\x5c\/bfnrt]|\x5cu[0-9a-fA-F]{4})*"(?![\s\S])/)
                ? $parse($value) : $value}
    })]),
    "instance_type": $settings_used.instance_type, "spot": $settings_used.spot,
    "outcome": "InProgress", "metrics": {}, "billable_seconds": 0, "training_seconds": 0
    })""",
        name=name,
        settings=settings,
    )


_HYPERPARAMETERS = Expr(
    r"""$merge([{}, $each($settings.hyperparameters, function($value, $name) {(
      $around := $lookup($defaults.holds_job_name, $name);
      {$name: $name = <<job_name_key>> ? "\"" & $job_name & "\""
        : $exists($around) and $value = $lookup($defaults.settings.hyperparameters, $name)
          ? $around.before & $lineage & $around.after
        : $value}
    )})])""",
    job_name_key=JOB_NAME,
)

CHANNELS = Expr("""[$map($base.InputDataConfig, function($channel) {(
      $uri := $lookup($settings.inputs, $channel.ChannelName);
      $exists($uri)
        ? $merge([$channel, {"DataSource": {"S3DataSource":
            $merge([$channel.DataSource.S3DataSource, {"S3Uri": $uri}])}}])
        : $channel
    )})]""")

# SageMaker refuses a warm pool with spot, and MaxWaitTimeInSeconds without it.
_RESOURCES = Expr("""$merge([
    $sift($base.ResourceConfig, function($value, $key) {
      $not($settings.spot and $key = "KeepAlivePeriodInSeconds") }),
    $settings.instance_type = null ? {}
      : {"InstanceType": $settings.instance_type, "InstanceCount": $settings.instance_count},
    $settings.volume_size = 0 ? {} : {"VolumeSizeInGB": $settings.volume_size}])""")

# A spot job may wait for capacity as long again as it may run, and at least an hour.
_STOPPING = Expr("""(
    $limits := $merge([{"MaxRuntimeInSeconds": 86400}, $base.StoppingCondition]);
    $run_time := $limits.MaxRuntimeInSeconds;
    $settings.spot
      ? $merge([{"MaxWaitTimeInSeconds": $min([3600000, $run_time + $max([$run_time, 3600])])}, $limits])
      : $sift($limits, function($value, $key) { $key != "MaxWaitTimeInSeconds" })
)""")


def request(*, retrains: bool) -> Expr:
    """The CreateTrainingJob request for the current `settings`.

    Where a pipeline retrains, each attempt has its own checkpoint prefix, or it could resume from NaN weights.
    A retry after the platform's failure keeps that of the job which it `resumes`.
    """
    return Expr(
        r"""(
        $base := $defaults.request;
        $job_name := <<name>>;
        $lineage := $settings.resumes = null ? $job_name : $settings.resumes;
        $below := function($uri, $path) { $replace($uri, /\/+$/, "") & "/" & $path };
        $checkpoints := $base.CheckpointConfig;
        $merge([
          $base,
          {"TrainingJobName": $job_name, "HyperParameters": <<hyperparameters>>, "Tags": <<tags>>,
           "ResourceConfig": <<resources>>, "StoppingCondition": <<stopping>>},
          $exists($base.InputDataConfig) ? {"InputDataConfig": <<channels>>} : {},
          $settings.instance_type != null and $exists($base.AlgorithmSpecification.TrainingImage)
            ? {"AlgorithmSpecification": $merge([
                $base.AlgorithmSpecification, {"TrainingImage": $lookup($defaults.images, <<kind>>)}])}
            : {},
          $settings.spot ? {"EnableManagedSpotTraining": true} : {},
          $exists($checkpoints) and (<<retrains>> or $defaults.checkpoints.per_job)
            ? {"CheckpointConfig": $merge([$checkpoints, {"S3Uri": $below($checkpoints.S3Uri, $lineage)}])}
          : ($settings.spot or true in [$earlier.spot]) and $not($exists($checkpoints))
            and $defaults.checkpoints.for_spot
            ? {"CheckpointConfig": {"S3Uri": $below($base.OutputDataConfig.S3OutputPath, $lineage & "/checkpoints")}}
          : {}])
        )""",
        name=_JOB_NAME,
        hyperparameters=_HYPERPARAMETERS,
        tags=TAGS,
        resources=_RESOURCES,
        stopping=_STOPPING,
        channels=CHANNELS,
        kind=instance_kind(Expr("$settings.instance_type")),
        retrains=retrains,
    )


# Every field but the status may be missing, whatever the API's model says.
JOB_SUMMARY = Expr("""$merge([
    {"secondary": "", "reason": "SageMaker gave no reason.", "artifact": null},
    {"status": $states.result.TrainingJobStatus, "secondary": $states.result.SecondaryStatus,
     "reason": $states.result.FailureReason, "artifact": $states.result.ModelArtifacts.S3ModelArtifacts}])""")

# SageMaker keeps metrics in single precision, so digits after the seventh are noise: 0.97 comes as 0.9700000286.
METRICS = Expr("""$merge([{}, $map([$states.result.FinalMetricDataList], function($metric) {
    $type($metric.Value) != "number" ? {} : (
      $magnitude := $count([$filter([-20..20], function($n) { $abs($metric.Value) >= $power(10, $n) })]) - 21;
      {$metric.MetricName: $round($metric.Value, $max([0, 6 - $magnitude]))})
})])""")

# AWS reports the seconds of one instance, and bills them for each.
UPDATED_RECORD = Expr(
    """$merge([$attempt, {
    "outcome": $finding = null ? $states.result.TrainingJobStatus : $finding.rule,
    "detail": $finding = null ? $states.result.FailureReason : $finding.detail,
    "metrics": <<metrics>>,
    "billable_seconds": $states.result.BillableTimeInSeconds * <<instances>>,
    "training_seconds": $states.result.TrainingTimeInSeconds * <<instances>>}])""",
    instances=Expr("$max([1, $states.result.ResourceConfig.InstanceCount])"),
    metrics=METRICS,
)
