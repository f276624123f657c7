"""What you need to write a step, a stage or a template of your own. docs/extending.md shows how."""

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.asl.states import Route
from pipelines.graph.calls import CAUSE, FUNCTION_ERROR, PAYLOAD, REPLY
from pipelines.graph.variables import RUN
from pipelines.release.model import CreateModel, StartRelease
from pipelines.release.serving.deploy import Deploy
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, arn, s3_access
from pipelines.steps.in_series import Process
from pipelines.steps.own_states import Steps
from pipelines.steps.process import FinishedJob
from pipelines.steps.stage import Builder, Stage, Step
from pipelines.steps.train.training import Training
from pipelines.steps.trained_model import TrainedModel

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
    "Step",
    "Steps",
    "TrainedModel",
    "Training",
    "Variable",
    "arn",
    "concat",
    "s3_access",
]
