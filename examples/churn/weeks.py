"""Lives through six simulated weeks, in which only the first run is started by hand.

python -m examples.churn.weeks
"""

import csv
import io
import tempfile
from pathlib import Path
from typing import Any

import boto3

from examples.churn.customers import write_week
from examples.churn.monitoring import nightly, quality, watch
from examples.churn.pipeline import job, pipeline
from examples.churn.prepare import HEADER, clean
from pipelines import RunResult, WorkflowTemplate
from pipelines.local import LocalCloud

WEEK, LAKE = 7 * 86_400, "churn-lake"


def main() -> None:
    before, after, rival = (write_week(week) / "customers.csv" for week in (1, 2, 5))
    with tempfile.TemporaryDirectory() as folder, LocalCloud(folder) as cloud:
        boto3.client("s3").create_bucket(Bucket=LAKE)
        for each in (pipeline, nightly, watch):
            each.create()

        print("Week 1: the first model goes live.")
        deliver_labels(before)
        tell_of_training(pipeline.execute(inputs={"raw": f"s3://{LAKE}/labelled/"}).wait())
        live_a_week(cloud, before)

        print("Week 2: the prices go up.")
        live_a_week(cloud, after)

        print("Week 3: new labels arrive, and somebody has deployed a learning rate that is far too high.")
        deliver_labels(after)
        job.request["HyperParameters"]["eta"] = "30"
        pipeline.create()
        live_a_week(cloud, after)
        tell_of_training(last_run(pipeline))

        print(
            "Week 4: the new model knows the new prices. From now on, what became of each customer is reported."
        )
        quality.create()
        live_a_week(cloud, after, "week-4")

        print(
            "Week 5: the requests look the same, but a rival takes other customers. Only their labels show it."
        )
        job.request["HyperParameters"]["eta"] = "0.1"
        pipeline.create()
        deliver_labels(rival)
        live_a_week(cloud, rival, "week-5")
        tell_of_training(last_run(pipeline))

        print("Week 6: the new model knows who leaves now.")
        live_a_week(cloud, rival, "week-6")


def deliver_labels(export: Path) -> None:
    boto3.client("s3").upload_file(str(export), LAKE, "labelled/customers.csv")


def live_a_week(cloud: LocalCloud, export: Path, request_id: str = "unlabelled") -> None:
    """The endpoint is asked about 1,000 customers. Of the week's scheduled runs, only the last ones take place."""
    with export.open(newline="") as file:
        customers = list(csv.DictReader(file))[:1000]
    rows = [[row["customer"], *clean(row, usual_bill=45)[1:]] for row in customers]
    body = as_csv([row[1:] for row in rows])
    boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName=pipeline.name, ContentType="text/csv", Body=body, InferenceId=request_id
    )
    boto3.client("s3").put_object(
        Bucket=LAKE, Key="customers/all.csv", Body=as_csv([["customer", *HEADER[1:]], *rows])
    )
    if request_id != "unlabelled":
        outcomes = [[request_id, n, row["churned"]] for n, row in enumerate(customers)]
        table = as_csv([["inference_id", "row", "churned"], *outcomes])
        boto3.client("s3").put_object(Bucket=LAKE, Key=f"outcomes/{request_id}.csv", Body=table)
    cloud.advance(WEEK, jump=True)
    check = last_run(watch)
    print(f"  scores: by {last_run(nightly).model_name}")
    print(f"  drift:  {check.note}")
    print(f"  alarm:  {'on' if check.drift['drifted'] else 'off'}")
    if request_id != "unlabelled":
        print(f"  labels: {last_run(quality).note}")


def tell_of_training(result: RunResult) -> None:
    for attempt in result.attempts:
        print(f"  trained with eta {attempt['hyperparameters']['eta']}: {attempt['outcome']}")
    print(f"  {result.gate[0]['detail']}")
    print(f"  {f'released: {result.model_name}' if result.deployed else 'the live model stays'}")


def last_run(template: WorkflowTemplate) -> RunResult:
    result: RunResult = template.workflow.list_executions()[0].wait()
    return result


def as_csv(rows: list[list[Any]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().rstrip()  # XGBoost's image takes a last newline for an empty row.


if __name__ == "__main__":
    main()
