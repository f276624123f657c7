"""The keys of a run's input that override the training job's settings: their checks, and their effect."""

from pipelines.asl.expressions import Expr, concat
from pipelines.graph.run_input import (
    EACH_KEY,
    InputCheck,
    boolean_check,
    for_each_key,
    is_object,
    is_true,
    text_of,
    value_check,
)
from pipelines.graph.variables import DEFAULTS, INPUT
from pipelines.rules.instances import INSTANCES, has_own_disk
from pipelines.specs.jobs.images import KIND_PATTERNS
from pipelines.specs.jobs.training_job import TrainingJob

OVERRIDES = ("hyperparameters", "inputs", "instance_type", "instance_count", "spot")

_HYPERPARAMETERS = INPUT.get("hyperparameters")
_VALUE = Expr("$value")

# The toolkit decodes each value as JSON. `execute()` sends values already encoded; what a person types is
# quoted here unless decoding would give it back unchanged, so "1.10" does not turn into 1.1.
_ENCODED_FOR_SCRIPT = Expr(
    r"""$type($value) != "string" ? $string($value)
    : $contains($value, /^["\[\{]/) or <<is_literal>> ? $value
    : ($listed := $string([$value]); $substring($listed, 1, $length($listed) - 2))""",
    is_literal=_VALUE.matches_whole(
        r"true|false|null|-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9]))?([eE][-+]?[0-9]+)?"
    ),
)


def instance_kind(instance_type: Expr) -> Expr:
    """As `specs.jobs.images.instance_kind`."""
    tests = "".join(
        f'$contains(<<type>>, /{pattern}/) ? "{kind}" : ' for kind, pattern in KIND_PATTERNS.items()
    )
    return Expr(f'{tests}"cpu"', type=instance_type)


def merged_hyperparameters(job: TrainingJob) -> Expr:
    return Expr(
        """$merge([<<defaults.settings>>.hyperparameters,
        $each($exists(<<given>>) ? <<given>> : {}, function($value, $name) { {$name: <<encoded>>} })])""",
        defaults=DEFAULTS,
        given=_HYPERPARAMETERS,
        encoded=_encoded(job),
    )


def first_settings(job: TrainingJob) -> Expr:
    """The first attempt's settings, from an input that has passed its checks."""
    return DEFAULTS.settings.updated(
        hyperparameters=merged_hyperparameters(job),
        inputs=INPUT.get("inputs"),
        instance_type=INPUT.get("instance_type"),
        instance_count=Expr("$number(<<count>>)", count=INPUT.get("instance_count")),
        spot=Expr("$exists(<<spot>>) ? <<is_true>>", spot=INPUT.get("spot"), is_true=is_true("spot")),
    )


def override_checks(job: TrainingJob) -> list[InputCheck]:
    protected = for_each_key(
        INPUT.get("inputs"),
        EACH_KEY.is_in(DEFAULTS.limits.get("protected")),
        "A run may not replace the channel",
        "It carries code or a model. Change the template instead.",
    )
    return [*_hyperparameter_checks(job), protected, *_hardware_checks(job)]


def _encoded(job: TrainingJob) -> Expr:
    return _ENCODED_FOR_SCRIPT if job.script_mode else Expr("$string($value)")


def _hyperparameter_checks(job: TrainingJob) -> list[InputCheck]:
    # The count comes before any check that looks at each of them.
    too_many = Expr(
        """$count($keys(<<given>>)) > 100
        or $count($distinct([$keys(<<defaults.settings>>.hyperparameters), $keys(<<given>>)])) > 100""",
        given=_HYPERPARAMETERS,
        defaults=DEFAULTS,
    )
    is_refused = Expr(
        r"""($value := $lookup(<<given>>, $name); $text := <<encoded>>;
        $name = "" or $length($name) > 256 or $length($text) > 2500 or $contains($name & $text, /[\r\n]/))""",
        given=_HYPERPARAMETERS,
        encoded=_encoded(job),
    )
    return [
        value_check("hyperparameters", is_object(_HYPERPARAMETERS), "Give an object of values."),
        InputCheck(
            too_many,
            concat(
                "With the job's own, there are more than 100 hyperparameters, which is SageMaker's limit."
            ),
        ),
        for_each_key(
            _HYPERPARAMETERS,
            EACH_KEY.matches("^sagemaker_"),
            "A run may not set the hyperparameter",
            "Those that start with sagemaker_ choose the job's code. Change the template instead.",
        ),
        for_each_key(
            _HYPERPARAMETERS,
            is_refused,
            "SageMaker would refuse the hyperparameter",
            "A name takes 1 to 256 characters and a value up to 2,500, each on one line.",
        ),
    ]


def _hardware_checks(job: TrainingJob) -> list[InputCheck]:
    spot, instance_type = boolean_check("spot"), INPUT.get("instance_type")
    if job.instance_type is None:
        advice = "The job uses instance groups, which a run cannot change."
        return [
            spot,
            *(value_check(key, Expr("false"), advice) for key in ("instance_type", "instance_count")),
        ]
    kinds = Expr("[$keys(<<defaults.images>>)]", defaults=DEFAULTS)
    checks = [
        spot,
        value_check(
            "instance_count",
            text_of("instance_count").matches_whole("[1-9][0-9]{0,5}"),
            "Give a whole number, 1 or more.",
        ),
        value_check(
            "instance_type",
            text_of("instance_type").matches_whole(r"ml\.[a-z0-9-]+\.[a-z0-9]+"),
            "Give a type such as ml.m5.large.",
        ),
        value_check(
            "instance_type",
            instance_kind(instance_type).is_in(kinds),
            Expr(
                '"The job has an image for " & $uppercase($join(<<kinds>>, " and ")) & " instances only."',
                kinds=kinds,
            ),
        ),
    ]
    if job.request["ResourceConfig"].get("VolumeKmsKeyId"):
        fits_the_key = ~instance_type.is_in(list(filter(has_own_disk, INSTANCES)))
        advice = "It has local storage, for which AWS refuses the job's volume key."
        checks.append(value_check("instance_type", fits_the_key, advice))
    return checks
