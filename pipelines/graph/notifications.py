"""States that publish to SNS. One that fails is skipped."""

from pipelines.asl.expressions import Expr, concat
from pipelines.asl.states import Assign
from pipelines.graph.calls import FEW_RETRIES
from pipelines.graph.flow import Flow
from pipelines.graph.variables import ATTEMPT, EARLIER

LINKS = Expr("""(
    $id := $states.context.Execution.Id;
    $arn := $split($id, ":");
    $console := "https://" & ($arn[1] = "aws-cn" ? "console.amazonaws.cn"
      : $arn[1] = "aws-us-gov" ? "console.amazonaws-us-gov.com" : $arn[3] & ".console.aws.amazon.com");
    $home := "/home?region=" & $arn[3];
    {"run": $console & "/states" & $home & "#/v2/executions/details/" & $id,
     "job": $console & "/sagemaker" & $home & "#/jobs/",
     "log": $console & "/cloudwatch" & $home & "#logStream:group=/aws/sagemaker/TrainingJobs;prefix="}
)""")

_MESSAGE = r"""(
    $secrets := [<<environments>>.*[$length($) >= 4]];
    $text := $reduce($sort($secrets, function($a, $b) { $length($a) < $length($b) }),
                     function($text, $secret) { $replace($text, $secret, "***") }, <<text>>);
    $job := <<attempt>> = null ? <<earlier>>[-1].job_name : <<attempt.job_name>>;
    $text & "\n\nRun: " & <<links>>.run
      & ($exists($job) ? "\nJob: " & <<links>>.job & $job & "\nLog: " & <<links>>.log & $job & "/" : "")
)"""


class Notifier:
    """With no topic, it adds no states."""

    def __init__(self, flow: Flow, pipeline: str, topic: str | None) -> None:
        self._flow, self._pipeline, self.topic = flow, pipeline, topic
        self._links = flow.variable("console links", LINKS) if topic else None
        self.environments: list[Expr] = []
        """Of the run's jobs. A script's error may quote their values, which may be secret, so they are masked."""

    def publish(self, name: str, headline: str, *text: str, assign: Assign | None = None) -> None:
        if self.topic is None:
            return
        flow, subject = self._flow, concat(f"{self._pipeline[:48]}: ", headline)
        parts = {
            "attempt": ATTEMPT,
            "earlier": EARLIER,
            "links": self._links,
            "environments": self.environments,
        }
        arguments = {
            "TopicArn": self.topic,
            # SNS takes fewer than 100 characters, on one line.
            "Subject": subject.cut_to(99),
            "Message": Expr(_MESSAGE, text=concat(*text), **parts),
        }
        publish = flow.call(
            name, "sns:publish", arguments, on=[self.topic], retries=FEW_RETRIES + 1, assign=assign
        )
        publish.on_any_error(flow.next(assign))
