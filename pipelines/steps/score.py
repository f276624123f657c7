"""Scores data with another pipeline's live model.

Find Live Model → (the prediction) → Mark Done → Record Scores

The run makes a model of its own from the live one's definition, so pruning cannot take away what it uses.
"""

from dataclasses import dataclass

from pipelines.asl.expressions import Expr, Variable, concat
from pipelines.functions.lib.lineage import SCORES
from pipelines.graph.calls import CAUSE, FUNCTION_ERROR, PAYLOAD
from pipelines.graph.s3_uris import below, bucket_and_key
from pipelines.graph.variables import RUN, RUN_RESULT
from pipelines.specs.aws.function import Function
from pipelines.specs.aws.permissions import s3_access
from pipelines.specs.jobs.channels import known_prefixes
from pipelines.specs.release.followed import Followed
from pipelines.steps.followed_table import put_record
from pipelines.steps.predict import ERROR, Places, Prediction
from pipelines.steps.sagemaker.access import to_read, to_write
from pipelines.steps.stage import Builder, Stage
from pipelines.steps.trained_model import TrainedModel

MARKER = "_SUCCESS"


class _LiveModel(Variable):
    name: Expr
    artifact: Expr
    request: Expr
    hardware: Expr


@dataclass
class Score(Stage):
    followed: Followed
    data: str
    output: str
    how: Prediction

    def add_to(self, flow: Builder, model: TrainedModel) -> TrainedModel:
        flow.result_key("output", None)
        self._work = below(flow.variable("work", flow.defaults.output_path), RUN.stem)
        output = below(flow.variable("output", self.output), RUN.stem)
        live = self._find_live_model(flow)
        data = flow.data.locate("data", self.data)
        request = live.request.updated(ExecutionRoleArn=flow.variable("role", flow.defaults.role))
        reads, writes = (
            [self.followed.output_path, *known_prefixes(self.data)],
            [flow.defaults.output_path, self.output],
        )
        places = Places(data, self._work, output, reads, writes, concat(self._work, "settings.json"))
        self.how.add_to(flow, request, live.hardware, places)
        self._mark_done(flow, output)
        if self.how.keeps_rows:
            began = Expr("$states.context.Execution.StartTime")
            record = {"scored": began, "model_name": live.name, "output": output}
            put_record(flow, "Record Scores", self.followed, SCORES, concat(began, " ", RUN.stem), record)
        flow.ending.news.append(concat(live.name, " has scored the data into ", output))
        return model

    def _find_live_model(self, flow: Builder) -> _LiveModel:
        live, followed = flow.variable("live", of=_LiveModel), self.followed
        statements = [
            *followed.to_find_live_model(),
            followed.to_describe("sagemaker:DescribeModel", "model"),
        ]
        if self.how.table is not None:
            statements += [
                *to_read(flow, followed.output_path),
                *to_write(flow.defaults.output_path, flow.defaults.kms_key),
            ]
        payload = {
            "followed": followed.to_dict(),
            "settings": self.how.table,
            "key": flow.variable("key", flow.defaults.kms_key),
            "hardware": dict(self.how.hardware),
            "settings_uri": concat(self._work, "settings.json"),
        }
        used = RUN_RESULT.updated(
            model_name=PAYLOAD.get("name"), model_data=PAYLOAD.get("artifact"), note=PAYLOAD.get("note")
        )
        function = Function("find_scoring_model", statements=statements)
        find = flow.invoke("Find Live Model", function, payload, {live: PAYLOAD, RUN_RESULT: used})
        find.on_any_error(flow.fail(ERROR, FUNCTION_ERROR))
        return live

    def _mark_done(self, flow: Builder, output: Expr) -> None:
        bucket, folder = bucket_and_key(output)
        arguments = {"Bucket": bucket, "Key": concat(folder, MARKER), "Body": ""}
        on, done = s3_access([], [self.output])[0].resources, {RUN_RESULT: RUN_RESULT.updated(output=output)}
        mark = flow.call("Mark Done", "s3:putObject", arguments, on=on, assign=done)
        mark.on_any_error(flow.fail(ERROR, "The scores in ", output, " could not be marked done: ", CAUSE))
