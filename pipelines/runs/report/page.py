"""Lays out the report."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pipelines.pictures.markup import Content, Markup, style, tag
from pipelines.pictures.picture import Picture
from pipelines.runs.report.attempts import attempt_cards
from pipelines.runs.report.comparison import comparison, kept_index
from pipelines.runs.report.data import ReportData
from pipelines.runs.report.drift import drift_section
from pipelines.runs.report.parts import as_text, badge, duration, facts, spot_savings
from pipelines.runs.report.trials import search_totals, trials_section

# Everything is escaped. Should that ever fail, the browser still runs nothing and fetches nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
_MOODS = {"SUCCEEDED": "good", "FAILED": "bad", "RUNNING": "now"}


def page(data: ReportData) -> str:
    status = data.result["status"]
    word = status.replace("_", " ").capitalize()
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),  # Or a browser asks the server for one.
        tag("title", f"{data.description['name']}: {word}"),
        style(Path(__file__).with_name("report.css")),
    )
    body = tag(
        "body",
        tag(
            "header",
            tag(
                "p",
                data.description["stateMachineArn"].rpartition(":")[2],
                ", ",
                _started(data),
                class_="quiet",
            ),
            tag("div", tag("h1", data.description["name"]), badge(word, _MOODS.get(status, "warn"))),
            _verdict(data.result),
        ),
        _totals(data),
        tag(
            "main",
            tag(
                "div",
                _gate(data.result),
                drift_section(data.drift_columns),
                _steps(data.result),
                trials_section(data.result),
                comparison(data.result, data.outputs),
                _attempts(data),
                _release(data.result),
                _lineage(data.result),
            ),
            _path(data),
        ),
        _machine(data),
        tag("footer", data.description["executionArn"], class_="quiet"),
    )
    return "".join(["<!doctype html>\n", tag("html", head, body, lang="en"), "\n"])


def _trains(result: Mapping[str, Any]) -> bool:
    return bool(result["attempts"]) or not {"drift", "output"} & result.keys()


def _started(data: ReportData) -> str:
    return f"started {data.description['startDate'].astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _verdict(result: Mapping[str, Any]) -> Content:
    if result["error"]:
        # The end of the log, which a cause may hold, follows a blank line.
        cause, _, rest = (result["cause"] or "").partition("\n\n")
        more = tag("details", tag("summary", "The rest of the cause"), tag("pre", rest)) if rest else None
        mood = _MOODS.get(result["status"], "warn")
        text = tag("p", tag("strong", result["error"]), " ", cause)
        return [tag("div", text, more, class_=f"cause {mood}"), _lead(result.get("note"))]
    if result["status"] == "RUNNING":
        return _lead("This is the run as it stood when the page was made.")
    if result["deployed"]:
        endpoint = result["endpoint_name"]
        outcome = f"The model was deployed to endpoint {endpoint}." if endpoint else "The model is live."
    elif result.get("output"):
        outcome = f"{result['model_name']} has scored the data into {result['output']}."
    else:
        outcome = "The model was trained, and not deployed." if result["model_data"] else ""
    return _lead(f"{outcome} {result.get('note') or ''}".strip())


def _lead(text: str | None) -> Content:
    return tag("p", text, class_="lead") if text else None


def _totals(data: ReportData) -> Content:
    attempts = data.result["attempts"]
    # The history's own time, since a local cloud's clock need not be this computer's.
    end: datetime = data.description.get("stopDate") or data.events[-1]["timestamp"]
    is_running = data.result["status"] == "RUNNING"
    totals: dict[str, Content] = {
        "Until its last event" if is_running else "Duration": duration(
            (end - data.description["startDate"]).total_seconds()
        ),
        **((search_totals(data.result) or _totals_of(attempts)) if _trains(data.result) else {}),
    }
    kept = kept_index(data.result)
    metrics = attempts[-1 if kept is None else kept].get("metrics") or {} if attempts else {}
    headline = {name: as_text(value) for name, value in list(metrics.items())[:2] if name not in totals}
    return facts({**totals, **headline}, "totals")


def _totals_of(attempts: list[dict[str, Any]]) -> dict[str, Content]:
    return {
        "Attempts": str(len(attempts)),
        "Billable time": duration(sum(each.get("billable_seconds") or 0 for each in attempts)),
        "Spot savings": spot_savings(attempts),
    }


def _gate(result: Mapping[str, Any]) -> Content:
    rows = [
        tag(
            "div",
            badge("Passed", "good") if check["passed"] else badge("Not passed", "bad"),
            tag(
                "strong",
                check["metric"],
                " ",
                "not reported" if check["value"] is None else as_text(check["value"]),
            ),
            tag("span", check["detail"], class_="quiet"),
        )
        for check in result.get("gate") or ()
    ]
    return _section("Gate", tag("div", rows, class_="card gate")) if rows else None


def _steps(result: Mapping[str, Any]) -> Content:
    cards = [
        tag(
            "div",
            tag(
                "h3",
                step["name"],
                " ",
                badge(
                    "Cached" if step["cached"] else step["outcome"],
                    "good" if step["outcome"] == "Completed" else "bad",
                ),
            ),
            facts(
                {
                    name: tag("code", text)
                    for name, text in {"Job": step["job_name"], **step["outputs"]}.items()
                }
            ),
            class_="card",
        )
        for step in result.get("steps") or ()
    ]
    return _section("Processing", cards) if cards else None


def _attempts(data: ReportData) -> Content:
    if not _trains(data.result):
        return None
    cards = list(attempt_cards(data.result["attempts"], data.outputs, data.rule_names))
    return _section("Attempts", cards or tag("p", "No training job has been started.", class_="card quiet"))


def _release(result: Mapping[str, Any]) -> Content:
    names = {
        "model_data": "Artifact",
        "model_name": "Model",
        "model_package": "Package",
        "endpoint_name": "Endpoint",
    }
    known = facts({name: tag("code", result[key]) for key, name in names.items() if result.get(key)})
    return _section("Model", tag("div", known, class_="card")) if known else None


def _lineage(result: Mapping[str, Any]) -> Content:
    lineage = result.get("lineage") or {}
    data = {
        f"Data {name}": " ".join(filter(None, [each["uri"], each["fingerprint"]]))
        for name, each in lineage.get("data", {}).items()
    }
    sources = data | {key.capitalize(): lineage.get(key) for key in ("code", "commit", "image")}
    known = facts({name: tag("code", text) for name, text in sources.items() if text})
    return _section("Lineage", tag("div", known, class_="card")) if known else None


def _path(data: ReportData) -> Markup:
    if not data.definition:
        return _section(
            "Path", tag("p", "The state machine's definition could not be read.", class_="card quiet")
        )
    picture = Picture(data.definition, data.events, path_only=True)
    return _section("Path", tag("div", Markup(picture.svg), class_="picture fit"))


def _machine(data: ReportData) -> Content:
    if not data.definition:
        return None
    picture = tag("div", Markup(Picture(data.definition, data.events).svg), class_="picture", tabindex=0)
    return tag("details", tag("summary", "The path in the whole machine"), picture, class_="machine")


def _section(title: str, content: Content) -> Markup:
    return tag("section", tag("h2", title), content)
