"""A definition as the text that CloudFormation sends to Step Functions."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import aws_cdk as cdk

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.shapes import request_problems
from pipelines.specs.aws.tags import merge_tags

INHERITED_TAGS = "cdk-inherited-tags"
"""The key of a tag that marks where a stack's tags go. `Tags.of(...)` takes effect only at synthesis."""

_TOKEN_OR_BRACE = re.compile(r"(\$\{Token\[[^\]]+\]\})|(?<=[${])\{")


def json_text(stack: cdk.Stack, tree: Any) -> str:
    """JSON in which CDK's tokens still work, and no other text can be taken for `${Name}` or `{{resolve:`.

    `Stack.to_json_string` would not do: nulls are lost on their way from Python to CDK.
    """

    def protect(match: re.Match[str]) -> str:
        if match[1] is None:
            return r"\u007b"
        value = stack.resolve(match[1])
        return json_text(stack, value)[1:-1] if isinstance(value, str) else match[1]

    return _TOKEN_OR_BRACE.sub(protect, json.dumps(tree, separators=(",", ":")))


def values_of(tree: Any, *keys: str) -> Iterator[Any]:
    """What the given keys hold, at any depth."""
    if isinstance(tree, dict):
        yield from (tree[key] for key in keys if tree.get(key))
    if isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from values_of(item, *keys)


def definition_text(stack: cdk.Stack, tree: Any, tags: Mapping[str, str]) -> str:
    """The definition as JSON, with the stack's tags on all that its runs create."""
    inherited = {key: value for key, value in tags.items() if not key.startswith("pipelines:")}
    return json_text(stack, _with_tags(tree, inherited))


def _with_tags(tree: Any, inherited: Mapping[str, str]) -> Any:
    if isinstance(tree, dict):
        return {key: _with_tags(value, inherited) for key, value in tree.items()}
    if not isinstance(tree, list):
        return tree
    own = [item for item in tree if not (isinstance(item, dict) and item.get("Key") == INHERITED_TAGS)]
    if len(own) == len(tree):
        return [_with_tags(item, inherited) for item in tree]
    for key, value in inherited.items():
        request = {
            "ResourceArn": "arn:aws:sagemaker:x:000000000000:x",
            "Tags": [{"Key": key, "Value": value}],
        }
        if problems := request_problems("sagemaker", "AddTags", request):
            raise InvalidTemplate(
                f"SageMaker would refuse the stack's tag {key!r}. {problems[0]}. "
                f"Change it, or keep it from this pipeline with Tags.of(pipeline).remove({key!r})."
            )
    return merge_tags(dict(sorted(inherited.items())), own)
