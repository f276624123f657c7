"""Tracks runs in MLflow. No failure of these states fails a run.

Start Tracking → ... → Track Attempt → Training → (Check Rules → Track Curves) ... → Result → Finish Tracking
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr, Variable
from pipelines.asl.states import Assign, Task
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.variables import EXECUTION_ARN, NOW_MILLIS, RESULT, WHOLE_RUN
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, history_access
from pipelines.specs.aws.resources import EventRule
from pipelines.specs.aws.uploads import uploads_in
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.tracking import MLflow
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.train.job_variables import JobVariables
from pipelines.steps.trained_model import TrainedModel

_TRACKING = Variable("tracking")
"""The function reads it from the history of a run that was cut short."""
_SETTERS = (
    ("experiment", "set_experiment", "MLFLOW_EXPERIMENT_NAME"),
    ("uri", "set_tracking_uri", "MLFLOW_TRACKING_URI"),
)
_ROOM, EVENTS_A_CALL = 3000, 7


def _function(statements: Sequence[Statement]) -> Function:
    return Function("track", timeout_seconds=900, statements=statements)


@dataclass
class Tracking(Stage):
    """It comes right after `Prepare`, so that no shortcut passes it."""

    server: MLflow

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        server, pipeline = self.server, flow.naming.pipeline
        flow.declare(
            _TRACKING, {"uri": server.uri, "experiment": server.experiment or pipeline, "pipeline": pipeline}
        )
        flow.sizes.reserve(_ROOM)
        task = _invoke(
            flow,
            "Start Tracking",
            {},
            flow.result_key("tracking", PAYLOAD),
            server.statements(),
            sagemaker_statements=server.statements(for_script=True),
        )
        problem = {"problem": FUNCTION_ERROR.cut_to(400)}
        task.on_any_error(flow.next(flow.result_key("tracking", problem)))
        flow.ending.last_steps.append(
            lambda: _invoke(flow, "Finish Tracking", {"result": RESULT}).on_any_error(flow.next())
        )
        return model


def event_rules(pipeline: str) -> list[EventRule]:
    """An abort or a time-out runs no more states."""
    function = _function([history_access(pipeline)])
    return [EventRule.on_ending("TrackedRunCutShort", pipeline, ["ABORTED", "TIMED_OUT"], function)]


def is_tracked(flow: Builder) -> bool:
    return _TRACKING.identifier in flow.stage_of_variable


def track_jobs(flow: Builder, state: str, records: Any, to_read_jobs: Sequence[Statement]) -> None:
    _invoke(flow, state, {"jobs": records}, None, to_read_jobs).on_any_error(flow.next())


def track_next_job(
    flow: Builder, state: str, records: Any, own: JobVariables, to_read_jobs: Sequence[Statement]
) -> Expr:
    """Gives the variables that attach a script to the last of `records`, or with none to the parent run.

    A job gets none if the server is out of reach, as it is under network isolation, or if it names another.
    """
    variables = flow.variable("mlflow variables")
    payload = {
        "jobs": records,
        "attach": not _chooses_another_place(own.spec, flow.initial_values[_TRACKING]),
    }
    task = _invoke(flow, state, payload, {variables: PAYLOAD.get("environment")}, to_read_jobs)
    task.on_any_error(flow.next({variables: {}}))
    return Expr(
        """($own := <<request>>.Environment.MLFLOW_TRACKING_URI;
        <<request>>.EnableNetworkIsolation = true or $exists($own) and $own != <<tracking>>.uri
          ? {} : <<variables>>)""",
        request=own.defaults.request,
        tracking=_TRACKING,
        variables=variables,
    )


def _chooses_another_place(job: TrainingJob, ours: Mapping[str, str]) -> bool:
    """MLflow fails a script that is given a run's id and sets another experiment or server than that run's."""
    files = (
        path
        for code in uploads_in(job.hyperparameters)
        for name, path in code.files()
        if name.endswith(".py")
    )
    return any(
        f"{call}(" in text
        and not any(each in text for each in (variable, f'"{ours[key]}"', f"'{ours[key]}'"))
        for text in (path.read_text(errors="replace") for path in files)
        for key, call, variable in _SETTERS
    )


def _invoke(
    flow: Builder,
    state: str,
    payload: dict[str, Any],
    assign: Assign | None = None,
    statements: Sequence[Statement] = (),
    **options: Any,
) -> Task:
    about = {
        "tracking": _TRACKING,
        "run": WHOLE_RUN,
        "execution": EXECUTION_ARN,
        "now": NOW_MILLIS,
    }
    return flow.invoke(state, _function(statements), about | payload, assign, **options)
