"""Fits a preprocessor, and transforms each channel with it, once a run.

Train Preprocessor → Create Preprocessor Model → Transform Input (for each channel) → Delete Preprocessor Model
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipelines.asl.expressions import Expr, Variable, concat, if_else
from pipelines.asl.states import Assign, Route
from pipelines.constants import PREPROCESSOR_TAG
from pipelines.functions.lib.run_history import TRAINING
from pipelines.graph.calls import CAUSE
from pipelines.graph.clean_up import track
from pipelines.graph.fingerprints import fingerprints_of
from pipelines.graph.flow import StageError
from pipelines.graph.reuse import Reuse
from pipelines.graph.variables import DEFAULTS, PIPELINE_TAGS, RUN, SETTINGS, tags
from pipelines.resource_kinds import MODEL, TRAINING_JOB, TRANSFORM_JOB
from pipelines.specs.aws.permissions import pass_role
from pipelines.specs.jobs.addresses import code_of, known_addresses
from pipelines.specs.jobs.references import outputs_in, references_in, with_samples
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.names import PREPROCESSOR_PREFIX
from pipelines.specs.release.container import Container, model_fields
from pipelines.steps.inputs.job import defaults_of
from pipelines.steps.repack import repack
from pipelines.steps.sagemaker.containers import container
from pipelines.steps.sagemaker.jobs import JobCall, run_job
from pipelines.steps.sagemaker.ownership import create_once, tag_value
from pipelines.steps.sagemaker.requests import can_sync, sagemaker_statements
from pipelines.steps.sagemaker.transforms import delete_model
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.train.attempt import channels
from pipelines.steps.train.log_end import check_last_loss
from pipelines.steps.trained_model import StepId, TrainedModel

_ROOM_FOR_A_CHANNEL = 300
_NAME = if_else(RUN.original_names, concat(PREPROCESSOR_PREFIX, RUN.name), concat(RUN.stem, "-preprocessor"))

_HYPERPARAMETERS = r"""$merge([{}, $each(<<own.job>>.settings.hyperparameters, function($value, $key) {(
    $around := $lookup(<<own.job>>.holds_job_name, $key);
    {$key: $key = "sagemaker_job_name" ? "\"" & <<name>> & "\""
       : $exists($around) ? $around.before & <<name>> & $around.after : $value})})])"""

_TRANSFORM = """($own := <<channel>>;
    $source := $merge([$own.source, {"S3Uri": $lookup(<<settings.inputs>>, $own.channel)}]);
    $merge([$own.request, {
      "ModelName": <<name>>, "Tags": <<tags>>,
      "TransformInput": $merge([$own.request.TransformInput, {"DataSource": {"S3DataSource": $source}}]),
      "TransformOutput": $merge([$own.request.TransformOutput, {"S3OutputPath": <<output>>}])}]))"""

# Their data is the fitting's, whose contents the cache's key has already.
_TRANSFORM_SETTINGS = """[<<transforms>>.request.{"output": TransformOutput,
    "input": $sift(TransformInput, function($value, $key) { $key != "DataSource" })}]"""


class _Preprocessor(Variable):
    job: Expr
    tags: Expr
    model: Expr
    transforms: Expr
    for_transform: Expr
    for_serving: Expr


class Preprocess(Stage):
    """Afterwards the job's settings name the transformed data, so that a retrain does not repeat any of this."""

    step = "Preprocessing"

    def __init__(
        self, job: TrainingJob, containers: Mapping[str, Container], transforms: list[dict[str, Any]]
    ) -> None:
        self.job, self.containers, self.transforms = job, containers, transforms

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        job = self.job
        if chosen := next(references_in(job.hyperparameters), None):
            raise StageError(f"the preprocessor has {chosen!r} as a hyperparameter. Only the estimator may.")
        data = {
            "job": defaults_of(job),
            "tags": job.request.get("Tags", []),
            "model": model_fields(job),
            "transforms": with_samples(self.transforms),
            **{key: each.to_dict() for key, each in self.containers.items()},
        }
        own, fitted = flow.variable("spec", data, of=_Preprocessor), flow.variable("fitted")
        self.for_serving, self.job_name = own.for_serving, flow.variable("job name")
        flow.notifier.environments.append(own.job.get("request").get("Environment"))
        # `from_job` finds the preprocessor that belongs to a job by this tag.
        flow.from_job_tags[self.job_name] = tag_value(PREPROCESSOR_TAG)

        flow.data.other_code += code_of(job)
        reuse = self._add_ways_around(flow, own, skip := flow.label())
        self._fit(flow, own, fitted)
        if self.containers["for_transform"].code_to_add:
            repack(flow, job, own.for_transform, fitted, "preprocessor")
        flow.assign("Keep Preprocessor", {**self._keep(fitted.get("job_name")), **track(_NAME, MODEL)})
        create_once(
            flow,
            StepId.CreatePreprocessorModel.value,
            MODEL,
            _NAME,
            own.model.updated(
                ModelName=_NAME,
                Tags=tags(),
                PrimaryContainer=container(own.for_transform, fitted.get("artifact")),
            ),
            noun="Preprocessor Model",
            error="TrainingFailed",
            also=[pass_role(job.request["RoleArn"])],
        )
        self._transform_channels(flow, own)
        delete_model(flow, "Preprocessor Model", _NAME)
        transformed = Expr(
            "$sift(<<inputs>>, function($uri, $name) { $name in <<names>> })",
            inputs=SETTINGS.inputs,
            names=[each["channel"] for each in self.transforms],
        )
        outputs = Expr("[<<artifact>>, <<data>>.*]", artifact=fitted.get("artifact"), data=transformed)
        reuse.store(entry := {"job_name": self.job_name, "inputs": transformed}, outputs)
        flow.assign("Finish Preprocessing", reuse.completed(**entry))
        flow.place(skip)
        return model

    def _add_ways_around(self, flow: Builder, own: _Preprocessor, skip: Route) -> Reuse:
        """The record and the cache's entry cover the fitting and the transforms."""
        request, job = own.job.get("request"), flow.variable("job")
        described = {
            "request": request.updated(InputDataConfig=channels(request.get("InputDataConfig"), SETTINGS)),
            "settings": own.job.get("settings"),
            "container": own.for_transform,
            "transforms": Expr(_TRANSFORM_SETTINGS, transforms=own.transforms),
        }
        flow.assign("Describe Preprocessing", {job: described})
        reuse = Reuse(
            flow,
            "(Preprocessing)",
            [job, fingerprints_of(flow.data.channel_names)],
            [each.step.name for each in outputs_in(self.job.request)],
        )
        flow.sizes.reserve(_ROOM_FOR_A_CHANNEL * len(self.transforms))

        def take(entry: Expr) -> Route:
            inputs = Expr("$merge([<<all>>, <<entry>>.inputs])", all=SETTINGS.inputs, entry=entry)
            return skip.assigning(
                {**self._keep(entry.get("job_name")), SETTINGS: SETTINGS.updated(inputs=inputs)}
            )

        reuse.unless_resumed(take, reuse.started(kind=TRAINING))
        if flow.cache:
            images = [self.job.image, self.containers["for_transform"].definition["Image"]]
            reuse.unless_cached("Preprocessing", job, known_addresses(self.job), images, take)
        return reuse

    def _keep(self, job_name: Expr) -> Assign:
        tag = {"Key": PREPROCESSOR_TAG, "Value": job_name}
        tags = Expr("$append(<<tags>>, [<<tag>>])", tags=PIPELINE_TAGS, tag=tag)
        return {self.job_name: job_name, PIPELINE_TAGS: tags}

    def _fit(self, flow: Builder, own: _Preprocessor, fitted: Variable) -> None:
        job, request = self.job, own.job.get("request")
        call = JobCall(
            TRAINING_JOB,
            "Preprocessor Job",
            _NAME,
            flow.naming.patterns(PREPROCESSOR_PREFIX),
            request.updated(
                InputDataConfig=channels(request.get("InputDataConfig"), SETTINGS),
                HyperParameters=Expr(_HYPERPARAMETERS, own=own, name=_NAME),
                Tags=tags(own.tags),
                **(
                    {"EnableManagedSpotTraining": True}
                    if job.request.get("EnableManagedSpotTraining")
                    else {}
                ),
            ),
            sync=can_sync(job.request),
            statements=[pass_role(job.request["RoleArn"])],
            sagemaker_statements=sagemaker_statements(job),
        )
        fitting = run_job(
            flow,
            StepId.TrainPreprocessor.value,
            call,
            lambda done: {fitted: {"artifact": done.artifact, "job_name": _NAME}},
        )
        check_last_loss(flow, fitting)

    def _transform_channels(self, flow: Builder, own: _Preprocessor) -> None:
        count = flow.variable("transformed", 0)
        channel = Expr("<<own.transforms>>[<<count>>]", own=own, count=count)
        output = Expr(
            r"""$replace(<<defaults.request>>.OutputDataConfig.S3OutputPath, /\/+$/, "")
            & "/" & <<run.stem>> & "-transformed/" & <<channel>>.channel & "/" """,
            defaults=DEFAULTS,
            run=RUN,
            channel=channel,
        )
        call = JobCall(
            TRANSFORM_JOB,
            "Transform Job",
            concat(RUN.stem, "-transform-", count.plus(1)),
            flow.naming.patterns()[:1],
            Expr(_TRANSFORM, channel=channel, settings=SETTINGS, name=_NAME, tags=tags(), output=output),
            sync=True,
        )
        inputs = Expr(
            "$merge([<<s.inputs>>, {<<c>>.channel: <<output>>}])", s=SETTINGS, c=channel, output=output
        )
        again = flow.next()
        run_job(
            flow,
            StepId.TransformInput.value,
            call,
            lambda _: {SETTINGS: SETTINGS.updated(inputs=inputs), count: count.plus(1)},
        )
        more = flow.choice("Is there another channel?")
        more.when(~count.at_least(len(self.transforms)), again, "yes")
        more.otherwise(flow.next())


class FindPreprocessor(Stage):
    """Puts the preprocessor of this run, or of the one whose job it reuses, in front of the model."""

    def __init__(self, preprocess: Preprocess) -> None:
        self._preprocess = preprocess

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        artifact = flow.variable("artifact")
        find = flow.call(
            "Find Preprocessor",
            "sagemaker:describeTrainingJob",
            {"TrainingJobName": self._preprocess.job_name},
            on=flow.arns(TRAINING_JOB, PREPROCESSOR_PREFIX),
            assign={artifact: Expr("$states.result.ModelArtifacts.S3ModelArtifacts")},
        )
        find.on_any_error(flow.fail("DeployFailed", "The job's preprocessor could not be found: ", CAUSE))
        return replace(model, preprocessor=container(self._preprocess.for_serving, artifact))
