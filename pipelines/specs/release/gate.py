"""What a model must show before it is released."""

import base64
import json
import math
import re
from dataclasses import KW_ONLY, asdict, dataclass, replace
from numbers import Real
from typing import Any, Literal

from pipelines.errors import InvalidTemplate
from pipelines.specs.jobs.table_format import checked_column
from pipelines.specs.jobs.training_job import TrainingJob
from pipelines.specs.parameter import Parameter
from pipelines.specs.release.evaluation import Evaluation
from pipelines.specs.release.metric import SHARES, EvaluationMetric
from pipelines.specs.values import check_type, check_whole

APPROVAL_STATE = "Wait for Approval"

_LARGEST_BODY = 65_536
_A_YEAR = 365 * 86_400


@dataclass(frozen=True)
class Gate:
    """A demand on `evaluation.metric(...)`, or on the last value of one of the job's own metrics.

    `minimum` and `maximum` may each be a `Parameter`.
    A missing or non-finite value misses it. With `beat_live`, the value must also be higher, or lower, than the
    live model's by more than `margin`. A margin of -0.01 means "no worse than by 0.01". Where there are rows to
    resample, that must hold for the whole interval of the difference, at `confidence`.

    `by` names a column of the evaluation. The gate then also fails if the rows with one of its values surely miss it.
    """

    metric: str
    minimum: float | None = None
    maximum: float | None = None
    beat_live: Literal["higher", "lower"] | None = None
    _: KW_ONLY
    margin: float = 0
    confidence: float = 0.95
    by: str | int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.metric, str) or not self.metric:
            raise InvalidTemplate(
                f'Gate: metric is {self.metric!r}. Name one of the job\'s, such as "accuracy".'
            )
        gate = f"Gate({self.metric!r})"
        for name in ("minimum", "maximum", "margin", "confidence"):
            if (bound := getattr(self, name)) is None and name in ("minimum", "maximum"):
                continue
            if isinstance(bound, Parameter) and name in ("minimum", "maximum"):
                replace(self, **{name: bound.default})  # Its default must be a sound one.
                return
            if isinstance(bound, bool) or not isinstance(bound, Real) or not math.isfinite(bound):
                raise InvalidTemplate(f"{gate}: {name} is {bound!r}. Give a finite number.")
            object.__setattr__(self, name, float(bound))
        if self.beat_live not in (None, "higher", "lower"):
            raise InvalidTemplate(
                f'{gate}: beat_live is {self.beat_live!r}. Say which is better: "higher" or "lower".'
            )
        if self.minimum is None and self.maximum is None and self.beat_live is None:
            raise InvalidTemplate(f"{gate} demands nothing. Give it a minimum, a maximum or beat_live.")
        if self.minimum is not None and self.maximum is not None and self.minimum > self.maximum:
            raise InvalidTemplate(f"{gate}: minimum {self.minimum} is above maximum {self.maximum}.")
        if not 0.5 <= self.confidence <= 0.999:
            raise InvalidTemplate(f"{gate}: confidence is {self.confidence:g}. Give 0.5 to 0.999.")
        if self.margin and not self.beat_live:
            raise InvalidTemplate(f"{gate}: a margin applies to the live model's value. Give beat_live too.")
        if self.by is not None:
            checked_column(f"{gate}: by", self.by)
        if self.by is not None and self.evaluation:
            self.evaluation.check_slices(self.by)
        better = self.evaluation and self.evaluation.better[self.metric]
        if better and self.metric in SHARES and ((self.minimum or 0) > 1 or (self.maximum or 0) < 0):
            raise InvalidTemplate(
                f"{gate}: {self.metric} lies between 0 and 1, so no model could pass. Write 30% as 0.3."
            )
        if better and self.beat_live not in (None, better):
            raise InvalidTemplate(
                f'{gate}: a better model has a {better} {self.metric}. Give beat_live="{better}".'
            )

    @property
    def evaluation(self) -> Evaluation | None:
        return self.metric.evaluation if isinstance(self.metric, EvaluationMetric) else None

    def check(self, job: TrainingJob) -> None:
        if self.by is not None:
            raise InvalidTemplate(
                f"Gate({self.metric!r}): by needs rows to slice. Give the metric of an Evaluation."
            )
        if self.confidence != Gate.confidence:
            raise InvalidTemplate(
                f"Gate({self.metric!r}): confidence needs rows to resample, and a job's own metric has none. Give a "
                "margin, or the metric of an Evaluation."
            )
        if mistake := job.why_no_metric(self.metric):
            raise InvalidTemplate(f"Gate({self.metric!r}): {mistake}")

    def to_dict(self) -> dict[str, Any]:
        """Without the defaults of `margin`, `confidence` and `by`, which stored recipes do not have."""
        defaults = (("margin", 0), ("confidence", 0.95), ("by", None))
        fields = asdict(self) | {"metric": str(self.metric)}
        return {key: value for key, value in fields.items() if (key, value) not in defaults}


@dataclass(frozen=True)
class SmokeTest:
    """A request that a new model must answer. `expect` is a regular expression to be found in the reply.

    `body` is text or bytes. A dict or a list is sent as JSON.
    """

    body: Any
    content_type: str
    expect: str | None = None
    accept: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.content_type, str) and re.fullmatch(r"[!-~]+/[ -~]+", self.content_type)):
            raise InvalidTemplate(
                f'SmokeTest: content_type is {self.content_type!r}. Give one such as "text/csv".'
            )
        if not 0 < (size := len(self._bytes())) <= _LARGEST_BODY:
            raise InvalidTemplate(
                f"SmokeTest: body has {size:,} bytes. It travels in the machine, so give 1 to {_LARGEST_BODY:,}."
            )
        if isinstance(self.expect, re.Pattern):
            flags = "".join(letter for letter in "aimsx" if self.expect.flags & getattr(re, letter.upper()))
            object.__setattr__(
                self, "expect", f"(?{flags}){self.expect.pattern}" if flags else self.expect.pattern
            )
        check_type("SmokeTest: accept", self.accept, str, 'a content type, such as "text/csv"')
        try:
            re.compile("" if self.expect is None else self.expect).search("")
        except (re.error, TypeError) as error:
            raise InvalidTemplate(
                f"SmokeTest: expect is {self.expect!r}, not a regular expression: {error}."
            ) from None

    def _bytes(self) -> bytes:
        if isinstance(self.body, str | bytes):
            return self.body.encode() if isinstance(self.body, str) else self.body
        if isinstance(self.body, dict | list):
            try:
                return json.dumps(self.body).encode()
            except TypeError:
                pass
        raise InvalidTemplate(
            f"SmokeTest: body is {self.body!r}. Give text, bytes, or a dict or list of JSON values."
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"body": base64.b64encode(self._bytes()).decode()}


@dataclass(frozen=True)
class Approval:
    """Holds a release until a person answers. After `timeout` seconds it is rejected."""

    timeout: int = 7 * 86_400

    def __post_init__(self) -> None:
        check_whole("Approval: timeout", self.timeout, 1, _A_YEAR)
