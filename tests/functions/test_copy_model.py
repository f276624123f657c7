"""A promotion copies the artifact, and nothing that would take more rights on the other account's object."""

import pytest
from boto3.s3.transfer import TransferManager

from pipelines.functions.lib.clients import client
from pipelines.functions.lib.s3 import copy
from tests.support.runs import put, read


@pytest.mark.parametrize("is_known", [True, False], ids=["new boto3", "old boto3"])
def test_the_copy_leaves_annotations_behind(cloud, monkeypatch, is_known):
    known = [each for each in TransferManager.ALLOWED_COPY_ARGS if is_known or each != "AnnotationDirective"]
    monkeypatch.setattr(TransferManager, "ALLOWED_COPY_ARGS", known)
    put("s3://dev/model.tar.gz", "weights")
    sent = []
    client("s3").meta.events.register("before-send.s3.CopyObject", lambda request, **_: sent.append(request))
    copy("s3://dev/model.tar.gz", "s3://dev/copy.tar.gz", None, None)
    assert [each.headers["x-amz-object-annotation-directive"] for each in sent] == [b"EXCLUDE"]
    assert read("s3://dev/copy.tar.gz") == "weights"
