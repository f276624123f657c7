"""A Lambda function that a machine calls."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from pipelines.errors import InvalidTemplate
from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.placeholders import Placeholder
from pipelines.specs.aws.user_code import UserCode, bundle
from pipelines.specs.values import check_whole, listed

# Lambda's share of a processor follows its memory, and reading a log is mostly computing.
MEMORY_MB = 512
_BUILT_IN = "pipelines.functions."


class Function(Placeholder):
    """A function to deploy with the machine. In a definition it stands for its ARN.

    Args:
        handler: A function `(event, context)` at the top level of your own file. It travels with the names that
            it uses, and may import the standard library and boto3. Ours are given by their module's name.
        statements: What its role may do, beside writing its log.
        name: Its construct id, and the end of its deployed name. By default the handler's, in CamelCase.
    """

    name: str
    handler: str
    timeout_seconds: int
    statements: Sequence[Statement]
    user_code: UserCode

    def __new__(
        cls,
        handler: str | Callable[[Any, Any], object],
        *,
        timeout_seconds: int = 60,
        statements: Sequence[Statement] = (),
        name: str | None = None,
        user_code: UserCode | None = None,
    ) -> Self:
        if isinstance(handler, str):
            word, user_code = handler, user_code or {}
            path = handler if "." in handler else f"{_BUILT_IN}{handler}.handler"
        elif hasattr(handler, "__qualname__"):
            module, user_code = bundle(handler.__module__, handler.__qualname__)
            word, path = handler.__name__, f"{module}.{handler.__name__}"
        else:
            raise InvalidTemplate(f"Function: handler is {handler!r}. Give a function (event, context).")
        name = word.title().replace("_", "") if name is None else name
        if not (name.isascii() and name.isalnum() and len(name) <= 40):
            raise InvalidTemplate(f"Function: name is {name!r}. Give name= up to 40 letters and digits.")
        check_whole("Function: timeout_seconds", timeout_seconds, 1, 900)
        self = super().__new__(cls, f"${{Function:{name}}}")
        self.name, self.handler, self.timeout_seconds, self.user_code = name, path, timeout_seconds, user_code
        self.statements = listed(
            "Function: statements", statements, Statement, "a Statement(actions, resources)"
        )
        return self

    @property
    def is_built_in(self) -> bool:
        return self.handler.startswith(_BUILT_IN)

    def merged_with(self, other: "Function") -> "Function":
        """Several states may call one function, each for its own needs."""
        if other.handler != self.handler:
            raise InvalidTemplate(f"Two functions are called {self.name}. Give one of them another name=.")
        merged = str.__new__(Function, self)
        vars(merged).update(vars(self))
        merged.timeout_seconds = max(self.timeout_seconds, other.timeout_seconds)
        # By identity: two placeholders that read alike may stand for different uploads.
        known = set(map(id, self.statements))
        merged.statements = [*self.statements, *(each for each in other.statements if id(each) not in known)]
        merged.user_code = {**self.user_code, **other.user_code}
        return merged
