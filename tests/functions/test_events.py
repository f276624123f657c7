"""The payload that a state builds has the keys of its handler's `Event`."""

from importlib import import_module

import pytest

from tests.machines.scenarios import TEMPLATES
from tests.machines.test_faults_after_the_release import SUBJECTS


@pytest.mark.parametrize("name", [*TEMPLATES, *SUBJECTS])
def test_each_payload_has_the_required_keys_and_no_unknown_one(name):
    pipeline = TEMPLATES[name]("m") if name in TEMPLATES else SUBJECTS[name]().pipeline
    problems = []
    for task in (each for each in pipeline.plan().tasks if each.function):
        module = task.function.handler.removesuffix(".handler")
        event, sent = import_module(module).Event, task.to_dict()["Arguments"]["Payload"].keys()
        problems += [f"{task.state_id} lacks {key}" for key in event.__required_keys__ - sent]
        problems += [f"{task.state_id} has the unknown key {key}" for key in sent - event.__annotations__]
    assert problems == []
