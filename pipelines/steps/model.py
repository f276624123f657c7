"""A step that gives a trained model, which other steps can serve."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pipelines.asl.expressions import Expr
from pipelines.errors import InvalidTemplate
from pipelines.graph.records import record_of
from pipelines.graph.variables import SERVING
from pipelines.specs.jobs.references import Output
from pipelines.specs.release.container import Container, model_fields, on_training_hardware
from pipelines.specs.release.serving import Batch, Serving
from pipelines.steps.repack import Repack
from pipelines.steps.stage import Builder, Step
from pipelines.steps.trained_model import TrainedModel

if TYPE_CHECKING:
    from pipelines.steps.train.step import Train


class Model(Step):
    """A `Train` or a `Best`. `output("model")` is the S3 URI of its artifact."""

    outputs = ("model",)

    @property
    def trains(self) -> Sequence["Train"]:
        """The steps of which one trains it."""
        raise NotImplementedError

    def _reference_to(self, name: str) -> Output:
        return Output(self, name, "model")

    def metric(self, name: str) -> Output:
        """A reference to the last value of one of its job's metrics."""
        mistakes = [each.spec.why_no_metric(name) for each in self.trains]
        if all(mistakes):
            raise InvalidTemplate(f"{self!r}.metric({name!r}): {mistakes[0]}")
        return Output(self, f"metrics.{name}", "value", ("metrics", name))

    @property
    def trained(self) -> TrainedModel:
        record = record_of(self.name)
        return TrainedModel(
            record.get("outputs").get("model"), *map(record.get, ("job_name", "metrics", "data"))
        )

    def how_to_serve(self, flow: Builder, serving: Serving | None) -> Expr:
        """`SERVING`, with the container and the role of whichever step has trained it."""
        ways = {}
        for each in self.trains:
            job = each.job_in(flow)
            hardware = serving or on_training_hardware(job)
            container = Container.of(job, hardware).to_dict()
            ways[each.name] = {
                "container": container,
                "model": model_fields(job),
                "variant": hardware.variant(),
            }
        chosen = self.name if self.trains == [self] else record_of(self.name).get("value").get("best")
        if SERVING.identifier not in flow.stage_of_variable:
            flow.declare(SERVING, {})
        return Expr(
            "$merge([{}, <<all>>, <<own>>])",
            all=SERVING,
            own=flow.variable("ways to serve", ways).get(chosen),
        )

    def how_to_transform(self, flow: Builder, instance_type: str) -> Expr:
        """For `SERVING`, in a scope of its own."""
        if not all(Container.of(each.job_in(flow), Batch(instance_type)).is_archive for each in self.trains):
            raise InvalidTemplate(
                f"Batch transform takes no uncompressed model. Drop the CompressionType of {self.name}."
            )
        return self.how_to_serve(flow, Batch(instance_type))

    def with_its_code(self, flow: Builder, instance_type: str) -> TrainedModel:
        """Once `SERVING` has been assigned. Some images look for their code only in the artifact."""
        jobs = [each.job_in(flow) for each in self.trains]
        to_repack = [job for job in jobs if Container.of(job, Batch(instance_type)).code_to_add]
        return flow.add_stage(Repack(to_repack[0]), self.trained) if to_repack else self.trained


def checked_model(argument: str, given: Any) -> Model:
    if not isinstance(given, Model):
        raise InvalidTemplate(
            f"{argument} is {given!r}. Give a Train(job, inputs, name=...), or a Best of several."
        )
    return given
