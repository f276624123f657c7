"""The stages that make one machine serve many recipes."""

from collections.abc import Sequence

from pipelines.asl.expressions import Expr, concat
from pipelines.functions.lib import run_records
from pipelines.graph.calls import FUNCTION_ERROR, PAYLOAD
from pipelines.graph.run_input import is_name, is_object, is_true
from pipelines.graph.variables import (
    DEFAULTS,
    FILE_SYSTEMS,
    GATES,
    INPUT,
    PIPELINE_TAGS,
    RECORD,
    RESULT,
    RUN,
    SERVING,
)
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import Statement, s3_access
from pipelines.specs.aws.placeholders import join
from pipelines.specs.aws.resources import Table
from pipelines.specs.jobs.images import OFFLINE_PIP
from pipelines.specs.names import Naming
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

RECIPE = INPUT.get("recipe")


def with_offline_pip(holder: Expr, image: Expr, frameworks: str) -> Expr:
    """A request or a container, for a deployment's VPC. A recipe is stored before that is known."""
    return Expr(
        """$exists(<<ours.request>>.VpcConfig) and <<is_affected>>
        ? $merge([<<holder>>, {"Environment": $merge([<<offline>>, <<holder>>.Environment])}]) : <<holder>>""",
        ours=DEFAULTS,
        is_affected=image.matches(frameworks),
        holder=holder,
        offline=OFFLINE_PIP,
    )


_REQUEST, _CONTAINER = PAYLOAD.get("defaults").get("request"), PAYLOAD.get("serving").get("container")
_DEFINITION = _CONTAINER.get("definition")
# What a deployment decides, and whoever stores a recipe does not: the role, the output, keys and the network.
_DEFAULTS = Expr(
    """(
    $fixed := $sift(<<ours.request>>, function($v, $key) { $key in ["RoleArn", "OutputDataConfig", "VpcConfig"] });
    $merge([<<own>>, {"request": $merge([<<request>>, $fixed])}])
    )""",
    ours=DEFAULTS,
    own=PAYLOAD.get("defaults"),
    request=with_offline_pip(
        _REQUEST, _REQUEST.get("AlgorithmSpecification").get("TrainingImage"), "xgboost"
    ),
)
_FROM_THE_RECIPE = {
    DEFAULTS: _DEFAULTS,
    PIPELINE_TAGS: Expr("$append(<<ours>>, <<own>>.defaults.tags)", ours=PIPELINE_TAGS, own=PAYLOAD),
    SERVING: Expr(
        '<<own>> = null ? null : $merge([<<own>>, {"model": <<ours.model>>, "container": <<container>>}])',
        container=_CONTAINER.updated(
            definition=with_offline_pip(_DEFINITION, _DEFINITION.get("Image"), "xgboost|scikit-learn")
        ),
        own=PAYLOAD.get("serving"),
        ours=SERVING,
    ),
    GATES: PAYLOAD.get("gates"),
    FILE_SYSTEMS: PAYLOAD.get("file_systems"),
}
_ABOUT_THE_RUN = Expr(
    """{"run": <<run.name>>, "execution_arn": $states.context.Execution.Id,
    "started": $states.context.Execution.StartTime, "run_input": $string(<<input>>),
    "job_name": $type(<<input>>.job_name) = "string" ? <<input>>.job_name}""",
    run=RUN,
    input=INPUT,
)


def recipes_table(naming: Naming) -> Table:
    return Table("Recipes", f"{naming.prefix}-recipes")


class FindRecipe(Stage):
    """Replaces the job, gates and serving by the recipe's, and keeps a record of the run.

    `reads` are the S3 prefixes under which recipes' scripts and data may lie.
    """

    step = "Input"

    def __init__(self, reads: Sequence[str]) -> None:
        self._reads = reads

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        table = recipes_table(flow.naming)
        flow.inputs.add_key("recipe")
        flow.ending.last_steps.append(lambda: _record_run(flow, table))
        flow.clean_up.allow(Statement(["dynamodb:UpdateItem"], [table.arn]))
        flow.clean_up.also_after_success = True

        record = {
            "table": table.name,
            "pk": concat(run_records.runs_of(""), RECIPE),
            "sk": concat(RUN.start, "-", RUN.id),
        }
        is_named = flow.choice("Is a recipe named?")
        is_named.when(is_object(INPUT) & is_name(RECIPE, 63), flow.next({RECORD: record}), "yes")
        is_named.otherwise(
            flow.fail("InvalidInput", 'The input must name a recipe, as in {"recipe": "my-model"}.')
        )

        reading = s3_access(["s3:GetObject"], self._reads)
        statements = [
            Statement(["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:Query"], [table.arn]),
            *reading,
            *s3_access(["s3:PutObject"], [join(flow.defaults.output_path, "/code/")])[:1],
        ]
        output_path = DEFAULTS.request.get("OutputDataConfig").get("S3OutputPath")
        payload = {
            "recipe": RECIPE,
            "record": RECORD,
            "code_prefix": concat(output_path, "/code/", RUN.stem),
            "about": _ABOUT_THE_RUN,
        }
        function = Function("find_recipe", statements=statements)
        find = flow.invoke(
            "Find Recipe", function, payload, _FROM_THE_RECIPE, table=table, sagemaker_statements=reading
        )
        find.on_error(["BadRecipe"], flow.fail("InvalidInput", FUNCTION_ERROR))
        find.on_any_error(flow.fail("TrainingFailed", "The recipe could not be read: ", FUNCTION_ERROR))

        can_run = flow.choice("Can the recipe do that?")
        no_endpoint = flow.fail("InvalidInput", "The recipe ", RECIPE, " has no endpoint to roll back.")
        can_run.when(is_true("rollback") & SERVING.equals(None), no_endpoint, "no")
        can_run.otherwise(flow.next())
        return model


def _record_run(flow: Builder, table: Table) -> None:
    """If this fails, the clean-up function writes the record."""
    done = flow.label()
    has_record = flow.choice("Has the run a record?")
    has_record.when(RECORD.differs_from(None), flow.next(), "yes")
    has_record.otherwise(done)
    arguments = {
        "TableName": table.name,
        "Key": {"pk": {"S": RECORD.get("pk")}, "sk": {"S": RECORD.get("sk")}},
        "UpdateExpression": "SET ending = :ending",
        "ConditionExpression": "attribute_exists(pk)",
        "ExpressionAttributeValues": {":ending": {"S": Expr("$string(<<result>>)", result=RESULT)}},
    }
    flow.call("Record Run", "dynamodb:updateItem", arguments, on=[table.arn]).on_any_error(done)
    flow.place(done)


class OnlyIfServed(Stage):
    """Ends the run of a recipe that asks for no serving."""

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        is_served = flow.choice("Is the recipe served?")
        is_served.when(SERVING.equals(None), flow.end(), "no")
        is_served.otherwise(flow.next())
        return model
