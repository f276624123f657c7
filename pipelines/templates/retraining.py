"""A training pipeline that watches, repairs and retrains without being told how."""

from dataclasses import replace
from typing import Any, Literal, Unpack

from pipelines.errors import InvalidTemplate
from pipelines.rules import Rule, SearchRate, default_rules, gate_rule
from pipelines.rules.settings import Settings
from pipelines.specs.jobs.adapters import as_job
from pipelines.stages.training.repair import Limits
from pipelines.templates.options import Options
from pipelines.templates.training import TrainingPipeline

_ATTEMPTS_OF_A_SEARCH = 6


class RetrainingPipeline(TrainingPipeline):
    """A `TrainingPipeline` with default rules, a gate that retrains, and one lasting endpoint.

    Args:
        search_on: "fault" searches for a learning rate after a rule has fired or the gate was missed.
            "doubt" also searches when a job that fired no rule looks unfinished.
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
        if search_on not in ("fault", "doubt"):
            raise InvalidTemplate(f'search_on is {search_on!r}. It must be "fault" or "doubt".')
        self.search_on = search_on
        if options.get("rules") is None:
            self._default_attempts = _ATTEMPTS_OF_A_SEARCH
        super().__init__(estimator, role, inputs, s3_bucket, client, **options)
        if search_on == "doubt" and self.job().traits.search:
            raise InvalidTemplate("search_on applies to repairs, and a tuning job makes none. Leave it out.")
        searches = (isinstance(each, SearchRate) for rule in self.rules for each in rule.repairs)
        if search_on == "doubt" and not any(searches):
            raise InvalidTemplate(
                'search_on="doubt" needs a rate to search. Give the job a hyperparameter such as '
                "learning_rate, or give a rule the repair SearchRate(name)."
            )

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
