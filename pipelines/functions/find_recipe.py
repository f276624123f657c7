"""`Find Recipe`: gives the variables that a recipe stands for, and starts the run's record."""

import io
import json
import tarfile
from typing import Any, TypedDict

from botocore.exceptions import ClientError

from pipelines import migrations
from pipelines.errors import did_you_mean
from pipelines.functions.lib import run_records
from pipelines.functions.lib.clients import client, is_transient, retried_by_the_machine
from pipelines.functions.lib.s3 import read, write

_MOST_LISTED = 20


class BadRecipe(Exception):
    """There is no such recipe, or it cannot be run."""


class Event(TypedDict):
    recipe: str
    record: dict[str, str]
    code_prefix: str
    about: dict[str, str]


def handler(event: Event, context: object) -> Any:
    record, name = event["record"], event["recipe"]
    with retried_by_the_machine():
        dynamodb = client("dynamodb")
        found = dynamodb.get_item(
            TableName=record["table"], Key=run_records.recipe_key(name), ConsistentRead=True
        )
        if "Item" not in found:
            raise BadRecipe(_unknown(record["table"], name))
        item = found["Item"]
        if int(item["format"]["N"]) > run_records.FORMAT_VERSION:
            raise BadRecipe(
                f"The recipe {name!r} was stored by a newer release. Deploy the pipeline with that."
            )
        run_records.start(dynamodb, record, json.loads(item["recipe"]["S"]), **event["about"])
        variables = migrations.recipe_variables(json.loads(item["variables"]["S"]))
        if "script" in item:
            archive = f"{event['code_prefix']}/sourcedir.tar.gz"
            _pack(item["script"]["S"], archive)
            variables = _with_code(variables, item["script"]["S"], archive)
    return variables


def _unknown(table: str, name: str) -> str:
    reply = client("dynamodb").query(
        TableName=table,
        KeyConditionExpression="pk = :pk",
        ExpressionAttributeValues={":pk": {"S": run_records.RECIPES}},
        ProjectionExpression="sk",
    )
    known = [item["sk"]["S"] for item in reply["Items"]]
    shown = ", ".join(known[:_MOST_LISTED]) + (", ..." if len(known) > _MOST_LISTED else "")
    return f"There is no recipe {json.dumps(name)}. There are: {shown or 'none'}.{did_you_mean(name, known)}"


def _pack(script: str, archive: str) -> None:
    """The toolkit in an image takes only an archive. This copy also keeps the script as the run found it."""
    try:
        source = read(script)
    except ClientError as error:
        if is_transient(error):
            raise
        raise BadRecipe(
            f"The recipe's script {script} cannot be read: {error.response['Error']['Message']}"
        ) from None
    entry, packed = tarfile.TarInfo(script.rpartition("/")[2]), io.BytesIO()
    entry.size = len(source)
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.addfile(entry, io.BytesIO(source))
    write(archive, packed.getvalue())


def _with_code(variables: dict[str, Any], script: str, archive: str) -> dict[str, Any]:
    variables["defaults"]["settings"]["hyperparameters"]["sagemaker_submit_directory"] = json.dumps(archive)
    if variables["serving"]:
        container = variables["serving"]["container"]
        for holder, key in (
            (container, "code_to_add"),
            (container["definition"]["Environment"], "SAGEMAKER_SUBMIT_DIRECTORY"),
        ):
            if holder[key] == script:
                holder[key] = archive
    return variables
