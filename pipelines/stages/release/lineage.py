"""Writes a release's lineage into an item of its own, which outlasts the release's model."""

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Task
from pipelines.functions.lib.lineage import FORMAT_VERSION, LINEAGE
from pipelines.specs.aws.resources import releases_table
from pipelines.stages.core.builder import Builder
from pipelines.stages.core.ending import ALL_ATTEMPTS
from pipelines.stages.core.stage import TrainedModel
from pipelines.stages.core.variables import RELEASE, RUN
from pipelines.stages.release.evaluation import Evaluate

TRAINING_DATA_FINGERPRINT = Expr('<<release>>.lineage.training_data[$type($) = "string"]', release=RELEASE)
"""Nothing where it is unknown."""


def record_lineage(flow: Builder, model: TrainedModel, evaluate: Evaluate | None) -> Task:
    """Under the run's name, which is also that of its model."""
    facts = {
        "run": RUN.name,
        "execution": Expr("$states.context.Execution.Id"),
        "started": RUN.start,
        "released": Expr("$states.context.State.EnteredTime"),
        "job": model.job_name,
        "model_data": model.artifact,
        "settings": Expr(
            "$append(<<attempts>>, <<release>>.trials)[job_name = <<job>>][-1].hyperparameters",
            attempts=ALL_ATTEMPTS,
            release=RELEASE,
            job=model.job_name,
        ),
        "metrics": model.metrics,
        "evaluation": RELEASE.get("evaluation"),
        "not_for_training": sorted(flow.data.names_without_training - flow.data.names_for_training()),
        "evaluation_files": evaluate.files(flow) if evaluate else None,
    }
    record = Expr(
        '$string($merge([{"settings": null, "evaluation": null}, <<release>>.lineage[$ != null], <<facts>>]))',
        release=RELEASE,
        facts=facts,
    )
    table = releases_table(flow.naming)
    item = {
        "pk": {"S": LINEAGE},
        "sk": {"S": RUN.name},
        "format": {"N": str(FORMAT_VERSION)},
        "record": {"S": record},
    }
    return flow.call(
        "Record Lineage",
        "dynamodb:putItem",
        {"TableName": table.name, "Item": item},
        on=[table.arn],
        table=table,
    )
