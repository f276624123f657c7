"""States that publish to SNS. One that fails is skipped."""

from pipelines.asl.expressions import Expr, concat
from pipelines.asl.states import Route
from pipelines.stages.calls import FEW_RETRIES, sdk_call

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

# A script's error may quote its environment, which may hold secrets.
_MESSAGE = r"""(
    $secrets := [$defaults.request.Environment.*[$length($) >= 4]];
    $text := $reduce($sort($secrets, function($a, $b) { $length($a) < $length($b) }),
                     function($text, $secret) { $replace($text, $secret, "***") }, <<text>>);
    $job := $attempt = null ? $earlier[-1].job_name : $attempt.job_name;
    $text & "\n\nRun: " & $links.run
      & ($exists($job) ? "\nJob: " & $links.job & $job & "\nLog: " & $links.log & $job & "/" : "")
)"""


class Notifier:
    """With no topic, it adds no states."""

    def __init__(self, topic: str | None, pipeline: str) -> None:
        self.topic, self._pipeline = topic, pipeline

    def tell(self, name: str, headline: str, *text: str, then: Route) -> Route:
        """The way to `then`, through a notification. `headline` must hold nothing that a job printed."""
        if self.topic is None:
            return then
        arguments = {
            "TopicArn": self.topic,
            # SNS takes fewer than 100 characters, on one line.
            "Subject": Expr("$substring(<<all>>, 0, 99)", all=concat(f"{self._pipeline[:48]}: ", headline)),
            "Message": Expr(_MESSAGE, text=concat(*text)),
        }
        publish = sdk_call(
            name,
            "sns:publish",
            arguments,
            on=[self.topic],
            retries=FEW_RETRIES + 1,
            assign=dict(then.assign) or None,
        )
        publish.on_any_error(then)
        publish.next(then.to)
        return Route(publish)
