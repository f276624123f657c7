"""Processing jobs that run one of the library's own scripts."""

from pathlib import Path
from typing import Any

from pipelines.specs.jobs.processing_job import ProcessingJob

SCRIPTS = Path(__file__).parents[2] / "scripts"


def own_job(kind: type[ProcessingJob], script: str, name: str, **arguments: Any) -> ProcessingJob:
    """The scikit-learn image has NumPy and SciPy too, so nothing is installed."""
    return kind.from_script(
        f"{script}_script.py",
        name=name,
        source_dir=SCRIPTS,
        framework="sklearn",
        version="1.2-1",
        **arguments,
    )
