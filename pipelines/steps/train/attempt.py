"""The expressions that turn settings into an attempt's request, and a job into its record."""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr
from pipelines.graph.sizes import size_of
from pipelines.graph.variables import ATTEMPT, EARLIER, RUN, AttemptSettings, BaseJobRequest
from pipelines.specs.aws.permissions import LogStreams, Statement
from pipelines.specs.jobs.hyperparameters import INSTANCE_TYPE, JOB_NAME
from pipelines.steps.inputs.overrides import instance_kind

FULL_RECORDS = 24 * 1024
"""The bytes of earlier attempts' records beyond which further ones are shortened."""
SHORT_RECORD = 1000
"""The most bytes in a shortened one."""

# A quoted string that `$parse` takes. Backslashes are written as \x5c, which every engine reads alike.
_JSON_STRING = r'"([^"\x5c\x00-\x1f]|\x5c["\x5c\/bfnrt]|\x5cu[0-9a-fA-F]{4})*"'


def shown_hyperparameters(encoded: Expr, defaults: BaseJobRequest) -> Expr:
    """The user's own, without the quotes that script mode adds."""
    return Expr(
        r"""$merge([{}, $each(<<encoded>>, function($value, $name) {
          $contains($name, /^(sagemaker|_tuning)_/) or $exists($lookup(<<defaults.holds_job_name>>, $name)) ? {}
          : {$name: <<is_quoted>> ? $parse($value) : $value}
        })])""",
        encoded=encoded,
        defaults=defaults,
        is_quoted=Expr("$value").matches_whole(_JSON_STRING),
    )


def new_record(name: Expr, settings: Expr, defaults: BaseJobRequest) -> dict[str, object]:
    return {
        "job_name": name,
        "hyperparameters": shown_hyperparameters(settings.get("hyperparameters"), defaults),
        "instance_type": settings.get("instance_type"),
        "spot": settings.get("spot"),
        "outcome": "InProgress",
        "metrics": {},
        "billable_seconds": 0,
        "training_seconds": 0,
    }


NEXT_NUMBER = Expr("$count(<<earlier>>) + (<<attempt>> = null ? 1 : 2)", earlier=EARLIER, attempt=ATTEMPT)
NEXT_JOB_NAME = Expr(
    '<<run.original_names>> and <<number>> = 1 ? <<run.job>> : <<run.job>> & "-" & <<number>>',
    number=NEXT_NUMBER,
    run=RUN,
)


def archived(record: Expr, next_hyperparameters: Expr | None = None) -> Expr:
    """`EARLIER` with one more record, which is shortened if the run's result would grow too large.

    A shortened record keeps only the hyperparameters that the next attempt changes, and says so in `like_next`.
    """
    return Expr(
        r"""(
        $record := <<record>>; $next := <<next>>;
        $if_short := function($object) { <<object_size>> <= 180 ? $object : {} };
        $cut := function($text) { $substring($replace($text, /[^ -!#-\x5b\x5d-~]/, "?"), 0, 150) };
        $changed := $sift($record.hyperparameters, function($value, $name) { $value != $lookup($next, $name) });
        $append(<<earlier>>, [<<total_size>> <= <<room>> ? $record : $merge([
          $sift($record, function($value, $key) { $type($value) in ["number", "boolean", "null"] }),
          {"job_name": $record.job_name, "outcome": $record.outcome, "instance_type": $record.instance_type,
           "step": $record.step, "resumed_from": $record.resumed_from, "item": $record.item,
           "detail": $cut($record.detail), "repair": $cut($record.repair), "metrics": $if_short($record.metrics),
           "hyperparameters": $if_short($merge([{}, $changed])), "like_next": $next != {} ? true}])])
        )""",
        record=record,
        next=next_hyperparameters or {},
        earlier=EARLIER,
        object_size=size_of(Expr("$object")),
        total_size=size_of(Expr("[<<earlier>>, $record]", earlier=EARLIER)),
        room=FULL_RECORDS,
    )


def channels(configured: Expr, settings: AttemptSettings) -> Expr:
    """`InputDataConfig`, with the data that `settings` names."""
    return Expr(
        """[$map(<<configured>>, function($channel) {(
          $uri := $lookup(<<settings.inputs>>, $channel.ChannelName);
          $exists($uri) and $exists($channel.DataSource.S3DataSource)
            ? $merge([$channel, {"DataSource": {"S3DataSource":
                $merge([$channel.DataSource.S3DataSource, {"S3Uri": $uri}])}}])
            : $channel
        )})]""",
        configured=configured,
        settings=settings,
    )


_HYPERPARAMETERS = r"""$merge([{}, $each(<<settings.hyperparameters>>, function($value, $name) {(
      $around := $lookup(<<defaults.holds_job_name>>, $name);
      {$name: $name = <<job_name_key>> ? "\"" & <<job_name>> & "\""
        : $name = <<type_key>> and <<settings.instance_type>> != null ? "\"" & <<settings.instance_type>> & "\""
        : $exists($around) and $value = $lookup(<<defaults.settings>>.hyperparameters, $name)
          ? $around.before & <<lineage>> & $around.after
        : $value}
    )})])"""

# SageMaker refuses a warm pool with spot, and MaxWaitTimeInSeconds without it.
_RESOURCES = """$merge([
    $sift(<<defaults.request>>.ResourceConfig, function($value, $key) {
      $not(<<settings.spot>> and $key = "KeepAlivePeriodInSeconds") }),
    <<settings.instance_type>> = null ? {}
      : {"InstanceType": <<settings.instance_type>>, "InstanceCount": <<settings.instance_count>>},
    <<settings.volume_size>> = 0 ? {} : {"VolumeSizeInGB": <<settings.volume_size>>}])"""

# A spot job may wait for capacity as long again as it may run, and at least an hour.
_STOPPING = """(
    $limits := $merge([{"MaxRuntimeInSeconds": 86400}, <<defaults.request>>.StoppingCondition]);
    $run_time := $limits.MaxRuntimeInSeconds;
    <<settings.spot>>
      ? $merge([{"MaxWaitTimeInSeconds": $min([3600000, $run_time + $max([$run_time, 3600])])}, $limits])
      : $sift($limits, function($value, $key) { $key != "MaxWaitTimeInSeconds" })
)"""

# The URI is a plain key prefix. Without its last slash, attempt 1 would also download attempt 10's files.
_CHECKPOINTS = r"""(
    $own := <<defaults.request>>.CheckpointConfig;
    $below := function($uri, $path) { $replace($uri, /\/+$/, "") & "/" & <<lineage>> & $path };
    $exists($own) and (<<retrains>> or <<defaults.checkpoints>>.per_job)
      ? $merge([$own, {"S3Uri": $below($own.S3Uri, "/")}])
    : $not($exists($own)) and <<defaults.checkpoints>>.for_spot
      and (<<settings.spot>> or <<settings.resumes>> != null and true in [<<earlier>>.spot])
      ? {"S3Uri": $below(<<defaults.request>>.OutputDataConfig.S3OutputPath, "/checkpoints/")}
)"""

_ALGORITHM = """<<settings.instance_type>> != null and $exists(<<algorithm>>.TrainingImage)
    ? $merge([<<algorithm>>, {"TrainingImage": $lookup(<<defaults.images>>, <<kind>>)}])"""


def request(
    defaults: BaseJobRequest,
    settings: AttemptSettings,
    tags: Expr,
    *,
    retrains: bool,
    job_name: Expr = ATTEMPT.job_name,
) -> Expr:
    """The CreateTrainingJob request of the current attempt, but for its name.

    Where a pipeline retrains, each attempt has its own checkpoint prefix, or it could resume from NaN weights.
    A retry after the platform's failure keeps that of the job which it resumes.
    """
    lineage = Expr("<<s.resumes>> = null ? <<name>> : <<s.resumes>>", s=settings, name=job_name)
    both = {"defaults": defaults, "settings": settings, "lineage": lineage}
    configured = defaults.request.get("InputDataConfig")
    return defaults.request.updated(
        HyperParameters=Expr(
            _HYPERPARAMETERS, job_name_key=JOB_NAME, type_key=INSTANCE_TYPE, job_name=job_name, **both
        ),
        Tags=tags,
        ResourceConfig=Expr(_RESOURCES, **both),
        StoppingCondition=Expr(_STOPPING, **both),
        InputDataConfig=Expr(
            "$exists(<<own>>) ? <<new>>", own=configured, new=channels(configured, settings)
        ),
        AlgorithmSpecification=Expr(
            _ALGORITHM,
            algorithm=defaults.request.get("AlgorithmSpecification"),
            kind=instance_kind(settings.instance_type),
            **both,
        ),
        EnableManagedSpotTraining=Expr("<<settings.spot>> ? true", **both),
        CheckpointConfig=Expr(_CHECKPOINTS, retrains=retrains, earlier=EARLIER, **both),
    )


def with_variables(request: Expr, variables: Expr) -> Expr:
    """The request with more variables in its environment. `variables` may be nothing."""
    merged = "($all := $merge([{}, $request.Environment, <<variables>>]); $count($keys($all)) > 0 ? $all)"
    return Expr(
        '($request := <<request>>; $merge([$request, {"Environment": <<merged>>}]))',
        request=request,
        merged=Expr(merged, variables=variables),
    )


GPU_METRICS_ACCESS = Statement(["cloudwatch:GetMetricData"], ["*"])
"""The action has no resources to scope to."""


def to_read_jobs(arns: Sequence[str], logs: Sequence[LogStreams]) -> list[Statement]:
    """What a function needs to read the jobs' descriptions and logs."""
    return [
        Statement(["sagemaker:DescribeTrainingJob"], arns),
        Statement(["logs:DescribeLogStreams"], [logs[0].group_arn]),
        Statement(["logs:GetLogEvents"], [each.arn for each in logs]),
    ]


def time_limit(defaults: BaseJobRequest, settings: AttemptSettings) -> Expr:
    """The longest that an attempt may take, in seconds."""
    limits = Expr(_STOPPING, defaults=defaults, settings=settings)
    return Expr("$max(<<limits>>.[MaxRuntimeInSeconds, MaxWaitTimeInSeconds])", limits=limits)


# SageMaker keeps metrics in single precision, so digits after the seventh are noise: 0.97 comes as 0.9700000286.
FINAL_METRICS = Expr("""$merge([{}, $map([$states.result.FinalMetricDataList], function($metric) {
    $type($metric.Value) != "number" ? {} : (
      $magnitude := $count([$filter([-20..7], function($n) { $abs($metric.Value) >= $power(10, $n) })]) - 21;
      {$metric.MetricName: $magnitude > 6 ? $metric.Value : $round($metric.Value, 6 - $magnitude)})
})])""")
"""After DescribeTrainingJob."""


_OF_ALL_INSTANCES = "$states.result.{}TimeInSeconds * $max([1, $states.result.ResourceConfig.InstanceCount])"
SECONDS = {
    f"{kind.lower()}_seconds": Expr(_OF_ALL_INSTANCES.format(kind)) for kind in ("Billable", "Training")
}
"""After DescribeTrainingJob. AWS reports one instance's seconds, and bills each."""


def described(**more: Expr) -> Expr:
    """After DescribeTrainingJob: the attempt's record."""
    return ATTEMPT.updated(**SECONDS, **more)
