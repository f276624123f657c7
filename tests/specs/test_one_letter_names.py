"""AWS passes a hyperparameter with a name of one letter behind a single dash."""

import pytest

from pipelines import InvalidTemplate, TrainingJob
from tests.support.runs import SKLEARN


def job_with(tmp_path, line):
    (script := tmp_path / "train.py").write_text(line)
    return TrainingJob.from_script(script, hyperparameters={"C": 2}, **SKLEARN)


def test_a_script_that_would_never_see_it_is_refused(tmp_path):
    with pytest.raises(InvalidTemplate, match=r'as -C, .* Write add_argument\("-C", "--C"'):
        job_with(tmp_path, "parser.add_argument('--C')")


@pytest.mark.parametrize(
    "line",
    ['add_argument("-C", "--C")', 'add_argument("--C", default=os.environ["SM_HP_C"])', "read_settings()"],
)
def test_one_that_may_see_it_is_taken(tmp_path, line):
    assert job_with(tmp_path, line).hyperparameters["C"] == "2"
