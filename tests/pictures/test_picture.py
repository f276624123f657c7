import subprocess
import sys
from pathlib import Path

import pytest

from pipelines import (
    InvalidInput,
    InvalidTemplate,
    RetrainingPipeline,
    TrainingPipeline,
)
from pipelines.pictures import Picture, graph_mermaid, graph_svg
from pipelines.rules import ExplodingLoss, LogPattern, Scale
from tests.pictures.drawn import HOSTILE_NAME, Page, catch, labels_in, machine, states_in, step
from tests.support.runs import toy_job

SMALL = machine(Work=step("Done", "Task", Catch=[catch("Done", "Busy")]), Done={"Type": "Succeed"})


def test_each_rule_has_its_own_labelled_catch():
    rules = [ExplodingLoss(Scale("learning_rate", 0.1)), LogPattern("corrupt", name="BadData", stop=True)]

    svg = graph_svg(RetrainingPipeline(toy_job(), pipeline_name="p", rules=rules).to_asl(), states=True)

    assert {"ExplodingLoss", "BadData"} <= set(labels_in(svg, "Check Rules", "catch"))


@pytest.mark.parametrize(
    ("rule", "labels"),
    [
        ({"Variable": "$.n", "NumericGreaterThanEquals": 5}, ["$.n >= 5"]),
        ({"Variable": "$.a", "StringEqualsPath": "$.b"}, ["$.a = $.b"]),
        ({"Not": {"Variable": "$.a", "IsPresent": False}}, ["not ($.a is not present)"]),
        (
            {"Or": [{"Variable": "$", "BooleanEquals": True}, {"Variable": "$", "IsNull": True}]},
            ["$ = true or $ is null"],
        ),
        ({"Condition": "{% $n < 3 %}"}, ["$n < 3"]),
        ({"Condition": "{% $n < 3 %}", "Comment": "few"}, ["few"]),
        ({"Condition": "{% $n < 3 %}", "Assign": {"failure": {"error": "TooFew"}}}, ["TooFew"]),
        ({"Condition": "{% $a_condition_that_is_too_long_to_read_at_a_glance %}"}, []),
    ],
)
def test_a_choice_is_labelled_by_its_comment_its_error_or_its_condition(rule, labels):
    choice = {"Type": "Choice", "Choices": [rule | {"Next": "A"}], "Default": "B"}

    assert labels_in(graph_svg(machine(Which=choice, A=step(), B=step())), "Which") == labels


def test_states_within_parallel_and_map_are_drawn():
    old_map = step(None, "Map", Iterator=machine(Inner=step()))
    parallel = step("Each", "Parallel", Branches=[machine(Left=step()), machine(Old=old_map)])
    definition = machine(Both=parallel, Each=step(None, "Map", ItemProcessor=machine(Item=step())))

    assert set(states_in(graph_svg(definition))) == {"Both", "Left", "Old", "Inner", "Each", "Item"}
    assert graph_mermaid(definition).count("subgraph") == 3


def test_names_stay_text_and_the_svg_stays_well_formed():
    catcher = catch("a\x00\u202e\ud800b", HOSTILE_NAME)
    definition = machine(**{HOSTILE_NAME: step(None, "Task", Catch=[catcher]), catcher["Next"]: step()})

    svg = graph_svg(definition)

    assert set(states_in(svg)) == {HOSTILE_NAME, r"a\x00\u202e\ud800b"}
    assert labels_in(svg, HOSTILE_NAME) == [HOSTILE_NAME]
    assert {tag for tag, _ in Page(svg).elements} == {"svg", "g", "rect", "path", "polygon", "text", "title"}


def test_mermaid_has_shapes_and_labelled_catches():
    assert graph_mermaid(SMALL).splitlines() == [
        "flowchart TD",
        '  s0["Work"]',
        '  s1(["Done"])',
        "  s0 --> s1",
        '  s0 -.->|"Busy"| s1',
    ]
    assert Picture(SMALL, portrait=False).mermaid.startswith("flowchart LR\n")


def test_mermaid_gets_no_syntax_from_a_name():
    text = graph_mermaid(machine(**{'"]\nclick `a` <b>%%': step()}))

    assert text.splitlines()[1:] == ['  s0["#34;#93; click #96;a#96; #60;b#62;#37;#37;"]']


def test_a_picture_shows_itself_in_a_script_and_a_notebook():
    picture = Picture(SMALL)

    assert str(picture) == picture._repr_svg_() == graph_svg(SMALL)
    assert picture.svg in picture._repr_html_() == picture.data
    assert "2 states" in repr(picture)


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.svg", "<svg"), ("a.HTML", "<!doctype html>"), ("new/a.mmd", "flowchart"), ("a.md", "```mermaid")],
)
def test_save_goes_by_the_suffix(tmp_path, name, start):
    Picture(machine(Größe=step())).save(str(tmp_path / name))

    text = (tmp_path / name).read_text(encoding="utf-8")
    assert text.startswith(start)
    assert "Größe" in text


def test_save_refuses_a_format_that_it_cannot_write(tmp_path):
    with pytest.raises(InvalidInput, match=r"'a\.png'.*\.svg"):
        Picture(SMALL).save(tmp_path / "a.png")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ('{"StartAt": "A"}', "as a dict with StartAt and States"),
        ({"StartAt": "A", "States": {}}, 'StartAt leads to "A"'),
        (
            machine(Train=step("Deplyo"), Deploy=step()),
            'State "Train" leads to "Deplyo".*Did you mean "Deploy"',
        ),
        (machine(Train={}), 'State "Train".*with a Type'),
    ],
)
def test_a_broken_definition_is_named(definition, message):
    with pytest.raises(InvalidTemplate, match=message):
        Picture(definition)


def test_the_path_alone_needs_a_history():
    with pytest.raises(InvalidInput, match="no events"):
        Picture(SMALL, path_only=True)


def test_importing_pictures_leaves_the_report_unloaded():
    code = "import sys, pipelines.pictures; sys.exit('pipelines.runs.report' in sys.modules)"

    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)


def test_the_graph_needs_no_notebook_and_no_network():
    pipeline = TrainingPipeline(toy_job())
    html = pipeline.render_graph()._repr_html_()
    assert "Training" in html
    assert "Configure Endpoint" in Picture(pipeline.to_asl(), states=True).svg
    assert [word for word in ("<script", "src=", "https:") if word in html] == []
