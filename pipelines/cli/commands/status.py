"""`pipelines status`."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import click

from pipelines.cli.backend import Backend, assume_a_region, backend_options, json_option, stage_option
from pipelines.cli.loading import FILE, TemplateFile
from pipelines.cli.terminal import Terminal, print_json
from pipelines.runs.progress import pairs
from pipelines.runs.status import endpoints_status, last_checks
from pipelines.specs.aws.resources import releases_table


@click.command()
@click.argument("file", type=FILE)
@json_option
@stage_option
@backend_options
def status(file: TemplateFile, as_json: bool, backend: Backend) -> None:
    """Show what the pipeline in FILE has live, where that came from, and its last checks of drift and quality."""
    with backend.connected() as account:
        assume_a_region()
        template, terminal = file.load(), Terminal()
        name = template.follows or template.name
        table = releases_table(replace(template.naming(), pipeline=name)).name
        endpoints, checks = endpoints_status(account.client, table), last_checks(account.client, table)
    if as_json:
        print_json({"pipeline": name, "endpoints": endpoints, **checks})
        return
    if not endpoints:
        terminal.say(f"{name} has released no model to a lasting endpoint.")
    for each in endpoints:
        heading = f"Endpoint {each['endpoint']}: {each['status']}" if each["endpoint"] else "Batch serving"
        terminal.say(heading, "heading")
        for key, value in _facts(each["live"]) if each["live"] else [("live", "nothing")]:
            terminal.say(f"  {key + ':':<9} {value}")
        if each["before"]:
            terminal.say()
            terminal.table(["BEFORE IT", "SINCE", "SCORES"], list(map(_row, each["before"])))
    for kind, check in ((kind, check) for kind, own in checks.items() for check in own):
        terminal.say()
        terminal.say(
            f"Last {kind} check, by {check['pipeline']}: {_time(datetime.fromisoformat(check['checked']))}",
            "heading",
        )
        terminal.say(f"  {check['note']}")


def _facts(release: dict[str, Any]) -> list[tuple[str, str]]:
    lineage = release["lineage"] or {}
    data = [
        ("data", f"{name}  {each['uri']}  {each['fingerprint'] or each.get('note', '')}".rstrip())
        for name, each in lineage.get("data", {}).items()
    ]
    facts = [
        (
            "live",
            release["model_name"] + ("" if release["verified"] else ", which has not passed its live test"),
        ),
        ("since", _since(release)),
        ("run", lineage.get("execution", "not recorded").rpartition(":")[2]),
        ("version" if lineage.get("from_model") else "job", lineage.get("job")),
        *data,
        *((key, lineage.get(key)) for key in ("code", "commit", "image")),
        ("settings", pairs(lineage.get("settings") or {})),
        ("scores", _scores(lineage)),
    ]
    return [(name, value) for name, value in facts if value]


def _row(release: dict[str, Any]) -> list[str]:
    return [release["model_name"], _since(release), _scores(release["lineage"] or {})]


def _since(release: dict[str, Any]) -> str:
    return _time(release["since"]) if release["since"] else ""


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _scores(lineage: dict[str, Any]) -> str:
    evaluation = lineage.get("evaluation") or {"metrics": {}}
    evaluated = {
        f"{evaluation['name']}:{name}": each["candidate"] for name, each in evaluation["metrics"].items()
    }
    return pairs({name: f"{value:.7g}" for name, value in (evaluated | lineage.get("metrics", {})).items()})
