"""A fingerprint covers every page of a listing, and holds one at a time."""

import tracemalloc

import pytest

from benchmarks.evaluation import Listing
from pipelines import Gate, TrainingPipeline
from pipelines.functions.lib import fingerprints
from pipelines.functions.lib.fingerprints import TooManyObjects, fingerprint
from pipelines.runs.progress import summary
from tests.support.runs import path_of, put, toy_job


@pytest.mark.slow
def test_a_fingerprint_of_100_000_objects_takes_no_more_memory_than_one_of_5_000():
    peaks = {}
    for objects in (5_000, 99_000, 100_000):
        tracemalloc.start()
        found = fingerprint(Listing(objects), "s3://b/d/")
        peaks[found] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert len(peaks) == 3
    assert max(peaks.values()) < 1.2 * min(peaks.values())


def test_a_listing_of_two_million_objects_is_given_up_after_a_tenth():
    pages = (listing := Listing(2_000_000)).paginate()
    listing.paginate = lambda **_: pages
    with pytest.raises(TooManyObjects):
        fingerprint(listing, "s3://b/d/")
    assert next(pages)["Contents"][0]["Key"] == "d/201000"


def test_a_run_on_too_many_objects_trains_uncached_and_says_so(cloud, monkeypatch):
    monkeypatch.setattr(fingerprints, "_MOST_OBJECTS", 1)
    for name in "ab":
        put(f"s3://lake/train/{name}", "1")
    options = {"inputs": {"train": "s3://lake/train/"}, "gate": Gate("accuracy", minimum=0), "cache": True}
    (pipeline := TrainingPipeline(toy_job(), deploy=False, **options)).create()
    result = (execution := pipeline.execute()).wait()
    assert "s3://lake/train/ has over 1 objects, so it gets no fingerprint and no cache" in summary(result)
    assert not [state for state in path_of(execution) if state.startswith("Store")]
    look = pipeline.to_asl()["States"]["Fingerprint Sources"]
    assert "Sandbox.Timedout" not in look["Retry"][0]["ErrorEquals"]
