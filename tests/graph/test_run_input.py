import pytest

from pipelines.asl.expressions import Expr
from pipelines.graph.run_input import is_name
from pipelines.graph.sizes import size_of


@pytest.mark.parametrize(
    ("name", "is_valid"),
    [
        ("a", True),
        ("a-1", True),
        ("a-", False),
        ("a\n", False),
        ("a#", False),
        ("a#\n", False),
        (7, False),
        ("a" * 6, False),
    ],
)
def test_a_name_must_match_to_its_very_end(value, name, is_valid):
    assert value(is_name(Expr("$given"), 5), given=name) is is_valid


@pytest.mark.parametrize("text", ["plain", 'é"\\', "数据"])
def test_a_size_is_never_less_than_the_bytes(value, text):
    assert len(text.encode()) + 2 <= value(size_of(Expr("[$text]")), text=text) <= 4 * len(text) + 6
