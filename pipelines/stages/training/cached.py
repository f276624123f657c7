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
from pipelines.stages.training.tuning import Tune

# Should the cached job miss a gate, the repair must start from the hyperparameters that it really had.
_SETTINGS_AS_TRAINED = SETTINGS.updated(
    hyperparameters=Expr(
        """$merge([<<settings.hyperparameters>>, $sift($states.result.HyperParameters, function($value, $name) {
          $not($contains($name, /^(sagemaker|_tuning)_/)
            or $exists($lookup(<<defaults.holds_job_name>>, $name))) })])""",
        settings=SETTINGS,
        defaults=DEFAULTS,
    )
)


@dataclass
class Cached(Stage):
    training: Stage
    search_on: str = "fault"
    any_image: bool = False
    """Whether the job's image is only known when a run starts."""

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
            "search_on": self.search_on,
            "search": self.training.cache_key(search) if search and isinstance(self.training, Tune) else None,
            "served_with": Expr(
                "[<<tags>>[Key in <<keys>>]]", tags=PIPELINE_TAGS, keys=[PREPROCESSOR_TAG, RECIPE_TAG]
            ),
        }
        # A repair changes the settings, and the key is worked out again after the training.
        job = flow.variable("job")
        flow.assign("Describe Training", {job: described})
        images = None if self.any_image else list(flow.job.images.values())
        cache, reuse = CachedJob(flow, "Training", job, known_addresses(flow.job), images), flow.label()
        cache.look_up(reuse)
        cached_job = cache.entry.get("job_name")
        flow.reused_job = if_else(REUSES, FROM_JOB, if_else(cache.entry.equals(None), None, cached_job))
        flow.reused_job_facts = {"cached": ~REUSES}
        flow.from_job_facts[SETTINGS] = if_else(REUSES, SETTINGS, _SETTINGS_AS_TRAINED)
        model = flow.add_stage(self.training, model)
        reuse.to.target = flow.inputs.shortcuts["from_job"].route.to
        entry = {"job_name": model.job_name}
        cache.store(entry, [model.artifact], unless=model.job_name.equals(flow.reused_job))
        return model
