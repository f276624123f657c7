"""What a job's log says of its finished model: the last losses and scores, whether declared as metrics or not."""

from collections.abc import Mapping
from typing import Any

from pipelines.functions.lib.clients import client
from pipelines.functions.lib.job_log import JobLog
from pipelines.functions.lib.measures import INITIAL_LOSS
from pipelines.rules.evaluation.evaluator import Evaluator


def final_values(evidence: Mapping[str, Any]) -> dict[str, float | None]:
    """From the rules' `evidence`. None stands for a score that was not finite."""
    result = evidence.get("result", {})
    losses = {
        "validation_loss": result.get("validation_loss"),
        "training_loss": result.get("loss"),
        INITIAL_LOSS: evidence.get("first_loss"),
    }
    scores: dict[str, float | None] = evidence.get("scores", {})
    return {name: value for name, value in losses.items() if value is not None} | scores


def final_values_of(job_name: str, logs: Any = None) -> dict[str, float | None]:
    """For a job that no rule has followed, from the end of its log alone."""
    evaluator = Evaluator([])
    evaluator.read("log", JobLog(logs or client("logs"), job_name).tail())
    return final_values(evaluator.evidence())
