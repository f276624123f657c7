"""Many pipelines fit one stack, and where they do not, synthesis says why."""

import json
import shutil

import aws_cdk as cdk
import pytest
from aws_cdk import assertions

from pipelines import TrainingJob
from pipelines.cdk import Pipeline
from pipelines.targets.staleness import Fingerprint
from tests.cdk.synth import IMAGE, Synthesized, job_with, new_stack, plain
from tests.cdk.templates import FULL
from tests.support.runs import TOY


@pytest.mark.slow
def test_fifteen_pipelines_with_every_option_fit_one_stack(asl_validator):
    stack, builders = new_stack(), list(FULL.values())
    for n in range(15):
        Pipeline(stack, f"P{n}", template=builders[n % len(builders)](f"p{n}"))
    made = Synthesized(stack)

    assert made.file.stat().st_size < 1_000_000
    assert len(made.template["Resources"]) <= 500
    assertions.Template.from_json(made.template)  # It refuses circular dependencies.
    assert "P3/CleanUp/Function" in made.ids
    nested = [json.loads(path.read_text()) for path in made.file.parent.glob("*.nested.template.json")]
    names = {each["Properties"].get("FunctionName") for part in nested for each in part["Resources"].values()}
    assert {"p4-nested-CheckRules", "p14-nested-CleanUp"} <= names
    assert (
        made.definition("P14")["States"].keys()
        == builders[14 % len(builders)]("p14").to_asl()["States"].keys()
    )


def test_a_stack_with_too_many_resources_is_refused_with_the_cure():
    stack = new_stack(app=cdk.App(context={"@aws-cdk/core:stackResourceLimit": 5}))
    Pipeline(stack, "Digits", template=plain())
    with pytest.raises(RuntimeError, match=r"resources, and CloudFormation allows 5\. .* another Stack"):
        Synthesized(stack)


def test_a_definition_with_a_number_that_only_the_deployment_knows_stays_inline():
    stack = new_stack()
    seconds = cdk.CfnParameter(stack, "Seconds", type="Number").value_as_number
    Pipeline(stack, "Digits", template=plain(job_with(StoppingCondition={"MaxRuntimeInSeconds": seconds})))
    made = Synthesized(stack, parameters={"Seconds": 4321})
    assert '"MaxRuntimeInSeconds":4321' in made.properties("Digits/StateMachine")["DefinitionString"]


def test_the_fingerprint_leaves_out_the_constructs_key_vpc_and_tags_and_the_checkouts_place(tmp_path):
    def template(folder):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "rows.csv").write_text("1,2")
        job = TrainingJob.from_script(shutil.copy(TOY, tmp_path / folder), image=IMAGE)
        return plain(job, inputs={"train": tmp_path / folder / "rows.csv"})

    Pipeline(
        stack := new_stack(),
        "Digits",
        template=template("ci"),
        encryption_key=True,
        vpc=True,
        tags={"a": "b"},
    )
    comment = Synthesized(stack).definition()["Comment"]
    assert comment.endswith("-".join(Fingerprint.of(template("laptop").plan())))
    assert "unknown" not in comment
