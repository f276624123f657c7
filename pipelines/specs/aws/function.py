"""A Lambda function that a machine calls."""

from collections.abc import Sequence
from typing import Self

from pipelines.specs.aws.permissions import Statement
from pipelines.specs.aws.placeholders import Placeholder


class Function(Placeholder):
    """Stands for the ARN of a function whose handler is in `pipelines.functions.<module>`."""

    name: str
    handler: str
    timeout_seconds: int
    statements: Sequence[Statement]

    def __new__(cls, module: str, *, timeout_seconds: int, statements: Sequence[Statement] = ()) -> Self:
        name = module.title().replace("_", "")
        self = super().__new__(cls, f"${{Function:{name}}}")
        self.name, self.handler = name, f"pipelines.functions.{module}.handler"
        self.timeout_seconds, self.statements = timeout_seconds, statements
        return self
