"""`MLflow`: where a pipeline's runs are tracked."""

import re
from dataclasses import dataclass

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.placeholders import is_deferred

_PART = r"(?:[\w.-]+|\$\{Token\[[^\]]+\]\})"
_ARN = re.compile(rf"arn:(?!aws-cn){_PART}:sagemaker:{_PART}:{_PART}:mlflow-(?:app|tracking-server)/{_PART}")
_URL = re.compile(r"https?://[^\s/?#@]+(?:/[^\s?#]*)?")
_LONGEST_VARIABLE = 512

_OWN_CALLS = ("CreateExperiment", "CreateRun", "GetExperimentByName", "LogBatch", "SearchRuns", "UpdateRun")
_CALLS_OF_A_SCRIPT = (
    *("CreateRun", "FinalizeLoggedModel", "GetExperiment", "GetExperimentByName", "GetLoggedModel", "GetRun"),
    *(
        "ListArtifacts",
        "LogBatch",
        "LogInputs",
        "LogLoggedModelParams",
        "LogMetric",
        "LogModel",
        "LogOutputs",
    ),
    *("LogParam", "SetLoggedModelTags", "SetTag", "UpdateRun"),
)


@dataclass(frozen=True)
class MLflow:
    """Tracks each run in MLflow, with a child run for each attempt or trial.

    Args:
        uri: A server's URL, or the ARN of SageMaker's tracking server or MLflow App.
        experiment: Its name, by default the pipeline's. It is created if need be.
    """

    uri: str
    experiment: str | None = None

    def __post_init__(self) -> None:
        uri = self.uri if isinstance(self.uri, str) else ""
        if re.match(r"https?://[^/]*@", uri):
            raise InvalidTemplate(
                "MLflow: uri has a user or a password, which all who may read the machine or its jobs would see. "
                "Give a server that needs none, or SageMaker's ARN."
            )
        if not (_ARN.fullmatch(uri) or _URL.fullmatch(uri)) or len(uri) > _LONGEST_VARIABLE:
            written_out = " Write the ARN out, since its kind decides the permissions." * is_deferred(uri)
            raise InvalidTemplate(
                f'MLflow: uri is {self.uri!r}. Give a server\'s URL, such as "http://127.0.0.1:5000", or the ARN of an '
                f"mlflow-tracking-server or mlflow-app outside China.{written_out}"
            )
        name = self.experiment
        if name is not None and not (isinstance(name, str) and name.strip() and len(name) <= 250):
            raise InvalidTemplate(f"MLflow: experiment is {name!r}. Give a name of 1 to 250 characters.")

    def statements(self, *, for_script: bool = False) -> list[Statement]:
        """What our function needs, or a job's role."""
        if not self.uri.startswith("arn:"):
            return []
        if ":mlflow-app/" in self.uri:
            return [Statement(["sagemaker:CallMlflowAppApi"], [self.uri])]
        calls = _CALLS_OF_A_SCRIPT if for_script else _OWN_CALLS
        return [Statement([f"sagemaker-mlflow:{each}" for each in calls], [self.uri])]
