"""Only a change in the training data is a reason to retrain."""

from contextlib import nullcontext
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from pipelines.functions import start_retraining
from pipelines.functions.lib.live_model import LiveRelease
from tests.support.runs import put


def fingerprint(_, uri):
    if "assets" in uri:
        raise ClientError({"Error": {"Code": "AccessDenied"}}, "ListObjectsV2")
    return None if "emptied" in uri else "new" if "changed" in uri else "old"


@pytest.mark.parametrize(
    ("names", "why_not"),
    [
        (["assets", "changed"], None),
        (["assets", "same"], "may not list s3://assets/"),
        (["same", "changed-test"], "needs new labelled rows"),
        (["emptied"], "needs new labelled rows"),
        ([], "no record of training data"),
    ],
)
def test_data_that_is_unlisted_gone_or_only_evaluated_on_is_no_change(monkeypatch, names, why_not):
    monkeypatch.setattr(start_retraining, "fingerprint", fingerprint)
    data = {name: {"uri": f"s3://{name}/", "fingerprint": "old"} for name in names}
    live = LiveRelease("model", None, {}, {"data": data, "started": 0, "not_for_training": ["changed-test"]})
    with pytest.raises(start_retraining.NotNow, match=why_not) if why_not else nullcontext():
        start_retraining._new_data(live)


def test_the_data_of_a_release_that_was_rolled_back_is_not_trained_on_again():
    withdrawn = [{"run": "b", "data": {"train": {"fingerprint": "new"}, "test": {"fingerprint": "any"}}}]
    start_retraining._check_is_untried({"train": "newer"}, {}, withdrawn)
    with pytest.raises(start_retraining.NotNow, match="that of b, which was rolled back"):
        start_retraining._check_is_untried({"train": "new"}, {}, withdrawn)


def test_for_a_release_with_no_fingerprint_the_times_of_the_objects_tell(cloud):
    put("s3://lake/train/rows.csv", "1")
    data, now = {"uri": "s3://lake/train/", "fingerprint": None}, cloud.clock.datetime()
    changed = [start_retraining._has_changed(data, "any", now + timedelta(hours=n)) for n in (-1, 1)]
    assert changed == [True, False]
