"""Puts the cache around a training stage. A cached job is judged as one that `from_job` names, gates included."""

from dataclasses import dataclass

from pipelines.asl.expressions import Expr, if_else
from pipelines.constants import PREPROCESSOR_TAG, RECIPE_TAG
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.cache import CachedJob
from pipelines.stages.core.stage import Stage, TrainedModel
from pipelines.stages.core.variables import DEFAULTS, PIPELINE_TAGS, SETTINGS
from pipelines.stages.inputs.job import known_addresses
from pipelines.stages.training.attempt import channels
from pipelines.stages.training.reuse import FROM_JOB, REUSES


@dataclass
class Cached(Stage):
    training: Stage

    @property
    def notifies(self) -> bool:  # type: ignore[override]
        return self.training.notifies

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        assert flow.job
        search = flow.job.traits.search
        # The key is that of the first attempt, so a repaired run's entry leads straight to the one that was kept.
        settings = Expr(
            '$sift(<<all>>, function($v, $key) { $not($key in ["inputs", "spot"]) })', all=SETTINGS
        )
        described = {
            "request": DEFAULTS.request.updated(
                InputDataConfig=channels(DEFAULTS.request.get("InputDataConfig"), SETTINGS)
            ),
            "settings": settings,
            "images": DEFAULTS.images,
            "search": search and [search.config, dict(search.more)],
            "served_with": Expr(
                "[<<tags>>[Key in <<keys>>]]", tags=PIPELINE_TAGS, keys=[PREPROCESSOR_TAG, RECIPE_TAG]
            ),
        }
        # A repair changes the settings, and the key is worked out again after the training.
        job = flow.variable("job")
        flow.assign("Describe Training", {job: described})
        cache, reuse = CachedJob(flow, "Training", job, known_addresses(flow.job)), flow.label()
        cache.look_up(reuse)
        flow.reused_job = if_else(REUSES, FROM_JOB, cache.entry)
        model = flow.add_stage(self.training, model)
        reuse.to.target = flow.inputs.shortcuts["from_job"].route.to
        cache.store(model.job_name, [model.artifact], unless=REUSES | model.job_name.equals(cache.entry))
        return model
