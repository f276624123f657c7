"""What a run gives back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from pipelines.errors import PipelineError
from pipelines.functions.lib.run_history import RESULT_KEYS, with_all_hyperparameters


@dataclass(frozen=True)
class RunResult:
    """How a run ended. `status` is the execution's: SUCCEEDED, FAILED, ABORTED or TIMED_OUT."""

    status: str
    error: str | None = None
    cause: str | None = None
    run: str | None = None
    attempts: list[dict[str, Any]] = field(default_factory=list)
    model_data: str | None = None
    model_name: str | None = None
    endpoint_name: str | None = None
    deployed: bool = False
    gate: list[dict[str, Any]] = field(default_factory=list)
    """Each gate's `metric`, `value`, `passed` and `detail`; with `beat_live`, also `live`."""
    note: str | None = None
    """Why a sound model was not deployed, compared or checked, or is not the last attempt's."""
    model_package: str | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)
    """Each processing job's and each graph step's `name`, `job_name`, `outcome`, `cached` and `outputs`."""
    other_keys: dict[str, Any] = field(default_factory=dict)
    """What stages have added with `flow.result`. They read as attributes too."""

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "RunResult":
        known = {key: value for key, value in data.items() if key in RESULT_KEYS}
        known["attempts"] = with_all_hyperparameters(data.get("attempts", ()))
        return cls(**known, other_keys={key: value for key, value in data.items() if key not in known})

    def to_dict(self) -> dict[str, Any]:
        own = asdict(self)
        other_keys: dict[str, Any] = own.pop("other_keys")
        return own | other_keys

    def __getattr__(self, key: str) -> Any:
        try:
            return vars(self)["other_keys"][key]
        except KeyError:
            raise AttributeError(f"The run's result has no key {key!r}.") from None


class RunFailed(PipelineError):
    """A run ended without success. `result` says how."""

    def __init__(self, result: RunResult, resumable: str | None = None) -> None:
        super().__init__(result, resumable)
        self.result, self._resumable = result, resumable

    def __str__(self) -> str:
        run = self._resumable
        advice = (
            f'\nTo go on from the steps that finished: execute(resume="{run}"), or `pipelines resume {run}`.'
        )
        return f"{self.result.error}: {self.result.cause}{advice if run else ''}"
