"""The expressions that check a run's input and merge it over the job's own settings.

Patterns end in `(?![\\s\\S])` because `$` matches before a last newline in some engines.
"""

from collections.abc import Collection
from typing import Any

from pipelines.asl.expressions import Expr, concat
from pipelines.rules.instances import INSTANCES, has_own_disk
from pipelines.specs.jobs.channels import s3_source
from pipelines.specs.jobs.images import KIND_PATTERNS
from pipelines.specs.jobs.training_job import TrainingJob

OVERRIDES = ("hyperparameters", "inputs", "instance_type", "instance_count", "spot")
_NAME = r"/^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?(?![\s\S])/"

WANTS_ROLLBACK = Expr('$lowercase($string($input.rollback)) = "true"')


def limits(job: TrainingJob) -> dict[str, Any]:
    """What the checks need to know of the job, as part of the variable `defaults`."""
    channels = {channel["ChannelName"]: channel for channel in job.request.get("InputDataConfig", [])}
    protected = sorted(job.traits.protected_channels & set(channels))
    return {
        "protected": protected,
        "channels": [
            name for name, channel in channels.items() if s3_source(channel) and name not in protected
        ],
    }


# The toolkit decodes each value as JSON. `execute()` sends values already encoded; what a person types is
# quoted here unless decoding would give it back unchanged, so "1.10" does not turn into 1.1.
_ENCODE_FOR_SCRIPT = Expr(r"""function($value) {
    $type($value) != "string" ? $string($value)
    : $contains($value, /^["\[\{]|^(true|false|null|-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9]))?([eE][-+]?[0-9]+)?)(?![\s\S])/)
      ? $value
      : ($listed := $string([$value]); $substring($listed, 1, $length($listed) - 2))
}""")


def instance_kind(instance_type: Expr) -> Expr:
    """As `specs.images.instance_kind`."""
    tests = "".join(
        f'$contains(<<type>>, /{pattern}/) ? "{kind}" : ' for kind, pattern in KIND_PATTERNS.items()
    )
    return Expr(f'{tests}"cpu"', type=instance_type)


def _given_hyperparameters(job: TrainingJob) -> Expr:
    return Expr(
        """(
        $encode := <<encode>>;
        $merge([{}, $each($exists($in.hyperparameters) ? $in.hyperparameters : {},
                          function($value, $name) { {$name: $encode($value)} })])
        )""",
        encode=_ENCODE_FOR_SCRIPT if job.script_mode else Expr("function($value) { $string($value) }"),
    )


def settings(job: TrainingJob) -> Expr:
    """The first attempt's settings, from an input that has no `problem`."""
    return Expr(
        """(
        $in := $input;
        $merge([
          $defaults.settings,
          {"hyperparameters": $merge([$defaults.settings.hyperparameters, <<given>>]),
           "inputs": $in.inputs,
           "instance_type": $in.instance_type,
           "instance_count": $number($in.instance_count)},
          $exists($in.spot) ? {"spot": $lowercase($string($in.spot)) = "true"} : {}])
        )""",
        given=_given_hyperparameters(job),
    )


def is_name(key: str, limit: int) -> Expr:
    return Expr(
        f'$type($in.{key}) = "string" and $length($in.{key}) <= <<limit>> and $contains($in.{key}, {_NAME})',
        limit=limit,
    )


def problem(job: TrainingJob, max_job_name: int, keys: Collection[str]) -> Expr:
    """The first thing wrong with the input, as a sentence, or null."""
    advice = "letters, digits and hyphens, with a letter or digit at each end."
    checks = [
        (Expr('$type($in) != "object"'), concat("The input must be a JSON object, such as {}.")),
        # The console fills in a Comment.
        _each_key(
            Expr("$in"),
            Expr("$not($name in <<keys>>)", keys=[*keys, "Comment"]),
            "The input has the unknown key",
            f"The keys are: {', '.join(keys)}.",
        ),
        _value("job_name", is_name("job_name", max_job_name), f"Use 1 to {max_job_name} {advice}"),
        _value("from_job", is_name("from_job", 63), "Give the name of one of this pipeline's training jobs."),
        _boolean("rollback"),
        _alone(Expr("$exists($in.from_job)"), OVERRIDES, "from_job"),
        _alone(WANTS_ROLLBACK, [*OVERRIDES, "from_job"], "rollback"),
        *_hyperparameter_checks(job),
        *_channel_checks(),
        *_hardware_checks(job),
    ]
    parts = {f"if{n}": bad for n, (bad, _) in enumerate(checks)}
    parts |= {f"then{n}": message for n, (_, message) in enumerate(checks)}
    chain = "".join(f"<<if{n}>> ? <<then{n}>> : " for n in range(len(checks)))
    return Expr(f"($in := $input; {chain} null)", **parts)


_Check = tuple[Expr, Expr]
"""A condition that means the input is bad, and the message for it. Earlier checks have passed."""


def _value(key: str, valid: Expr, advice: str) -> _Check:
    return (
        Expr(f"$exists($in.{key}) and $not(<<valid>>)", valid=valid),
        concat(f"{key} is ", Expr(f"$substring($string($in.{key}), 0, 200)"), ". ", advice),
    )


def _boolean(key: str) -> _Check:
    return _value(key, Expr(f'$lowercase($string($in.{key})) in ["true", "false"]'), "Give true or false.")


def _alone(applies: Expr, others: Collection[str], key: str) -> _Check:
    bad = Expr("<<applies>> and $name in <<others>>", applies=applies, others=list(others))
    return _each_key(
        Expr("$in"), bad, f"A run with {key} trains nothing, and cannot use", "Leave one of the two out."
    )


def _each_key(of: Expr, bad: Expr, complaint: str, *advice: str) -> _Check:
    names = Expr("[$filter([$keys(<<of>>)], function($name) { <<bad>> })]", of=of, bad=bad)
    return (
        Expr("$exists(<<of>>) and $count(<<names>>) > 0", of=of, names=names),
        concat(f'{complaint} "', Expr("<<names>>[0]", names=names), '". ', *advice),
    )


def _hyperparameter_checks(job: TrainingJob) -> list[_Check]:
    given = Expr("$in.hyperparameters")
    return [
        _value("hyperparameters", Expr('$type($in.hyperparameters) = "object"'), "Give an object of values."),
        _each_key(
            given,
            Expr('$substring($name, 0, 10) = "sagemaker_"'),
            "A run may not set the hyperparameter",
            "Those that start with sagemaker_ choose the job's code. Change the template instead.",
        ),
        _each_key(
            given,
            Expr(
                r"""$name = "" or $length($name) > 256 or $contains($name, /[\r\n]/)
                    or ($text := $lookup(<<encoded>>, $name); $length($text) > 2500 or $contains($text, /[\r\n]/))""",
                encoded=_given_hyperparameters(job),
            ),
            "SageMaker would refuse the hyperparameter",
            "A name takes 1 to 256 characters and a value up to 2,500, each on one line.",
        ),
        (
            Expr(
                "$count($distinct([$keys($defaults.settings.hyperparameters), $keys($in.hyperparameters)])) > 100"
            ),
            concat(
                "With the job's own, there are more than 100 hyperparameters, which is SageMaker's limit."
            ),
        ),
    ]


def _channel_checks() -> list[_Check]:
    given = Expr("$in.inputs")
    return [
        _value(
            "inputs", Expr('$type($in.inputs) = "object"'), 'Give an object, as in {"train": "s3://b/new/"}.'
        ),
        _each_key(
            given,
            Expr("$name in $defaults.limits.protected"),
            "A run may not replace the channel",
            "It carries code or a model. Change the template instead.",
        ),
        _each_key(
            given,
            Expr("$not($name in $defaults.limits.channels)"),
            "The job has no S3 channel",
            "It has: ",
            Expr(
                '$count($defaults.limits.channels) = 0 ? "none." : $join($defaults.limits.channels, ", ") & "."'
            ),
        ),
        _each_key(
            given,
            Expr(r"""($uri := $lookup($in.inputs, $name);
                $not($type($uri) = "string" and $length($uri) <= 1024
                     and $contains($uri, /^s3:\/\/[^\/\s]+(\/.*)?(?![\s\S])/)))"""),
            "There is no S3 URI for the channel",
            "Give one such as s3://bucket/folder/.",
        ),
    ]


def _fits_the_volume_key() -> _Check:
    refused = Expr("$not($in.instance_type in <<types>>)", types=list(filter(has_own_disk, INSTANCES)))
    return _value(
        "instance_type", refused, "It has local storage, for which AWS refuses the job's volume key."
    )


def _hardware_checks(job: TrainingJob) -> list[_Check]:
    spot = _boolean("spot")
    if job.instance_type is None:
        advice = "The job uses instance groups, which a run cannot change."
        return [spot, *(_value(key, Expr("false"), advice) for key in ("instance_type", "instance_count"))]
    return [
        spot,
        _value(
            "instance_count",
            Expr(r"$contains($string($in.instance_count), /^[1-9][0-9]{0,5}(?![\s\S])/)"),
            "Give a whole number, 1 or more.",
        ),
        _value(
            "instance_type",
            Expr(r"$contains($string($in.instance_type), /^ml\.[a-z0-9-]+\.[a-z0-9]+(?![\s\S])/)"),
            "Give a type such as ml.m5.large.",
        ),
        _value(
            "instance_type",
            Expr("<<kind>> in [$keys($defaults.images)]", kind=instance_kind(Expr("$in.instance_type"))),
            Expr('''"The job has an image for " & $uppercase($join([$keys($defaults.images)], " and "))
                & " instances only."'''),
        ),
        *([_fits_the_volume_key()] if job.request["ResourceConfig"].get("VolumeKmsKeyId") else []),
    ]
