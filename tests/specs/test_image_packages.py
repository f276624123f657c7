"""A script that imports what its image lacks passes locally, so the template warns of it."""

import warnings

import pytest

from pipelines import GraphPipeline, MissingPackage, ProcessingJob, Serving, TrainingJob, TrainingPipeline
from pipelines.errors import LikelyToFail
from tests.support.runs import SKLEARN, toy_job


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def warned(folder, files, build=None, **image):
    write(folder, files)
    with warnings.catch_warnings(record=True, action="always", category=MissingPackage) as caught:
        if build:
            build()
        else:
            TrainingPipeline(TrainingJob.from_script("train.py", source_dir=folder, **image or SKLEARN))
    return {str(each.message).partition(",")[0] for each in caught if each.category is MissingPackage}


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": "import os, pandas\nfrom lightgbm.sklearn import LGBMClassifier"},
        {"train.py": "def main():\n    try:\n        import lightgbm\n    except KeyError:\n        pass"},
    ],
)
def test_a_package_that_the_image_lacks_is_named(tmp_path, files):
    assert warned(tmp_path, files) == {"train.py imports lightgbm"}


def test_the_warning_names_the_module_that_has_the_import(tmp_path):
    files = {
        "train.py": "from lib import models",
        "lib/models.py": "import lightgbm",
        "unused.py": "import torch",
    }
    assert warned(tmp_path, files) == {"lib/models.py imports lightgbm"}


@pytest.mark.parametrize(
    ("files", "image"),
    [
        ({"train.py": "import lightgbm", "requirements.txt": "lightgbm"}, SKLEARN),
        ({"train.py": "try:\n    import lightgbm\nexcept ImportError:\n    pass"}, SKLEARN),
        ({"train.py": "import xgboost, matplotlib"}, {"framework": "xgboost", "version": "3.2-0"}),
        ({"train.py": "import lightgbm"}, {"image": "mine"}),
    ],
)
def test_a_script_that_will_find_its_packages_gets_no_warning(tmp_path, files, image):
    assert warned(tmp_path, files, **image) == set()


def test_processing_and_serving_scripts_are_checked_too(tmp_path):
    def build():
        split = ProcessingJob.from_script(tmp_path / "split.py", outputs=["train"], **SKLEARN)
        serving = Serving("ml.m5.large", entry_point=tmp_path / "serve.py")
        TrainingPipeline(toy_job(), inputs={"train": split.output("train")}, serving=serving)

    found = warned(tmp_path, {"split.py": "import polars", "serve.py": "import shap"}, build)
    assert found == {"split.py imports polars", "serve.py imports shap"}


def training(script, **options):
    return TrainingPipeline(TrainingJob.from_script(script, **options or SKLEARN))


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: training("run.py"), '"."'),
        (lambda: training("run.py", image="mine"), '"."'),
        (lambda: training("jobs/run.py"), '".", and the script as "jobs/run.py"'),
        (lambda: GraphPipeline(ProcessingJob.from_script("run.py", **SKLEARN), pipeline_name="p"), '"."'),
        (lambda: TrainingPipeline(toy_job(), serving=Serving("ml.m5.large", entry_point="run.py")), '"."'),
    ],
)
def test_a_module_of_the_project_needs_a_source_dir(tmp_path, monkeypatch, build, advice):
    monkeypatch.chdir(tmp_path)
    files = dict.fromkeys(["run.py", "jobs/run.py"], "import util\nfrom src.text import clean")
    write(tmp_path, files | {"src/text.py": "", "util.py": ""})
    with pytest.warns(MissingPackage) as caught:
        build()
    assert {str(each.message) for each in caught} == {
        f"run.py imports src and util, which the job does not get, so it would crash. Give source_dir={advice}."
    }


def test_a_syntax_error_is_told_only_of_a_file_that_the_script_loads(tmp_path):
    write(tmp_path, {"run.py": "import text", "text.py": "\ndef clean(s)\n", "unused.py": "print 1"})
    with pytest.warns(
        LikelyToFail, match=r"text.py, line 2, is not valid in Python 3.\d+: expected ':'"
    ) as caught:
        training("run.py", source_dir=tmp_path, image="mine")
    assert not any("unused" in str(each.message) for each in caught)
