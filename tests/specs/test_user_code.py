"""A user's handler is cut out of its file with what it needs, and with nothing else."""

import importlib
import subprocess
import sys
import textwrap
from uuid import uuid4

import pytest

from pipelines import InvalidTemplate
from pipelines.rules import Rule, Scale
from pipelines.specs.aws.user_code import with_user_code
from pipelines.stages import Function


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def module(text):
        (tmp_path / f"{(name := f'm{uuid4().hex}')}.py").write_text(textwrap.dedent(text))
        importlib.invalidate_caches()
        return importlib.import_module(name)

    return module


def test_the_handler_runs_with_only_its_own_code(module, tmp_path):
    helper = module("import numpy\nFACTOR = 3\ndef times(x):\n    return x * FACTOR")
    own = module(f"""
        import json, math
        import numpy
        from pipelines import *
        from {helper.__name__} import times
        OFFSETS = {{}}
        OFFSETS["a"] = math.floor(1.5)
        job = numpy.zeros(1)
        def handler(event: numpy.ndarray, context):
            job = times(event) + OFFSETS["a"]
            return json.dumps(job)
    """)
    function = Function(own.handler)
    (archive := tmp_path / "archive").mkdir()
    for name, source in function.user_code.items():
        (archive / f"{name}.py").write_text(source)
    program = f"import {function.handler.partition('.')[0]}; print({function.handler}(2, None))"
    assert (
        subprocess.check_output([sys.executable, "-S", "-E", "-c", program], cwd=archive, text=True) == "7\n"
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import numpy as np\ndef handler(e, c):\n    return np.pi", "needs the module numpy"),
        ("def handler(e, c):\n    from sklearn import svm", "needs the module sklearn"),
        ("def handler(e, c):\n    import not_installed", "needs the module not_installed"),
        (
            "from pipelines import Gate\ndef handler(e, c):\n    return Gate",
            "needs the module pipelines.Gate",
        ),
        ("HERE = __file__\ndef handler(e, c):\n    return HERE", "uses __file__"),
        ("handler = lambda e, c: 1", "at the top level of a file"),
    ],
)
def test_code_that_a_function_could_not_import_is_refused(module, text, words):
    with pytest.raises(InvalidTemplate, match=words):
        Function(module(text).handler)


def test_a_rule_is_made_again_from_the_arguments_that_it_was_given(module):
    own = module("""
        from pipelines.rules import Rule
        class Mine(Rule):
            def __init__(self, limit, *, repair):
                super().__init__(repair)
                self.limit = limit
    """)
    again = Rule.from_dict(own.Mine(1.0, repair=[Scale("lr", 0.5)]).to_dict())
    assert (repr(again.limit), again.repairs[0].factor) == ("1.0", 0.5)
    (described,), code = with_user_code([again])
    assert "class Mine" in code[described["module"]]
    with pytest.raises(InvalidTemplate, match="Mine was given <object"):
        own.Mine(object(), repair=[]).to_dict()
