"""Two faults in one run: a seeded sample of all pairs, and every fault while an endpoint goes back.

Whatever they leave on the endpoint, the next sound model is released, and a rollback finds a verified one.
"""

import random

import pytest

from pipelines.local import faults
from tests.machines.scenarios import Venue, furnish
from tests.support.fault_injector import KINDS, FaultInjector
from tests.support.runs import ask, eventually, job_of, names_of, path_of


class Both:
    def __init__(self, first, second):
        self.first, self.second = first, second

    def __call__(self, caller, operation, call):
        return self.first(caller, operation, lambda: self.second(caller, operation, call))


class GoingBack:
    """Fails the live smoke test, and from then on lets `fault` strike."""

    def __init__(self, fault):
        self.fault, self.smoke_test = fault, FaultInjector("denial", "Smoke Test Live")

    def __call__(self, caller, operation, call):
        return (self.fault if self.smoke_test.has_struck else self.smoke_test)(caller, operation, call)


@pytest.fixture
def venue(cloud, tmp_path):
    furnish(cloud, tmp_path / "mount")
    return Venue(cloud, "tested")


def check_recovery(venue, calls, verified, around, **run_input):
    """`verified` is the job of the last verified release. Gives that of the one after this check."""
    undisturbed, calls.around = calls.around, around
    result = venue.finish(execution := venue.start(**run_input))
    calls.around = undisturbed
    venue.cloud.heal()
    eventually(lambda: venue.status() == "InService")
    assert result.error != "InternalError", result.cause
    assert [name for name in names_of("Endpoint") if name.endswith("-staging")] == []
    assert not result.deployed or ask(venue.endpoint) == job_of(result)

    newest = venue.release()
    venue.pipeline.rollback()
    # A run that could not write its history down has a sound model that may not count. One that is aborted while it
    # writes has a sound model that does.
    is_sound = result.deployed or "Record Verified" in path_of(execution)
    assert ask(venue.endpoint) in ({verified, job_of(result)} if is_sound else {verified})
    assert newest.deployed
    return ask(venue.endpoint)


@pytest.mark.slow
@pytest.mark.parametrize("state", ["Update Endpoint", "Check Endpoint"])
def test_every_fault_while_a_failed_release_goes_back(venue, calls, state):
    verified = job_of(venue.release())
    for kind in KINDS:
        verified = check_recovery(venue, calls, verified, around := GoingBack(FaultInjector(kind, state)))
        assert around.fault.has_struck
    venue.cloud.inject(faults.EndpointFails(endpoint_name=venue.endpoint, after=1))
    check_recovery(venue, calls, verified, FaultInjector("denial", "Smoke Test Live"))


@pytest.mark.slow
def test_every_fault_during_a_rollback_leaves_one_of_the_two_models(venue, calls):
    before, undisturbed = job_of(venue.release()), calls.around
    venue.release()
    venue.finish(execution := venue.pipeline.workflow.execute(inputs={"rollback": True}))
    live = job_of(venue.release())
    for state in sorted(venue.tasks.intersection(path_of(execution))):
        for kind in KINDS:
            calls.around = fault = FaultInjector(kind, state)
            result = venue.finish(venue.pipeline.workflow.execute(inputs={"rollback": True}))
            calls.around = undisturbed
            eventually(lambda: venue.status() == "InService")
            assert fault.has_struck
            assert result.deployed or kind in ("denial", "abort"), result.cause
            serving = ask(venue.endpoint)
            assert serving in ((before,) if result.deployed else (before, live))
            if serving == before:
                live = job_of(venue.release())


@pytest.mark.slow
def test_a_sample_of_pairs(venue, calls):
    venue.release()
    venue.finish(execution := venue.start())
    verified, chance = ask(venue.endpoint), random.Random(0)
    faults_on_the_path = [
        (kind, state) for state in sorted(venue.tasks.intersection(path_of(execution))) for kind in KINDS
    ]
    for _ in range(10):
        pair = Both(*(FaultInjector(*each) for each in chance.sample(faults_on_the_path, 2)))
        verified = check_recovery(venue, calls, verified, pair)
        assert pair.first.has_struck or pair.second.has_struck
