"""Sends every example's definition to ValidateStateMachineDefinition, which creates nothing and is free."""

import importlib
import json
from pathlib import Path

import boto3

from pipelines import WorkflowTemplate
from pipelines.targets.target import Resolver

EXAMPLES = Path(__file__).parents[2] / "examples"


class MadeUp(Resolver):
    """Values of the right form, for resources that do not exist."""

    def __init__(self, client):
        self.region, self.partition = client.meta.region_name, client.meta.partition

    def account(self):
        return "123456789012"

    def bucket(self):
        return "example"

    def training_role(self):
        return self.named_role("training")

    def topic(self):
        return f"arn:{self.partition}:sns:{self.region}:{self.account()}:example"

    def named_role(self, name):
        return f"arn:{self.partition}:iam::{self.account()}:role/{name}"

    def image(self, image):
        return f"{self.account()}.dkr.ecr.{self.region}.amazonaws.com/{image.framework}:{image.version}"

    def function(self, function):
        return f"arn:{self.partition}:lambda:{self.region}:{self.account()}:function:{function.name}"

    def address(self, upload):
        return "s3://example/upload/"


def examples():
    paths = sorted([*EXAMPLES.glob("*/pipeline.py"), *EXAMPLES.glob("*/monitoring.py")])
    modules = (importlib.import_module(f"examples.{path.parent.name}.{path.stem}") for path in paths)
    found = (
        each for module in modules for each in vars(module).values() if isinstance(each, WorkflowTemplate)
    )
    return list({id(each): each for each in found}.values())


def validate_all(templates, say):
    """Gives whether Step Functions takes them all."""
    client, results = boto3.client("stepfunctions"), set()
    for template in templates:
        definition = json.dumps(MadeUp(client).resolve(template.plan().definition))
        reply = client.validate_state_machine_definition(definition=definition, severity="WARNING")
        results.add(reply["result"])
        say(f"{template.name}: {reply['result']}")
        for each in reply["diagnostics"]:
            say(f"  {each['severity']} {each['code']} {each.get('location', '')}: {each['message']}")
    return results == {"OK"}
