"""Processing jobs that run one of the library's own scripts."""

from pathlib import Path
from typing import Any

from pipelines.specs.jobs.images import HelperImage
from pipelines.specs.jobs.processing_job import ProcessingJob

SCRIPTS = Path(__file__).parents[2] / "scripts"


def own_job(kind: type[ProcessingJob], script: str, name: str, **arguments: Any) -> ProcessingJob:
    """The image has all that the scripts import, so nothing is installed."""
    return kind.from_script(
        f"{script}_script.py",
        name=name,
        source_dir=SCRIPTS,
        image=HelperImage(),
        **arguments,
    )


def read_as(job: ProcessingJob, name: str, **fields: str) -> None:
    """Sets fields of the `S3Input` of one of the job's inputs."""
    (found,) = (each for each in job.request["ProcessingInputs"] if each["InputName"] == name)
    found["S3Input"].update(fields)
