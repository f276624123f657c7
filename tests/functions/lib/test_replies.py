import io
import json

import numpy as np
import pytest

from pipelines.functions.lib.replies import has_non_finite, quality

LABELS = ["cat", "dog"] * 10


def npy(*values):
    np.save(file := io.BytesIO(), np.array(values))
    return file.getvalue()


@pytest.mark.parametrize(
    "reply",
    [
        b"NaN",
        b"nan\n0.2",
        b'{"score": NaN}',
        b"[0.1, -Infinity]",
        b"0.1,inf",
        b"[[nan 0.2]]",
        b"[null]",
        npy(1, np.nan),
    ],
)
def test_a_number_that_is_not_finite_is_found_in_any_format(reply):
    assert has_non_finite(reply)


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"0.5",
        b"banana,info",
        b'{"label": "a", "why": null}',
        b'"NaN is short for not a number"',
        npy(1.0),
        b"\xff\0",
    ],
)
def test_other_replies_pass(reply):
    assert not has_non_finite(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "\n".join(LABELS),
        ",".join(LABELS),
        "prediction\n" + "0\n1\n" * 10,
        json.dumps([[0.9, 0.1], [0.2, 0.8]] * 10),
        json.dumps({"predictions": [{"label": each, "score": 0.9} for each in LABELS]}),
    ],
)
def test_right_predictions_fit_their_labels_in_any_format(reply):
    assert quality(reply.encode(), 20, LABELS) == {"distinct": 2, "fit": 1}


@pytest.mark.parametrize("reply", ["cat\n" * 20, "0.3\n" * 20, "ok"])
def test_one_answer_for_all_rows_fits_nothing(reply):
    assert quality(reply.encode(), 20, LABELS) == {"distinct": 1, "fit": 0}


def test_a_regression_on_another_scale_follows_its_labels_and_does_not_match_them():
    prices = [str(1000 * n) for n in range(20)]
    found = [
        quality("\n".join(str(scale * n) for n in range(20)).encode(), 20, prices) for scale in (1000, 1)
    ]
    assert [(each["fit"], each["r2"]) for each in found] == [(1, 1), (1, -2.707)]
