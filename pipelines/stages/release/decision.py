"""Under the lock: chooses between the new model, the live one and the one before it, and records the choice.

What is to be released? ─ the new model ─→ (compare) → Record Lineage → Record Release
        ├─ a rollback ─────────────────────────────────────────────────────↗
        └─ the live model stays ─→ Discard Model
"""

from collections.abc import Callable, Sequence
from typing import Any

from pipelines.asl.expressions import Expr, concat
from pipelines.asl.states import Assign, Route
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import CAUSE
from pipelines.stages.core.clean_up import untrack
from pipelines.stages.core.run_input import boolean_check, is_true
from pipelines.stages.core.sizes import size_of
from pipelines.stages.core.stage import TrainedModel
from pipelines.stages.core.variables import GATES, RELEASE, RUN, SERVING
from pipelines.stages.release.evaluation import Evaluate
from pipelines.stages.release.history import ReleaseHistory
from pipelines.stages.release.lineage import TRAINING_DATA_FINGERPRINT, record_lineage
from pipelines.stages.release.no_harm import is_ungated_repair, why_worse

WANTS_ROLLBACK = is_true("rollback")

# A config that is gone back to counts as new, and keeps its own predecessor.
_RECORDED = """(
    $entry := <<target>> = <<run.name>> ? <<new>> : $exists(<<known>>) ? <<known>>
      : {"config": <<target>>, "previous": null};
    [<<entries>>[config != <<target>>], $merge([$entry, {"since": <<run.start>>}])]
)"""

# The history of 92 releases must fit into one variable.
_METRICS_TO_KEEP = """<<size>> <= 600 ? <<metrics>>
    : $merge([{}, $sift(<<metrics>>, function($value, $name) {
        $name in [<<gates>>.metric, "validation_loss", "validation_accuracy"] })])"""


class Decision:
    """`current` names the release in use, and `verified` the last that passed its live test. Both may be null.

    `fail` takes the rest of a sentence about the endpoint.
    """

    def __init__(
        self,
        flow: Builder,
        history: ReleaseHistory,
        target: Expr,
        current: Expr,
        verified: Expr,
        fail: Callable[..., Route],
    ) -> None:
        self._flow, self._history, self._target = flow, history, target
        self._verified, self._fail = verified, fail
        self.previous = history.entry(current).get("previous")
        self.has_previous = Expr('$type(<<previous>>) = "string"', previous=self.previous)
        self.discard = flow.label()
        """Leads on where the live model stays."""
        self._record = flow.label()
        self._with_own_model = Expr('[<<all>>, {"config": <<run.name>>}]', all=history.entries, run=RUN)
        self._unrecorded = fail("'s release could not be recorded, so it was not begun: ", CAUSE)

    def acquire_lock(self) -> None:
        """A rollback starts here."""
        shortcut = self._flow.inputs.add_shortcut(
            "rollback", WANTS_ROLLBACK, boolean_check("rollback"), needs_data=False
        )
        self._flow.place(shortcut)
        self._history.acquire_lock()

    def choose(
        self, model: TrainedModel, evaluate: Evaluate | None, refusals: Sequence[tuple[Expr, Route, str]] = ()
    ) -> None:
        """Carries on with the new model as the target. Each of `refusals` is a further branch."""
        flow, live = self._flow, self._history.entry(self._verified)
        what = flow.choice("What is to be released?")
        go_back = self._record.assigning({self._target: self.previous})
        what.when(WANTS_ROLLBACK & self.has_previous, go_back, "the model before")
        what.when(
            WANTS_ROLLBACK,
            self._fail(" has no earlier model that is kept. from_job releases any job."),
            "nothing",
        )
        for refusal in refusals:
            what.when(*refusal)
        is_older = Expr("$max([0, <<live>>.since]) > <<run.start>>", live=live, run=RUN)
        what.when(is_older, self._stays(self._verified, " was released by a newer run"), "a newer run won")
        if not evaluate:  # An evaluation is a gate, and better evidence than two jobs' logs.
            worse = why_worse(model.metrics, live.get("metrics"))
            what.when(
                is_ungated_repair(model) & worse.differs_from(""), self._stays(worse), "the repair is worse"
            )
        what.when(Expr("true"), flow.next({self._target: RUN.name}), "the new model")
        if evaluate:
            evaluate.compare_again(flow, self._verified, not_better=self.discard)

    def keep_model(self) -> None:
        """Hands the new model from the clean-up to the pruning, before anything can make it live."""
        self._history.write("Record Model", self._with_own_model, untrack(RUN.name)).on_any_error(
            self._unrecorded
        )

    def record(self, model: TrainedModel, evaluate: Evaluate | None, assign: Assign, **fields: Any) -> None:
        """`fields` go into the new model's entry in the history."""
        flow, history = self._flow, self._history
        record_lineage(flow, model, evaluate).on_any_error(self._unrecorded)
        flow.place(self._record)
        new = {
            "config": RUN.name,
            "previous": self._verified,
            "job": model.job_name,
            "data": TRAINING_DATA_FINGERPRINT,
            "metrics": Expr(
                _METRICS_TO_KEEP, size=size_of(model.metrics), metrics=model.metrics, gates=GATES
            ),
            **fields,
        }
        parts = {"entries": history.entries, "known": history.entry(self._target), "target": self._target}
        entries = Expr(_RECORDED, new=new, run=RUN, **parts)
        history.write("Record Release", entries, {**untrack(RUN.name), **assign}).on_any_error(
            self._unrecorded
        )

    def discard_model(self, assign: Assign) -> None:
        """A model that does not go live enters the history only so that it is pruned."""
        discarded = {
            self._history.entries: self._with_own_model,
            RELEASE: RELEASE.updated(model_name=None, endpoint_name=SERVING.endpoint),
        }
        self._flow.assign("Discard Model", {**discarded, **assign})

    def end_unless_deployed(self) -> None:
        """The stages after a deployment follow only one that took place."""
        is_new = self._flow.choice("Was a new model deployed?")
        is_new.when(RELEASE.deployed & ~WANTS_ROLLBACK, self._flow.next(), "yes")
        is_new.otherwise(self._flow.end())

    def _stays(self, *why: str) -> Route:
        note = concat("The live model stays: ", *why, ".")
        return self.discard.assigning({RELEASE: RELEASE.updated(note=note)})
