"""A fault that strikes one state of a machine, for `Calls.around`."""

from botocore.exceptions import ClientError

from pipelines.local import faults

TRANSIENT = {
    "throttling": faults.Throttle,
    "server error": faults.ServerError,
    "lost reply": faults.LostReply,
}
KINDS = [*TRANSIENT, "denial", "abort"]


class FaultInjector:
    """A denial lasts. The others strike the state's first call, which an abort does not hold back."""

    def __init__(self, kind, state):
        self.kind, self.state, self.has_struck = kind, state, False

    def __call__(self, caller, operation, call):
        if caller.state != self.state or (self.has_struck and self.kind != "denial"):
            return call()
        self.has_struck = True
        if self.kind == "abort":
            caller.abort()
            return call()
        fault = TRANSIENT.get(self.kind, faults.Denied)(operation)
        if fault.takes_effect:
            call()
        error = fault.error()
        reply = {"Code": error.code, "Message": error.message}
        metadata = {"HTTPStatusCode": error.status, "RequestId": "0", "HTTPHeaders": {}}
        raise ClientError({"Error": reply, "ResponseMetadata": metadata}, operation)
