"""One job's checkpoints in S3, and the copies that keep a sound one from the script's own rotation.

<job>/checkpoints/        the job's /opt/ml/checkpoints
<job>/secured/<number>/   at most two copies: the last that the log has shown sound, and a newer one
<job>/secured.json        the `Record`
"""

from dataclasses import asdict, dataclass, field
from itertools import tee
from typing import Any, Self

from botocore.exceptions import ClientError

from pipelines.functions.lib import s3
from pipelines.functions.lib.checkpoint_files import File, Files, listing, newest, usable, written
from pipelines.functions.lib.clients import ServiceBusy, client
from pipelines.functions.lib.job_health import Health
from pipelines.functions.lib.last_values import LastValues
from pipelines.functions.lib.timed_log import TimedLog
from pipelines.rules.evaluation.host import Host, Schedule
from pipelines.rules.settings import Settings

_FORMAT = 1
_TIME_FOR_COPYING_MS = 600_000
_HAS_CHANGED = ("404", "412", "NoSuchKey", "PreconditionFailed")


class FilesChanged(ServiceBusy):
    """The script has replaced or deleted a file since it was listed."""


@dataclass
class Record:
    execution: str
    sources: str
    """A hash of the job's code, image, environment and data."""
    given: dict[str, str]
    """The hyperparameters that its run began with."""
    hyperparameters: dict[str, str]
    start: dict[str, Any]
    """What `Find Checkpoint` answered."""
    first_rate: float | None = None
    """That of the job with which the training began."""
    health: dict[str, Any] = field(default_factory=dict)
    log: dict[str, Any] = field(default_factory=dict)
    last_values: dict[str, Any] = field(default_factory=dict)
    """Of its metrics, or of those of the job that it goes on from."""
    copies: list[dict[str, Any]] = field(default_factory=list)
    format: int = _FORMAT


class Store:
    def __init__(self, root: str, job_name: str, key: str | None, record: Record) -> None:
        self.job_name, self.record, self._key = job_name, record, key
        self._folder = _folder(root, job_name)
        self.health = Health(**record.health)
        self._copies = [{name: File(*file) for name, file in each.items()} for each in record.copies]
        self.is_behind = False

    @classmethod
    def open(cls, root: str, job_name: str, key: str | None) -> Self | None:
        """None for a job that had no `checkpoints=True`."""
        stored = s3.read_json_or_none(f"{_folder(root, job_name)}secured.json")
        return cls(root, job_name, key, Record(**stored)) if stored and stored["format"] == _FORMAT else None

    def save(self) -> None:
        self.record.health, self.record.copies = asdict(self.health), [dict(each) for each in self._copies]
        s3.write_json(f"{self._folder}secured.json", asdict(self.record), self._key)

    def read_log(self, job: dict[str, Any], context: Any, until: int | None = None) -> None:
        log = TimedLog(job, self.record.log)
        host = Host(Schedule.of(Settings(self.record.hyperparameters)), {"place": log.place})
        last = LastValues(job, None, self.record.last_values, [{"metric": name} for name in log.metrics])
        for entries in log.pages(until):
            for_health, for_metrics = tee(entries)
            self.health.read(for_health, host)
            last.read([{"timestamp": each.at, "message": each.message} for each in for_metrics])
            if context.get_remaining_time_in_millis() < _TIME_FOR_COPYING_MS:
                self.is_behind = True
                break
        self.record.log, self.record.last_values = log.state, last.state

    def to_go_on_from(self, *, after_fault: bool = False) -> Files:
        """All that is complete; after trouble, only what a healthy loss has followed."""
        live, sound = listing(f"{self._folder}checkpoints/"), self._sound_copy()
        if after_fault or self.health.is_troubled or self.is_behind:
            return usable(live, self.health.sound_until, sound)
        return usable(live, secured=sound)

    def secure(self) -> None:
        """A copy that waits for its healthy loss stays, or a job that saves more often than it logs would have none."""
        sound = self._sound_copy()
        waiting = [each for each in self._copies if written(each) > self.health.sound_until]
        self._keep([*filter(None, [sound]), *waiting])
        latest = {} if waiting else newest(self.to_go_on_from())
        if written(latest) > written(sound):
            self._copies.append(self._copy(latest, f"{self._folder}secured/{written(latest):.0f}/"))
            self.save()

    def fill(self, files: Files) -> None:
        """Before the job starts."""
        _delete(listing(f"{self._folder}checkpoints/"))
        self._copy(files, f"{self._folder}checkpoints/")

    def drop_copies(self) -> None:
        self._keep([])

    def _sound_copy(self) -> Files:
        return next((each for each in self._copies[::-1] if written(each) <= self.health.sound_until), {})

    def _keep(self, copies: list[Files]) -> None:
        """The record goes first, so that it never names a file that is gone. This also clears a copy that broke off."""
        self._copies, kept = copies, {file.uri for each in copies for file in each.values()}
        self.save()
        _delete(
            {name: file for name, file in listing(f"{self._folder}secured/").items() if file.uri not in kept}
        )

    def _copy(self, files: Files, to: str) -> Files:
        try:
            for name, file in files.items():
                s3.copy(file.uri, to + name, self._key, file.etag, size=file.size)
        except ClientError as error:
            if error.response["Error"]["Code"] in _HAS_CHANGED:
                raise FilesChanged(str(error)) from error
            raise
        # A copy has an ETag of its own, and never changes.
        return {name: file._replace(uri=to + name, etag="") for name, file in files.items()}


def _folder(root: str, job_name: str) -> str:
    return f"{root.rstrip('/')}/{job_name}/"


def _delete(files: Files) -> None:
    for file in files.values():
        bucket, key = s3.split_uri(file.uri)
        client("s3").delete_object(Bucket=bucket, Key=key)
