"""Writes a release's lineage into an item of its own, which outlasts the release's model."""

from typing import Any

from pipelines.asl.expressions import Expr, if_else
from pipelines.asl.states import Task
from pipelines.functions.lib.lineage import FORMAT_VERSION, LINEAGE
from pipelines.graph.ending import ALL_ATTEMPTS
from pipelines.graph.variables import EARLIER_RUN, RESUMES, REUSES, RUN, RUN_RESULT, STEPS
from pipelines.specs.aws.resources import releases_table
from pipelines.steps.stage import Builder
from pipelines.steps.trained_model import TrainedModel, is_promoted


def model_record(model: TrainedModel, answers: Expr) -> Expr:
    """What the judge goes by: of the new model now, and of the live one in every later run."""
    facts = {
        "run": RUN.name,
        "started": _started(model),
        "job": model.job_name,
        "settings": Expr(
            """[<<steps>>[job_name = <<job>>].settings,
            $append(<<attempts>>, <<release>>.trials)[job_name = <<job>>][-1].hyperparameters][0]""",
            steps=STEPS,
            attempts=ALL_ATTEMPTS,
            release=RUN_RESULT,
            job=model.job_name,
        ),
        "metrics": model.metrics,
        "answers": answers,
    }
    return Expr(
        '$merge([{"settings": null}, <<release>>.lineage[$ != null], <<facts>>])',
        release=RUN_RESULT,
        facts=facts,
    )


def is_named(model: TrainedModel) -> Expr:
    return REUSES | is_promoted(model.job_name)


def _started(model: TrainedModel) -> Expr:
    """A model that a resumed run takes over is no newer for that, and so cannot replace a later run's."""
    was_trained = Expr(
        "$exists(<<steps>>[job_name = <<job>> and resumed = true])", steps=STEPS, job=model.job_name
    )
    return if_else(RESUMES & (is_named(model) | was_trained), EARLIER_RUN.started, RUN.start)


def record_lineage(flow: Builder, model: TrainedModel, answers: Expr, evaluation_files: Any) -> Task:
    """Under the run's name, which is also that of its model."""
    facts = {
        "execution": Expr("$states.context.Execution.Id"),
        "released": Expr("$states.context.State.EnteredTime"),
        "model_data": model.artifact,
        "evaluation": RUN_RESULT.get("evaluation"),
        "not_for_training": sorted(flow.data.names_without_training - flow.data.names_for_training()),
        "evaluation_files": evaluation_files,
    }
    record = Expr(
        '$string($merge([{"evaluation": null}, <<model>>, <<facts>>]))',
        model=model_record(model, answers),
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
