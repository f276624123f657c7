"""What you need to write a stage or a template of your own. docs/extending.md shows how."""

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.asl.states import Route
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, arn, s3_access
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.calls import CAUSE, FUNCTION_ERROR, PAYLOAD, REPLY
from pipelines.stages.core.processing import FinishedJob, Process
from pipelines.stages.core.stage import Stage, TrainedModel
from pipelines.stages.core.variables import RUN
from pipelines.stages.release.deploy import Deploy
from pipelines.stages.release.model import CreateModel, StartRelease
from pipelines.stages.steps import Steps
from pipelines.stages.training import Training

__all__ = [
    "CAUSE",
    "FUNCTION_ERROR",
    "PAYLOAD",
    "REPLY",
    "RUN",
    "Builder",
    "CreateModel",
    "Deploy",
    "Expr",
    "FinishedJob",
    "Function",
    "Process",
    "Route",
    "Stage",
    "StartRelease",
    "Statement",
    "Steps",
    "TrainedModel",
    "Training",
    "Variable",
    "arn",
    "concat",
    "s3_access",
]
