"""The one clock behind Waits, timestamps and the ages of jobs."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

_TICK = 0.05


@dataclass(frozen=True, eq=False)
class Work:
    """A job that runs, or an endpoint that changes."""

    is_job: bool
    began: float = field(default_factory=time.monotonic)


class Clock:
    """Real time, which jumps ahead when there is nothing to wait for."""

    is_simulated = False

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._ahead = self._skipped = 0.0
        self._work: set[Work] = set()
        self._actors = 0
        self._deadlines: list[float] = []

    def now(self) -> float:
        """Seconds since the epoch."""
        return time.time() + self._ahead

    def unskipped(self) -> float:
        """The time of schedules. It leaves out the waits that runs have skipped, unless all time is simulated."""
        with self._changed:
            return self.now() - (0 if self.is_simulated else self._skipped)

    def datetime(self) -> datetime:
        return datetime.fromtimestamp(self.now(), UTC)

    def advance_to(self, moment: float) -> None:
        with self._changed:
            self._ahead += max(moment - self.now(), 0)
            self._changed.notify_all()

    def begin(self, *, is_job: bool) -> Work:
        with self._changed:
            self._work.add(work := Work(is_job))
            return work

    def end(self, work: Work) -> None:
        with self._changed:
            self._work.discard(work)
            self._changed.notify_all()

    def add_actors(self, count: int) -> None:
        """An actor is an execution or a function. Time only jumps while all of them wait."""
        with self._changed:
            self._actors += count
            self._changed.notify_all()

    def wait_until_idle(self) -> bool:
        """Return once every run and function has ended, or waits for a person. Gives whether any was busy."""
        with self._changed:
            was_busy = self._actors > 0
            self._changed.wait_for(lambda: self._actors <= 0)
            return was_busy

    @contextmanager
    def standing_by(self) -> Iterator[None]:
        """For an actor that waits for a person, which neither holds the clock nor moves it."""
        self.add_actors(-1)
        try:
            yield
        finally:
            self.add_actors(1)

    def wait(self, seconds: float, interrupted: Callable[[], bool] = lambda: False) -> None:
        """Let up to `seconds` pass: at once if nothing is busy, else in real time until something ends.

        Work on a laptop often takes seconds, so the real wait is at most a quarter of the age of the
        youngest work, or one second. That adds few polls to a long job, and finds a fault early.
        """
        with self._changed:
            until, watched = self.now() + seconds, set(self._in_real_time())
            youngest = min((time.monotonic() - work.began for work in watched), default=0)
            real_end = time.monotonic() + max(1, youngest / 4)
            self._deadlines.append(until)
            self._changed.notify_all()
            try:
                while self.now() < until and not interrupted():
                    if self._in_real_time():
                        if not watched <= self._work or time.monotonic() >= real_end:
                            return
                    elif len(self._deadlines) >= self._actors and until == min(self._deadlines):
                        self._skipped += max(until - self.now(), 0)
                        self.advance_to(until)
                        return
                    self._changed.wait(_TICK)
            finally:
                self._deadlines.remove(until)

    def _in_real_time(self) -> set[Work]:
        return self._work


class SimulatedClock(Clock):
    """Does not wait for jobs either, so a script that sleeps lives through days in seconds."""

    is_simulated = True

    def _in_real_time(self) -> set[Work]:
        return {work for work in self._work if not work.is_job}
