"""Finds what a folder can do without. Nothing here writes, so it works on a full disk."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pipelines.constants import EXECUTION_TAG
from pipelines.local.aws.log_files import file_name
from pipelines.local.folder import SUBFOLDERS, names_in, read_json
from pipelines.local.stepfunctions.archive import Archive
from pipelines.local.stepfunctions.run_files import StoredRun
from pipelines.resource_kinds import KINDS, ResourceKind

_URI = re.compile(r"""s3://[^\s"\\]+""")
_JOB_KINDS = [kind for kind in KINDS.values() if kind.is_job]
_FAILED_RELEASES = ("EvaluationFailed", "Rejected", "SmokeTestFailed", "DeployFailed")


def everything_in(root: Path) -> list[Path]:
    """Only what a cloud wrote, since the root may hold other files too."""
    return [path for name in (*SUBFOLDERS, "format.json") if (path := root / name).exists()]


def unneeded_in(root: Path, keep: int | None) -> list[Path]:
    """Scratch files, and artifacts that nothing refers to. With `keep`, older runs too, with their jobs and logs."""
    archive = Archive(root, is_hosted=lambda: False)
    runs = [list(archive.runs(machine["description"]["name"])) for machine in archive.machines()]
    # The last run may be resumed or looked into. The last good one has the model, if nothing is deployed.
    good = [[run for run in each if run.description["status"] == "SUCCEEDED"][:1] for each in runs]
    ends = [each[0] for each in runs if each and each[0].description["status"] != "SUCCEEDED"]
    # A sound model whose release failed is what `from_job` is for.
    ends += [run for each in runs for run in each if run.description.get("error") in _FAILED_RELEASES]
    wanted = _uris_in(root) | {
        uri for each in good for run in each for uri in _URI.findall(run.description["output"])
    }
    segments = {segment for uri in wanted for segment in uri.split("/")}
    jobs = [
        _Job(root, kind, path)
        for kind in _JOB_KINDS
        for path in sorted((root / "sagemaker" / kind.arn_type).glob("[!.]*.json"))
    ]
    # A job that no run made is the user's own.
    spared = {None, *map(_tag_of, ends)}
    needed = [job for job in jobs if job.name in segments or job.run in spared]
    in_use = {path for job in needed for path in job.artifacts()}

    paths = [root / "work"]
    paths += [path for job in jobs for path in job.artifacts() if path not in in_use]
    paths += [
        path.parent
        for path in root.glob("s3/*/*/code/*/sourcedir.tar.gz")
        if path.parent.name not in segments
    ]
    if keep is not None:
        live = {job.run for job in needed if job.name in segments}
        old = [
            run
            for each in runs
            for run in each[keep:]
            if _tag_of(run) not in live and not _is_unsettled(root, run)
        ]
        kept = {_tag_of(run) for each in runs for run in each} - set(map(_tag_of, old))
        paths += [run.folder for run in old]
        for job in jobs:
            if job.run is not None and job.run not in kept | live:
                paths += [job.path, *job.logs(), *(job.artifacts() if job.run in spared else ())]
    return [path for path in dict.fromkeys(paths) if path.exists()]


def size_of(path: Path) -> int:
    if path.is_dir() and not path.is_symlink():
        return sum(map(size_of, path.iterdir()))
    return path.lstat().st_size


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


class _Job:
    def __init__(self, root: Path, kind: ResourceKind, path: Path) -> None:
        record = read_json(path)
        self._root, self.path = root, path
        self._job: dict[str, Any] = record["description"]
        self.name: str = self._job[kind.name_field]
        self.run = next((tag["Value"] for tag in record["tags"] if tag["Key"] == EXECUTION_TAG), None)

    def artifacts(self) -> Iterator[Path]:
        """Only under a prefix that holds the job's own name. Any other may be shared, or the user's."""
        output = self._job.get("OutputDataConfig", {}).get("S3OutputPath")
        processed = self._job.get("ProcessingOutputConfig", {}).get("Outputs", ())
        uris = [
            output and f"{output.rstrip('/')}/{self.name}/output",
            self._job.get("CheckpointConfig", {}).get("S3Uri"),
            self._job.get("TransformOutput", {}).get("S3OutputPath"),
            *(each.get("S3Output", {}).get("S3Uri") for each in processed),
        ]
        for parts in (uri.removeprefix("s3://").split("/") for uri in uris if uri):
            if self.name in parts and ".." not in parts:
                yield self._root.joinpath("s3", *parts)

    def logs(self) -> Iterator[Path]:
        return (self._root / "logs").glob(f"*Jobs/{file_name(self.name + '/')}*.log")


def _uris_in(root: Path) -> set[str]:
    """Those that machines, models, packages and tables refer to."""
    folders = [root / "machines", root / "tables", *root.glob("sagemaker/model*")]
    records = (read_json(path) for each in folders for path in each.rglob("[!.]*.json"))
    texts = (json.dumps(each, ensure_ascii=False) for each in records if not _can_do_without(root, each))
    return {uri for text in texts for uri in _URI.findall(text)}


def _can_do_without(root: Path, item: dict[str, Any]) -> bool:
    """A cache's entry whose output is gone is a miss, and a release's lineage outlasts its model."""
    match item:
        case {"pk": {"S": "cache"}}:
            return True
        case {"pk": {"S": "lineage"}, "sk": {"S": release}}:
            return not (root / "sagemaker" / "model" / f"{release.lower()}.json").exists()
    return False


def _tag_of(run: StoredRun) -> str:
    """The run's ARN, as a tag can hold it."""
    return re.sub(r"[^a-zA-Z0-9_.:/=+@-]", "_", run.description["executionArn"])


def _is_unsettled(root: Path, run: StoredRun) -> bool:
    return f"{run.folder.parent.name}@{run.folder.name}" in names_in(root / "unsettled")
