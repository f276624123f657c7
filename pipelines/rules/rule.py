"""What every rule has in common."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from pipelines.errors import InvalidTemplate
from pipelines.rules.evaluation.host import Host
from pipelines.rules.evaluation.job_facts import JobFacts
from pipelines.rules.parsing import Wanted
from pipelines.rules.repairs.repair import Change, Repair
from pipelines.rules.serialization import Serializable
from pipelines.rules.settings import Settings
from pipelines.rules.source import Source

Memory = dict[str, Any]
"""What a rule keeps about one host between checks: small, and made of finite JSON values."""


@dataclass(frozen=True)
class Finding:
    """A rule has fired. `detail` tells a person what it saw, and `evidence` tells the repairs."""

    rule: str
    detail: str
    evidence: Mapping[str, Any] = field(default_factory=dict)


class Rule(Serializable):
    """Looks for one kind of fault. `repair` lists what to try, in order, when it finds it.

    With no repair it notifies and lets the job run, or with `stop=True` ends the run. A subclass
    overrides any of `on_value`, `check_host` and `check_job`.
    """

    needs_gpu_metrics: ClassVar[bool] = False
    watches: Sequence[str] = ()
    """For a rule of your own: the values that `on_value` receives, by the names that the log gives them."""
    sources: tuple[Source, ...] = ()
    loss_series: tuple[str, ...] = ()
    """Those of its sources that stand for a loss."""

    def __init__(
        self, repair: Repair | Sequence[Repair] = (), *, stop: bool = False, name: str | None = None
    ) -> None:
        kind = type(self).__name__
        if name is not None and not (
            isinstance(name, str) and re.fullmatch("[A-Za-z][A-Za-z0-9]{0,39}", name)
        ):
            raise InvalidTemplate(
                f"{kind}: name is {name!r}. It names an error and a state, so use up to 40 letters and "
                'digits, starting with a letter, as in "LowAccuracy".'
            )
        self._name = name
        self.sources += tuple(Source(self.name, "loss", metric, None) for metric in self.watches)
        if not isinstance(stop, bool):
            raise InvalidTemplate(f"{name or kind}: stop is {stop!r}. It must be True or False.")
        self.stop = stop
        self.repairs: tuple[Repair, ...] = tuple(repair) if isinstance(repair, Sequence) else (repair,)
        for item in self.repairs:
            if not isinstance(item, Repair):
                raise InvalidTemplate(
                    f"{name or kind}: {item!r} is not a repair. Use those of pipelines.rules, as in "
                    'repair=[Scale("learning_rate", 0.1)].'
                )

    @property
    def name(self) -> str:
        """The name of the error that `Check Rules` raises, and of its Catch."""
        return self._name or type(self).__name__

    @property
    def stops(self) -> bool:
        return self.stop or bool(self.repairs)

    def check(self, settings: Settings) -> None:
        """Raise `InvalidTemplate` if a repair could never apply to the job."""
        for repair in self.repairs:
            repair.check(settings)

    def subscribe(self, wanted: Wanted) -> list[str]:
        """The series that `on_value` receives. Add to `wanted` what the reader must look out for.

        `level:<series>` delivers a loss only when it completes a level of its `Curve`.
        """
        return [source.series for source in self.sources]

    def on_value(self, series: str, value: float, line: bytes, memory: Memory, host: Host) -> Finding | None:
        """Called for each value of a subscribed series, in the order that the host printed them."""
        return None

    def check_host(self, job: JobFacts, memory: Memory, host: Host) -> Finding | None:
        """Called once a check for each host, after its new values have been delivered."""
        return None

    def check_job(self, job: JobFacts) -> Finding | None:
        """Called once a check, with the job's status and timings."""
        return None

    def suspect(self, host: Host) -> Finding | None:
        """Called after a job has completed, if the rule has a `SearchRate`. A finding starts the search."""
        return None

    def complete(self, change: Change, before: Settings) -> Change:
        """Add to a repair's change whatever must go with it."""
        return change

    def finding(self, detail: str, **evidence: Any) -> Finding:
        return Finding(self.name, detail, evidence)

    def arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = {
            "repair": [repair.to_dict() for repair in self.repairs],
            "stop": self.stop,
        }
        return arguments | {"name": self._name} if self._name else arguments

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        repairs = [Repair.from_dict(item) for item in arguments.pop("repair")]
        return cls(repair=repairs, **arguments)


def quoted(line: str) -> str:
    """A line of the log, short enough for a notification and for the run's state."""
    text = " ".join(line[:2000].split())
    return text if len(text) <= 200 else text[:197] + "..."
