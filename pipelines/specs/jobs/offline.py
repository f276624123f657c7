"""Lets one of the SDK's objects write its request with no account behind it."""

import copy
from collections.abc import Mapping
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import MANAGED_ROLE, derive

# The SDK only handles plain strings, so marks pass through it in place of placeholders.
_BUCKET_MARK = "pipelines-output-5d41402a"
OUTPUT_MARK = f"s3://{_BUCKET_MARK}"
"""What a path starts with if the SDK chose it, in its default bucket."""


class _NoAws:
    """Takes the place of a session's clients."""

    def __init__(self, region: str) -> None:
        self.region_name = region

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise InvalidTemplate(
            f"The SDK calls AWS ({name}) to write this job's request, and building a template must not. "
            "Upload what it needs yourself, or describe the job with TrainingJob(request)."
        )


def offline_session(original: Any) -> Any:
    session = copy.copy(original)
    no_aws = _NoAws(session.boto_region_name)
    session.boto_session = session.sagemaker_client = session.s3_client = session.s3_resource = no_aws
    session.default_bucket, session.default_bucket_prefix = lambda: _BUCKET_MARK, None
    session.expand_role = lambda role: MANAGED_ROLE
    return session


def unmark(tree: Any, marks: Mapping[str, str]) -> Any:
    """A copy of a request, with each mark replaced by what it stands for."""
    if isinstance(tree, dict):
        return {key: unmark(value, marks) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [unmark(item, marks) for item in tree]
    if isinstance(tree, str):
        for mark, meaning in marks.items():
            if mark in tree:
                return meaning if tree == mark else derive(str.replace, tree, mark, meaning)
    return tree
