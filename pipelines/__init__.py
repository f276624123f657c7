"""Workflow templates that train, repair and deploy SageMaker models on AWS Step Functions.

Names load on first use, because the command line and the pytest plugin import this package too.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipelines.errors import InvalidInput as InvalidInput
    from pipelines.errors import InvalidTemplate as InvalidTemplate
    from pipelines.errors import MissingPackage as MissingPackage
    from pipelines.errors import PipelineError as PipelineError
    from pipelines.errors import StaleMachine as StaleMachine
    from pipelines.errors import TargetError as TargetError
    from pipelines.release.best import Best as Best
    from pipelines.release.step import Release as Release
    from pipelines.runs.recipes import Recipes as Recipes
    from pipelines.runs.result import RunFailed as RunFailed
    from pipelines.runs.result import RunResult as RunResult
    from pipelines.specs.aws.placeholders import MANAGED_ROLE as MANAGED_ROLE
    from pipelines.specs.jobs.file_system import FileSystem as FileSystem
    from pipelines.specs.jobs.processing_job import ProcessingJob as ProcessingJob
    from pipelines.specs.jobs.training_job import TrainingJob as TrainingJob
    from pipelines.specs.jobs.tuning import Range as Range
    from pipelines.specs.jobs.tuning import Tuning as Tuning
    from pipelines.specs.parameter import Parameter as Parameter
    from pipelines.specs.release.evaluation import Evaluation as Evaluation
    from pipelines.specs.release.gate import Approval as Approval
    from pipelines.specs.release.gate import Gate as Gate
    from pipelines.specs.release.gate import SmokeTest as SmokeTest
    from pipelines.specs.release.metric import Metric as Metric
    from pipelines.specs.release.serving import Batch as Batch
    from pipelines.specs.release.serving import Serving as Serving
    from pipelines.specs.release.traffic import Async as Async
    from pipelines.specs.release.traffic import Autoscaling as Autoscaling
    from pipelines.specs.release.traffic import Canary as Canary
    from pipelines.specs.release.traffic import DataCapture as DataCapture
    from pipelines.specs.release.traffic import Linear as Linear
    from pipelines.specs.release.traffic import Serverless as Serverless
    from pipelines.specs.tracking import MLflow as MLflow
    from pipelines.specs.triggers import NewData as NewData
    from pipelines.specs.triggers import Schedule as Schedule
    from pipelines.steps.call import TASK_TOKEN as TASK_TOKEN
    from pipelines.steps.call import Call as Call
    from pipelines.steps.conditional import Fail as Fail
    from pipelines.steps.conditional import If as If
    from pipelines.steps.for_each.step import ForEach as ForEach
    from pipelines.steps.function.decorator import step as step
    from pipelines.steps.train.step import Train as Train
    from pipelines.steps.trained_model import StepId as StepId
    from pipelines.steps.transform import Transform as Transform
    from pipelines.templates.base import WorkflowTemplate as WorkflowTemplate
    from pipelines.templates.drift import DriftPipeline as DriftPipeline
    from pipelines.templates.graph import GraphPipeline as GraphPipeline
    from pipelines.templates.inference import InferencePipeline as InferencePipeline
    from pipelines.templates.quality import QualityPipeline as QualityPipeline
    from pipelines.templates.recipe import RecipePipeline as RecipePipeline
    from pipelines.templates.retraining import RetrainingPipeline as RetrainingPipeline
    from pipelines.templates.scoring import ScoringPipeline as ScoringPipeline
    from pipelines.templates.training import TrainingPipeline as TrainingPipeline

_EXPORTS = {
    "errors": [
        "InvalidInput",
        "InvalidTemplate",
        "MissingPackage",
        "PipelineError",
        "StaleMachine",
        "TargetError",
    ],
    "runs.recipes": ["Recipes"],
    "runs.result": ["RunFailed", "RunResult"],
    "specs.jobs.file_system": ["FileSystem"],
    "specs.release.evaluation": ["Evaluation"],
    "specs.release.gate": ["Approval", "Gate", "SmokeTest"],
    "specs.release.metric": ["Metric"],
    "specs.jobs.processing_job": ["ProcessingJob"],
    "specs.jobs.training_job": ["TrainingJob"],
    "specs.jobs.tuning": ["Range", "Tuning"],
    "specs.aws.placeholders": ["MANAGED_ROLE"],
    "specs.release.serving": ["Batch", "Serving"],
    "specs.release.traffic": ["Async", "Autoscaling", "Canary", "DataCapture", "Linear", "Serverless"],
    "specs.tracking": ["MLflow"],
    "specs.triggers": ["NewData", "Schedule"],
    "specs.parameter": ["Parameter"],
    "release.best": ["Best"],
    "release.step": ["Release"],
    "steps.call": ["Call", "TASK_TOKEN"],
    "steps.conditional": ["Fail", "If"],
    "steps.for_each.step": ["ForEach"],
    "steps.function.decorator": ["step"],
    "steps.transform": ["Transform"],
    "steps.train.step": ["Train"],
    "steps.trained_model": ["StepId"],
    "templates.graph": ["GraphPipeline"],
    "templates.base": ["WorkflowTemplate"],
    "templates.drift": ["DriftPipeline"],
    "templates.inference": ["InferencePipeline"],
    "templates.quality": ["QualityPipeline"],
    "templates.recipe": ["RecipePipeline"],
    "templates.retraining": ["RetrainingPipeline"],
    "templates.scoring": ["ScoringPipeline"],
    "templates.training": ["TrainingPipeline"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'pipelines' has no attribute {name!r}")
        return getattr(import_module(f"pipelines.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
