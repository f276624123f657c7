"""What a target supplies, and which one is active."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from pipelines.errors import TargetError
from pipelines.plan import Plan
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.placeholders import (
    ACCOUNT,
    BUCKET,
    PARTITION,
    REGION,
    TOPIC,
    TRAINING_ROLE,
    NamedRole,
    Placeholder,
    resolve,
)
from pipelines.specs.aws.resources import Table
from pipelines.specs.aws.uploads import Upload, uploads_in
from pipelines.specs.jobs.images import FrameworkImage


class Resolver(ABC):
    """Gives each kind of placeholder its value."""

    region: str
    partition: str

    @abstractmethod
    def account(self) -> str: ...

    @abstractmethod
    def bucket(self) -> str: ...

    @abstractmethod
    def training_role(self) -> str: ...

    @abstractmethod
    def topic(self) -> str:
        """The ARN of the SNS topic for notifications."""

    @abstractmethod
    def named_role(self, name: str) -> str: ...

    @abstractmethod
    def image(self, image: FrameworkImage) -> str: ...

    @abstractmethod
    def function(self, function: Function) -> str: ...

    @abstractmethod
    def address(self, upload: Upload) -> str:
        """The S3 URI that an upload has, or will have."""

    def resolve(self, tree: Any) -> Any:
        known: dict[int, str] = {}

        def supply_once(placeholder: Placeholder) -> str:
            if id(placeholder) not in known:
                known[id(placeholder)] = self._supply(placeholder)
            return known[id(placeholder)]

        return resolve(tree, supply_once)

    def _supply(self, placeholder: Placeholder) -> str:
        match placeholder:
            case NamedRole():
                return self.named_role(placeholder.name)
            case FrameworkImage():
                return self.image(placeholder)
            case Function():
                return self.function(placeholder)
            case Upload():
                return self.address(placeholder)
        facts = {
            ACCOUNT: self.account,
            BUCKET: self.bucket,
            PARTITION: lambda: self.partition,
            REGION: lambda: self.region,
            TOPIC: self.topic,
            TRAINING_ROLE: self.training_role,
        }
        return {str(key): fact for key, fact in facts.items()}[placeholder]()


class Target(Resolver):
    """One pipeline's view of a place where its machine can be created and run."""

    poll_seconds: ClassVar[float]
    """How often to ask how a run is doing."""

    def __init__(self, name: str, s3_bucket: str | None) -> None:
        self.name, self.s3_bucket = name, s3_bucket

    @property
    def machine_arn(self) -> str:
        return f"arn:{self.partition}:states:{self.region}:{self.account()}:stateMachine:{self.name}"

    @abstractmethod
    def client(self, service: str) -> Any: ...

    @abstractmethod
    def machine_role(self, plan: Plan) -> str: ...

    @abstractmethod
    def prepare(self, plan: Plan) -> None:
        """Get ready for the plan's machine, or raise if it cannot run here."""

    def is_outdated(self) -> bool:
        """Whether the machine must be deployed again to run at all. On AWS it keeps the functions of its day."""
        return False

    def ensure_table(self, table: Table) -> None:
        """For a target whose `prepare` has not made the plan's tables."""
        return

    @abstractmethod
    def upload(self, upload: Upload) -> None: ...

    def upload_all(self, tree: Any) -> None:
        for upload in uploads_in(tree):
            self.upload(upload)

    @abstractmethod
    def after_update(self) -> None:
        """Return once new runs will use the definition that was just sent."""


class Cloud(ABC):
    """Something that takes the place of AWS while it is open."""

    _open: ClassVar["Cloud | None"] = None

    @abstractmethod
    def target(self, name: str, s3_bucket: str | None, client: Any) -> Target: ...

    @staticmethod
    def open_one() -> "Cloud | None":
        return Cloud._open

    @contextmanager
    def _in_place_of_aws(self) -> Iterator[None]:
        if Cloud._open is not None:
            raise TargetError(
                "A LocalCloud is already open in this process. Leave its `with` block, or call its stop()."
            )
        Cloud._open = self
        try:
            yield
        finally:
            Cloud._open = None
