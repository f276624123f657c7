import pytest

from pipelines import Serving
from pipelines.specs.release.request_keys import request_keys


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ('def input_fn(body, kind):\n    return json.loads(body)["texts"]', ["texts"]),
        (
            'def predict_fn(d, m):\n    m(d.get("rows", []))\ndef input_fn(b, k):\n    b.pop("data")',
            ["data", "rows"],
        ),
        ('def input_fn(b, k):\n    os.environ["MODE"], b["{% 1 %}"], b[0]\n    b["made"] = 1', []),
        ('def train_fn(rows):\n    rows["label"]', []),
        ('def input_fn(b, k):\n    b["texts"', []),
    ],
)
def test_only_what_a_serving_hook_reads_is_a_key(tmp_path, source, keys):
    (script := tmp_path / "serve.py").write_text(source)
    assert request_keys(Serving("ml.m5.large", entry_point=script).code) == keys
