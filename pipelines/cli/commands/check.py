"""`pipelines check`."""

import math

import click

from pipelines.cli.failures import RUN_FAILED
from pipelines.cli.input_files import opened
from pipelines.cli.saved_logs import streams_in
from pipelines.cli.terminal import Terminal, print_json
from pipelines.rules import replay
from pipelines.rules.evaluation.replay import Replay


@click.command()
@click.argument("logfile")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def check(logfile: str, as_json: bool) -> None:
    """Replay the default rules on LOGFILE, or on standard input for -.

    It takes a script's own output, and what the CloudWatch console and the AWS CLI save.
    Exits with 1 if a rule finds something.
    """
    with opened(logfile, errors="replace") as file:
        replays: dict[str, Replay] = {}
        for name, messages in streams_in(file, logfile):
            # `logs --follow` repeats a stream's header whenever the hosts alternate.
            replays[f"{name} ({len(replays) + 1})" if name in replays else name] = replay(messages)
    # Each host and each job is judged alone, as in a run. The metrics are those of the first that shows a fault.
    findings = [
        {"rule": finding.rule, "detail": finding.detail} | ({"stream": name} if len(replays) > 1 else {})
        for name, each in replays.items()
        for finding in each.findings
    ]
    chosen = max(
        replays.values(),
        key=lambda each: (bool(each.metrics["loss"]), bool(each.findings)),
        default=replay([]),
    )
    terminal = Terminal(stderr=as_json)
    if as_json:
        metrics = {
            name: [v if math.isfinite(v) else str(v) for v in values]
            for name, values in chosen.metrics.items()
        }
        print_json({"findings": findings, "metrics": metrics})
    else:
        for name, values in chosen.metrics.items():
            if values:
                terminal.say(f"{name}: {_course(values)}")
        for finding in findings:
            where = f" ({finding['stream']})" if "stream" in finding else ""
            terminal.say(f"found {finding['rule']}: {finding['detail']}{where}", "finding")
        if chosen.metrics["loss"] and not findings:
            terminal.say("The rules found nothing.", "good")
    if not chosen.metrics["loss"] and not findings:
        terminal.say(f"No loss was read from {logfile}, so it is unchecked. Print lines such as `loss=0.25`.")
    raise click.exceptions.Exit(RUN_FAILED if findings else 0)


def _course(values: list[float]) -> str:
    if len(values) == 1:
        return f"1 value, {values[0]:.6g}"
    return f"{len(values):,} values, from {values[0]:.6g} to {values[-1]:.6g}"
