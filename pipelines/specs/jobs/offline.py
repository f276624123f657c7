"""Lets an estimator, a trainer or a processor build its request without calling AWS."""

import atexit
import copy
import shutil
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.placeholders import MANAGED_ROLE, derive
from pipelines.specs.jobs.sagemaker_sdk import import_sagemaker, is_instance

# The SDK only handles plain strings, so marks pass through it in place of placeholders.
_BUCKET_MARK = "pipelines-output-5d41402a"
OUTPUT_MARK = f"s3://{_BUCKET_MARK}"
"""The prefix of any path that the SDK puts in its default bucket."""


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
    """A copy of one of the SDK's sessions that cannot call AWS."""
    session = copy.copy(original) if is_instance(original, "Session") else _in_place_of_mock(original)
    no_aws = _NoAws(session.boto_region_name)
    session.boto_session = session.sagemaker_client = session.s3_client = session.s3_resource = no_aws
    session.default_bucket, session.default_bucket_prefix = lambda: _BUCKET_MARK, None
    session.expand_role = lambda role: MANAGED_ROLE
    return session


def _in_place_of_mock(mock: Any) -> Any:
    """Unit tests often give an estimator a mock as its session. Only its region is used."""
    import boto3

    named = getattr(mock, "boto_region_name", None)
    boto_session = boto3.Session(region_name=named if isinstance(named, str) else None)
    if not boto_session.region_name:
        raise InvalidTemplate(
            f"sagemaker_session is {mock!r}, which is not a sagemaker Session and names no region. "
            'Give a Session, or set its boto_region_name, as in "us-east-1".'
        )

    def no_aws(*_: object, **__: object) -> _NoAws:
        return _NoAws(boto_session.region_name)

    offline = SimpleNamespace(region_name=boto_session.region_name, client=no_aws, resource=no_aws)
    sdk = import_sagemaker("sagemaker.session", "sagemaker.core.helper.session_helper")
    return sdk.Session(offline, sagemaker_config={"SchemaVersion": "1.0"})


@cache
def scratch_folder() -> Path:
    """For files that the SDK generates, which must last until they are uploaded."""
    folder = tempfile.mkdtemp(prefix="pipelines-generated-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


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
