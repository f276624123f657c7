"""Stores the recipes of a `RecipePipeline`, and reads the records of their runs."""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pipelines.errors import InvalidInput, TargetError, did_you_mean
from pipelines.functions.lib import run_records
from pipelines.runs.result import RunResult
from pipelines.specs.jobs.recipe import Recipe
from pipelines.targets.target import Target


@dataclass(frozen=True)
class RunRecord:
    """One run of a recipe. `result` is None until it has ended."""

    run: str
    job_name: str | None
    """The caller's own key, if the run's input had one."""
    started: str
    execution_arn: str
    input: dict[str, Any]
    recipe: dict[str, Any]
    """As it was when the run started."""
    result: RunResult | None

    @property
    def status(self) -> str:
        return self.result.status if self.result else "RUNNING"


@dataclass(frozen=True)
class RunPage:
    """Records, newest first. Give `next_token` to `Recipes.runs` for more; it is None after the last."""

    records: list[RunRecord]
    next_token: str | None


class Recipes:
    """The recipes of one `RecipePipeline`, on the target that is active at each call.

    Get it as `pipeline.recipes`, or as `Recipes(pipeline)`.
    """

    def __init__(self, pipeline: Any) -> None:
        if not hasattr(pipeline, "recipe_variables"):
            raise InvalidInput(f"Recipes takes a RecipePipeline, not {pipeline!r}.")
        self._pipeline = pipeline
        self._table: str = pipeline.table.name

    def put(self, name: str, script: Any = None, **fields: Any) -> dict[str, Any]:
        """Store a recipe, in place of any of that name. The fields are those of `specs.jobs.recipe.Recipe`.

        A local script and local data are uploaded. Gives the recipe as `get` would.
        """
        recipe = Recipe(name, script, **fields)
        stored = {"recipe": recipe.describe(), "variables": self._pipeline.recipe_variables(recipe)}
        target: Target = self._pipeline.target()
        target.upload_all(stored)
        stored = target.resolve(stored)
        self._warn_of_unreadable(stored["recipe"], f"s3://{target.bucket()}/{target.name}/")
        item = {
            **run_records.recipe_key(name),
            "format": {"N": str(run_records.FORMAT_VERSION)},
            **{key: {"S": json.dumps(value)} for key, value in stored.items()},
            **({"script": {"S": recipe.single_file}} if recipe.single_file else {}),
        }
        self._call("put_item", Item=item)
        described: dict[str, Any] = stored["recipe"]
        return described

    def get(self, name: str) -> dict[str, Any]:
        item = self._call("get_item", Key=run_records.recipe_key(name or " "), ConsistentRead=True).get(
            "Item"
        )
        if item is None:
            known = self.list()
            raise InvalidInput(
                f"There is no recipe {name!r}. There are: {', '.join(known) or 'none'}.{did_you_mean(name, known)}"
            )
        recipe: dict[str, Any] = json.loads(_readable(item)["recipe"]["S"])
        return recipe

    def list(self) -> list[str]:
        """The recipes' names, in order."""
        return [item["sk"]["S"] for item in self._items(run_records.RECIPES, ProjectionExpression="pk, sk")]

    def delete(self, name: str) -> None:
        """The records of its runs stay, and so does its endpoint."""
        self.get(name)
        self._call("delete_item", Key=run_records.recipe_key(name))

    def runs(
        self, name: str, *, limit: int = 20, token: str | None = None, job_name: str | None = None
    ) -> RunPage:
        """A page of a recipe's runs, or only of those that were started with `job_name`."""
        if type(limit) is not int or limit < 1:
            raise InvalidInput(f"limit is {limit!r}. Give a whole number, 1 or more.")
        if token is not None and not re.fullmatch(r"\d+-[0-9a-f]+", str(token)):
            raise InvalidInput(f"token is {token!r}. Give the next_token of an earlier page.")
        partition = run_records.runs_of(name)
        start = {"ExclusiveStartKey": {"pk": {"S": partition}, "sk": {"S": token}}} if token else {}
        found: list[dict[str, Any]] = []
        for item in self._items(partition, ScanIndexForward=False, Limit=max(limit + 1, 20), **start):
            if job_name is None or item.get("job_name", {}).get("S") == job_name:
                if len(found) == limit:
                    return RunPage([_record(each) for each in found], found[-1]["sk"]["S"])
                found.append(item)
        return RunPage([_record(each) for each in found], None)

    def _warn_of_unreadable(self, recipe: dict[str, Any], own_prefix: str) -> None:
        for uri in (recipe["script"], *recipe["inputs"].values()):
            if isinstance(uri, str) and not uri.startswith((own_prefix, *self._pipeline.reads)):
                warnings.warn(
                    f"{uri} is outside the `reads` of {self._pipeline.name}. On AWS its runs will be denied it, "
                    "unless you have granted that yourself.",
                    stacklevel=3,
                )

    def _items(self, partition: str, **options: Any) -> Iterator[dict[str, Any]]:
        query = {"KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": {":pk": {"S": partition}}}
        while True:
            reply = self._call("query", ConsistentRead=True, **query, **options)
            yield from reply["Items"]
            if "LastEvaluatedKey" not in reply:
                return
            options["ExclusiveStartKey"] = reply["LastEvaluatedKey"]

    def _call(self, operation: str, **arguments: Any) -> Any:
        dynamodb = self._pipeline.target().client("dynamodb")
        call: Callable[..., Any] = getattr(dynamodb, operation)
        try:
            return call(TableName=self._table, **arguments)
        except dynamodb.exceptions.ResourceNotFoundException:
            raise TargetError(
                f"{self._pipeline.name} has no table of recipes yet. Call create() first."
            ) from None


def _readable(item: dict[str, Any]) -> dict[str, Any]:
    if int(item["format"]["N"]) > run_records.FORMAT_VERSION:
        raise TargetError(
            f"{item['sk']['S']} has format {item['format']['N']}, from a newer release. Upgrade to read it."
        )
    return item


def _record(item: dict[str, Any]) -> RunRecord:
    text = {name: value["S"] for name, value in _readable(item).items() if "S" in value}
    return RunRecord(
        run=text["run"],
        job_name=text.get("job_name"),
        started=text["started"],
        execution_arn=text["execution_arn"],
        # `execute()` adds the commit, which the result's lineage has.
        input={key: value for key, value in json.loads(text["run_input"]).items() if key != "commit"},
        recipe=json.loads(text["recipe"]),
        result=RunResult.from_dict(json.loads(text["ending"])) if "ending" in text else None,
    )
