"""Lets the branches of a Parallel or a Map wait side by side. Each is an actor of the clock."""

import threading
from typing import Any

from pipelines.local.clock import Clock
from pipelines.local.engine.patches.patcher import STATE, Patcher, moto


class _BranchesEnded(threading.Event):
    """What a Parallel or a Map waits on. Meanwhile it is no actor, so its branches can move the clock."""

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock, self._first = clock, threading.Lock()

    def set(self) -> None:
        # The last branch counts its parent back in, or the clock could jump before the parent wakes.
        if self._first.acquire(blocking=False):
            self._clock.add_actors(1)
        super().set()

    def wait(self, timeout: float | None = None) -> bool:
        self._clock.add_actors(-1)
        return super().wait()


def concurrent_waits(patch: Patcher, clock: Clock) -> None:
    parallel, iteration = f"{STATE}.exec.state_parallel", f"{STATE}.exec.state_map.iteration"
    job_pool = moto(f"{iteration}.job:JobPool")

    def init_pool(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        self._termination_event = _BranchesEnded(clock)

    def init_worker(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        clock.add_actors(1)

    def run_worker(original: Any, self: Any) -> None:
        try:
            original(self)
        finally:
            clock.add_actors(-1)

    for pool in (moto(f"{parallel}.branches_decl:BranchWorkerPool"), job_pool):
        patch.wrap(pool, "__init__")(init_pool)
    for worker, run in (
        (moto(f"{parallel}.branch_worker:BranchWorker"), "_thread_routine"),
        (moto(f"{iteration}.iteration_worker:IterationWorker"), "eval"),
    ):
        patch.wrap(worker, "__init__")(init_worker)
        patch.wrap(worker, run)(run_worker)
    # moto skips the wait if the iterations have ended already, which would count the Map twice.
    patch.set(job_pool, "await_jobs", lambda self: self._jobs_number and self._termination_event.wait())
