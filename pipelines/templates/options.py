"""The types of the options that templates pass on."""

from collections.abc import Sequence
from typing import Any, TypedDict

from pipelines.release.options import Later
from pipelines.rules import Rule
from pipelines.specs.aws.tags import Tags
from pipelines.specs.release.gate import Approval, Gate
from pipelines.specs.release.serving import Serving
from pipelines.specs.tracking import MLflow
from pipelines.specs.triggers import Trigger
from pipelines.steps.stage import Stage


class _CommonOptions(TypedDict, total=False):
    pipeline_name: str | None
    notify: bool | str | None
    triggers: Trigger | Sequence[Trigger]
    cache: bool | int
    tracking: MLflow | None
    tags: Tags | None
    helper_image: str | None
    stage: str | None


class MachineOptions(_CommonOptions, total=False):
    """Those of `WorkflowTemplate` that are about the machine as a whole."""

    role: str | None
    s3_bucket: str | None
    client: Any


class Options(_CommonOptions, total=False):
    """See `WorkflowTemplate`."""

    serving: Serving | None
    deploy: bool
    gate: Gate | Sequence[Gate] | None
    rules: Sequence[Rule] | None
    max_attempts: int
    max_billable_seconds: int | None
    fallback_instance_types: Sequence[str]
    register: bool | str
    share_with: str | Sequence[str]
    accept_from: str | Sequence[str]
    approval: Approval | bool | Later
    before_training: Any
    after_training: Stage | Sequence[Stage]
    after_deploy: Any
