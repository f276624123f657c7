"""The base class of faults, and the list of those injected into a cloud."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar


@dataclass(kw_only=True, eq=False)
class Fault:
    """Skips the first `after` occasions, and then occurs `times` times. With None, it occurs every time."""

    times: int | None = 1
    after: int = 0
    count: int = field(default=0, init=False)
    """How often it has occurred."""

    def strikes(self) -> bool:
        if self.after > 0:
            self.after -= 1
            return False
        if self.times is not None and self.count >= self.times:
            return False
        self.count += 1
        return True


F = TypeVar("F", bound=Fault)


class Faults:
    def __init__(self) -> None:
        self._faults: list[Fault] = []
        self._lock = threading.Lock()

    def add(self, fault: Fault) -> None:
        if not isinstance(fault, Fault):
            raise TypeError(f'{fault!r} is not a fault. Give one such as Throttle("CreateTrainingJob").')
        with self._lock:
            self._faults.append(fault)

    def clear(self) -> None:
        with self._lock:
            self._faults.clear()

    def take(self, kind: type[F], applies: Callable[[F], bool] = lambda fault: True) -> F | None:
        """Trigger and return the first fault of this kind that is due, if there is one."""
        with self._lock:
            return next((f for f in self._faults if isinstance(f, kind) and applies(f) and f.strikes()), None)

    def find(self, kind: type[F]) -> F | None:
        """The first fault of a kind, without triggering it."""
        with self._lock:
            return next((fault for fault in self._faults if isinstance(fault, kind)), None)

    def take_all(self, kind: type[F]) -> list[F]:
        with self._lock:
            return [fault for fault in self._faults if isinstance(fault, kind) and fault.strikes()]
