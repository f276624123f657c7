import gzip
import io
import json
import random
import struct

import pytest

from pipelines import recordio
from tests.containers.sagemaker_calls import channel
from tests.support.runs import run

READ = """
    import json, os, pathlib, stat, time
    settings = json.loads(os.environ["SM_HPS"])
    for epoch, size in enumerate(settings["sizes"]):
        path = f"{os.environ['SM_CHANNEL_TRAIN']}_{epoch}"
        while not os.path.exists(path):
            time.sleep(0.01)
        assert stat.S_ISFIFO(os.stat(path).st_mode)
        with open(path, "rb") as pipe:
            name = f"{os.environ['SM_CURRENT_HOST']}-{epoch}"
            pathlib.Path(os.environ["SM_MODEL_DIR"], name).write_bytes(pipe.read(size))
"""
WRAPPED = {"RecordWrapperType": "RecordIO"}


def stream(aws, uri, source=None, sizes=(-1,), hosts=1, **fields):
    data = channel("train", uri, source, InputMode="Pipe", **fields)
    return aws.train(READ, hyperparameters={"sizes": sizes}, InputDataConfig=[data], hosts=hosts)


def epochs(aws, *arguments, **more):
    return [content for _, content in sorted(aws.model_of(stream(aws, *arguments, **more)).items())]


def framed(records):
    """Written out here, so that a mistake in the library cannot cancel itself."""
    return b"".join(b"\x0a\x23\xd7\xce" + struct.pack("<I", len(r)) + r + bytes(-len(r) % 4) for r in records)


def records_in(content):
    return list(recordio.read(io.BytesIO(content)))


def test_one_object_of_a_thousand_records_arrives_as_it_is_in_every_epoch(aws):
    draw = random.Random(0)
    content = framed(draw.randbytes(draw.randrange(3000)) for _ in range(1000))
    assert epochs(aws, aws.put({"all.rec": content}), sizes=[-1, -1]) == [content, content]


def test_the_wrapper_makes_a_record_of_each_of_a_hundred_objects(aws):
    draw = random.Random(1)
    objects = {f"{number:03}": draw.randbytes(number * 37) for number in range(100)}
    assert epochs(aws, aws.put(objects), **WRAPPED) == [framed(objects.values())]


@pytest.mark.parametrize(("fields", "expected"), [({}, b"onetwo"), (WRAPPED, framed([b"one", b"two"]))])
def test_gzip_is_unpacked_on_the_way(aws, fields, expected):
    prefix = aws.put({"a": gzip.compress(b"one"), "b": gzip.compress(b"two")})
    assert epochs(aws, prefix, CompressionType="Gzip", **fields) == [expected]


def test_a_corrupt_object_fails_the_job_though_the_script_saw_an_end(aws):
    prefix = aws.put({"a": gzip.compress(b"one"), "b": gzip.compress(b"two")[:-6]})
    job = stream(aws, prefix, CompressionType="Gzip")

    assert job["TrainingJobStatus"] == "Failed"
    assert f"cannot stream {prefix}b" in job["FailureReason"]


def test_a_reader_may_close_early_and_gets_the_next_epoch_whole(aws):
    content = random.Random(2).randbytes(6_000_000)
    assert epochs(aws, aws.put({"a": content}), sizes=[10, -1, 0]) == [content[:10], content, b""]


def test_a_channel_that_is_never_opened_holds_nothing_up(aws):
    assert epochs(aws, aws.put({"a": "1"}), sizes=[]) == []


def test_shuffling_differs_by_epoch_and_repeats_by_seed(aws):
    letters = b"abcdefghijklmnop"
    prefix = aws.put({chr(letter): chr(letter) for letter in letters})
    first, second = epochs(aws, prefix, sizes=[-1, -1], ShuffleConfig={"Seed": 1})

    assert bytes(sorted(first)) == bytes(sorted(second)) == letters
    assert len({first, second, letters}) == 3
    assert epochs(aws, prefix, ShuffleConfig={"Seed": 1}) == [first]
    assert epochs(aws, prefix, ShuffleConfig={"Seed": 2}) != [first]

    sharded = {"S3DataDistributionType": "ShardedByS3Key"}
    one, one_later, two, two_later = epochs(aws, prefix, sharded, [-1, -1], 2, ShuffleConfig={"Seed": 1})
    assert bytes(sorted(one + two)) == bytes(sorted(one_later + two_later)) == letters
    assert set(one) != set(one_later)


def test_a_manifest_sets_the_order(aws):
    prefix = aws.put({"a": "1", "b": "2", "c": "3"})
    manifest = aws.put({"m": json.dumps([{"prefix": prefix}, "c", "a"])}) + "m"
    assert epochs(aws, manifest, {"S3DataType": "ManifestFile"}) == [b"31"]


def test_an_augmented_manifest_gives_a_record_for_each_attribute(aws):
    prefix = aws.put({"a": "cat", "b": "dog"})
    lines = [
        {"label": "0", "image-ref": f"{prefix}a"},
        {"label": {"k": 1}, "image-ref": f"{prefix}b", "x": 1},
    ]
    manifest = aws.put({"m": "\n".join(map(json.dumps, lines))}) + "m"
    source = {"S3DataType": "AugmentedManifestFile", "AttributeNames": ["image-ref", "label"]}

    assert records_in(epochs(aws, manifest, source, **WRAPPED)[0]) == [b"cat", b"0", b"dog", b'{"k": 1}']
    assert "Line 1 of" in stream(aws, manifest, source | {"AttributeNames": ["x"]})["FailureReason"]


@pytest.mark.slow
@pytest.mark.usefixtures("aws")
def test_the_example_learns_from_its_stream():
    from examples.pipe_mode.pipeline import pipeline

    result = run(pipeline)
    assert result.deployed
    assert result.attempts[0]["metrics"]["accuracy"] > 0.9
