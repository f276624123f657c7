"""`@step`."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, overload

from pipelines.errors import InvalidTemplate, did_you_mean
from pipelines.specs.aws.permissions import Statement
from pipelines.steps.function.annotations import signature_of
from pipelines.steps.function.calls import FunctionInJob, FunctionInLambda

P = ParamSpec("P")
R = TypeVar("R")


class Options(TypedDict, total=False):
    name: str
    outputs: Sequence[str]
    runs_on: Literal["job", "lambda"]
    max_run: int
    after: Any
    # Only for Lambda
    statements: Sequence[Statement]
    # Only for a job
    requirements: Sequence[str]
    framework: str
    version: str
    image: str
    instance_type: str
    environment: Mapping[str, str]
    volume_size: int
    role: str
    subnets: Sequence[str]
    security_groups: Sequence[str]


_FOR_BOTH = ("name", "outputs", "runs_on", "max_run", "after")


class StepFunction(Generic[P, R]):
    """A call of it runs nothing. It gives a reference to the result, which a pipeline can be built on."""

    def __init__(self, function: Callable[P, R], options: Options) -> None:
        if not inspect.isfunction(function) or function.__name__ == "<lambda>":
            raise InvalidTemplate(
                f"@step is given {function!r}. Put it on a function that is defined with def."
            )
        functools.update_wrapper(self, function)
        self.function = function
        """The plain function, for unit tests."""
        self._options, name = options, function.__name__
        if (runs_on := options.get("runs_on", "job")) not in ("job", "lambda"):
            raise InvalidTemplate(f'{name}: runs_on is {runs_on!r}. Give "job" or "lambda".')
        self._step = FunctionInLambda if runs_on == "lambda" else FunctionInJob
        known = [
            key
            for key in Options.__annotations__
            if key in _FOR_BOTH or (key == "statements") == (runs_on == "lambda")
        ]
        if unknown := [key for key in options if key not in known]:
            hint = did_you_mean(unknown[0], known) or f" It takes: {', '.join(known)}."
            raise InvalidTemplate(f"{name} runs in a {runs_on}, and such a step takes no {unknown[0]}.{hint}")
        self._signature = signature_of(function, options.get("outputs"))

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """It also takes a step's `after` and `name`, unless the function has arguments of those names."""
        own = {
            key: kwargs.pop(key)
            for key in ("after", "name")
            if key in kwargs.keys() - self._signature.parameters
        }
        try:
            arguments = inspect.signature(self.function).bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidTemplate(f"{self.function.__name__}: {error}.") from None
        options: dict[str, Any] = {
            key: value for key, value in self._options.items() if key not in ("outputs", "runs_on")
        }
        made = self._step(self.function, self._signature, arguments, **options | own)
        return made.result if self._signature.form == "one" and made.outputs else made

    def __repr__(self) -> str:
        return f"the function {self.function.__name__}"


@overload
def step(function: Callable[P, R], /, **options: Unpack[Options]) -> StepFunction[P, R]: ...
@overload
def step(**options: Unpack[Options]) -> Callable[[Callable[P, R]], StepFunction[P, R]]: ...
def step(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Makes a function a step. It travels as source, with the helpers and constants that it uses.

    Its annotations say how its arguments and results travel: a `Path` is a folder, a `DataFrame` is Parquet, and all
    else is JSON. With `outputs`, it returns a dict or a tuple of them. It runs in a processing job, on AWS's
    scikit-learn image by default, and takes the options of `ProcessingJob.from_script`, and pip's `requirements`.
    `runs_on="lambda"` is for quick work on JSON values, and `statements` says what such a function may call.
    """
    return (
        functools.partial(StepFunction, options=options)
        if function is None
        else StepFunction(function, options)
    )
