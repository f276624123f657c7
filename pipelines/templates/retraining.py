"""A training pipeline that watches, repairs and retrains without being told how."""

from dataclasses import replace
from typing import Any, Literal, Unpack

from pipelines.rules import Rule, default_rules, gate_rule
from pipelines.rules.settings import Settings
from pipelines.specs.jobs.adapters import as_job
from pipelines.steps.train.options import ATTEMPTS_OF_A_SEARCH, Limits
from pipelines.templates.options import Options
from pipelines.templates.training import TrainingPipeline


class RetrainingPipeline(TrainingPipeline):
    """A `TrainingPipeline` with default rules, a gate that retrains, and one lasting endpoint.

    Args:
        search_on: "fault" searches for a learning rate after a finding, a missed gate or a suspicion.
            "doubt" also searches after any job whose loss has not clearly converged.
    """

    def __init__(
        self,
        estimator: Any,
        role: str | None = None,
        inputs: Any = None,
        s3_bucket: str | None = None,
        client: Any = None,
        *,
        search_on: Literal["fault", "doubt"] = "fault",
        **options: Unpack[Options],
    ) -> None:
        self.search_on = search_on
        if options.get("rules") is None:
            self._default_attempts = ATTEMPTS_OF_A_SEARCH
        super().__init__(estimator, role, inputs, s3_bucket, client, **options)

    def _limits(self) -> Limits:
        return replace(super()._limits(), search_on=self.search_on)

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
