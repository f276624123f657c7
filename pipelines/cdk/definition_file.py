"""Publishes a definition as an asset, because a few inline ones would fill a CloudFormation template's 1 MB."""

import hashlib
import re
from collections.abc import Callable

import aws_cdk as cdk
import jsii
from aws_cdk import aws_s3_assets as assets
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct, IConstruct

from pipelines.cdk.assets import asset_folder

_STRING_TOKEN = re.compile(r"\$\{Token\[[^\]]+\]\}")
_NUMBER_OR_LIST_TOKEN = re.compile(r"\de\+289|#\{Token\[")


@jsii.implements(cdk.IAspect)
class DefinitionFile:
    """An aspect, since the text includes the machine's tags, which `Tags.of(...)` adds only at synthesis."""

    def __init__(self, scope: Construct, text: Callable[[], str]) -> None:
        self._scope, self._text = scope, text

    def visit(self, node: IConstruct) -> None:
        if not isinstance(node, sfn.CfnStateMachine):
            return
        text = self._text()
        if _NUMBER_OR_LIST_TOKEN.search(text):  # The file must be JSON before the substitutions, too.
            node.definition_string = text
            return
        names: dict[str, str] = {}
        asset = self._asset(
            _STRING_TOKEN.sub(lambda token: f"${{{names.setdefault(token[0], f'Value{len(names)}')}}}", text)
        )
        node.definition_string = None
        node.definition_s3_location = sfn.CfnStateMachine.S3LocationProperty(
            bucket=asset.s3_bucket_name, key=asset.s3_object_key
        )
        node.definition_substitutions = {name: token for token, name in names.items()} or None

    def _asset(self, text: str) -> assets.Asset:
        path = asset_folder(self._scope) / f"definition.{hashlib.sha256(text.encode()).hexdigest()}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        self._scope.node.try_remove_child("Definition")  # An app may be synthesized twice.
        return assets.Asset(self._scope, "Definition", path=str(path))
