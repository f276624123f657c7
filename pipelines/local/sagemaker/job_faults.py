"""What injected faults do to one training job."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pipelines.constants import TRAINING_LOGS
from pipelines.local.faults import jobs as faults
from pipelines.local.sagemaker.records import Backends

_DETAILS = {
    "IssuesFound": "RuleEvaluationConditionMet: Evaluation of the rule {} at step 500 resulted in the "
    "condition being met\n",
    "Error": "ClientError: No debugging data was saved by the training job.",
}


class JobFaults:
    """The faults of one job. All are chosen when the job is created."""

    def __init__(self, backends: Backends, job: dict[str, Any]) -> None:
        self._backends, self._job = backends, job
        take = backends.faults.take
        ends = take(faults.JobEnds, lambda fault: fault.applies_to(job))
        self.ending = ends.ending() if ends else None
        self.log_delay = late.seconds if (late := take(faults.LateLogs)) else 0
        late_metrics = take(faults.LateMetrics)
        count = late_metrics.descriptions if late_metrics else 0
        self._descriptions_without_metrics = math.inf if count is None else count
        self._prints, self._silence = take(faults.Prints), take(faults.Silence)
        spot = take(faults.SpotInterruption, lambda _: bool(job.get("EnableManagedSpotTraining")))
        self._interruption = spot if spot and spot.at is None else None
        self._midway = spot if spot and spot.at is not None else None
        self._gpus = take(faults.GpuUtilization)
        self._findings = {fault.rule: fault for fault in backends.faults.take_all(faults.DebuggerFinding)}

    def before_script(
        self, hosts: list[str], enter: Callable[[str], None], idle: Callable[[float], None]
    ) -> None:
        """Apply the faults that come before the script. `enter` sets `SecondaryStatus`, and `idle` waits."""
        if self._gpus:
            self._report_gpus(hosts, self._gpus.percent)
        if self._prints or self._silence or self._interruption:
            enter("Training")
            name = f"{self._job['TrainingJobName']}/{hosts[0]}-{int(self._backends.clock.now())}"
            lines = self._prints.text.splitlines() if self._prints else []
            self._backends.logs.stream(TRAINING_LOGS, name).append(
                ["Training image download completed.", *lines]
            )
        if self._silence:
            idle(self._silence.seconds)
        if self._interruption:
            enter("Interrupted")
            idle(self._interruption.seconds)

    def interruption_in(self, lines: list[str]) -> faults.SpotInterruption | None:
        """The interruption that one of these lines of the script's sets off. There is at most one for a job."""
        fault = self._midway
        if fault and any(str(fault.at) in line for line in lines):
            self._midway = None
            return fault
        return None

    def describe(self, job: dict[str, Any]) -> dict[str, Any]:
        """DescribeTrainingJob's reply, from the job's stored description."""
        ended = "TrainingEndTime" in job
        if ended and self._descriptions_without_metrics > 0:
            self._descriptions_without_metrics -= 1
            job = {key: value for key, value in job.items() if key != "FinalMetricDataList"}
        # A Debugger rule is a job of its own, and may reach its verdict after this one has ended.
        return job | self.rule_statuses(ended=ended)

    def rule_statuses(self, *, ended: bool) -> dict[str, Any]:
        """The current `DebugRuleEvaluationStatuses` and `ProfilerRuleEvaluationStatuses`."""
        return {
            f"{kind}RuleEvaluationStatuses": [
                self._status(each["RuleConfigurationName"], ended) for each in rules
            ]
            for kind in ("Debug", "Profiler")
            if (rules := self._job.get(f"{kind}RuleConfigurations"))
        }

    def _status(self, name: str, ended: bool) -> dict[str, str]:
        status, details, fault = "InProgress", None, self._findings.get(name)
        if fault is None and ended:
            status, details = "Error", "The local cloud cannot run Debugger's rules."
        elif fault and self._backends.clock.now() >= self._job["CreationTime"] + fault.delay:
            status, details = fault.status, _DETAILS.get(fault.status, "").format(name)
        return {"RuleConfigurationName": name, "RuleEvaluationStatus": status} | (
            {"StatusDetails": details} if details else {}
        )

    def _report_gpus(self, hosts: list[str], percent: float) -> None:
        start = self._backends.clock.now()
        for host in hosts:
            dimensions = [{"Name": "Host", "Value": f"{self._job['TrainingJobName']}/{host}"}]
            for hour in range(0, 24, 12):
                times = (datetime.fromtimestamp(start + 60 * (60 * hour + n), UTC) for n in range(1, 721))
                point = {"MetricName": "GPUUtilization", "Dimensions": dimensions, "Value": percent}
                self._backends.client("cloudwatch").put_metric_data(
                    Namespace=TRAINING_LOGS, MetricData=[point | {"Timestamp": time} for time in times]
                )
