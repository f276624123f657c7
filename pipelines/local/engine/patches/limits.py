"""The quotas of an execution that moto does not enforce."""

import json
from typing import Any

from pipelines.local.engine.patches.language import failure
from pipelines.local.engine.patches.patcher import COMMON, STATE, Patcher, moto

MAX_EVENTS = 25_000
MAX_AT_ONCE = 40
"""Of an inline Map's items."""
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


def items_at_once(patch: Patcher) -> None:
    @patch.wrap(moto(f"{STATE}.exec.state_map.iteration.inline_iteration_component:InlineIterationComponent"))
    def _eval_body(original: Any, self: Any, env: Any) -> None:
        asked = env.stack[-1]
        asked.max_concurrency = min(asked.max_concurrency or MAX_AT_ONCE, MAX_AT_ONCE, len(asked.input_items))
        original(self, env)


def variable_sizes(patch: Patcher) -> None:
    """A branch counts its own variables and those that it can read, but not those of other branches."""

    @patch.wrap(moto(f"{COMMON}.assign.assign_decl:AssignDecl"))
    def _eval_body(original: Any, self: Any, env: Any) -> None:
        original(self, env)
        store = env.variable_store
        assigned = getattr(store, "pending", {})
        everything = store._outer_scope | store._inner_scope | assigned
        # A variable is only ever replaced whole, so one that is the same object has the same size.
        known = store.sizes = {
            name: before
            if (before := getattr(store, "sizes", {}).get(name)) and before[0] is value
            else (value, _size(value))
            for name, value in everything.items()
        }
        for what, names, limit in (
            (f"The Assign of {', '.join(assigned)} takes", assigned, MAX_ASSIGN_BYTES),
            ("The execution's variables take", everything, MAX_VARIABLES_BYTES),
        ):
            if (size := sum(known[name][1] for name in names)) > limit:
                cause = f"{what} {size:,} bytes, and Step Functions allows {limit:,}."
                raise failure(env, "States.DataLimitExceeded", cause)


def _size(value: Any) -> int:
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="surrogatepass"))
