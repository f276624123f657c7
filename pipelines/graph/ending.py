"""How every run ends.

    (failure) → Wait for Log → Find Log → Read Log ─┐
    (success) ─────────────────────────────────────→ Result → Notify Ending → Did the run succeed?

A failed execution has no output, so `Result` writes one into the history for `wait()` to read.
"""

from collections.abc import Callable
from typing import Any

from pipelines.asl.expressions import Expr, concat, if_else
from pipelines.asl.states import Assign, Choice, Fail, Label, Route, Succeed, Task
from pipelines.constants import LOG_HEADING, MODEL_HEADING
from pipelines.graph.calls import FEW_RETRIES, FUNCTION_ERROR, REPLY
from pipelines.graph.flow import Flow
from pipelines.graph.notifications import Notifier
from pipelines.graph.records import SHOWN_STEPS
from pipelines.graph.run_input import GOES_BACK
from pipelines.graph.sizes import LONGEST_CAUSE
from pipelines.graph.variables import (
    ATTEMPT,
    EARLIER,
    FAILURE,
    HAS_FAILED,
    LOG_SEARCH,
    RESULT,
    RUN,
    RUN_RESULT,
)
from pipelines.specs.aws.permissions import LogStreams

ALL_ATTEMPTS = if_else(
    ATTEMPT.equals(None), EARLIER, Expr("$append(<<all>>, [<<last>>])", all=EARLIER, last=ATTEMPT)
)

CURRENT_RESULT = Expr(
    """$merge([
      <<failure>> = null
        ? {"status": "SUCCEEDED", "error": null, "cause": null}
        : {"status": "FAILED", "error": <<failure.error>>, "cause": $substring(<<failure.cause>>, 0, <<longest>>)},
      {"run": <<run.name>>, "attempts": <<attempts>>, "steps": <<steps>>},
      <<release>>])""",
    failure=FAILURE,
    longest=LONGEST_CAUSE,
    run=RUN,
    attempts=ALL_ATTEMPTS,
    steps=SHOWN_STEPS,
    release=RUN_RESULT,
)

# A restarted job and a replaced endpoint each have older streams too, and an earlier run's are of no use.
NEWEST_STREAM = Expr("""(
    $since := $toMillis($states.context.Execution.StartTime);
    $streams := [$states.result.LogStreams[CreationTime >= $since]];
    $count($streams) = 0 ? null : $streams[CreationTime = $max($streams.CreationTime)][0].LogStreamName
)""")

# CloudWatch holds a whole progress bar as one event, with #015 between its frames.
LOG_TEXT = Expr(r"""(
    $lines := $map([$states.result.Events.Message], function($message) {
      $replace($replace($split($replace($message, /(#015)+$/, ""), "#015")[-1], "#011", "\t"),
               /#010|#033\[[0-9;]*m/, "")
    });
    $text := $join([$lines], "\n");
    $length($text) > 4000 ? "..." & $substring($text, -4000) : $text
)""")

_NEWS = Expr(
    """<<failure>> != null ?
      $substring($substringBefore($substringBefore(<<failure.cause>>, <<log>>), <<answer>>), 0, 4000)
    : "Run " & <<run.name>> & (<<goes_back>> ? " has rolled back. " : " succeeded. ")
      & (<<release.deployed>> and <<release.endpoint_name>> != null
           ? "Endpoint " & <<release.endpoint_name>> & " serves " & <<release.model_name>> & ". "
         : <<release.model_data>> != null ? "The model is " & <<release.model_data>> & ". " : "")
      & (<<release.note>> = null ? "" : <<release.note>> & " ")
      & ($detail := $exists(<<release>>.kept)
           ? <<attempts>>[job_name = <<release>>.kept.job_name].detail : <<attempt.detail>>;
         $type($detail) = "string" and $not($contains($string(<<release.note>>), $detail))
           ? "It is " & $detail & ". " : "")""",
    attempts=ALL_ATTEMPTS,
    goes_back=GOES_BACK,
    failure=FAILURE,
    log=LOG_HEADING,
    answer=MODEL_HEADING,
    run=RUN,
    release=RUN_RESULT,
    attempt=ATTEMPT,
)


def calls_users_function(task: Task) -> bool:
    return task.function is not None and not task.function.is_built_in


def catch_the_rest(task: Task, end: Label) -> None:
    """Gives a task that has no catch for every error one that leads to `end`."""
    if not task.catches_all:
        # The message of a user's exception may say little without its type, as that of a KeyError does.
        error = [Expr("$states.errorOutput.Error"), ": "] * calls_users_function(task)
        cause = concat(f"{task.state_id} failed: ", *error, FUNCTION_ERROR)
        task.on_any_error(Route(end, {FAILURE: {"error": "InternalError", "cause": cause}}))


class Ending:
    """The last states of a machine, and the routes that lead to them."""

    def __init__(self, flow: Flow, notifier: Notifier) -> None:
        self._flow, self._notifier = flow, notifier
        self.news: list[Expr] = []
        """Sentences for the last notification of a run that succeeded."""
        self.notifies_success = True
        self.if_failed: list[str] = []
        """What the notification of a failure says after the cause."""
        flow.declare(LOG_SEARCH, None)
        self._streams: dict[LogStreams, None] = {}

    @property
    def last_steps(self) -> list[Callable[[], None]]:
        """Each adds states that follow `Result`, or the end of the branch, however that came about."""
        return self._flow.scope.frame.last_steps

    def end(self, assign: Assign | None = None) -> Route:
        """End the run, or the branch and with that the run."""
        return Route(self._flow.scope.frame.end, assign or {})

    def fail(self, error: str, *cause: str) -> Route:
        """End the run as `error`. The parts of the cause are text or expressions."""
        return self.end({FAILURE: {"error": error, "cause": concat(*filter(None, cause))}})

    def fail_with_log(self, error: str, *cause: str, log: dict[str, Any], streams: list[LogStreams]) -> Route:
        """Like `fail`, and add the end of a log to the cause where it can be read.

        `log` holds the arguments of DescribeLogStreams, and `streams` all that they may find.
        """
        self._streams |= dict.fromkeys(streams)
        return self.fail(error, *cause).via(Route(self._flow.scope.frame.read_log, {LOG_SEARCH: log}))

    def when_failed(self, choice: Choice) -> None:
        """For a failure that had something to do first: add the branches that go on to the end."""
        choice.when(
            HAS_FAILED & LOG_SEARCH.differs_from(None), Route(self._flow.scope.frame.read_log), "failed"
        )
        choice.when(HAS_FAILED, self.end(), "failed")

    def add_states(self) -> None:
        flow = self._flow
        flow.place(Route(flow.scope.frame.read_log))
        if self._streams:
            self._add_log_to_cause()
        flow.place(self.end())
        flow.assign("Result", {RESULT: CURRENT_RESULT}, output=CURRENT_RESULT)
        for add_step in self.last_steps:
            add_step()
        more = [if_else(HAS_FAILED, "", each) for each in dict.fromkeys(self.news)]
        more += [if_else(HAS_FAILED, concat(*self.if_failed), "")] if self.if_failed else []
        told = flow.label()
        if not self.notifies_success and self._notifier.topic:
            has_failed = flow.choice("Is there a failure to report?")
            has_failed.when(HAS_FAILED, flow.next(), "yes")
            has_failed.otherwise(told)
        headline = if_else(HAS_FAILED, FAILURE.error, if_else(GOES_BACK, "rolled back", "succeeded"))
        self._notifier.publish("Notify Ending", headline, _NEWS, *more)
        flow.place(told)
        outcome = flow.choice("Did the run succeed?")
        outcome.when(
            HAS_FAILED, Route(Fail("Failed", error=RESULT.get("error"), cause=RESULT.get("cause"))), "no"
        )
        outcome.otherwise(Route(Succeed("Succeeded", output=RESULT)))

    def _add_log_to_cause(self) -> None:
        flow, done = self._flow, self.end()
        stream, page, text, reads = (
            flow.variable(f"log {name}") for name in ("stream", "page", "text", "reads")
        )
        # A container's last lines reach CloudWatch after it has gone.
        flow.wait("Wait for Log", 15)
        find = flow.call(
            "Find Log",
            "cloudwatchlogs:describeLogStreams",
            LOG_SEARCH,
            on=list(dict.fromkeys(each.group_arn for each in self._streams)),
            retries=FEW_RETRIES + 1,
            assign={stream: NEWEST_STREAM, page: {}, text: "", reads: 0},
        )
        find.on_any_error(done)

        # A page may be empty although the stream is not, so go back a few.
        again, was_read = flow.next(), flow.choice("Was the log read?")
        with_log = FAILURE.updated(cause=concat(FAILURE.cause, f"{LOG_HEADING}\n", text))
        was_read.when(text.differs_from(""), done.assigning({FAILURE: with_log}), "yes")
        was_read.when(stream.equals(None) | reads.at_least(5), done, "no log")
        was_read.otherwise(flow.next())
        read = flow.call(
            "Read Log",
            "cloudwatchlogs:getLogEvents",
            page.updated(LogGroupName=LOG_SEARCH.get("LogGroupName"), LogStreamName=stream, Limit=40),
            on=[each.arn for each in self._streams],
            retries=FEW_RETRIES + 1,
            assign={
                text: LOG_TEXT,
                page: {"NextToken": REPLY.get("NextBackwardToken")},
                reads: reads.plus(1),
            },
        )
        read.on_any_error(done)
        flow.goto(again)
