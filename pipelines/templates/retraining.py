"""A training pipeline that watches, repairs and retrains without being told how."""

from pipelines.rules import Rule, default_rules, gate_rule
from pipelines.rules.settings import Settings
from pipelines.specs.jobs.adapters import as_job
from pipelines.templates.training import TrainingPipeline


class RetrainingPipeline(TrainingPipeline):
    """A `TrainingPipeline` with default rules, a gate that retrains, and one lasting endpoint."""

    def _default_rules(self) -> list[Rule]:
        return default_rules(
            as_job(self.estimator, inputs=self.inputs, output_path=self.output_path).settings
        )

    def _gate_rule(self, settings: Settings) -> Rule:
        return gate_rule(settings)

    def _is_watched(self) -> bool:
        return True

    def _keeps_one_endpoint(self) -> bool:
        return True
