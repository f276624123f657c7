"""`Find Checkpoint` and `Secure Checkpoint`: what a job starts from, and what becomes of it once it has ended."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

from pipelines.constants import MOST_JOBS
from pipelines.functions.lib.cache_keys import key_of
from pipelines.functions.lib.checkpoint_files import Files, name_of, written
from pipelines.functions.lib.checkpoint_store import FilesChanged, Record, Store
from pipelines.functions.lib.clients import ServiceBusy, client, ignoring, retried_by_the_machine
from pipelines.functions.lib.fingerprints import digest
from pipelines.functions.lib.resumed_job import AFRESH, KeptOldRate
from pipelines.functions.lib.resuming import read_run
from pipelines.functions.lib.run_history import attempts_of, step_of
from pipelines.rules.builtin.platform import PLATFORM_FAILURES
from pipelines.rules.repairs.results import COMPLETED
from pipelines.rules.settings import ACCUMULATION_NAMES, Settings

# These say nothing against a job's weights.
_INTERRUPTED = ("Stopped", "Stopping", "InProgress", "NotStarted", "Failed", "Unchecked", *PLATFORM_FAILURES)
# Before this share of the job, or with fewer losses where its length is unknown, a rate was simply wrong.
_LATE, _MANY_LOSSES = 0.4, 10
# A fault has returned at once if the job has added fewer healthy losses than this, and than this share.
_FEWEST_LOSSES, _SHARE_OF_LOSSES = 3, 0.1
# A rate that held so long is only a little too high. Far below it, the rest of the job would learn nothing.
_FIRST_CUT, _LATER_CUTS = 2, 10
_TRIES, _MOST_RUNS = 3, 10
_SAVED_NOTHING = (
    "The script saved no {}checkpoint that another job could go on from. Have it save one to /opt/ml/checkpoints "
    "well before the limit."
)
_LOADED_NOTHING = (
    "It got no further than the job before it. Have the script load the checkpoint that it finds in "
    "/opt/ml/checkpoints."
)


class NoCheckpoint(Exception):
    """The run's input names a job that has none."""


class Afresh(Exception):
    """The message says why no checkpoint passes on."""


class Event(TypedDict):
    root: str
    key: str | None
    job_name: str
    # `Find Checkpoint`
    execution: NotRequired[str]
    hyperparameters: NotRequired[dict[str, str]]
    sources: NotRequired[dict[str, Any]]
    """`in_s3` has the job's code and data, and `other` the rest of what must stay the same."""
    rate_name: NotRequired[str | None]
    faults: NotRequired[list[str]]
    """The rules that find a sudden fault, before which the job was sound."""
    searched: NotRequired[list[str]]
    """Those whose repair is a search for the rate."""
    previous: NotRequired[dict[str, Any] | None]
    """The `job_name` and `outcome` of the attempt before."""
    tried: NotRequired[list[str]]
    """The outcomes of the attempts that were repaired or compared."""
    step: NotRequired[str | None]
    resume: NotRequired[str | None]
    from_checkpoint: NotRequired[str | None]
    # `Secure Checkpoint`
    now: NotRequired[int]
    has_ended: NotRequired[bool]
    attempts: NotRequired[list[dict[str, Any]]]
    max_attempts: NotRequired[int]
    max_billable_seconds: NotRequired[int | None]


def handler(event: Event, context: Any) -> dict[str, Any]:
    with retried_by_the_machine():
        try:
            return _Start(event, context).prepare() if "execution" in event else _secure(event, context)
        except FilesChanged as error:
            raise ServiceBusy(str(error)) from error


def _secure(event: Event, context: Any) -> dict[str, Any]:
    """`retry` says how the next attempt follows one that has ended with no finding, if any does.

    `advice` is for the cause of a run that ends on the job's time limit.
    """
    if not (store := Store.open(event["root"], event["job_name"], event["key"])):
        return {}
    job = client("sagemaker").describe_training_job(TrainingJobName=event["job_name"])
    store.read_log(job, context, None if event["has_ended"] else event["now"])
    if not event["has_ended"]:
        for _ in range(_TRIES):
            with suppress(FilesChanged):
                store.secure()
                break
        return {}
    if job["TrainingJobStatus"] == COMPLETED:
        store.drop_copies()
        return {}
    store.save()
    began = store.health.began or 1000 * (job["CreationTime"].timestamp() + 1)
    has_saved, may_go_on = written(store.to_go_on_from()) > began, _may_start_another(event, job)
    if job.get("SecondaryStatus") == "MaxRuntimeExceeded":
        if not has_saved:
            return {"advice": _SAVED_NOTHING.format("new " * bool(store.record.start["resumed_from"]))}
        if _is_no_further(store):
            return {"advice": _LOADED_NOTHING}
        if not may_go_on:
            return {
                "advice": "The run may start no further job. Resume it, to go on from the last checkpoint."
            }
        return {"retry": "the same settings, from the last checkpoint", "detail": "it hit its time limit"}
    has_crashed = job.get("FailureReason", "").startswith("AlgorithmError")
    if (
        may_go_on
        and has_crashed
        and store.record.start["resumed_from"]
        and not (store.health.began or has_saved)
    ):
        return {"retry": AFRESH}
    return {}


def _is_no_further(store: Store) -> bool:
    """A script that saves, and never loads, would run into its limit again and again."""
    before, done = store.record.start.get("done"), store.health.mark_at(store.health.sound_until).done
    return before is not None and done is not None and done <= before


def _may_start_another(event: Event, job: dict[str, Any]) -> bool:
    attempts, budget = event["attempts"], event["max_billable_seconds"]
    counted = [each for each in attempts if each["outcome"] not in (*PLATFORM_FAILURES, KeptOldRate.__name__)]
    spent = sum(each["billable_seconds"] for each in attempts)
    spent += job.get("BillableTimeInSeconds", 0) * max(job["ResourceConfig"].get("InstanceCount", 1), 1)
    return (
        len(counted) < event["max_attempts"]
        and len(attempts) < MOST_JOBS
        and not (budget and spent >= budget)
    )


class _Start:
    """Fills the next job's own prefix, and writes its record."""

    def __init__(self, event: Event, context: Any) -> None:
        self._event, self._context, given = event, context, event["hyperparameters"]
        sources = event["sources"]
        # Of a manifest or a file system only the address is known.
        contents = {name: key_of(each) or each for name, each in sources["in_s3"].items()}
        start = {"job_name": event["job_name"], "resumed_from": None}
        self._record = Record(event["execution"], digest([contents, sources["other"]]), given, given, start)
        self._rate_name = event["rate_name"] or Settings(given).learning_rate_name()

    def prepare(self) -> dict[str, Any]:
        event, record = self._event, self._record
        # A call that is repeated; or a name that SageMaker will refuse.
        if there := self._open(event["job_name"]):
            return there.record.start if there.record.execution == event["execution"] else record.start
        previous = self._open(event["previous"]["job_name"]) if event["previous"] else None
        files: Files = {}
        try:
            files = self._after(previous) if previous else self._at_first()
        except Afresh as why:
            record.start["notices"] = [f"Checkpoints: it starts afresh, because {why}"]
        record.first_rate = record.first_rate or self._rate(record.hyperparameters)
        store = Store(event["root"], event["job_name"], event["key"], record)
        store.fill(files)
        store.save()
        if previous:
            previous.drop_copies()
        return record.start

    def _after(self, previous: Store) -> Files:
        """Within a run. A search compares whole jobs, so once it has a model its trials start afresh."""
        self._record.given, outcome = previous.record.given, (self._event["previous"] or {})["outcome"]
        if outcome == KeptOldRate.__name__ or previous.record.start.get("keeps_rate"):
            self._record.start["keeps_rate"] = True
        if outcome == "Failed":
            raise Afresh(f"{previous.job_name} failed on its checkpoint")
        is_fault = outcome in self._event["faults"]
        if not (outcome in _INTERRUPTED or (is_fault and COMPLETED not in self._event["tried"])):
            return {}
        planned, name = self._record.hyperparameters, self._rate_name or ""
        old, new = self._rate(previous.record.hyperparameters), self._rate(planned)
        cut = _LATER_CUTS if previous.record.start.get("is_repaired") else _FIRST_CUT
        is_too_low = (
            outcome in self._event["searched"] and old and new and new < (least := float(f"{old / cut:.6g}"))
        )
        files = self._take(previous, outcome, planned | {name: repr(least)} if is_too_low else planned)
        if is_too_low:
            self._record.start["repair"] = f"{name} {old:g} -> {least:g}"
        if files and (is_fault or previous.record.start.get("is_repaired")):
            self._record.start["is_repaired"] = True
        return files

    def _at_first(self) -> Files:
        given, named, refusal = self._record.given, self._event["from_checkpoint"], None
        for store, outcome in self._of_resumed_run():
            # Its repairs still hold, but for what this run is told to change.
            changed = _changed(store.record.given, given)
            kept = {
                name: value for name, value in store.record.hyperparameters.items() if name not in changed
            }
            try:
                return self._take(store, outcome, given | kept)
            except Afresh as why:
                refusal = refusal or why
        if named:
            if not (source := self._open(named)):
                raise NoCheckpoint(
                    f"from_checkpoint is {named}, which is no job of this pipeline with checkpoints=True. Give an "
                    "attempt's job_name."
                )
            if not (files := self._read(source).to_go_on_from()):
                raise NoCheckpoint(
                    f"from_checkpoint is {named}, which has left no sound checkpoint. Give another attempt's job_name, "
                    "or leave it out."
                )
            self._record.start["must_train"] = bool(source.health.losses)
            return self._go_on(source, files, given)
        if refusal:
            raise refusal
        return {}

    def _of_resumed_run(self) -> Iterator[tuple[Store, str]]:
        """This step's last job. A run that did not get as far may have resumed another."""
        runs, name = self._event["execution"].rpartition(":")[0] + ":", self._event["resume"]
        for _ in range(_MOST_RUNS):
            if not name or not (run := read_run(client("stepfunctions"), runs + name.removeprefix(runs))):
                return
            own = [each for each in attempts_of(run.values) if step_of(each) == self._event["step"]]
            # In series, several trainings share one list of attempts.
            last = [each for each in own[::-1] if not each.get("repair") or each is own[-1]]
            stores = [(store, each["outcome"]) for each in last if (store := self._open(each["job_name"]))]
            if stores:
                yield from stores
                return
            name = run.input.get("resume")

    def _take(self, store: Store, outcome: str, hyperparameters: dict[str, str]) -> Files:
        earlier, job, settings = store.record, store.job_name, Settings(hyperparameters)
        if earlier.sources != self._record.sources:
            raise Afresh(f"its code, image, environment or data differ from those of {job}")
        changed = _changed(earlier.hyperparameters, hyperparameters)
        free = {self._rate_name, settings.batch_size_name(), settings.usual_name(ACCUMULATION_NAMES)}
        if fixed := sorted(changed if outcome == COMPLETED else changed - free):
            raise Afresh(f"its {fixed[0][:60]} differs from that of {job}")
        if self._rate_name in changed and self._record.start.get("keeps_rate"):
            raise Afresh("the script keeps a checkpoint's learning rate")
        is_fault = outcome in self._event["faults"]
        if not (is_fault or outcome in (*_INTERRUPTED, COMPLETED)):
            raise Afresh(f"{job} ended in {outcome}")
        files, health = self._read(store).to_go_on_from(after_fault=is_fault), store.health
        has_got_on = health.count >= max(_FEWEST_LOSSES, _SHARE_OF_LOSSES * health.losses)
        if is_fault and earlier.start.get("is_repaired") and not has_got_on:
            raise Afresh(f"the fault returned at once in {job}")
        if not files:
            if is_fault or health.began:
                raise Afresh(f"{job} has left no sound checkpoint")
            return {}
        if is_fault and self._rate_name in changed:
            done = health.mark_at(health.sound_until).done
            if not (
                health.has_learned and (health.losses >= _MANY_LOSSES if done is None else done >= _LATE)
            ):
                raise Afresh(f"the fault of {job} came early")
        self._record.start["curves"] = health.curves
        self._record.start["done"] = None if is_fault else health.mark_at(health.sound_until).done
        self._record.health = {"curves": health.curves, "first": health.first}
        # The job may have no epoch left, and then prints no score of its own.
        inherited = ("courses",) if is_fault else ("courses", "scores")
        place = {key: value for key, value in earlier.log.get("place", {}).items() if key in inherited}
        self._record.log = {"place": place}
        self._record.last_values = {} if is_fault else earlier.last_values
        self._record.start |= {"place": place, "last_values": self._record.last_values}
        return self._go_on(store, files, hyperparameters)

    def _go_on(self, store: Store, files: Files, hyperparameters: dict[str, str]) -> Files:
        record, earlier = self._record, store.record
        record.hyperparameters, record.first_rate = hyperparameters, earlier.first_rate
        start = record.start
        start |= {"resumed_from": store.job_name, "checkpoint": name_of(files)[:200]}
        if hyperparameters != self._event["hyperparameters"]:
            start["hyperparameters"] = hyperparameters
        old, new = self._rate(earlier.hyperparameters), self._rate(hyperparameters)
        if not (old and new and earlier.first_rate):
            return files
        if new != old or "environment" in earlier.start:
            start["environment"] = {"PIPELINES_RATES": f"{earlier.first_rate!r} {new!r}"}
        if new != old and (logged := store.health.mark_at(written(files)).rate):
            course = store.health.rates_before(written(files))
            start["rate"] = {"logged": logged, "course": course, "old": old, "new": new}
        elif new != old:
            start["notices"] = [
                "Checkpoints: the log shows no learning rate, so the new one cannot be confirmed"
            ]
        elif not store.health.began and "rate" in earlier.start:  # That job never got to show it.
            start["rate"] = earlier.start["rate"]
        return files

    def _read(self, store: Store) -> Store:
        """A job that was never started has only what it was given."""
        job = None
        with ignoring("ValidationException"):
            job = client("sagemaker").describe_training_job(TrainingJobName=store.job_name)
        if job:
            store.read_log(job, self._context)
        return store

    def _open(self, job_name: str) -> Store | None:
        return Store.open(self._event["root"], job_name, self._event["key"])

    def _rate(self, hyperparameters: dict[str, str]) -> float | None:
        rate = Settings(hyperparameters).number(self._rate_name)
        return rate if rate and rate > 0 else None


def _changed(before: dict[str, str], now: dict[str, str]) -> set[str]:
    """The image's own, such as the code's address, are among the sources."""
    old, new = Settings(before).own_values(), Settings(now).own_values()
    return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
