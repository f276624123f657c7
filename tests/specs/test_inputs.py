"""Every form of `inputs`. test_same_as_fit.py holds the SDK's own against `fit()`."""

import warnings

import pytest
from sagemaker.amazon.amazon_estimator import FileSystemRecordSet, RecordSet
from sagemaker.inputs import FileSystemInput, TrainingInput

from pipelines import InvalidTemplate, TrainingJob, TrainingPipeline
from pipelines.errors import LikelyToFail
from tests.support.runs import SKLEARN, toy_job

URI = "s3://lake/train/"


def channels(inputs):
    request = TrainingPipeline(toy_job(), inputs=inputs).job().request
    return {
        each["ChannelName"]: source.get("S3Uri") or source["DirectoryPath"]
        for each in request["InputDataConfig"]
        for source in each["DataSource"].values()
    }


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (URI, {"training": URI}),
        ({"a": URI, "b": TrainingInput(URI, content_type="text/csv")}, {"a": URI, "b": URI}),
        (TrainingInput(URI), {"training": URI}),
        (FileSystemInput("fs-0123456789", "EFS", "/data"), {"training": "/data"}),
        (RecordSet(URI, 10, 3), {"train": URI}),
        (
            [RecordSet(URI, 10, 3), FileSystemRecordSet("fs-0123456789", "EFS", "/t", 10, 3, channel="test")],
            {"train": URI, "test": "/t"},
        ),
    ],
)
def test_each_form_gives_its_channels(inputs, expected):
    assert channels(inputs) == expected


def test_each_way_to_name_a_local_path_reaches_the_script(cloud, tmp_path):
    (folder := tmp_path / "my data é").mkdir()
    (folder / "rows.csv").write_text("rows")
    (script := tmp_path / "read.py").write_text(
        "import os\nprint([open(os.environ['SM_CHANNEL_' + c] + '/rows.csv').read() for c in 'ABCDE'])"
    )
    forms = [folder, str(folder), f"file://{folder}", folder / "rows.csv", TrainingInput(f"file://{folder}")]
    job = TrainingJob.from_script(script, **SKLEARN)
    (pipeline := TrainingPipeline(job, inputs=dict(zip("abcde", forms, strict=True)), deploy=False)).create()
    (execution := pipeline.execute()).wait()
    assert str(["rows"] * 5) in execution.logs()


@pytest.mark.parametrize(
    ("inputs", "words"),
    [([URI], "no name for its channel"), ([RecordSet(URI, 1, 1)] * 2, "twice"), ({"a": 7}, "Give an S3 URI")],
)
def test_what_is_no_input_is_refused(inputs, words):
    with pytest.raises(InvalidTemplate, match=words):
        channels(inputs)


def test_a_channel_is_warned_of_if_all_its_files_are_empty(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    with pytest.warns(LikelyToFail, match="channel 'train' is .*, and every file of it is empty"):
        channels({"train": tmp_path})
    (tmp_path / "rows.csv").write_text("1")
    with warnings.catch_warnings(action="error"):
        channels({"train": tmp_path})
