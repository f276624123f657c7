import io
import json

import numpy as np
import pytest
from botocore.exceptions import ClientError

DOUBLE = "def model_fn(folder): return lambda rows: rows * 2"
ECHO = """
def model_fn(folder):
    return None
def transform_fn(model, body, content_type, accept):
    return f"{content_type} {accept} {body}", "text/plain"
"""


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def doubler(aws):
    return aws.deploy(aws.container(DOUBLE))


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/csv", "1,2\n3,4\n"),
        ("text/csv; charset=utf-8", "1,2\n3,4"),
        ("application/json", "[[1, 2], [3, 4]]"),
        ("application/x-npy", npy([[1, 2], [3, 4]])),
    ],
    ids=["csv", "charset", "json", "npy"],
)
def test_the_default_input_formats(aws, doubler, content_type, body):
    kind, reply = aws.ask(doubler, body, content_type)
    assert (kind, json.loads(reply)) == ("application/json", [[2, 4], [6, 8]])


def test_the_default_output_formats(aws, doubler):
    assert aws.ask(doubler, "1,2\n3,4", Accept="text/csv") == ("text/csv", b"2.0,4.0\n6.0,8.0\n")
    _, reply = aws.ask(doubler, "1,2\n3,4", Accept="application/x-npy")
    assert np.load(io.BytesIO(reply)).tolist() == [[2, 4], [6, 8]]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"content_type": "image/png"}, "needs an input_fn"),
        ({"Accept": "image/png"}, "needs an output_fn"),
        ({"content_type": "application/json"}, "JSONDecodeError"),
    ],
)
def test_a_bad_request_is_explained_and_the_endpoint_lives_on(aws, doubler, request_, message):
    with pytest.raises(ClientError, match=message):
        aws.ask(doubler, "1,2", **request_)
    assert aws.ask(doubler, "1,2")[1] == b"[2.0, 4.0]"


def test_an_error_names_the_innermost_line_of_the_users_own_code(aws):
    script = "import text\ndef model_fn(folder): pass\ndef input_fn(body, kind): return text.parse(body)"
    helper = "import json\ndef parse(body):\n    return json.loads(body)"
    endpoint = aws.deploy(aws.container(script, {"text.py": helper}))
    with pytest.raises(ClientError, match=r"JSONDecodeError: .* \(text.py, line 3, in parse\)"):
        aws.ask(endpoint, "not JSON")


def test_all_four_hooks_run_and_a_dict_becomes_json(aws):
    script = """
        from pathlib import Path
        from sibling import shout
        def model_fn(folder): return Path(folder, "weights").read_text()
        def input_fn(body, content_type): return shout(body)
        def predict_fn(data, model): return data + model
        def output_fn(prediction, accept): return {"said": prediction}
    """
    container = aws.container(script, {"sibling.py": "shout = str.upper"})
    endpoint = aws.deploy(container | {"ModelDataUrl": aws.pack({"weights": "!"})})
    assert aws.ask(endpoint, "hi") == ("application/json", b'{"said": "HI!"}')


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("x = 1", "has no model_fn"),
        (ECHO + "def input_fn(): pass", "Cannot use transform_fn together"),
        ("def model_fn(folder): raise OSError('no weights')", "OSError: no weights"),
    ],
    ids=["no hook", "both kinds", "raises"],
)
def test_a_script_that_cannot_serve_fails_the_ping_and_says_why_in_the_log(aws, script, line):
    endpoint = aws.deploy(aws.container(script))

    assert "did not pass the ping health check" in endpoint["FailureReason"]
    log = aws.log("a/", f"/aws/sagemaker/Endpoints/{endpoint['EndpointName']}")
    assert (line in log[-1], "model_server" in "".join(log)) == (True, False)


def test_containers_in_series_pass_on_their_own_default_format(aws):
    first = aws.container(DOUBLE, SAGEMAKER_DEFAULT_INVOCATIONS_ACCEPT="text/csv")
    endpoint = aws.deploy(first, aws.container(ECHO))

    assert (
        aws.ask(endpoint, "[[1, 2]]", "application/json", Accept="text/x")[1] == b"text/csv text/x 2.0,4.0\n"
    )
    with pytest.raises(ClientError, match="needs an input_fn"):
        aws.ask(endpoint, "1", "image/png")


def test_an_isolated_model_serves_from_its_artifact_and_cannot_download_code(aws):
    container = aws.container(ECHO) | {"ModelDataUrl": aws.pack({"code/serve.py": ECHO})}
    assert "cannot download s3://" in aws.deploy(container, EnableNetworkIsolation=True)["FailureReason"]

    container["Environment"]["SAGEMAKER_SUBMIT_DIRECTORY"] = "/opt/ml/model/code"
    assert (
        aws.ask(aws.deploy(container, EnableNetworkIsolation=True), "1")[1] == b"text/csv application/json 1"
    )
