"""For a job that no function watches: fails a completed job whose log ends with a loss that is not finite.

Wait for Job Log → Find Job Log → Read Job Log → How did the job's loss end? ─ no loss yet ─→ Read Job Log
"""

from pipelines.asl.expressions import Expr, concat
from pipelines.graph.calls import CAUSE, REPLY
from pipelines.steps.sagemaker.jobs import Job
from pipelines.steps.stage import Builder

# Lines reach CloudWatch late, and a script's last one may be its first NaN.
_SETTLING_WAIT = 30
_EVENTS, _MOST_READS = 200, 10

_LEADING_STREAM = Expr("""($names := [$states.result.LogStreams.LogStreamName];
    [$sort($names[$contains($, "/algo-1-")])[-1], $names[0], null][0])""")

_READING = (
    r"\b(([a-z]+[ .:-])?[a-z_\/]*loss[a-z_]*)( is| was| value)?[^a-z0-9\n]{1,12}(nan|inf|[0-9])([a-z]*)"
)
_NOT_A_LOSS = "best|min|max|scal|weight|num|nan"


def last_losses(messages: Expr) -> Expr:
    """By the name of each loss in these messages, how its last value starts: "nan", "inf" or a digit.

    A name keeps the word before it only if that tells a training loss from a validation loss.
    """
    lines = Expr(r"""$join([<<messages>>[$contains($lowercase($), "loss")]], "\n")""", messages=messages)
    plain = Expr(r'$replace($lowercase(<<lines>>), /#0[0-9][0-9](\[[0-9;]*m)?|tensor/, " ")', lines=lines)
    return Expr(
        f"""$merge([{{}}, $map([$match(<<plain>>, /{_READING}/)], function($found) {{(
          $name := $found.groups[0];
          $found.groups[4] in ["", "inity", "e"] and $not($contains($name, /{_NOT_A_LOSS}/))
            ? {{($contains($name, /val|test/) ? $name : $split($name, " ")[-1]): $found.groups[3]}} : {{}})}})])""",
        plain=plain,
    )


def check_last_loss(flow: Builder, job: Job) -> None:
    """A log that cannot be read is not trusted. One that holds no loss has nothing against the model."""
    noun = job.call.noun
    stream, page, losses, reads = (
        flow.variable(f"{noun} log {name}") for name in ("stream", "page", "losses", "reads")
    )
    group, done = {"LogGroupName": job.call.kind.log_group}, flow.label()
    unread = flow.fail(job.call.error, *job.subject, " could not be checked for a NaN loss: ", CAUSE)
    flow.wait(f"Wait for {noun} Log", _SETTLING_WAIT)
    find = flow.call(
        f"Find {noun} Log",
        "cloudwatchlogs:describeLogStreams",
        {**group, "LogStreamNamePrefix": concat(job.call.name, "/")},
        on=[job.logs[0].group_arn],
        assign={stream: _LEADING_STREAM, page: {"Limit": _EVENTS}, losses: {}, reads: 0},
    )
    find.on_error(["CloudWatchLogs.ResourceNotFoundException"], done)  # No job in the account has logged yet.
    find.on_any_error(unread)

    again, ended = flow.next(), flow.choice(f"How did the {noun.lower()}'s loss end?")
    bad = Expr('$keys($sift(<<losses>>, function($value) { $value in ["nan", "inf"] }))[0]', losses=losses)
    not_finite = job.fail(
        job.call.error, " ended with a ", bad, " of ", losses.get(bad), ", so its model is not released."
    )
    ended.when(bad.exists(), not_finite, "not finite")
    ended.when(stream.equals(None) | losses.differs_from({}) | reads.at_least(_MOST_READS), done, "no fault")
    ended.otherwise(flow.next())
    token = REPLY.get("NextBackwardToken")
    read = flow.call(
        f"Read {noun} Log",
        "cloudwatchlogs:getLogEvents",
        page.updated(**group, LogStreamName=stream),
        on=[each.arn for each in job.logs],
        assign={
            losses: last_losses(REPLY.get("Events").get("Message")),
            page: page.updated(NextToken=token),
            # The same token comes back at the start of the stream.
            reads: Expr(
                "<<token>> = <<page>>.NextToken ? <<most>> : <<reads>> + 1",
                token=token,
                page=page,
                most=_MOST_READS,
                reads=reads,
            ),
        },
    )
    # A progress bar is one long event, and a state's data is limited.
    fewer = {page: page.updated(Limit=Expr("$ceil(<<page>>.Limit / 6)", page=page)), reads: reads.plus(1)}
    read.on_error(["States.DataLimitExceeded"], again.assigning(fewer))
    read.on_any_error(unread)
    flow.goto(again)
    flow.place(done)
