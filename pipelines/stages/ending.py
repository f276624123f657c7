"""How every run ends.

    (failure) → Wait for Log → Find Log → Read Log ─┐
    (success) ─────────────────────────────────────→ Result → Notify Ending → Did the run succeed?

A failed execution has no output, so `Result` writes one into the history for `wait()` to read.
"""

from collections.abc import Callable
from typing import Any

from pipelines.asl.expressions import Expr, concat
from pipelines.asl.states import Choice, Fail, Pass, Route, State, Succeed, Wait
from pipelines.specs.aws.permissions import LogStreams
from pipelines.stages.calls import FEW_RETRIES, sdk_call
from pipelines.stages.clean_up import CleanUp
from pipelines.stages.notifications import Notifier

RESULT = Expr("""
    $merge([
      $failure = null
        ? {"status": "SUCCEEDED", "error": null, "cause": null}
        : {"status": "FAILED", "error": $failure.error, "cause": $substring($failure.cause, 0, 8000)},
      {"run": $run.name, "attempts": $attempt = null ? $earlier : $append($earlier, [$attempt])},
      $release])
""")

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


# The end of a log stays out of notifications: it may show the job's environment.
_NEWS = Expr(r"""$failure != null ? $substring($substringBefore($failure.cause, "\n\nThe log ends:"), 0, 4000)
    : "Run " & $run.name & " succeeded. "
      & ($release.deployed ? "Endpoint " & $release.endpoint_name & " serves " & $release.model_name & ". "
         : "The model is " & $release.model_data & ". ")
      & ($release.note = null ? "" : $release.note & " ")
      & ($type($attempt.detail) = "string" ? "It is " & $attempt.detail & "." : "")""")


class Ending:
    """The last states of a machine, the routes that lead to them, and what follows the run."""

    def __init__(self, pipeline: str, topic: str | None) -> None:
        self.notifier, self.clean_up = Notifier(topic, pipeline), CleanUp(pipeline)
        self.result = Pass("Result", assign={"result": RESULT}, output=RESULT)
        self.last_steps: list[Callable[[State], State]] = []
        """Each makes states that follow `Result` and lead to the given one."""
        self._log_groups: list[str] = []
        self._log_streams: list[str] = []
        self._read_log = self._log_states()

    def close(self) -> None:
        """Link what follows `Result`, once every stage has been built."""
        outcome = Choice("Did the run succeed?")
        failed = Fail("Failed", error=Expr("$result.error"), cause=Expr("$result.cause"))
        outcome.when("$failure != null", Route(failed), "no")
        outcome.default_choice(Succeed("Succeeded", output=Expr("$result")))
        headline = Expr('$failure = null ? "succeeded" : $failure.error')
        first = self.notifier.tell("Notify Ending", headline, _NEWS, then=Route(outcome)).to
        for step in self.last_steps:
            first = step(first)
        self.result.next(first)

    def resume(self, choice: Choice) -> None:
        """For a failure that had something to do first: add the branches that go on to the end."""
        choice.when("$failure != null and $log_search != null", Route(self._read_log), "failed")
        choice.when("$failure != null", Route(self.result), "failed")

    def fail(self, error: str, *cause: str) -> Route:
        """End the run as `error`. The parts of the cause are text or expressions."""
        return Route(self.result, {"failure": {"error": error, "cause": concat(*cause)}})

    def fail_with_log(self, error: str, *cause: str, log: dict[str, Any], streams: list[LogStreams]) -> Route:
        """Like `fail`, and add the end of a log to the cause where it can be read.

        `log` holds the arguments of DescribeLogStreams, and `streams` all that they may find.
        """
        self._log_groups[:] = dict.fromkeys([*self._log_groups, *(each.group_arn for each in streams)])
        self._log_streams[:] = dict.fromkeys([*self._log_streams, *(each.arn for each in streams)])
        return Route(self._read_log, self.fail(error, *cause).assign).assigning(log_search=log)

    def _log_states(self) -> State:
        without_log = Route(self.result)
        # A container's last lines reach CloudWatch after it has gone.
        wait = Wait("Wait for Log", 15)
        find = wait.next(
            sdk_call(
                "Find Log",
                "cloudwatchlogs:describeLogStreams",
                Expr("$log_search"),
                on=self._log_groups,
                retries=FEW_RETRIES + 1,
                assign={"log_stream": NEWEST_STREAM, "log_page": {}, "log_text": "", "log_reads": 0},
            )
        )
        find.on_any_error(without_log)

        # A page may be empty although the stream is not, so go back a few.
        found = find.next(Choice("Was the log read?"))
        failure = Expr(r'$merge([$failure, {"cause": $failure.cause & "\n\nThe log ends:\n" & $log_text}])')
        found.when('$log_text != ""', without_log.assigning(failure=failure), "yes")
        found.when("$log_stream = null or $log_reads >= 5", without_log, "no log")

        read = sdk_call(
            "Read Log",
            "cloudwatchlogs:getLogEvents",
            Expr("""$merge([$log_page, {
                "LogGroupName": $log_search.LogGroupName, "LogStreamName": $log_stream, "Limit": 40}])"""),
            on=self._log_streams,
            retries=FEW_RETRIES + 1,
            assign={
                "log_text": LOG_TEXT,
                "log_page": Expr('{"NextToken": $states.result.NextBackwardToken}'),
                "log_reads": Expr("$log_reads + 1"),
            },
        )
        read.on_any_error(without_log)
        found.default_choice(read)
        read.next(found)
        return wait
