"""Fills the report's Jinja templates, which escape all but the charts."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipelines.functions.lib.run_history import label_of
from pipelines.pictures.graph import Graph
from pipelines.pictures.markup import Markup, shortened
from pipelines.pictures.picture import Picture
from pipelines.pictures.steps import has_steps
from pipelines.rules.repairs.results import COMPLETED, FELL_BEHIND
from pipelines.runs.differences import kept_index
from pipelines.runs.progress import duration, facts_of_step
from pipelines.runs.report.billing import billable_time, spot_savings
from pipelines.runs.report.chart import chart
from pipelines.runs.report.comparison import comparison
from pipelines.runs.report.data import ReportData
from pipelines.runs.report.distribution import distribution
from pipelines.runs.report.quality import quality_charts
from pipelines.runs.report.trials import search_of
from pipelines.text import printable


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


_TEMPLATES = Environment(
    loader=PackageLoader("pipelines.runs.report", "html"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=lambda value: printable(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(as_text=_as_text, shortened=shortened)
_TEMPLATES.globals.update(billable_time=billable_time, chart=chart, distribution=distribution)


def page(data: ReportData) -> str:
    result = data.result
    trains = bool(result["attempts"]) or not {"drift", "quality", "output"} & result.keys()
    return _TEMPLATES.get_template("page.html.jinja").render(
        run=data.description,
        started=f"{data.description['startDate'].astimezone(UTC):%Y-%m-%d %H:%M:%S}",
        result=result,
        lead=f"{_outcome(result)} {result.get('note') or ''}".strip(),
        totals=_duration(data) | (_costs(result) | _best_metrics(result) if trains else {}),
        trains=trains,
        outputs=data.outputs,
        compared=(COMPLETED, FELL_BEHIND),
        rule_names=data.rule_names,
        comparison=comparison(result, data.outputs),
        search=search_of(result),
        drift=data.drift and data.drift["columns"],
        quality_charts=quality_charts(data.quality) if data.quality else (),
        lineage=_lineage(result.get("lineage") or {}),
        label_of=label_of,
        facts_of_step=facts_of_step,
        **_pictures(data),
    )


def _pictures(data: ReportData) -> dict[str, Markup | None]:
    definition, events = data.definition, data.events
    if not definition:
        return dict.fromkeys(["steps", "path", "machine"])
    return {
        "steps": Markup(Picture(definition, events).svg) if has_steps(Graph.of(definition)) else None,
        "path": Markup(Picture(definition, events, path_only=True, states=True).svg),
        "machine": Markup(Picture(definition, events, states=True).svg),
    }


def _outcome(result: Mapping[str, Any]) -> str:
    if result["error"]:
        return ""
    if result["status"] == "RUNNING":
        return "This is the run as it stood when the page was made."
    if result["deployed"]:
        endpoint = result["endpoint_name"]
        return f"The model was deployed to endpoint {endpoint}." if endpoint else "The model is live."
    if result.get("output"):
        return f"{result['model_name']} has scored the data into {result['output']}."
    return "The model was trained, and not deployed." if result["model_data"] else ""


def _duration(data: ReportData) -> dict[str, str | None]:
    start: datetime = data.description["startDate"]
    if not (end := data.description.get("stopDate")):
        # The history's own times, since a local cloud's clock need not be this computer's.
        start, end = data.events[0]["timestamp"], data.events[-1]["timestamp"]
    name = "Until its last event" if data.result["status"] == "RUNNING" else "Duration"
    return {name: duration((end - start).total_seconds())}


def _costs(result: Mapping[str, Any]) -> dict[str, str | None]:
    if tuning := result.get("tuning"):  # The winner's own time would hide what the search cost.
        return {"Trials": str(tuning["done"]), "Instance time": duration(tuning["training_seconds"] or 0)}
    attempts = result["attempts"]
    return {
        "Attempts": str(len(attempts)),
        "Billable time": duration(sum(each.get("billable_seconds") or 0 for each in attempts)),
        "Spot savings": spot_savings(attempts),
    }


def _best_metrics(result: Mapping[str, Any]) -> dict[str, str | None]:
    kept, attempts = kept_index(result), result["attempts"]
    metrics = attempts[-1 if kept is None else kept].get("metrics") or {} if attempts else {}
    taken = {"Duration", *_costs(result)}
    return {name: _as_text(value) for name, value in list(metrics.items())[:2] if name not in taken}


def _lineage(lineage: Mapping[str, Any]) -> dict[str, str | None]:
    data = {
        f"Data {name}": " ".join(filter(None, [each["uri"], each["fingerprint"]]))
        for name, each in lineage.get("data", {}).items()
    }
    keys = ("from_model", "code", "commit", "image")
    return {**data, **{key.replace("_", " ").capitalize(): lineage.get(key) for key in keys}}
