"""The stages that train a model: once, or under rules and until it is sound."""

from pipelines.stages.training.training import Training

__all__ = ["Training"]
