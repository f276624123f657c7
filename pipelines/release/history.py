"""The release history of a lasting endpoint, and the lock that lets one run at a time change both.

Acquire Lock ─ held ─→ Read Lock → Check Lock Holder → Is the lock free? ─ no ─→ Wait for Lock → Read Lock

The lock belongs to an execution for as long as that runs, so no ending can leave the endpoint locked.
docs/architecture.md describes the format.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Assign, Route, Task
from pipelines.functions.lib.lineage import FOR_BATCH, HISTORY_FORMAT
from pipelines.graph.calls import CAUSE, REPLY
from pipelines.graph.variables import EXECUTION_ARN, SERVING
from pipelines.release.endpoints import MAX_POLLS, endpoint_arns, poll_seconds
from pipelines.resource_kinds import ENDPOINT_CONFIG
from pipelines.specs.aws.permissions import Statement, executions_arn
from pipelines.specs.aws.resources import releases_table
from pipelines.specs.release.followed import Followed
from pipelines.steps.stage import Builder

_THIS_RUN = {"S": EXECUTION_ARN}
_MOST_ROLLED_BACK = 100


@dataclass(frozen=True)
class LivePlace:
    """Where a pipeline keeps its live model."""

    endpoints: Sequence[str]
    """IAM's patterns for its lasting endpoint. With none, it has `Batch` serving."""

    @property
    def is_batch(self) -> bool:
        return not self.endpoints

    def followed(self, flow: Builder) -> dict[str, Any]:
        """For `functions.lib.live_model`."""
        return self._as_followed(flow, FOR_BATCH if self.is_batch else SERVING.endpoint).to_dict()

    def to_find_live_model(self, flow: Builder) -> list[Statement]:
        described = [Statement(["sagemaker:DescribeEndpoint"], endpoint_arns(self.endpoints))]
        return self._as_followed(flow, FOR_BATCH).to_find_live_model() + described * (not self.is_batch)

    def to_find_captured_requests(self, flow: Builder) -> list[Statement]:
        """Only the live model's endpoint config says where they are."""
        described = [Statement(["sagemaker:DescribeEndpointConfig"], flow.arns(ENDPOINT_CONFIG))]
        return self.to_find_live_model(flow) + described * (not self.is_batch)

    def _as_followed(self, flow: Builder, history: str) -> Followed:
        return Followed(flow.naming, [history], flow.defaults.output_path, None, [])


class ReleaseHistory:
    def __init__(self, flow: Builder, place: LivePlace) -> None:
        name = FOR_BATCH if place.is_batch else Expr("$lowercase(<<serving.endpoint>>)", serving=SERVING)
        self._key = {"pk": {"S": "endpoint"}, "sk": {"S": name}}
        self._subject = ("the release history",) if place.is_batch else ("endpoint ", SERVING.endpoint)
        self._flow, self._table = flow, releases_table(flow.naming)
        self.entries = flow.variable("history")
        self.rolled_back = flow.variable("rolled back")
        """The names of the releases that a person has rolled back."""

    def entry(self, config: Expr) -> Expr:
        return Expr("<<entries>>[config = <<config>>][0]", entries=self.entries, config=config)

    def is_unverified(self, config: Expr) -> Expr:
        """An entry of format 1 does not say, and counts as verified. So does a config that somebody else made."""
        return self.entry(config).get("verified").equals(False)

    def last_verified(self, config: Expr) -> Expr:
        """`config` if it has passed its live test, or else the release that it replaced, which may be null."""
        return Expr(
            "<<unverified>> ? <<entry>>.previous : <<config>>",
            unverified=self.is_unverified(config),
            entry=self.entry(config),
            config=config,
        )

    def with_rolled_back(self, config: Expr) -> Expr:
        names = Expr("[<<all>>[$ != <<config>>], <<config>>]", all=self.rolled_back, config=config)
        return Expr(
            "[$filter(<<names>>, function($name, $n, $all) { $n >= $count($all) - <<most>> })]",
            names=names,
            most=_MOST_ROLLED_BACK,
        )

    def write(
        self, state: str, entries: Expr, assign: Assign | None = None, *, release_lock: bool = False
    ) -> Task:
        arguments = {
            "UpdateExpression": "SET ledger = :ledger, rolled_back = :rolled_back, #format = :format"
            + " REMOVE holder" * release_lock,
            "ConditionExpression": "holder = :me",
            "ExpressionAttributeNames": {"#format": "format"},
            "ExpressionAttributeValues": {
                ":me": _THIS_RUN,
                ":ledger": {"S": Expr("$string(<<entries>>)", entries=entries)},
                ":rolled_back": {"S": Expr("$string(<<names>>)", names=self.rolled_back)},
                ":format": {"N": str(HISTORY_FORMAT)},
            },
        }
        return self._update(state, arguments, {self.entries: entries, **(assign or {})})

    def acquire_lock(self) -> None:
        flow, stale_holder = self._flow, self._flow.variable("stale lock holder", "nobody")
        stored_format, is_held, take = flow.variable("history format"), flow.label(), flow.next()
        # The condition accepts this run too, so that a retry after a lost reply succeeds.
        arguments = {
            "UpdateExpression": "SET holder = :me",
            "ConditionExpression": "attribute_not_exists(holder) OR holder IN (:me, :stale)",
            "ExpressionAttributeValues": {":me": _THIS_RUN, ":stale": {"S": stale_holder}},
            "ReturnValues": "ALL_NEW",
        }
        stored = {
            self.entries: _list_in("ledger"),
            self.rolled_back: _list_in("rolled_back"),
            stored_format: Expr("$max([1, $number($states.result.Attributes.format.N)])"),
        }
        lock = self._update("Acquire Lock", arguments, stored)
        lock.on_error(["DynamoDb.ConditionalCheckFailedException"], is_held)
        lock.on_any_error(self._not_locked(CAUSE))
        with flow.branch(is_held):
            self._wait_for_holder(take, stale_holder)
        is_known = flow.choice("Can the release history be read?")
        newer = self._not_locked("its release history has format ", stored_format, ". Upgrade the library.")
        is_known.when(stored_format.at_least(HISTORY_FORMAT + 1), newer, "no")
        is_known.otherwise(flow.next())

    def release_lock(self) -> None:
        """If this fails, the lock ends with the run."""
        self.write("Release Lock", self.entries, release_lock=True).on_any_error(self._flow.next())

    def _wait_for_holder(self, take: Route, stale_holder: Expr) -> None:
        flow, again = self._flow, self._flow.next()
        holder, is_running = flow.variable("lock holder"), flow.variable("lock holder runs")
        polls = flow.variable("lock polls", 0)
        found = {holder: Expr("$join([$states.result.Item.holder.S])"), polls: polls.plus(1)}
        self._read_item("Read Lock", found).on_any_error(self._not_locked(CAUSE))
        is_held = flow.choice("Does a run hold the lock?")
        is_held.when(holder.equals(""), take, "no")
        is_held.otherwise(flow.next())

        check = flow.call(
            "Check Lock Holder",
            "sfn:describeExecution",
            {"ExecutionArn": holder},
            on=[executions_arn(flow.naming.pipeline)],
            assign={is_running: REPLY.get("Status").equals("RUNNING")},
        )
        check.on_error(["Sfn.ExecutionDoesNotExistException"], flow.next({is_running: False}))
        check.on_any_error(self._not_locked(CAUSE))
        is_free = flow.choice("Is the lock free?")
        is_free.when(~is_running, take.assigning({stale_holder: holder}), "yes")
        is_free.when(
            polls.at_least(MAX_POLLS),
            self._not_locked(holder, " has held it for hours. Wait for that run, or stop it."),
            "too long",
        )
        is_free.otherwise(flow.next())
        flow.wait("Wait for Lock", poll_seconds(polls))
        flow.goto(again)

    def _not_locked(self, *cause: str) -> Route:
        return self._flow.fail("DeployFailed", "Could not lock ", *self._subject, ": ", *cause)

    def _read_item(self, state: str, assign: Assign) -> Task:
        arguments = {"TableName": self._table.name, "Key": self._key, "ConsistentRead": True}
        return self._flow.call(
            state, "dynamodb:getItem", arguments, on=[self._table.arn], table=self._table, assign=assign
        )

    def _update(self, state: str, arguments: dict[str, Any], assign: Assign) -> Task:
        arguments = {"TableName": self._table.name, "Key": self._key, **arguments}
        return self._flow.call(
            state, "dynamodb:updateItem", arguments, on=[self._table.arn], table=self._table, assign=assign
        )


def _list_in(attribute: str) -> Expr:
    stored = REPLY.get("Attributes").get(attribute).get("S")
    return Expr("($stored := <<stored>>; $exists($stored) ? $parse($stored) : [])", stored=stored)
