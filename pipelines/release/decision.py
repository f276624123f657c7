"""Under the lock: chooses between the new model, the live one and the one before it, and records the choice.

What is to be released? ─ the new model ─→ Judge under Lock → Record Lineage → Record Release
        └─ a rollback ──────────────────────────────│───────────────────────────↗
                                                    └─ the live model stays ─→ Discard Model
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, Variable, if_else
from pipelines.asl.states import Assign, Route
from pipelines.graph.calls import CAUSE
from pipelines.graph.clean_up import untrack
from pipelines.graph.run_input import boolean_check, is_true
from pipelines.graph.variables import REGISTRY_DUE, RUN, RUN_RESULT, SERVING
from pipelines.release.evaluation import Evaluate
from pipelines.release.history import ReleaseHistory
from pipelines.release.judge import Judge
from pipelines.release.lineage import record_lineage
from pipelines.release.registry import Registry
from pipelines.steps.stage import Builder
from pipelines.steps.trained_model import TrainedModel

WANTS_ROLLBACK = is_true("rollback")

# A config that is gone back to counts as new, and keeps its own predecessor.
_RECORDED = """(
    $entry := <<target>> = <<run.name>> ? <<new>> : $exists(<<known>>) ? <<known>>
      : {"config": <<target>>, "previous": null};
    [<<entries>>[config != <<target>>], $merge([$entry, {"since": <<run.start>>}])]
)"""


@dataclass(frozen=True)
class Checks:
    """The earlier stages that have a part to play under the lock."""

    judge: Judge
    evaluate: Evaluate | None
    registry: Registry | None


class Decision:
    """`current` names the release in use, and `verified` the last that passed its live test. Both may be null.

    `fail` takes the rest of a sentence about the endpoint.
    """

    def __init__(
        self,
        flow: Builder,
        checks: Checks,
        history: ReleaseHistory,
        target: Variable,
        current: Expr,
        verified: Expr,
        fail: Callable[..., Route],
    ) -> None:
        self._flow, self._checks, self._history, self._target = flow, checks, history, target
        self._current, self._verified, self._fail = current, verified, fail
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

    def choose(self, model: TrainedModel, more: Sequence[tuple[Expr, Route, str]] = ()) -> None:
        """Carries on with the new model as the target. Each of `more` is a further branch."""
        flow, checks, history = self._flow, self._checks, self._history
        go_back: dict[Variable, Any] = {
            self._target: self.previous,
            history.rolled_back: history.with_rolled_back(self._current),
        }
        if checks.registry:
            go_back[REGISTRY_DUE] = checks.registry.rolled_back(self._current)
        what = flow.choice("What is to be released?")
        what.when(WANTS_ROLLBACK & self.has_previous, self._record.assigning(go_back), "the model before")
        what.when(
            WANTS_ROLLBACK,
            self._fail(
                " has no earlier model to go back to, so nothing has changed. Train another model, or start a run "
                "with from_job set to the name of a completed training job."
            ),
            "nothing",
        )
        for branch in more:
            what.when(*branch)
        what.when(Expr("true"), flow.next({self._target: RUN.name}), "the new model")
        score_again = checks.evaluate.score_again(flow) if checks.evaluate else []
        checks.judge.decide(flow, model, self.discard, score_again)

    def keep_model(self) -> None:
        """Hands the new model from the clean-up to the pruning, before anything can make it live."""
        self._history.write("Record Model", self._with_own_model, untrack(RUN.name)).on_any_error(
            self._unrecorded
        )

    def record(self, model: TrainedModel, assign: Assign, **fields: Any) -> None:
        """`fields` go into the new model's entry in the history."""
        flow, history, evaluate = self._flow, self._history, self._checks.evaluate
        files = evaluate.files() if evaluate else None
        record_lineage(flow, model, self._checks.judge.answers, files).on_any_error(self._unrecorded)
        flow.place(self._record)
        new = {"config": RUN.name, "previous": self._verified, "job": model.job_name, **fields}
        parts = {"entries": history.entries, "known": history.entry(self._target), "target": self._target}
        entries = Expr(_RECORDED, new=new, run=RUN, **parts)
        # A rollback that was not begun leaves the registry as it is.
        unchanged = {REGISTRY_DUE: if_else(WANTS_ROLLBACK, None, REGISTRY_DUE)}
        history.write("Record Release", entries, {**untrack(RUN.name), **assign}).on_any_error(
            self._unrecorded.assigning(unchanged)
        )

    def discard_model(self) -> None:
        """A model that does not go live enters the history only so that it is pruned."""
        discarded = {
            self._history.entries: self._with_own_model,
            RUN_RESULT: RUN_RESULT.updated(model_name=None, endpoint_name=SERVING.endpoint),
        }
        self._flow.assign("Discard Model", discarded)

    def end_unless_deployed(self) -> None:
        """The stages after a deployment follow only one that took place."""
        is_new = self._flow.choice("Was a new model deployed?")
        is_new.when(RUN_RESULT.deployed & ~WANTS_ROLLBACK, self._flow.next(), "yes")
        is_new.otherwise(self._flow.end())
