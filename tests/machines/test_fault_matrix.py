"""Every Task of every template meets every kind of fault, and the guarantees of docs/releases.md must hold.

The cases come from the definitions, so a new state cannot escape. A Task that makes the same call in
several templates, with the same states after it, is struck in the first.
"""

import json
import re
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import pytest

from pipelines.functions.lib.temporary_resources import JOBS
from tests.machines.scenarios import (
    FLOOR,
    SCENARIOS,
    TEMPLATES,
    Venue,
    furnish,
    is_out_of_reach,
    is_struck_again,
    scenario_for,
    states_of,
)
from tests.support.client import steady_client
from tests.support.fault_injector import TRANSIENT, all_faults
from tests.support.runs import ask, client, describe_job, eventually, history, job_of, names_of

DOCS = Path(__file__).parents[2] / "docs"
TABLE_OF_ERRORS = (DOCS / "runs.md").read_text().partition("| `error` |")[2].partition("\n\n")[0]
ERRORS = re.findall(r"^\| `(\w+)` \|", TABLE_OF_ERRORS, re.MULTILINE)
TASKS_A_TEST = 8
# One piece of code makes these for every job, so each call is struck once.
SHARED_BY_JOBS = "(Find|Describe) (?!Earlier).+ Job|Read (?!Earlier).+ Job Tags"


def all_tasks():
    for template, build in TEMPLATES.items():
        pipeline = build("matrix")
        for name, state in states_of(pipeline.to_asl()):
            if state["Type"] == "Task" and not is_out_of_reach(pipeline, name):
                catchers = [(each["ErrorEquals"], each["Next"]) for each in state.get("Catch", ())]
                place = [] if re.fullmatch(SHARED_BY_JOBS, name) else [name, state["Next"], catchers]
                yield template, name, json.dumps([state["Resource"], *place, is_struck_again(template, name)])


def cases():
    first, groups = {}, defaultdict(list)
    for template, task, text in all_tasks():
        first.setdefault(text, (template, task))
    for template, task in first.values():
        groups[template, scenario_for(task)].append(task)
    return [
        pytest.param(*key, some := tasks[n : n + TASKS_A_TEST], id=f"{key[0]}: {', '.join(some)}")
        for key, tasks in groups.items()
        for n in range(0, len(tasks), TASKS_A_TEST)
    ]


CASES = cases()


def test_the_docs_have_todays_counts():
    distinct = sum(len(case.values[2]) for case in CASES)
    page = " ".join((DOCS / "measurements.md").read_text().split())
    assert f"{distinct} different Tasks" in page


@pytest.mark.slow
@pytest.mark.parametrize(("template", "scenario", "tasks"), CASES)
def test_the_guarantees_hold(cloud, calls, tmp_path, subtests, template, scenario, tasks):
    furnish(cloud, tmp_path / "mount")
    venue, undisturbed = Venue(cloud, template), calls.around
    for fault in all_faults(tasks):
        calls.around = undisturbed
        run_input = SCENARIOS[scenario].set_up(venue)
        calls.around = fault
        with subtests.test(states=fault.states, fault=fault.kind):
            check(venue, SCENARIOS[scenario], run_input, fault)


def check(venue, scenario, run_input, strike):
    jobs_before = set(names_of("TrainingJob"))
    is_live = scenario.deploys and venue.endpoint and venue.status() == "InService"
    with steady_client(venue.endpoint) if is_live else nullcontext() as seen:
        result = venue.finish(execution := venue.start(**run_input), scenario.answer)
        eventually(lambda: not busy_endpoints())
    assert strike.has_struck, "No scenario reaches this Task. Add one to scenarios.py."
    venue.cloud.heal()

    check_ending(result, execution, scenario, strike, venue.pipeline.deploy and scenario.deploys)
    check_jobs(result, set(names_of("TrainingJob")) - jobs_before, reuses="from_job" in run_input)
    assert [name for name in names_of("Endpoint") if name.endswith("-staging")] == []
    if result.deployed:
        assert ask(result.endpoint_name) == job_of(result)
    if seen:
        assert seen.errors == []
        if len(seen.models) > 1:
            check_new_model(seen.models, result, execution, venue, strike)
    if not venue.endpoint:
        for name in names_of("Endpoint"):
            client("sagemaker").delete_endpoint(EndpointName=name)


def busy_endpoints():
    endpoints = client("sagemaker").list_endpoints(MaxResults=100)["Endpoints"]
    return [each for each in endpoints if each["EndpointStatus"] not in ("InService", "Failed")]


def check_ending(result, execution, scenario, strike, deploys):
    assert result.status == execution.describe()["status"]
    assert (result.status == "SUCCEEDED") == (result.error is None)
    if strike.kind in TRANSIENT:
        assert (result.error, result.deployed) == (scenario.error, scenario.error is None and deploys), (
            result.cause
        )
    elif strike.kind == "abort":
        assert result.error == "Aborted"
    elif result.error:
        assert result.error in ERRORS, result.cause
    else:
        assert result.deployed == deploys


def check_jobs(result, new_jobs, reuses):
    for kind in JOBS:
        assert names_of(kind, StatusEquals="InProgress") == []
    side_jobs = {name for name in new_jobs if "-repack-" in name or name.endswith("-preprocessor")}
    started = [each for each in result.attempts if each["outcome"] != "NotStarted"]
    searches = {name.rsplit("-", 2)[0] for name in new_jobs if describe_job(name).get("TuningJobArn")}
    assert len(searches) <= 1
    new_jobs = {name for name in new_jobs if not name.startswith(tuple(searches))}
    assert new_jobs - side_jobs <= (set() if reuses else {each["job_name"] for each in result.attempts})
    assert len(side_jobs) == len({name.split("-", 2)[2] for name in side_jobs})
    settings = [str(each["hyperparameters"]) for each in started if each["outcome"] != "NoCapacity"]
    assert len(set(settings)) == len(settings)


def check_new_model(served, result, execution, venue, strike):
    old, new, *back = served
    # An abort does not hold back the write that verifies the model.
    stays = result.deployed or (strike.kind, strike.states) == ("abort", ("Record Verified",))
    assert (new, ask(venue.endpoint)) == (job_of(result), new if stays else old)
    assert back in ([], [old])
    assert result.attempts[-1]["outcome"] == "Completed"
    assert result.attempts[-1]["metrics"]["accuracy"] >= FLOOR
    assert (
        result.deployed
        or result.error in ("Aborted", "SmokeTestFailed")
        or "may still take the model" in result.cause
    )
    if "Smoke Test" in venue.tasks:
        events = history(execution)
        left = next(
            n
            for n, each in enumerate(events)
            if each.get("stateExitedEventDetails", {}).get("name") == "Smoke Test"
        )
        assert events[left - 1]["type"] == "TaskSucceeded"
