"""The judge: whether a new model may replace the live one, by the best evidence that both have.

It is a pure function. A model is given as the record of its release, which docs/architecture.md describes.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipelines.functions.lib import gate as gates
from pipelines.functions.lib.measures import (
    INITIAL_LOSS,
    Measure,
    Values,
    is_higher_loss,
    is_lower_score,
    measure_of,
)
from pipelines.functions.lib.replies import CLEAR_FIT

Model = Mapping[str, Any]

# Best first. A score that names no split may be the training's, so the validation loss is heard beside it.
_LOGGED_EVIDENCE = (
    ("validation_score", [Measure("score", True)]),
    ("validation_loss", [Measure("loss", True), Measure("score", None)]),
    ("training_loss", [Measure("loss", None), Measure("loss", False), Measure("score", False)]),
)
# One rises as the other falls, so only a collapse tells.
_TRADED = ("precision", "recall")
_LOSS_SERIES = ("validation_loss", "training_loss")
# The share of the live model's fit that the new one must keep. A model that memorizes its rows fits them far better
# than one that is as good on others, so beside other evidence only a collapse counts.
_UNLESS_COLLAPSED, _WITH_NO_OTHER_EVIDENCE = 0.2, 0.5
# A model that memorizes its rows may know nothing of others, and then has an R squared of about -1 on them.
# At this one its errors are twice the spread of the labels.
_FAR_OFF = -3
_AS_GOOD = 0.05
# Two models whose losses are this near on the same rows predict those rows alike, unless one is served wrongly.
_ALIKE, _IF_TRAINED_ALIKE = 0.05, 0.8
_MOST_EVIDENCE = 4


@dataclass(frozen=True)
class Case:
    new: Model
    live: Model | None = None
    gated: Sequence[Mapping[str, Any]] = ()
    """For each gate: the `gate`, its floor's `verdict`, and from an evaluation `live`, `difference`, `too_few`
    and `worse_slices`."""
    rolled_back: Sequence[Model] = ()
    compare: bool = True
    is_named: bool = False
    """Whether a person has named the model, with `from_job` or `from_model`."""


@dataclass(frozen=True)
class Evidence:
    metric: str
    candidate: float | None
    live: float | None
    passed: bool


@dataclass(frozen=True)
class Verdict:
    release: bool
    reason: str
    """What decided. docs/releases.md lists the values."""
    evidence: Sequence[Evidence] = ()
    same_data: bool | None = None
    """Whether both models trained on the same data. None if that is unknown."""
    other: str | None = None
    """The release that was rolled back, where that decided."""
    gate: Sequence[Mapping[str, Any]] = field(default=(), repr=False)


def judge(case: Case) -> Verdict:
    live = case.live if case.compare else None
    same_data = _has_same_data(case.new, live) if live else None
    why_not = "no model is live" if case.compare else "the run skips the comparison"
    verdicts = [_against_live(each, live, why_not) for each in case.gated]

    def verdict(
        reason: str, evidence: Sequence[Evidence] = (), *, release: bool = True, **more: Any
    ) -> Verdict:
        shown = sorted(evidence, key=lambda each: each.passed)[:_MOST_EVIDENCE]
        release = release and all(each.passed for each in evidence)
        return Verdict(release, reason, shown, same_data, gate=verdicts, **more)

    if case.live and case.live.get("since", 0) > case.new["started"]:
        return verdict("newer_run", release=False)
    if twin := _rolled_back_twin(case):
        return verdict("rolled_back", release=False, other=twin["run"])
    if live is None:
        return verdict("no_live_model" if case.compare else "not_compared")
    answers = [
        *(_of_serving_code(case.new, live) if same_data else ()),
        *_of_earlier_rows(case.new, live),
        *_of_answers(case.new, live, _UNLESS_COLLAPSED),
    ]
    if not all(each.passed for each in answers):
        return verdict("answers", answers)
    if compared := [each for each in verdicts if each.get("live") is not None]:
        return verdict(
            "beat_live", [Evidence(v["metric"], v["value"], v["live"], v["passed"]) for v in compared]
        )
    if on_same_rows := list(_of_evaluations(case.gated)):
        return verdict("evaluation", on_same_rows)
    reason, logged = _of_logs(case, live, same_data=bool(same_data))
    if logged:
        return verdict(reason, logged)
    answers = list(_of_answers(case.new, live, _WITH_NO_OTHER_EVIDENCE))
    return verdict("answers" if answers else "no_evidence", answers)


def _has_same_data(new: Model, live: Model) -> bool | None:
    """Addresses say less than fingerprints: data can be overwritten."""
    if new.get("training_data") and live.get("training_data"):
        return bool(new["training_data"] == live["training_data"])
    new_uris, live_uris = (
        {each["uri"] for each in (model.get("data") or {}).values()} for model in (new, live)
    )
    return False if new_uris and live_uris and new_uris != live_uris else None


def _is_twin(new: Model, old: Model) -> bool:
    """Data whose contents are unknown may well be the same. Other code that ends on the same losses is too."""
    has_same_losses = "training_loss" in _values_of(new) and _values_of(new) == _values_of(old)
    has_same_code = new.get("code") == old.get("code") or has_same_losses
    has_same_recipe = has_same_code and new.get("settings") == old.get("settings")
    return new["job"] == old.get("job") or (has_same_recipe and _has_same_data(new, old) is not False)


def _rolled_back_twin(case: Case) -> Model | None:
    """Once a person has released such a model again, it is trusted again."""
    if case.is_named or (case.live and _is_twin(case.new, case.live)):
        return None
    return next((each for each in case.rolled_back if _is_twin(case.new, each)), None)


def _against_live(gated: Mapping[str, Any], live: Model | None, why_not: str) -> Mapping[str, Any]:
    gate, floor = gated["gate"], dict(gated["verdict"])
    if not gate["beat_live"]:
        return floor
    if live is None:
        return gates.not_compared(floor, why_not)
    value = gated["live"] if "evaluation" in floor else _values_of(live).get(gate["metric"])
    if value is None:
        return gates.not_compared(floor, "the live model has none recorded")
    if too_few := gated.get("too_few"):
        detail = f"{floor['detail']}; the live model's is {value:.7g}, and there are {too_few}"
        return {**floor, "live": value, "difference": None, "passed": False, "detail": detail}
    verdict = gates.against_live(gate, floor, value, gated.get("difference"))
    if worse := gated.get("worse_slices"):
        return verdict | {"passed": False, "detail": f"{verdict['detail']}; {worse}"}
    return verdict


def _of_evaluations(gated: Sequence[Mapping[str, Any]]) -> Iterator[Evidence]:
    """Where a gate has only a floor, the new model loses if it is both surely and clearly worse."""
    for each in gated:
        gate, new, live = each["gate"], each["verdict"]["value"], each.get("live")
        if live is None or (side := _better_side(gate)) is None:
            continue
        low, high = each["difference"] or [new - live] * 2
        is_sure = (high < 0 if side == "higher" else low > 0) and not each.get("too_few")
        is_clear = _is_worse(gate["metric"], side, new, live, None, same_data=True)
        yield Evidence(gate["metric"], new, live, not (is_sure and is_clear))


def _of_logs(case: Case, live: Model, *, same_data: bool) -> tuple[str, list[Evidence]]:
    ours, theirs = _values_of(case.new), _values_of(live)
    sides = {each["gate"]["metric"]: _better_side(each["gate"]) for each in case.gated}
    known = {name: each for name in theirs if theirs[name] is not None and (each := _measure(name, sides))}
    for reason, measures in _LOGGED_EVIDENCE:
        evidence = []
        for name in (name for name, measure in known.items() if measure in measures and name in ours):
            new, old = ours[name], theirs[name] or 0.0
            side = "higher" if known[name].kind == "score" else "lower"
            initial = theirs.get(INITIAL_LOSS) if name in _LOSS_SERIES else None
            is_steady = same_data and not any(word in name.lower() for word in _TRADED)
            is_worse = new is None or _is_worse(name, side, new, old, initial, same_data=is_steady)
            evidence.append(Evidence(name, new, old, not is_worse))
        if evidence:
            has_score = any(known[each.metric] == Measure("score", None) for each in evidence)
            return "validation_score" if has_score else reason, evidence
    return "evidence_vanished", [Evidence(name, None, theirs[name], False) for name in known]


def _measure(name: str, sides: Mapping[str, str | None]) -> Measure | None:
    """A gate's floor or ceiling tells which way is better, whatever the metric is called."""
    if (measure := measure_of(name)) or not sides.get(name):
        return measure
    return Measure("score", None) if sides[name] == "higher" else Measure("loss", True)


def _of_answers(new: Model, live: Model, share: float) -> Iterator[Evidence]:
    """Each model was sent rows that it trained on. No log shows a fault in the serving code."""
    ours, theirs = (model.get("answers") or {} for model in (new, live))
    for name in ("fit", "r2"):
        if name in ours and theirs.get(name, 0) >= CLEAR_FIT:
            yield Evidence(name, ours[name], theirs[name], ours[name] >= share * theirs[name])
    if ours.get("distinct") and theirs.get("distinct", 0) > 2:
        yield Evidence("distinct", ours["distinct"], theirs["distinct"], ours["distinct"] > 1)


def _of_serving_code(new: Model, live: Model) -> Iterator[Evidence]:
    """Only what fails, of two models that trained on the same data."""
    losses = {
        name: (value, old)
        for name, value in _values_of(new).items()
        if value
        and (old := _values_of(live).get(name))
        and (kind := measure_of(name))
        and kind.kind == "loss"
    }
    if losses and all(value == old for value, old in losses.values()):
        names = ["r2", "fit"]
    elif "training_loss" in losses and math.isclose(*losses["training_loss"], rel_tol=_ALIKE):
        names = ["r2"]  # On so few rows, another seed can move a classifier's fit by more.
    else:
        return
    ours, theirs = (model.get("answers") or {} for model in (new, live))
    for name in names:
        if theirs.get(name, 0) >= CLEAR_FIT and ours.get(name, 1) < _IF_TRAINED_ALIKE * theirs[name]:
            yield Evidence(f"served_{name}", ours[name], theirs[name], False)


def _of_earlier_rows(new: Model, live: Model) -> Iterator[Evidence]:
    """Only what fails. The live model trained on those rows, so nothing but a gross difference tells."""
    ours, theirs = (model.get("answers") or {} for model in (new, live))
    earlier = ours.get("earlier") or {}
    fit = earlier.get("fit")
    # A script that picks its columns by name does as well in the old order.
    if "moved" in earlier and (fit is None or fit < ours.get("fit", 1) - _AS_GOOD):
        yield Evidence("column_order", fit, theirs.get("fit"), False)
    if fit is None or theirs.get("fit", 0) < CLEAR_FIT:  # The column that was left out may be no label.
        return
    if "lost" in earlier:
        yield Evidence("classes", fit, theirs["fit"], False)
    if earlier["has_traffic"]:  # The callers may have moved on, which a drift check is there to find.
        return
    if earlier.get("has_shrunk"):  # Its own validation then rests on a few rows.
        name = "r2" if theirs.get("r2", 0) >= CLEAR_FIT and "r2" in earlier else "fit"
        if earlier[name] < _WITH_NO_OTHER_EVIDENCE * theirs[name]:
            yield Evidence("rows", earlier[name], theirs[name], False)
    if theirs.get("r2", 0) >= CLEAR_FIT and earlier.get("r2", 0) < _FAR_OFF:
        yield Evidence("earlier_r2", earlier["r2"], theirs["r2"], False)
    if fit <= -CLEAR_FIT or (earlier["distinct"] == 1 and ours.get("fit", 0) >= CLEAR_FIT):
        yield Evidence("earlier_fit", fit, theirs["fit"], False)


def _is_worse(
    name: str, side: str, new: float, live: float, initial: float | None, *, same_data: bool
) -> bool:
    if side == "higher":
        return is_lower_score(name, new, live, same_data=same_data)
    return is_higher_loss(new, live, initial, same_data=same_data)


def _better_side(gate: Mapping[str, Any]) -> str | None:
    has_floor, has_ceiling = (gate.get(bound) is not None for bound in ("minimum", "maximum"))
    return gate["beat_live"] or (None if has_floor == has_ceiling else "higher" if has_floor else "lower")


def _values_of(model: Model) -> Values:
    return model.get("metrics") or {}
