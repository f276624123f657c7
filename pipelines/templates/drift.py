"""Has another pipeline's traffic moved away from what its live model knows?"""

from typing import Unpack

from pipelines.constants import DRIFT_METRIC, METRIC_NAMESPACE
from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.resources import Alarm
from pipelines.specs.aws.uploads import PathLike
from pipelines.specs.jobs.channels import data_uri
from pipelines.specs.jobs.table_format import table_format
from pipelines.steps.drift import CheckDrift
from pipelines.steps.stage import Stage
from pipelines.templates.following import DAY, FollowingPipeline, check_settings
from pipelines.templates.options import MachineOptions
from pipelines.templates.releasing import ReleasingTemplate


class DriftPipeline(FollowingPipeline):
    """Compares the requests that the live model of `pipeline` was sent, and its predictions, with a reference.

    Args:
        pipeline: A template whose `Serving` has `data_capture`, or the name under which one is deployed.
        reference: Rows as the model is sent them, in S3 or local. By default those that it was evaluated on.
        sep, decimal, thousands, header: As in pandas, for a reference in CSV that could be read in two ways.
        window: How many seconds of traffic a run looks at.
        min_rows: With fewer rows than this in the window, a run gives no verdict.
        min_distance: The share of a column's rows that must have moved for it to count as drifted.
        retrain: After a drift, start `pipeline`, if its training data has changed and it is not running.
        pause: How many seconds must lie between two such starts.
        volume_size: In GB. It must hold the window's captured requests.
        endpoint_name: For a pipeline that is given by its name, if its endpoint has another.
        options: `pipeline_name`, `triggers`, `notify` and others of `WorkflowTemplate`.
    """

    default_input = "reference"

    def __init__(
        self,
        pipeline: ReleasingTemplate | str,
        *,
        reference: PathLike | None = None,
        sep: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        header: bool | None = None,
        window: int = DAY,
        min_rows: int = 500,
        min_distance: float = 0.1,
        retrain: bool = False,
        pause: int = 3 * DAY,
        volume_size: int = 30,
        endpoint_name: str | None = None,
        **options: Unpack[MachineOptions],
    ) -> None:
        super().__init__(pipeline, endpoint_name, "drift", **options)
        self._settings = check_settings(window, min_rows, retrain, pause, volume_size)
        if isinstance(min_distance, bool) or not (
            isinstance(min_distance, int | float) and 0 <= min_distance < 1
        ):
            raise InvalidTemplate(
                f"min_distance is {min_distance!r}. Give a share from 0 up to 1, such as 0.1."
            )
        self.reference = None if reference is None else data_uri("reference", reference)
        reading = table_format(sep, decimal, thousands, header)
        if reference is None and (given := [key for key, value in reading.items() if value is not None]):
            raise InvalidTemplate(f"{given[0]} says how to read a reference. Give one, or leave it out.")
        self._settings |= {"reading": reading, "min_distance": min_distance}
        self.plan()

    def stages(self, job: None) -> list[Stage]:
        followed = self._followed()
        if followed.capture is None:
            raise self._no_capture("there is no traffic to check")
        if (
            self.reference is None
            and not isinstance(self.pipeline, str)
            and not self.pipeline.evaluates_rows()
        ):
            raise InvalidTemplate(
                f"{followed.name} evaluates its models on no rows that its traffic could be compared with. Give "
                "the DriftPipeline a reference, or give that pipeline a Gate on an Evaluation's metric."
            )
        return [CheckDrift(followed, reference=self.reference, **self._settings)]

    def _alarms(self) -> list[Alarm]:
        description = (
            f"The traffic of {self.follows} has drifted. The last run of {self.name} names the columns."
        )
        return [Alarm("Drift", METRIC_NAMESPACE, DRIFT_METRIC, {"Pipeline": self.name}, description)]
