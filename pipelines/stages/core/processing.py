"""Runs a processing job, and records it under `steps` in the result.

Start → Process → Describe → How did it end? → List <output> → Has <output> any data?
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.asl.states import Assign
from pipelines.resource_kinds import PROCESSING_JOB
from pipelines.specs.aws.permissions import pass_role, s3_access
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Located, Reference
from pipelines.stages.core.cache import CachedJob
from pipelines.stages.core.calls import CAUSE, REPLY
from pipelines.stages.core.clean_up import untrack
from pipelines.stages.core.jobs import Job, JobCall
from pipelines.stages.core.requests import PROCESSING_FIELDS, can_sync, container_statements
from pipelines.stages.core.s3_uris import bucket_and_key
from pipelines.stages.core.sizes import size_when_built
from pipelines.stages.core.stage import Stage, StageError, TrainedModel
from pipelines.stages.core.variables import RELEASE, RUN, tags

if TYPE_CHECKING:
    from pipelines.stages.core.builder import Builder

_ROOM_IN_NAME = 21
_STEP_RECORD = 250

_REQUEST = r"""(
    $job := <<job>>; $inputs := <<inputs>>; $outputs := <<outputs>>;
    $with := function($item, $field, $uri) {
      $exists($uri) ? $merge([$item, {$field: $merge([$lookup($item, $field), {"S3Uri": $uri}])}]) : $item };
    $merge([$job, {"Tags": <<tags>>},
      $exists($job.ProcessingInputs)
        ? {"ProcessingInputs": [$job.ProcessingInputs.$with($, "S3Input", $lookup($inputs, InputName))]} : {},
      $exists($job.ProcessingOutputConfig)
        ? {"ProcessingOutputConfig": $merge([$job.ProcessingOutputConfig, {"Outputs":
            [$job.ProcessingOutputConfig.Outputs.$with($, "S3Output", $lookup($outputs, OutputName))]}])} : {}])
)"""

# SageMaker's reason gives the address of an empty input, and people know it by its name.
_EMPTY_INPUTS = """$contains(<<reason>>, "No S3 objects found")
    ? $join([$each(<<inputs>>, function($uri, $name) {
        $contains(<<reason>> & " ", $uri & " ") or $contains(<<reason>>, $uri & '"')
          ? ' The input "' & $name & '" is empty.' : "" })])
    : "" """

_EXIT_MESSAGE = Expr('$exists($states.result.ExitMessage) ? " " & $states.result.ExitMessage : ""')


@dataclass(frozen=True)
class FinishedJob:
    """A processing job that has completed. `step` is its name under `steps` in the result."""

    step: str
    job: ProcessingJob

    def output(self, name: str) -> Expr:
        """The S3 prefix of one of its outputs."""
        self.job.output(name)
        return Expr("<<release.steps>>[name = <<step>>][-1].outputs", release=RELEASE, step=self.step).get(
            name
        )


@dataclass
class Process(Stage):
    """Includes a processing job whose outputs nothing else refers to."""

    job: ProcessingJob

    def add_to(self, flow: "Builder", model: TrainedModel) -> TrainedModel:
        flow.data.require(self.job)
        return model


def run_processing_job(
    flow: "Builder",
    state: str,
    given: ProcessingJob,
    more_inputs: Mapping[str, Any],
    *,
    step: str | None = None,
    not_empty: Sequence[str] = (),
    repeat: Expr | None = None,
    preface: Sequence[str] = (),
    may_cache: bool = False,
    output_at: Expr | None = None,
    instances: Expr | None = None,
    message: Variable | None = None,
) -> FinishedJob:
    """The run fails if one of the outputs in `not_empty` holds no data.

    `repeat` numbers the jobs of a state that a run may come back to. `preface` opens the cause of a failure.
    `output_at` is where the job's only output goes. `instances` replaces the job's own count. `message` is assigned
    a space and the job's ExitMessage, or no text.
    """
    if not isinstance(given, ProcessingJob):
        raise StageError(f"it runs {given!r}. Give a ProcessingJob. To train, add a Training stage.")
    step, noun = step or flow.named(state), f"{step or state} Job"
    located = {name: Located(each) if isinstance(each, Expr) else each for name, each in more_inputs.items()}
    job = given.with_inputs(located)
    request = flow.defaults.for_processing(job)
    own = flow.variable(f"{noun} request", request)
    flow.notifier.environments += [own.get("Environment")] * ("Environment" in request)

    inputs = {name: flow.data.locate(name, source) for name, source in job.inputs.items()}
    name = concat(RUN.stem, f"-{name_suffix(step, repeats=bool(repeat))}", *(("-", repeat) if repeat else ()))
    places = {each: fixed or flow.defaults.output_path for each, fixed in job.outputs.items()}
    outputs = {each: _output_uri(own, each, None if fixed else name) for each, fixed in job.outputs.items()}
    outputs = dict.fromkeys(outputs, output_at) if output_at else outputs
    reads = [uri for uri in (*job.code, *job.inputs.values()) if not isinstance(uri, Reference)]
    reads += [flow.defaults.output_path]
    located_request = Expr(_REQUEST, job=own, inputs=inputs, outputs=outputs, tags=tags(own.get("Tags")))
    if instances:
        cluster = own.get("ProcessingResources").get("ClusterConfig").updated(InstanceCount=instances)
        located_request = located_request.updated(ProcessingResources={"ClusterConfig": cluster})
    running = Job(
        flow,
        JobCall(
            PROCESSING_JOB,
            noun,
            name,
            flow.naming.patterns()[:1],
            located_request,
            sync=can_sync(request, PROCESSING_FIELDS),
            error=job.error,
            subject="Processing job",
            time_limit=request["StoppingCondition"]["MaxRuntimeInSeconds"],
            waits_for_quota=True,
            statements=[pass_role(request["RoleArn"])],
            sagemaker_statements=container_statements(reads, list(places.values())),
        ),
        preface,
    )
    record = {"name": step, "job_name": name, "outcome": "InProgress", "cached": False, "outputs": outputs}
    flow.sizes.reserve((size_when_built(places) + _STEP_RECORD * (1 + len(places))) * (2 if repeat else 1))
    cache, skip = None, flow.label()
    if may_cache and flow.cache and outputs:  # A job with no output is run for its side effects.
        fixed = {each: _in_words(outputs[each]) for each, uri in job.outputs.items() if uri}
        image = request["AppSpecification"]["ImageUri"]
        cache = CachedJob(flow, step, [located_request, fixed], [*reads, *places.values()], [image])
        cache.look_up(skip.assigning(_with_step(cache.entry.updated(name=step, cached=True))))
    running.start(_with_step(record))
    running.create(state, if_refused=_last_step_is("NotStarted"))
    said = {message: _EXIT_MESSAGE} if message else {}
    ended = running.describe({**_last_step_is(REPLY.get("ProcessingJobStatus")), **said})
    advice = Expr(_EMPTY_INPUTS, reason=running.summary.reason, inputs=inputs)
    running.expect_success(ended, untrack(name), advice=advice)
    done = FinishedJob(step, job)
    for each in not_empty:
        _expect_data(flow, running, f"{step}/{each}", done.output(each), places[each])
    if cache:
        cache.store(record | {"outcome": "Completed"}, list(outputs.values()))
        flow.place(skip)
    return done


def _with_step(record: Any) -> Assign:
    steps = Expr("$append(<<release.steps>>, [<<record>>])", release=RELEASE, record=record)
    return {RELEASE: RELEASE.updated(steps=steps)}


def _in_words(uri: Expr) -> Expr:
    """A fixed output's address belongs in the cache's key, which would take a plain URI for data to fingerprint."""
    return concat("to ", uri)


def _last_step_is(outcome: str) -> Assign:
    steps = Expr(
        """[$map(<<release.steps>>, function($step, $n, $all) {
        $n = $count($all) - 1 ? $merge([$step, {"outcome": <<outcome>>}]) : $step })]""",
        release=RELEASE,
        outcome=outcome,
    )
    return {RELEASE: RELEASE.updated(steps=steps)}


def _output_uri(request: Expr, output: str, job_name: Expr | None) -> Expr:
    """With `job_name`, a new folder below the address in the request, so that no run reads another's files."""
    folder = Expr(
        r"""$replace(<<request>>.ProcessingOutputConfig.Outputs[OutputName = <<output>>].S3Output.S3Uri, /\/+$/, "")
        & "/" """,
        request=request,
        output=output,
    )
    return concat(folder, job_name, f"/{output}/") if job_name else folder


def _expect_data(flow: "Builder", job: Job, output: str, uri: Expr, below: str) -> None:
    has_data, (bucket, prefix) = flow.variable(f"{output} has data"), bucket_and_key(uri)
    listing = flow.call(
        f"List {output}",
        "s3:listObjectsV2",
        {"Bucket": bucket, "Prefix": prefix, "MaxKeys": 100},
        on=s3_access([], [below])[1].resources,
        assign={has_data: Expr("$states.result.IsTruncated or $exists($states.result.Contents[Size > 0])")},
    )
    name = output.rpartition("/")[2]
    listing.on_any_error(
        flow.fail(job.call.error, f'The output "{name}" of ', job.call.name, " could not be listed: ", CAUSE)
    )
    is_there = flow.choice(f"Has {output} any data?")
    is_there.when(
        ~has_data,
        job.fail(job.call.error, f' left its output "{name}" empty, and a later job needs it.'),
        "no",
    )
    is_there.otherwise(flow.next())


def name_suffix(step: str, *, repeats: bool = False) -> str:
    """A job's name has 63 characters, and the run's own part takes up to 42."""
    room = _ROOM_IN_NAME - len("-2") * repeats
    plain = re.sub("[^a-z0-9]+", "-", step.lower()).strip("-")
    if plain == step and len(plain) <= room:
        return plain
    return f"{plain[: room - 5]}-{hashlib.sha256(step.encode()).hexdigest()[:4]}"
