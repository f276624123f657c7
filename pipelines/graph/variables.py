"""The variables that every scope has. All others are made by the stage that uses them.

Within a branch, each of these that is assigned stands for the branch's own copy: see `branches.py`. Stored histories
are read by these names, so they never change.
"""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr, Variable
from pipelines.constants import RUN_TAG
from pipelines.specs.names import RUN_DIGITS, Naming

NOW = Expr("$states.context.State.EnteredTime")
NOW_MILLIS = Expr("$toMillis(<<now>>)", now=NOW)
EXECUTION_ARN = Expr("$states.context.Execution.Id")
EXECUTION_NAME = Expr("$states.context.Execution.Name")
EXECUTION_INPUT = Expr("$states.context.Execution.Input")
INPUT = Variable("run_input")
"""The execution's input, on top of that of the run which it resumes."""


class RunIdentity(Variable):
    name: Expr
    """Also the name of its model and endpoint config."""
    id: Expr
    start: Expr
    """In milliseconds."""
    job: Expr
    """What the names of its training attempts start with."""
    stem: Expr
    """What the names of its other jobs and temporary resources start with."""
    tags: Expr
    original_names: Expr


class CurrentItem(Variable):
    value: Expr
    key: Expr
    """What records and people call it."""
    slug: Expr
    """The key, as it stands in the names of resources."""
    share: Expr
    """Of the item's age: the least that it waits between two looks at a job."""
    start: Expr


class Failure(Variable):
    error: Expr
    cause: Expr


class RunResultSoFar(Variable):
    model_data: Expr
    model_name: Expr
    endpoint_name: Expr
    deployed: Expr
    gate: Expr
    note: Expr
    model_package: Expr


class EarlierRun(Variable):
    inputs: Expr
    """For a `from_job` run: the data of the run that trained the job."""
    steps: Expr
    """The records of the finished steps that this run may reuse."""
    started: Expr
    """When the first of the runs that this one resumes did, in milliseconds."""


class AttemptRecord(Variable):
    job_name: Expr
    hyperparameters: Expr
    outcome: Expr
    detail: Expr
    metrics: Expr
    notices: Expr


class BaseJobRequest(Variable):
    """See `inputs.job.defaults_of`."""

    request: Expr
    settings: Expr
    metrics: Expr
    images: Expr
    checkpoints: Expr
    limits: Expr
    holds_job_name: Expr


class AttemptSettings(Variable):
    hyperparameters: Expr
    inputs: Expr
    instance_type: Expr
    instance_count: Expr
    volume_size: Expr
    spot: Expr
    resumes: Expr
    """The job whose checkpoints the next one starts from, or null."""


class ServingData(Variable):
    """See `specs.release.container.serving_data`."""

    container: Expr
    model: Expr
    variant: Expr
    config: Expr
    update: Expr
    smoke_tests: Expr
    endpoint: Expr
    keep: Expr
    take_over: Expr


RUN = RunIdentity("run")
FAILURE = Failure("failure")
"""Null until the run is bound to fail."""
RUN_RESULT = RunResultSoFar("release")
RESULT = Variable("result")
STEPS = Variable("steps")
"""A record for each step that has started: see `records.py`."""
EARLIER_RUN = EarlierRun("earlier_run")
LOG_SEARCH = Variable("log_search")
"""The log whose end belongs to the cause of `FAILURE`, or null."""
ATTEMPT = AttemptRecord("attempt")
"""The record of the latest training job, or null."""
EARLIER = Variable("earlier")
"""The records of those before it."""
TEMPORARY_RESOURCES = Variable("leftovers")
"""The `kind` and `name` of each job and resource that the clean-up must look for."""
RECORD = Variable("record")
"""Where the run of a recipe is recorded, or null."""
AUTOSCALING_DUE = Variable("autoscaling_due")
"""What the endpoint must be registered with, once its release has ended; or null."""
REGISTRY_DUE = Variable("registry_due")
"""The version in the registry whose status must still be made true; or null."""
SWITCH = Variable("switch")
"""The endpoint that has been asked to take the run's model; or null."""
DUES = Variable("dues")
"""The last three, of each release that took place in a branch."""
ITEM = CurrentItem("item")
"""Within a `ForEach`, or else null."""
ITEM_INDEX = Variable("item_index")
PIPELINE_TAGS = Variable("pipeline_tags")
API_ERROR = Variable("api_error")
"""The cause of the call that last failed."""
POLLS = Variable("job_polls")
"""How often the run has looked at a job. All its jobs share one history."""

# What a template says of its own job and release. A recipe replaces them when the run starts.
DEFAULTS = BaseJobRequest("defaults")
SETTINGS = AttemptSettings("settings")
GATES = Variable("gates")
SERVING = ServingData("serving")
FILE_SYSTEMS = Variable("file_systems")

FROM_JOB = INPUT.get("from_job")
REUSES = FROM_JOB.exists()
RESUMES = INPUT.get("resume").exists()
HAS_FAILED = FAILURE.differs_from(None)


WHOLE_RUN = Expr(
    "$exists(<<run>>.whole) ? <<run>>.whole : <<own>>",
    run=RUN,
    own={key: RUN.get(key) for key in ("id", "name", "start")},
)
"""The run itself, also in a scope that has an identity of its own."""


def own_identity(naming: Naming, key: str) -> Expr:
    """For `RUN`, in a scope whose resources need names and tags of their own. Its id starts with the run's."""
    return Expr(
        """($digits := $substring($hash(<<run.id>> & "/" & <<key>>, "SHA-256"), 0, <<digits>>);
        $stem := <<prefix>> & $digits; $id := $substringBefore(<<run.id>>, "-") & "-" & $digits;
        $merge([<<run>>, {"name": $stem, "stem": $stem, "job": $stem, "id": $id, "original_names": false,
          "whole": <<whole>>, "item": <<item.key>>,
          "tags": [<<run.tags>>[Key != <<tag>>], {"Key": <<tag>>, "Value": $id}]}]))""",
        run=RUN,
        whole=WHOLE_RUN,
        key=key,
        digits=RUN_DIGITS,
        prefix=naming.prefix,
        item=ITEM,
        tag=RUN_TAG,
    )


def tags(own: Expr | Sequence[dict[str, str]] | None = None) -> Expr:
    """The tags of a resource that the run creates. Its `own` replace the pipeline's of the same key."""
    if own is None:
        return Expr("$append(<<pipeline>>, <<run.tags>>)", pipeline=PIPELINE_TAGS, run=RUN)
    return Expr(
        "($own := <<own>>; [<<pipeline>>[$not(Key in [$own.Key])], $own, <<run.tags>>])",
        own=own,
        pipeline=PIPELINE_TAGS,
        run=RUN,
    )
