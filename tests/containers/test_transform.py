import gzip
import io

import pytest
from botocore.exceptions import ClientError

from pipelines import recordio
from pipelines.specs.jobs.transform import transform_request
from tests.containers.sagemaker_calls import BUCKET, MACHINE, unique
from tests.support.runs import eventually

LOGS = "/aws/sagemaker/TransformJobs"
BRACKETS = """
    import time
    def model_fn(folder):
        return None
    def transform_fn(model, body, content_type, accept):
        body = body if isinstance(body, bytes) else body.encode()
        print("asked for", accept)
        if b"bad" in body:
            raise ValueError("a bad row")
        if b"slow" in body:
            time.sleep(600)
        return b"[" + body.strip(b"\\n") + b"]"
"""


def start(aws, files, given=None, wanted=None, script=BRACKETS, **request):
    name = unique()
    source = {"S3DataSource": {"S3DataType": "S3Prefix", "S3Uri": aws.put(files)}}
    aws.sagemaker.create_transform_job(
        TransformJobName=name,
        ModelName=aws.model(aws.container(script)),
        TransformInput={"DataSource": source, "ContentType": "text/csv"} | (given or {}),
        TransformOutput={"S3OutputPath": f"s3://{BUCKET}/{name}"} | (wanted or {}),
        TransformResources=MACHINE,
        **request,
    )
    return name


def ended(aws, name):
    def description():
        job = aws.sagemaker.describe_transform_job(TransformJobName=name)
        return "TransformEndTime" in job and job

    return eventually(description), aws.read_all(f"s3://{BUCKET}/{name}/")


def test_each_file_that_holds_data_gets_an_output_named_after_it(aws):
    tags = [{"Key": "a", "Value": "b"}]
    name = start(
        aws, {"a.csv": "1\n2\n", "deep/b.csv": "3", "_SUCCESS": ""}, wanted={"Accept": "text/x"}, Tags=tags
    )
    job, output = ended(aws, name)

    assert job["TransformJobStatus"] == "Completed"
    assert output == {"a.csv.out": b"[1\n2]", "deep/b.csv.out": b"[3]"}
    assert "asked for text/x" in aws.log(name, LOGS)
    assert aws.sagemaker.list_tags(ResourceArn=job["TransformJobArn"])["Tags"] == tags
    (listed,) = aws.sagemaker.list_transform_jobs(NameContains=name)["TransformJobSummaries"]
    assert listed["TransformJobStatus"] == "Completed"


def test_gzipped_lines_go_one_by_one_and_are_assembled(aws):
    given = {"SplitType": "Line", "CompressionType": "Gzip"}
    name = start(
        aws,
        {"a.gz": gzip.compress(b"1\n2\n3")},
        given,
        {"AssembleWith": "Line"},
        BatchStrategy="SingleRecord",
    )
    assert ended(aws, name)[1] == {"a.gz.out": b"[1]\n[2]\n[3]\n"}


def test_lines_are_batched_up_to_the_payload_limit(aws):
    row = b"x" * 400_000
    name = start(aws, {"a": b"\n".join([row] * 3)}, {"SplitType": "Line"}, MaxPayloadInMB=1)
    assert ended(aws, name)[1] == {"a.out": b"[%s\n%s][%s]" % (row, row, row)}


def test_a_single_record_leaves_its_frame(aws):
    recordio.write(file := io.BytesIO(), [b"a", b"bc"])
    given = {"SplitType": "RecordIO", "ContentType": "application/x-recordio"}
    name = start(aws, {"a": file.getvalue()}, given, BatchStrategy="SingleRecord")
    assert ended(aws, name)[1] == {"a.out": b"[a][bc]"}


@pytest.mark.parametrize(
    ("content", "reason"), [("bad", "a bad row"), ("x" * 1_100_000, "max payload size")], ids=["row", "size"]
)
def test_a_bad_file_fails_the_job_and_the_others_are_still_done(aws, content, reason):
    job, output = ended(aws, start(aws, {"a": content, "b": "1"}, MaxPayloadInMB=1))

    assert job["TransformJobStatus"] == "Failed"
    assert reason in job["FailureReason"]
    assert output == {"b.out": b"[1]"}


def test_a_model_that_cannot_load_fails_the_job(aws):
    job, _ = ended(aws, start(aws, {"a": "1"}, script="def model_fn(folder): raise OSError('no weights')"))
    assert "no weights" in job["FailureReason"]


def test_a_job_stops_in_the_middle_of_a_request(aws):
    name = start(aws, {"a": "slow"})
    eventually(lambda: any("asked" in line for line in aws.log(name, LOGS)))
    aws.sagemaker.stop_transform_job(TransformJobName=name)
    job, output = ended(aws, name)

    assert (job["TransformJobStatus"], output) == ("Stopped", {})
    with pytest.raises(ClientError, match="in status Stopped"):
        aws.sagemaker.stop_transform_job(TransformJobName=name)


DEMANDING = """
    import time
    def model_fn(folder):
        return None
    def transform_fn(model, body, content_type, accept):
        time.sleep(1.3 * (body == "slow"))
        return "x" * 7_000_000 if body == "large" else repr(body)
"""


@pytest.mark.parametrize(
    ("framework", "row", "limit"),
    [("xgboost", "slow", "SAGEMAKER_MODEL_SERVER_TIMEOUT"), ("pytorch", "large", "TS_MAX_RESPONSE_SIZE")],
)
def test_the_librarys_transforms_send_whole_files_and_raise_the_servers_limits(aws, framework, row, limit):
    model = aws.model(aws.container(DEMANDING, framework=framework, SAGEMAKER_MODEL_SERVER_TIMEOUT="1"))

    def transformed(rows, without=None):
        output = f"s3://{BUCKET}/{(name := unique())}"
        request = transform_request(model, aws.put(rows), output, MACHINE, "text/csv", "text/csv")
        assert request["TransformInput"]["SplitType"] == "None"
        request.pop(without, None)
        aws.sagemaker.create_transform_job(TransformJobName=name, **request)
        return ended(aws, name)

    assert limit in transformed({"a": row}, without="Environment")[0]["FailureReason"]
    job, outputs = transformed({"a": row, "b": "1\n2"})
    assert (job["TransformJobStatus"], outputs["b.out"]) == ("Completed", rb"'1\n2'")
