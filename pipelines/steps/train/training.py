"""The one way to train. A job is taken from the run's input, a resumed run or the cache if it can be, and else started.

Describe Training → Has the earlier run done it? → Is it cached? ─ no ─→ (a job, attempts or a search) → Record Model
                                   └─ yes ────────────────┴─→ Find Earlier Job ──────↗
"""

from collections.abc import Iterable, Mapping
from typing import Any

from pipelines.asl.expressions import Expr, if_else
from pipelines.asl.states import Route
from pipelines.constants import PREPROCESSOR_TAG, RECIPE_TAG
from pipelines.functions.lib.run_history import TRAINING
from pipelines.graph.ending import ALL_ATTEMPTS
from pipelines.graph.fingerprints import fingerprint
from pipelines.graph.records import add_record, new_record, record_of
from pipelines.graph.reuse import Reuse, digest_of
from pipelines.graph.run_input import is_name, value_check
from pipelines.graph.sizes import size_of
from pipelines.graph.variables import FROM_JOB, PIPELINE_TAGS, REUSES
from pipelines.rules.builtin.non_finite_loss import with_finite_loss
from pipelines.specs.jobs.addresses import known_addresses
from pipelines.specs.jobs.references import outputs_in
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.train.attempt import channels
from pipelines.steps.train.attempts import train_once
from pipelines.steps.train.job_variables import JobVariables
from pipelines.steps.train.options import EVENTS_AN_ATTEMPT, Limits, Watch, rules_for_trials
from pipelines.steps.train.retraining import Retraining
from pipelines.steps.train.tuning import Tune
from pipelines.steps.trained_model import TrainedModel

_ROOM_FOR_MODEL, _ROOM_FOR_SETTINGS = 3500, 1500


class Training(Stage):
    """Trains the template's own job, or another `job` on `inputs`, whose values may be expressions.

    Another job needs a `name`, which goes before its states' names. A run's hyperparameters and hardware
    apply only to the template's own.
    """

    def __init__(
        self,
        job: Any = None,
        inputs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        watch: Watch | None = None,
    ) -> None:
        self.job, self.inputs, self.state_prefix, self.watch = job, inputs, name, watch

    @property
    def notifies(self) -> bool:  # type: ignore[override]
        watch = self.watch
        return bool(watch and (watch.rules or watch.gates or watch.limits.fallback_instance_types))

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        own, name = JobVariables(flow, self.job, self.inputs), f"({flow.named('Training')})"
        train(flow, own, self.watch, name)
        flow.in_series += [name] * (not flow.scope.frame.path)
        return own.model


def train(
    flow: Builder, own: JobVariables, watch: Watch | None, name: str, needs: Iterable[str] = ()
) -> None:
    """`name` is that of its record."""
    search, limits = own.spec.traits.search, watch.limits if watch else Limits()
    rules = watch.all_rules(own.spec) if watch else rules_for_trials([])
    tune = Tune(rules, limits) if search else None
    flow.sizes.events += EVENTS_AN_ATTEMPT * (1 + limits.max_attempts)
    flow.sizes.reserve(_ROOM_FOR_MODEL * bool(own.step))

    # A repair changes the settings, so this is worked out once, for the first attempt.
    described = flow.variable("description")
    what = _described(own, limits) | {"search": tune.cache_key(own, search) if tune and search else None}
    flow.assign("Describe Training", {described: what, **own.after_earlier_stages()})
    needs = [*needs, *(each.step.name for each in outputs_in(own.spec.request))]
    reuse = Reuse(flow, name, [described, fingerprint(flow, name.strip("()"), own.data)], needs)
    _add_ways_around(flow, own, reuse, described)
    if tune and search:
        tune.add_to(flow, own, search)
    elif watch:
        Retraining(with_finite_loss(rules), limits, watch.is_evaluated).add_to(flow, own)
    else:
        train_once(flow, own)

    model, is_found = own.model, own.model.job_name.equals(own.found)
    reuse.store({"job_name": model.job_name}, [model.artifact], unless=model.job_name.equals(own.reused))
    facts = {"job_name": model.job_name, "outputs": {"model": model.artifact}, "cached": is_found}
    facts |= _for_its_release(own) if own.step else {}
    was_resumed = record_of(name).get("resumed").equals(True)
    flow.assign("Finish Training", reuse.completed(**facts, resumed=is_found & was_resumed))
    for add_states in flow.from_job_states if own.is_main else ():
        flow.later(add_states)


def _for_its_release(own: JobVariables) -> dict[str, Any]:
    """A release in another scope sees nothing of a training but its record."""
    model = own.model
    settings = Expr("<<all>>[job_name = <<job>>][-1].hyperparameters", all=ALL_ATTEMPTS, job=model.job_name)
    is_long = size_of(settings).at_least(_ROOM_FOR_SETTINGS)
    return {
        "metrics": model.metrics,
        "data": model.data,
        "settings": if_else(is_long, {"digest": digest_of(settings)}, settings),
        "image": own.defaults.request.get("AlgorithmSpecification").get("TrainingImage"),
    }


def _described(own: JobVariables, limits: Limits) -> dict[str, Any]:
    """All that decides the model. The cache's entry for a repaired run leads straight to the attempt that was kept."""
    request, tags = own.defaults.request, [PREPROCESSOR_TAG, RECIPE_TAG]
    return {
        "request": request.updated(InputDataConfig=channels(request.get("InputDataConfig"), own.settings)),
        "settings": Expr(
            '$sift(<<all>>, function($v, $key) { $not($key in ["inputs", "spot"]) })', all=own.settings
        ),
        "images": own.defaults.images,
        "search_on": limits.search_on,
        "served_with": Expr("[<<tags>>[Key in <<keys>>]]", tags=PIPELINE_TAGS, keys=tags),
    }


def _add_ways_around(flow: Builder, own: JobVariables, reuse: Reuse, described: Expr) -> None:
    if own.is_main:
        advice = "Give the name of one of this pipeline's training jobs."
        check = value_check("from_job", is_name(FROM_JOB, 63), advice)
        flow.inputs.add_shortcut("from_job", REUSES, check, needs_data=True).to.target = own.reuse.to
    if own.is_main and own.step:
        is_named = flow.choice("Does the run name its job?")
        is_named.when(REUSES, own.reuse.assigning(add_record(new_record(reuse.name, kind=TRAINING))), "yes")
        is_named.when(Expr("true"), flow.next(), "no")

    def take(entry: Expr) -> Route:
        return own.reuse.assigning({own.found: entry.get("job_name")})

    reuse.unless_resumed(take, reuse.started(kind=TRAINING), outcome="InProgress")
    if flow.cache:
        # A recipe's image is only known when a run starts.
        images = list(own.spec.images.values()) if flow.can_resume else None
        reuse.unless_cached("Training", described, known_addresses(own.spec), images, take)
