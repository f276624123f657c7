"""Runs a processing job, and records it under `steps` in the result.

Start → Process → Describe → How did it end? → List <output> → Has <output> any data?
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.graph.calls import CAUSE, REPLY
from pipelines.graph.clean_up import untrack
from pipelines.graph.fingerprints import fingerprint
from pipelines.graph.flow import StageError
from pipelines.graph.machine import Machine
from pipelines.graph.records import amend_record, new_record, output_of, update_record
from pipelines.graph.reuse import Reuse
from pipelines.graph.s3_uris import bucket_and_key
from pipelines.graph.sizes import size_when_built
from pipelines.graph.variables import RUN, tags
from pipelines.resource_kinds import PROCESSING_JOB
from pipelines.specs.aws.permissions import pass_role, s3_access
from pipelines.specs.jobs.channels import known_prefixes
from pipelines.specs.jobs.processing_job import ProcessingJob
from pipelines.specs.jobs.references import Located, Reference, references_in
from pipelines.specs.node import Node, names_needed
from pipelines.steps.sagemaker.jobs import Job, JobCall
from pipelines.steps.sagemaker.requests import PROCESSING_FIELDS, can_sync, container_statements

_ROOM_IN_NAME = 21
_OUTPUT_RECORD = 250
_EVENTS = 50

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
        return output_of(self.step, name)


def add_processing_step(flow: Machine, job: ProcessingJob) -> None:
    not_empty = flow.data.outputs_read(job)
    run_processing_job(
        flow, f"Process {job.name}", job, {}, step=job.name, not_empty=not_empty, is_reusable=True
    )


def run_processing_job(
    flow: Machine,
    state: str,
    given: ProcessingJob,
    more_inputs: Mapping[str, Any],
    *,
    step: str | None = None,
    not_empty: Sequence[str] = (),
    repeat: Expr | None = None,
    preface: Sequence[str] = (),
    is_reusable: bool = False,
    resumed_by: Any = None,
    output_at: Expr | None = None,
    instances: Expr | None = None,
    message: Variable | None = None,
    of: Node | None = None,
    arguments: Expr | None = None,
    unkeyed_environment: Mapping[str, str] | None = None,
) -> FinishedJob:
    """The run fails if one of the outputs in `not_empty` holds no data.

    `repeat` numbers the jobs of a state that a run may come back to. `preface` opens the cause of a failure.
    `output_at` is where the job's only output goes. `instances` replaces the job's own count. `message` is assigned
    a space and the job's ExitMessage, or no text. A job that `is_reusable` may be cached or resumed. One with
    `resumed_by` is never cached, and is resumed for as long as that stays the same. `of` is the step, if that is
    not the job itself. `arguments` replace the job's own. Nothing runs again for a change to `unkeyed_environment`.
    """
    if not isinstance(given, ProcessingJob):
        raise StageError(f"it runs {given!r}. Give a ProcessingJob. To train, add a Training stage.")
    step, noun = step or flow.named(state), f"{step or state} Job"
    located = {name: Located(each) if isinstance(each, Expr) else each for name, each in more_inputs.items()}
    job = given.with_inputs(located)
    request = flow.defaults.for_processing(job)
    chosen, of = _take_out_references(flow, request), of or job
    own = flow.variable(f"{noun} request", request)
    flow.notifier.environments += [own.get("Environment")] * ("Environment" in request)

    names = {key: flow.data.name_of(of, key) if key in of.data else key for key in job.inputs}
    inputs = {key: flow.data.locate(names[key], source) for key, source in job.inputs.items()}
    name = concat(RUN.stem, f"-{name_suffix(step, digits=bool(repeat))}", *(("-", repeat) if repeat else ()))
    places = {each: fixed or flow.defaults.output_path for each, fixed in job.outputs.items()}
    outputs = {each: _output_uri(own, each, None if fixed else name) for each, fixed in job.outputs.items()}
    outputs = dict.fromkeys(outputs, output_at) if output_at else outputs
    reads = [each for uri in (*job.code, *job.inputs.values()) for each in known_prefixes(uri)]
    reads += [flow.defaults.output_path]
    located_request = Expr(_REQUEST, job=own, inputs=inputs, outputs=outputs, tags=tags(own.get("Tags")))
    if arguments := arguments or chosen.get("arguments"):
        command = own.get("AppSpecification").updated(ContainerArguments=arguments)
        located_request = located_request.updated(AppSpecification=command)
    environment = own.get("Environment").updated(**chosen.get("environment", {}))
    if "environment" in chosen:
        located_request = located_request.updated(Environment=environment)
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
            located_request.updated(Environment=environment.updated(**unkeyed_environment))
            if unkeyed_environment
            else located_request,
            sync=can_sync(request, PROCESSING_FIELDS),
            error=job.error,
            subject=f"The step {step} in job" if is_reusable else "Processing job",
            time_limit=request["StoppingCondition"]["MaxRuntimeInSeconds"],
            waits_for_quota=True,
            statements=[pass_role(request["RoleArn"])],
            sagemaker_statements=container_statements(reads, list(places.values())),
        ),
        preface,
    )
    flow.sizes.reserve_in_record(
        (size_when_built(places) + _OUTPUT_RECORD * len(places)) * (2 if repeat else 1)
    )
    flow.sizes.events += _EVENTS * (2 if repeat else 1)
    settings = resumed_by
    if is_reusable:
        data = {names[key]: source for key, source in job.inputs.items()}
        settings = [own, inputs, fingerprint(flow, step, data), arguments, chosen.get("environment")]
    # Another run may have written to a fixed address since.
    settings = None if any(job.outputs.values()) else settings
    reuse, skip = Reuse(flow, step, settings, names_needed(of)), flow.label()
    if is_reusable or resumed_by:
        reuse.unless_resumed(lambda _: skip)
    if is_reusable and flow.cache and outputs:  # A job with no output is run for its side effects.
        fixed = {each: _opaque_cache_key(outputs[each]) for each, uri in job.outputs.items() if uri}
        reuse.unless_cached(
            step,
            [located_request, fixed],
            [*reads, *places.values()],
            [request["AppSpecification"]["ImageUri"]],
            lambda entry: skip.assigning(reuse.from_cache(entry)),
        )
    running.start(reuse.started(job_name=name, outputs=outputs))
    running.create(state, if_refused=update_record(step, outcome="NotStarted"))
    said = {message: _EXIT_MESSAGE} if message else {}
    ended = running.describe({**update_record(step, outcome=REPLY.get("ProcessingJobStatus")), **said})
    advice = Expr(_EMPTY_INPUTS, reason=running.summary.reason, inputs=inputs)
    running.expect_success(ended, untrack(name), advice=advice)
    done = FinishedJob(step, job)
    for each in not_empty:
        _expect_data(flow, running, step, each, places[each])
    entry = new_record(step, job_name=name, outcome="Completed", outputs=outputs)
    reuse.store(entry, list(outputs.values()))
    flow.place(skip)
    return done


def _take_out_references(flow: Machine, request: dict[str, Any]) -> dict[str, Any]:
    """Leaves fixed values in the request. Gives the `arguments` and the `environment`, if a run chooses any of them."""
    command, chosen = request["AppSpecification"], dict[str, Any]()
    if any(references_in(words := command.get("ContainerArguments"))):
        command["ContainerArguments"], chosen["arguments"] = [], list(map(flow.values.as_text, words))
    if variables := {
        key: each for key, each in request.get("Environment", {}).items() if any(references_in(each))
    }:
        chosen["environment"] = {
            key: flow.values.as_text(request["Environment"].pop(key)) for key in variables
        }
    for each in request.get("ProcessingInputs", ()):
        if isinstance(each.get("S3Input", {}).get("S3Uri"), Reference):
            each["S3Input"]["S3Uri"] = ""
    return chosen


def _opaque_cache_key(uri: Expr) -> Expr:
    """A fixed output's address belongs in the cache's key, which would take a plain URI for data to fingerprint."""
    return concat("to ", uri)


def _output_uri(request: Expr, output: str, job_name: Expr | None) -> Expr:
    """With `job_name`, a new folder below the address in the request, so that no run reads another's files."""
    folder = Expr(
        r"""$replace(<<request>>.ProcessingOutputConfig.Outputs[OutputName = <<output>>].S3Output.S3Uri, /\/+$/, "")
        & "/" """,
        request=request,
        output=output,
    )
    return concat(folder, job_name, f"/{output}/") if job_name else folder


def _expect_data(flow: Machine, job: Job, step: str, name: str, below: str) -> None:
    output, uri = f"{step}/{name}", output_of(step, name)
    has_data, (bucket, prefix) = flow.variable(f"{output} has data"), bucket_and_key(uri)
    listing = flow.call(
        f"List {output}",
        "s3:listObjectsV2",
        {"Bucket": bucket, "Prefix": prefix, "MaxKeys": 100},
        on=s3_access([], [below])[1].resources,
        assign={has_data: Expr("$states.result.IsTruncated or $exists($states.result.Contents[Size > 0])")},
    )
    listing.on_any_error(
        flow.fail(job.call.error, f'The output "{name}" of ', job.call.name, " could not be listed: ", CAUSE)
    )
    is_there = flow.choice(f"Has {output} any data?")
    empty = job.fail(job.call.error, f' left its output "{name}" empty, and a later job needs it.')
    is_there.when(~has_data, empty.assigning(amend_record(step, key=None)), "no")
    is_there.otherwise(flow.next())


def name_suffix(step: str, *, digits: int = 0) -> str:
    """A job's name has 63 characters, and the run's own part takes up to 42. A number of `digits` may follow."""
    room = _ROOM_IN_NAME - (digits and 1 + digits)
    plain = re.sub("[^a-z0-9]+", "-", step.lower()).strip("-")
    if plain == step and len(plain) <= room:
        return plain
    return f"{plain[: room - 5]}-{hashlib.sha256(step.encode()).hexdigest()[:4]}"
