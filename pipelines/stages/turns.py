"""Runs take turns on a lasting endpoint, and keep a ledger of what they put on it.

    Take Turn ─ taken ─→ Read Turn → Check Holder → Is the turn free? ─ no ─→ Wait for Turn → Read Turn

A turn belongs to an execution for as long as that runs, so no ending can leave the endpoint locked.

The ledger lists configs, each with `since` (the start of the run that released it, in milliseconds),
`previous` (the config that it replaced) and `count` (the instances that it asked for).
"""

from typing import Any

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Route, State, Task, Wait
from pipelines.specs.aws.permissions import arn
from pipelines.specs.aws.resources import Table
from pipelines.stages.calls import CAUSE, sdk_call
from pipelines.stages.stage import Context

_MAX_POLLS = 200
_KEY = {"pk": {"S": "endpoint"}, "sk": {"S": Expr("$lowercase($serving.endpoint)")}}
_ME = {"S": Expr("$states.context.Execution.Id")}


def releases_table(context: Context) -> Table:
    return Table("Releases", f"{context.naming.prefix}-releases", keeps_data=False)


def _update(
    context: Context, state: str, arguments: dict[str, Any], assign: dict[str, Any] | None = None
) -> Task:
    table = releases_table(context)
    arguments = {"TableName": table.name, "Key": _KEY, **arguments}
    return sdk_call(state, "dynamodb:updateItem", arguments, on=[table.arn], table=table, assign=assign)


def write_ledger(context: Context, state: str, ledger: Expr, *, end_turn: bool, **assign: Any) -> Task:
    arguments = {
        "UpdateExpression": "SET ledger = :ledger" + (" REMOVE holder" if end_turn else ""),
        "ConditionExpression": "holder = :me",
        "ExpressionAttributeValues": {
            ":me": _ME,
            ":ledger": {"S": Expr("$string(<<ledger>>)", ledger=ledger)},
        },
    }
    return _update(context, state, arguments, {"ledger": ledger, **assign})


def take_turn(context: Context, then: State) -> State:
    """Assigns `ledger`."""
    context.declare({"gone": "nobody", "turn_polls": 0})
    table = releases_table(context)

    def fail(*cause: str) -> Route:
        return context.ending.fail(
            "DeployFailed", "The run got no turn on endpoint ", Expr("$serving.endpoint"), ": ", *cause
        )

    # The condition accepts this run too, so that a retry after a lost reply succeeds.
    arguments = {
        "UpdateExpression": "SET holder = :me",
        "ConditionExpression": "attribute_not_exists(holder) OR holder IN (:me, :gone)",
        "ExpressionAttributeValues": {":me": _ME, ":gone": {"S": Expr("$gone")}},
        "ReturnValues": "ALL_NEW",
    }
    ledger = Expr("($stored := $states.result.Attributes.ledger.S; $exists($stored) ? $parse($stored) : [])")
    take = _update(context, "Take Turn", arguments, {"ledger": ledger})
    take.next(then)

    read = sdk_call(
        "Read Turn",
        "dynamodb:getItem",
        {"TableName": table.name, "Key": _KEY, "ConsistentRead": True},
        on=[table.arn],
        assign={
            "holder": Expr("$join([$states.result.Item.holder.S])"),
            "turn_polls": Expr("$turn_polls + 1"),
        },
    )
    take.on_error(["DynamoDb.ConditionalCheckFailedException"], Route(read))
    take.on_any_error(fail(CAUSE))
    read.on_any_error(fail(CAUSE))

    check = sdk_call(
        "Check Holder",
        "sfn:describeExecution",
        {"ExecutionArn": Expr("$holder")},
        on=[arn("states", f"execution:{context.naming.pipeline}:*")],
        assign={"is_held": Expr('$states.result.Status = "RUNNING"')},
    )
    is_free = check.next(Choice("Is the turn free?"))
    check.on_error(["Sfn.ExecutionDoesNotExistException"], Route(is_free, {"is_held": False}))
    check.on_any_error(fail(CAUSE))
    is_taken = read.next(Choice("Does a run hold the turn?"))
    is_taken.when('$holder = ""', Route(take), "no")
    is_taken.default_choice(check)

    is_free.when("$not($is_held)", Route(take, {"gone": Expr("$holder")}), "yes")
    is_free.when(f"$turn_polls >= {_MAX_POLLS}", fail(Expr("$holder"), " has held it for hours."), "too long")
    wait = Wait("Wait for Turn", Expr("$min([300, 15 + 3 * $turn_polls])"))
    wait.next(read)
    is_free.default_choice(wait)
    return take
