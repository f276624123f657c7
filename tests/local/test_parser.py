"""The short cuts around moto's parser give what the parser itself would."""

import json
import threading

from antlr4 import InputStream
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.local.engine import interpretation, parser
from tests.local.machines import create, ended, sfn, start, token_of, waiting_for_token

PIECES = [
    "$",
    ".",
    "{%",
    "%}",
    "States.",
    "ALL",
    "Format(",
    ")",
    "Type",
    "RoleArn",
    "a",
    " ",
    '"',
    "\\",
    "é",
    "[",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=4))
def test_a_string_is_the_token_that_motos_lexer_makes_of_it(pieces):
    text = json.dumps("".join(pieces))
    assert parser.token_type(text) == parser._Lexer(InputStream(text)).nextToken().type


def test_a_run_that_waits_loads_its_later_states_and_runs_none_of_them(cloud, monkeypatch):
    loaded, preload, done = [], interpretation.preload, threading.Event()

    def recording(definition, program, has_ended):
        preload(definition, program, has_ended)
        loaded.extend(program.states.states)
        done.set()

    monkeypatch.setattr(interpretation, "preload", recording)
    arn = start(
        create({"Ask": waiting_for_token(Next="Later"), "Later": {"Type": "Fail", "Error": "Reached"}})
    )
    assert done.wait(60)
    assert (loaded, sfn().describe_execution(executionArn=arn)["status"]) == (["Ask", "Later"], "RUNNING")
    sfn().send_task_success(taskToken=token_of(arn), output="{}")
    assert ended(arn)["error"] == "Reached"
