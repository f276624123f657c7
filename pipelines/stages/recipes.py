"""The stages that make one machine serve many recipes."""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr
from pipelines.asl.states import Choice, Route, State
from pipelines.functions.lib import run_records
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, s3_access
from pipelines.specs.aws.placeholders import join
from pipelines.specs.aws.resources import Table
from pipelines.specs.names import Naming
from pipelines.stages.calls import FUNCTION_ERROR, lambda_call, sdk_call
from pipelines.stages.run_input import WANTS_ROLLBACK, is_name
from pipelines.stages.stage import Context, Stage

# What a deployment decides, and whoever stores a recipe does not: the role, the output, keys and the network.
_DEFAULTS = Expr("""(
    $own := $states.result.Payload.defaults;
    $fixed := $sift($defaults.request, function($v, $key) { $key in ["RoleArn", "OutputDataConfig", "VpcConfig"] });
    $merge([$own, {"request": $merge([$own.request, $fixed]), "tags": $append($defaults.tags, $own.tags)}])
)""")
_SERVING = Expr("""(
    $own := $states.result.Payload.serving;
    $own = null ? null : $merge([$own, {"model": $serving.model}])
)""")


def recipes_table(naming: Naming) -> Table:
    return Table("Recipes", f"{naming.prefix}-recipes", keeps_data=True)


class FindRecipe(Stage):
    """Replaces `defaults`, `gates`, `serving` and `file_systems`, and keeps a record of the run.

    `reads` are the S3 prefixes under which recipes' scripts and data may lie.
    """

    def __init__(self, reads: Sequence[str]) -> None:
        self._reads = reads

    def build(self, context: Context, then: State) -> State:
        ending, table = context.ending, recipes_table(context.naming)
        ending.last_steps.append(lambda after: _record_run(table, after))
        ending.clean_up.allow(Statement(["dynamodb:UpdateItem"], [table.arn]))
        ending.clean_up.also_after_success = True

        packed = join(context.job.request["OutputDataConfig"]["S3OutputPath"], "/code/")
        statements = [
            Statement(["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:Query"], [table.arn]),
            *s3_access(["s3:GetObject"], self._reads),
            *s3_access(["s3:PutObject"], [packed])[:1],
        ]
        payload = {
            "recipe": Expr("$input.recipe"),
            "record": Expr("$record"),
            "code_prefix": Expr('$defaults.request.OutputDataConfig.S3OutputPath & "/code/" & $run.stem'),
            "about": Expr("""{"run": $run.name, "execution_arn": $states.context.Execution.Id,
                "started": $states.context.Execution.StartTime, "run_input": $string($input),
                "job_name": $type($input.job_name) = "string" ? $input.job_name : $nothing}"""),
        }
        found = {
            "defaults": _DEFAULTS,
            "serving": _SERVING,
            "gates": Expr("$states.result.Payload.gates"),
            "file_systems": Expr("$states.result.Payload.file_systems"),
        }
        function = Function("find_recipe", timeout_seconds=60, statements=statements)
        reading = s3_access(["s3:GetObject"], self._reads)
        find = lambda_call("Find Recipe", function, payload, found, table=table, sagemaker_statements=reading)
        find.on_error(["BadRecipe"], ending.fail("InvalidInput", FUNCTION_ERROR))
        find.on_any_error(ending.fail("TrainingFailed", "The recipe could not be read: ", FUNCTION_ERROR))

        can_run = find.next(Choice("Can the recipe do that?"))
        no_endpoint = ending.fail(
            "InvalidInput", "The recipe ", Expr("$input.recipe"), " has no endpoint to roll back."
        )
        can_run.when(Expr("<<back>> and $serving = null", back=WANTS_ROLLBACK), no_endpoint, "no")
        can_run.default_choice(then)

        record = {
            "table": table.name,
            "pk": Expr("<<prefix>> & $input.recipe", prefix=run_records.runs_of("")),
            "sk": Expr('$string($run.start) & "-" & $run.id'),
        }
        is_named = Choice("Is a recipe named?")
        named = Expr('($in := $input; $type($in) = "object" and <<valid>>)', valid=is_name("recipe", 63))
        is_named.when(named, Route(find, {"record": record}), "yes")
        is_named.otherwise(
            ending.fail("InvalidInput", 'The input must name a recipe, as in {"recipe": "my-model"}.')
        )
        return is_named


def _record_run(table: Table, then: State) -> State:
    """If this fails, the clean-up function writes the record."""
    arguments = {
        "TableName": table.name,
        "Key": {"pk": {"S": Expr("$record.pk")}, "sk": {"S": Expr("$record.sk")}},
        "UpdateExpression": "SET ending = :ending",
        "ConditionExpression": "attribute_exists(pk)",
        "ExpressionAttributeValues": {":ending": {"S": Expr("$string($result)")}},
    }
    write = sdk_call("Record Run", "dynamodb:updateItem", arguments, on=[table.arn])
    write.on_any_error(Route(then))
    write.next(then)
    has_record = Choice("Has the run a record?")
    has_record.when("$record != null", Route(write), "yes")
    has_record.default_choice(then)
    return has_record


class OnlyIfServed(Stage):
    """Ends the run of a recipe that asks for no serving."""

    def build(self, context: Context, then: State) -> State:
        choice = Choice("Is the recipe served?")
        choice.when("$serving = null", Route(context.ending.result), "no")
        choice.default_choice(then)
        return choice
