"""Holds what a test has built and evaluated against asl-validator and the reference JSONata."""

import json
import subprocess
from pathlib import Path

from pipelines.asl.checks import definition_problems
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.placeholders import ACCOUNT, PARTITION, REGION, resolve

FACTS = {str(ACCOUNT): "123456789012", str(PARTITION): "aws", str(REGION): "us-east-1"}


def with_sample_values(definition):
    def supply(placeholder):
        if isinstance(placeholder, Function):
            return f"arn:aws:lambda:us-east-1:123456789012:function:{placeholder.name}"
        return FACTS.get(str(placeholder), "sample")

    return resolve(definition, supply)


class AslValidator:
    def __init__(self):
        self._node = None
        self._passed = set()

    def problems_in(self, definition):
        text = json.dumps(definition)
        if text in self._passed:
            return []
        problems = definition_problems(definition) + self._ask({"definition": definition})
        if not problems:
            self._passed.add(text)
        return problems

    def evaluate(self, source, **variables):
        return self._ask({"evaluations": [{"source": source, "variables": variables}]})[0]

    def disagreements(self, evaluations):
        """Each evaluation has `source`, `variables`, and either `value` or `error`."""
        theirs = self._ask({"evaluations": evaluations}) if evaluations else []
        return [
            {"source": ours["source"], "ours": ours.get("value", ours.get("error")), "reference": reference}
            for ours, reference in zip(evaluations, theirs, strict=True)
            if ("error" in ours) != ("error" in reference) or ours.get("value") != reference.get("value")
        ]

    def close(self):
        if self._node:
            self._node.communicate()

    def _ask(self, question):
        self._node = self._node or subprocess.Popen(
            ["node", Path(__file__).with_suffix(".js")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        print(json.dumps(question), file=self._node.stdin, flush=True)
        return json.loads(self._node.stdout.readline())
