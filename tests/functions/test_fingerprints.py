"""A fingerprint covers every page of a listing, and holds one at a time."""

import tracemalloc

from benchmarks.evaluation import Listing
from pipelines.functions.lib.fingerprints import fingerprint


def test_a_fingerprint_of_100_000_objects_takes_no_more_memory_than_one_of_5_000():
    peaks = {}
    for objects in (5_000, 99_000, 100_000):
        tracemalloc.start()
        found = fingerprint(Listing(objects), "s3://b/d/")
        peaks[found] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert len(peaks) == 3
    assert max(peaks.values()) < 1.2 * min(peaks.values())
