"""Faults of single API calls."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from pipelines.local.api import ApiError
from pipelines.local.faults.fault import Fault


@dataclass(eq=False)
class CallFault(Fault):
    """Fails calls to one operation, such as `CreateTrainingJob`, or Lambda's `Invoke`."""

    operation: str
    takes_effect: ClassVar[bool] = False

    def error(self) -> ApiError:
        raise NotImplementedError


class Throttle(CallFault):
    """The call is refused because the rate limit is exceeded."""

    def error(self) -> ApiError:
        if self.operation == "Invoke":
            return ApiError("TooManyRequestsException", "Rate Exceeded.", 429)
        return ApiError("ThrottlingException", "Rate exceeded")


class ServerError(CallFault):
    """The call fails inside AWS, and has no effect."""

    def error(self) -> ApiError:
        code = "ServiceException" if self.operation == "Invoke" else "InternalFailure"
        return ApiError(code, "The request processing has failed because of an unknown error.", 500)


class LostReply(ServerError):
    """The call takes effect, but the caller gets an error."""

    takes_effect = True


@dataclass(eq=False)
class Denied(CallFault):
    """The caller's role lacks the permission. Unlike the others, this lasts unless `times` is given."""

    _: KW_ONLY
    times: int | None = None

    def error(self) -> ApiError:
        return ApiError("AccessDeniedException", f"User is not authorized to perform: {self.operation}")


@dataclass(eq=False)
class QuotaExceeded(Fault):
    """CreateTrainingJob is refused: all of the account's `limit` instances are in use, or it has none."""

    limit: int = 1

    def error(self, instance_type: str, count: int) -> ApiError:
        return limit_exceeded(f"{instance_type} for training job usage", self.limit, self.limit, count)


class EmptyLogPages(Fault):
    """GetLogEvents gives an empty page and a new token, although the stream has more."""


def limit_exceeded(quota: str, limit: int, in_use: int, wanted: int) -> ApiError:
    return ApiError(
        "ResourceLimitExceeded",
        f"The account-level service limit '{quota}' is {limit} Instances, with current utilization of {in_use} "
        f"Instances and a request delta of {wanted} Instances. Please use AWS Service Quotas to request an "
        "increase for this quota.",
    )
