import gc

import pytest

from pipelines import Fail, GraphPipeline, InvalidTemplate


def test_the_collector_runs_again_after_a_plan_is_refused():
    with pytest.raises(InvalidTemplate, match="Two steps are called"):
        GraphPipeline(Fail("no", name="a"), Fail("no", name="a"))
    assert gc.isenabled()


def test_a_collector_that_was_off_stays_off():
    gc.disable()
    try:
        GraphPipeline(Fail("no"))
        assert not gc.isenabled()
    finally:
        gc.enable()
