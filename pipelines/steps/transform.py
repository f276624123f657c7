"""Batch predictions of a model that the same run has trained."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pipelines.asl.expressions import value_of
from pipelines.graph.fingerprints import fingerprint
from pipelines.graph.records import new_record
from pipelines.graph.reuse import Reuse
from pipelines.graph.s3_uris import below
from pipelines.graph.variables import RUN, SERVING, own_identity
from pipelines.specs.jobs.addresses import code_of
from pipelines.specs.jobs.channels import data_uri, known_prefixes
from pipelines.specs.jobs.references import Output, Reference, references_in
from pipelines.specs.jobs.table_format import table_format
from pipelines.specs.node import Node, names_needed
from pipelines.steps.model import Model, checked_model
from pipelines.steps.predict import Places, Prediction
from pipelines.steps.sagemaker.containers import container
from pipelines.steps.stage import Builder, Step

_ROOM_FOR_OUTPUT, _EVENTS = 300, 80


class Transform(Step):
    """Has `model` predict `data`. As a reference, it is the folder of predictions.

    The other arguments are those of `ScoringPipeline`. A run's `inputs` replace the data under the step's name.
    """

    outputs = ("predictions",)
    needs_own_scope = True
    holds_up_release = False

    def __init__(
        self,
        model: Model,
        data: Any,
        *,
        name: str = "transform",
        keep_input: bool = True,
        exclude: str | int | Sequence[str | int] = (),
        sep: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        header: bool | None = None,
        content_type: str = "text/csv",
        accept: str | None = None,
        instance_type: str = "ml.m5.large",
        instance_count: int = 1,
        volume_size: int = 30,
        after: Sequence[Node] = (),
    ) -> None:
        super().__init__(name, after=after)
        self._model, self._source = checked_model(f"{self!r}: model", model), data_uri(name, data)
        hardware = {"InstanceType": instance_type, "InstanceCount": instance_count}
        reading = table_format(sep, decimal, thousands, header)
        self._how = Prediction.checked(
            keep_input, exclude, reading, content_type, accept, hardware, volume_size
        )

    def _reference_to(self, name: str) -> Output:
        return Output(self, name, "folder")

    @property
    def references(self) -> list[Reference]:
        return list(references_in([self._model.result, self._source]))

    @property
    def data(self) -> dict[str, str]:
        return {self.name: self._source}

    def add_with_record(self, flow: Builder) -> None:
        how, name, own = self._how, flow.data.name_of(self, self.name), flow.defaults.output_path
        data, instance_type = flow.data.locate(name, self._source), how.hardware["InstanceType"]
        serving = self._model.how_to_transform(flow, instance_type)
        flow.assign("Prepare", {RUN: own_identity(flow.naming, self.name), SERVING: serving})
        job = [self._model.trained.artifact, SERVING.container, data, asdict(how)]
        settings = [job, fingerprint(flow, self.name, {name: self._source})]
        reuse, done = Reuse(flow, self.name, settings, names_needed(self)), flow.label()
        jobs = [each.job_in(flow) for each in self._model.trains]
        reads = [*known_prefixes(self._source), *(uri for each in jobs for uri in code_of(each))]
        reuse.unless_resumed(lambda _: done)
        if flow.cache:
            reuse.unless_cached(
                "Predictions",
                job,
                reads,
                [each.image for each in jobs],
                lambda entry: done.assigning(reuse.from_cache(entry)),
            )
        flow.assign("Start", reuse.started())
        model = self._model.with_its_code(flow, instance_type)
        work = below(flow.variable("work", own), RUN.stem)
        places = Places(data, work, below(work, "scores"), reads, [own])
        request = SERVING.model.updated(PrimaryContainer=container(SERVING.container, model.artifact))
        how.add_to(flow, request, value_of(dict(how.hardware)), places, f"{self.name}.")
        outputs = {"predictions": places.output}
        reuse.store(new_record(self.name, outcome="Completed", outputs=outputs), [places.output])
        flow.assign("Finish", reuse.completed(outputs=outputs))
        flow.place(done)
        flow.sizes.reserve_in_record(_ROOM_FOR_OUTPUT)
        flow.sizes.events += _EVENTS
