import base64
import gzip
import json

import boto3
import pytest

from pipelines.functions.lib.training_rows import requests_from

ROWS = "y,a,b\n" + "".join(f"{int(n >= 990)},{n},0.5\n" for n in range(1000))


def requests_of(name, body):
    (s3 := boto3.client("s3")).create_bucket(Bucket="lake")
    s3.put_object(Bucket="lake", Key=f"{name}/{name}", Body=body)
    s3.put_object(Bucket="lake", Key=f"{name}/_SUCCESS", Body=b"done")
    found = requests_from([f"s3://lake/{name}/"])
    return [each | {"body": base64.b64decode(each["body"])} for each in found]


def test_a_table_gives_the_same_requests_however_it_was_saved(cloud):
    clean = requests_of("rows.csv", ROWS.encode())
    assert [each["body"].split(b"\n")[0] for each in clean[:3]] == [b"0,0.5", b"0,0", b"0,0,0.5"]
    assert clean[0]["labels"].count("1") == 10, "a rare class at the end of the file is among the rows"
    assert requests_of("windows.csv", ROWS.replace("\n", "\r\n").encode("utf-8-sig")) == clean
    assert requests_of("rows.tsv", ROWS.replace(",", "\t").encode()) == clean
    assert requests_of("rows.csv.gz", gzip.compress(ROWS.encode())) == clean
    assert requests_of("gaps.csv", f"{ROWS}\n0,,1\n0,nan,1\n".encode()) == clean


def test_a_large_file_is_sampled_from_all_over(cloud):
    rows = "".join(f"{n // 50_000},{n}\n" for n in range(200_000))
    assert set(requests_of("sorted.csv", rows.encode())[0]["labels"]) == {"0", "1", "2", "3"}


def test_text_is_also_sent_as_hugging_face_takes_it(cloud):
    lines = "\n".join(json.dumps({"text": text, "label": n}) for n, text in enumerate(["good", "bad"]))
    assert b'{"inputs": ["good", "bad"]}' in [
        each["body"] for each in requests_of("rows.jsonl", lines.encode())
    ]


@pytest.mark.parametrize(("name", "types"), [("cat.png", ["image/png"]), ("weights.unknown", [])])
def test_another_file_is_sent_as_it_is_if_its_type_is_known(cloud, name, types):
    assert [each["content_type"] for each in requests_of(name, b"\x89PNG\0")] == types
