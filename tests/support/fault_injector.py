"""A fault that strikes states of a machine, for `Calls.around`."""

from botocore.exceptions import ClientError

from pipelines.local import faults

TRANSIENT = {
    "throttling": faults.Throttle,
    "server error": faults.ServerError,
    "lost reply": faults.LostReply,
}
KINDS = [*TRANSIENT, "denial", "abort"]


class FaultInjector:
    """A denial lasts. The others strike each state's first call, which an abort does not hold back."""

    def __init__(self, kind, *states):
        self.kind, self.states, self._struck = kind, states, set()

    @property
    def has_struck(self):
        return self._struck == set(self.states)

    def __call__(self, caller, operation, call):
        if caller.state not in self.states or (caller.state in self._struck and self.kind != "denial"):
            return call()
        self._struck.add(caller.state)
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


def all_faults(states):
    """For states on one path. A run must survive a transient fault, so one run meets it at all of them."""
    yield from (FaultInjector(kind, *states) for kind in TRANSIENT)
    yield from (FaultInjector(kind, state) for state in states for kind in KINDS if kind not in TRANSIENT)
