import base64

import pytest

from pipelines.functions.lib.earlier_rows import on_earlier_rows
from pipelines.functions.lib.replies import quality
from pipelines.functions.lib.training_rows import Table, requests_of
from pipelines.functions.lib.verdict import Case, judge

POINTS = [(n % 50, n * 7 % 11) for n in range(150)]


def release(names, rows, predict):
    """A model's request, and how it answers any."""
    requests = requests_of(Table(names, [list(map(str, row)) for row in rows], is_json=False), ())
    request = next(each for each in requests if (each["form"], each["leaves_out"]) == ("CSV", "last"))

    def reply(request):
        lines = base64.b64decode(request["body"]).decode().splitlines()
        return "\n".join(str(predict(*map(float, line.split(",")))) for line in lines).encode()

    return request, reply


def failed(live, new, has_traffic=False):
    (earlier, live_reply), (own, reply) = live, new
    theirs = quality(live_reply(earlier), earlier["rows"], earlier["labels"])
    ours = quality(reply(own), own["rows"], own["labels"])
    ours["earlier"] = on_earlier_rows(earlier, reply(earlier), own) | {"has_traffic": has_traffic}
    verdict = judge(Case({"job": "new", "started": 1, "answers": ours}, {"answers": theirs}))
    assert verdict.release == all(each.passed for each in verdict.evidence)
    return [each.metric for each in verdict.evidence if not each.passed]


def regression(unit=1, offset=0):
    return release(
        ["a", "b", "y"], [(a * unit + offset, b, a) for a, b in POINTS], lambda a, b: (a - offset) / unit
    )


def classifier(name_of, kept=range(50)):
    return release(
        ["a", "b", "y"], [(a, b, name_of(a)) for a, b in POINTS if a in kept], lambda a, b: name_of(a)
    )


def thirds(a):
    return "abc"[int(a) // 17]


def test_a_model_of_like_data_passes():
    assert failed(regression(), regression(offset=10)) == failed(classifier(thirds), classifier(thirds)) == []


@pytest.mark.parametrize("has_traffic", [False, True])
def test_columns_that_have_changed_places_fail(has_traffic):
    swapped = release(["b", "a", "y"], [(b, a, a) for a, b in POINTS], lambda b, a: a)
    assert "column_order" in failed(regression(), swapped, has_traffic)


def test_columns_that_have_changed_places_pass_if_the_model_takes_the_old_order():
    mean = release(["a", "b", "y"], [(a, b, a + b) for a, b in POINTS], lambda a, b: a + b)
    swapped = release(["b", "a", "y"], [(b, a, a + b) for a, b in POINTS], lambda b, a: a + b)
    assert failed(mean, swapped) == []


def test_other_units_fail_unless_the_traffic_is_known_and_may_have_moved_too():
    assert [failed(regression(), regression(1.8, 100), each) for each in (False, True)] == [
        ["earlier_r2"],
        [],
    ]


@pytest.mark.parametrize(
    ("count", "predict", "fails"),
    [(5, lambda a, b: a / 5, ["rows"]), (5, lambda a, b: a, []), (100, lambda a, b: a / 2, [])],
)
def test_far_fewer_rows_fail_if_the_model_is_far_worse_on_the_earlier_ones(count, predict, fails):
    few = release(["a", "b", "y"], [(a, b, a) for a, b in POINTS[:count]], predict)
    assert [each for each in failed(regression(), few) if each == "rows"] == fails


def test_labels_in_the_opposite_coding_fail():
    assert failed(classifier(lambda a: int(a > 25)), classifier(lambda a: int(a <= 25))) == ["earlier_fit"]


def test_a_common_class_that_is_gone_fails_and_a_rare_one_passes():
    def two(a):
        return "ab"[a >= 17]

    def with_rare(a):
        return "c" if a == 49 else two(a)

    assert failed(classifier(thirds), classifier(two, range(34))) == ["classes"]
    assert failed(classifier(with_rare), classifier(two)) == []
