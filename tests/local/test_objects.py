import hashlib
from concurrent.futures import ThreadPoolExecutor

import boto3

from pipelines.local import LocalCloud


def test_listings_at_once_agree_on_an_objects_etag(tmp_path):
    content = bytes(range(256)) * 100_000
    LocalCloud(tmp_path).start().stop()
    (tmp_path / "s3/lake").mkdir(parents=True)
    (tmp_path / "s3/lake/model").write_bytes(content)
    with LocalCloud(tmp_path), ThreadPoolExecutor(4) as pool:
        s3 = boto3.client("s3")
        listings = list(pool.map(lambda _: s3.list_objects_v2(Bucket="lake"), range(4)))
    assert {each["Contents"][0]["ETag"] for each in listings} == {f'"{hashlib.md5(content).hexdigest()}"'}
