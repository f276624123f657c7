"""A slice stops a model only if it surely misses, and too few positives release none."""

import pytest

from pipelines.functions import judge_evaluation
from pipelines.functions.lib.verdict import Case, judge

BETTER = {"candidate": 0.8, "live": 0.7, "difference": [0.05, 0.15]}


@pytest.fixture
def verdict_on(monkeypatch):
    def verdict_on(score, **gate):
        monkeypatch.setattr(judge_evaluation, "_read", lambda *_: {"rows": 9, "scores": [score]})
        gate = {"metric": "auc", "full_name": "auc", "beat_live": "higher"} | gate
        event = {"live": "m", "evaluations": [{"name": "test", "report": "s3://b/", "gates": [gate]}]}
        reply = judge_evaluation.handler(event, None)
        verdict = judge(Case({"started": 1, "job": "j"}, {"run": "m"}, reply["gated"]))
        return "missed" if reply["missed"] else verdict.release, verdict.gate[0]["detail"]

    return verdict_on


@pytest.mark.parametrize(
    ("west", "outcome", "words"),
    [
        ({"difference": [-0.4, -0.04]}, True, "its 2 slices by region"),
        ({"difference": None, "too_few": "too few positives"}, True, "1 of the slices cannot tell"),
        ({"difference": [-0.4, -0.06]}, False, "the slice 'west' has 0.5 against the live model's 0.7"),
        ({"range": [0.3, 0.61]}, True, "at least 0.6"),
        ({"range": [0.3, 0.59]}, "missed", "the slice 'west' has 0.5, surely below 0.6"),
    ],
)
def test_a_slice_fails_only_if_it_surely_misses(verdict_on, west, outcome, words):
    slices = {"east": BETTER, "west": {"candidate": 0.5, "live": 0.7, "difference": None} | west}
    found, detail = verdict_on(BETTER | {"slices": slices}, by="region", margin=-0.05, minimum=0.6)
    assert (found, words in detail) == (outcome, True), detail


def test_a_lead_on_too_few_positives_is_none(verdict_on):
    released, detail = verdict_on(BETTER | {"difference": None, "too_few": "too few positives: 2"})
    assert (released, detail.endswith("there are too few positives: 2")) == (False, True)


def test_a_scripts_mistake_names_its_evaluation(monkeypatch):
    monkeypatch.setattr(judge_evaluation, "_read", lambda *_: {"f1": 0.5})
    evaluation = {"name": "night", "candidate": "s3://b/", "report": "", "gates": [{"metric": "auc"}]}
    with pytest.raises(judge_evaluation.CandidateNotScored, match=r"^On night: .* 0 values for auc.*f1"):
        judge_evaluation.handler({"live": None, "evaluations": [evaluation]}, None)
