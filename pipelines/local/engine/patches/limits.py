"""The quotas of an execution that moto does not enforce."""

import json
from collections.abc import Iterable
from typing import Any

from pipelines.local.engine.patches.language import failure
from pipelines.local.engine.patches.patcher import COMMON, STATE, Patcher, moto

MAX_EVENTS = 25_000
MAX_ASSIGN_BYTES = 256 * 1024
"""For one variable, and for all that one Assign sets."""
MAX_VARIABLES_BYTES = 10 * 1024 * 1024


def history_size(patch: Patcher) -> None:
    @patch.wrap(moto(f"{STATE}.state:CommonStateField"))
    def _eval_state_input(original: Any, self: Any, env: Any) -> None:
        if len(env.event_manager._history_event_list) >= MAX_EVENTS:
            cause = f"The execution reached the maximum number of history events ({MAX_EVENTS})."
            raise failure(env, "States.Runtime", cause, "ExecutionFailed")
        original(self, env)


def variable_sizes(patch: Patcher) -> None:
    """A branch counts its own variables and those that it can read, but not those of other branches."""

    @patch.wrap(moto(f"{COMMON}.assign.assign_decl:AssignDecl"))
    def _eval_body(original: Any, self: Any, env: Any) -> None:
        original(self, env)
        store = env.variable_store
        assigned = getattr(store, "pending", {})
        everything = store._outer_scope | store._inner_scope | assigned
        for what, values, limit in (
            (f"The Assign of {', '.join(assigned)} takes", assigned.values(), MAX_ASSIGN_BYTES),
            ("The execution's variables take", everything.values(), MAX_VARIABLES_BYTES),
        ):
            if (size := _size(values)) > limit:
                cause = f"{what} {size:,} bytes, and Step Functions allows {limit:,}."
                raise failure(env, "States.DataLimitExceeded", cause)


def _size(values: Iterable[Any]) -> int:
    texts = (json.dumps(value, separators=(",", ":"), ensure_ascii=False) for value in values)
    return sum(len(text.encode(errors="surrogatepass")) for text in texts)
