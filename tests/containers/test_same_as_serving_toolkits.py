"""The local model server beside the real toolkits of three images, on the same requests."""

import io
from itertools import product

import numpy as np
import pytest
from botocore.exceptions import ClientError

from tests.containers import images

pytestmark = pytest.mark.slow

CSV, JSON, NPY = "text/csv", "application/json", "application/x-npy"
np.save(_buffer := io.BytesIO(), np.array([[1, 2], [3, 4]], dtype="float64"))
BODIES = [
    *((CSV, body) for body in ("1,2\n3,4\n", "1.5,2", "1\n2", "7", "1,2\r\n3,4\r\n", '"1","2"', "1,,3")),
    *((CSV, body) for body in ("a,b\n1,2", "1;2", "1,2\n3", "\ufeff1,2", "1e-3,nan")),
    *((JSON, body) for body in ("[[1, 2], [3, 4]]", "[0.1]", '{"a": 1}', '["a"]', "[1,")),
    *((kind, "1,2") for kind in (f"{CSV}; charset=utf-8", "TEXT/CSV", "image/png", NPY)),
    (f"{JSON}; charset=utf-8", "[1]"),
    (NPY, _buffer.getvalue()),
]
ACCEPTS = ["*/*", CSV, JSON, NPY, f"{CSV}; charset=utf-8", f"image/png, {CSV}", "image/png"]

DEFAULT_HOOKS = {
    "sklearn": "def model_fn(folder): return type('Negate', (), {'predict': lambda _, rows: -rows})()",
    "pytorch": "import torch\ndef model_fn(folder): return torch.nn.ReLU()",
}
RESULTS = {
    "sklearn": [
        *(
            "'text'",
            "b'bytes'",
            "{'b': 1, 'a': [2]}",
            "[1]",
            "None",
            "('a', 'text/csv')",
            "(b'a', 'image/png')",
        ),
        *("({'key': 1}, accept)", "worker.Response('a')", "worker.Response('a', 'text/csv')"),
        *("worker.Response('a', mimetype='text/plain')", "worker.Response('a', status=400)"),
        "worker.Response('a', headers={'Content-Type': 'text/csv'})",
        "encoders.encode(encoders.decode('a,\"b,c\"\\n1,2', 'text/csv'), 'text/csv')",
    ],
    "pytorch": [
        *("'text'", "b'bytes'", "('a', 'text/csv')", "1 / 0"),
        "encoder.encode(decoder.decode('1,2\\n3,4', content_types.CSV), content_types.CSV)",
        "default_inference_handler.DefaultInferenceHandler().default_output_fn([1], 'a/b, text/csv')",
        "fail(errors.GenericInferenceToolkitError(422, 'no'))",
    ],
}
# It answers with the result whose expression is in the request, or else with what the hook was given.
OWN_HOOK = """
{imports}
def fail(error): raise error
def model_fn(folder): return None
def transform_fn(model, body, content_type, accept):
    if content_type == "text/x-python":
        return eval(body)
    return repr([isinstance(body, str), content_type, accept]), "text/plain"
"""
IMPORTS = {
    "sklearn": "from sagemaker_containers.beta.framework import encoders, worker",
    "pytorch": "from sagemaker_inference import content_types, decoder, default_inference_handler, encoder, errors",
}
SIGNATURES = {
    "a context": "def model_fn(folder, context): pass\ndef transform_fn(m, b, c, a, context): return 'ok'",
    "two more": "def model_fn(folder): pass\ndef transform_fn(m, b, c, a, x=1, y=2): return 'ok'",
}


@pytest.fixture(params=["sklearn", "pytorch"])
def framework(request, aws):
    getattr(images, f"add_{request.param}")(aws.cloud, f"real-{request.param}")
    return request.param


def answers(aws, framework, script, requests):
    """What our server says, and what the toolkit does. An error is its status, since the texts differ."""
    container = aws.container("", framework=framework, SAGEMAKER_SUBMIT_DIRECTORY="/opt/ml/model/code")
    container["ModelDataUrl"] = aws.pack({"code/serve.py": script})

    def answer(endpoint, content_type, body, accept):
        if endpoint["EndpointStatus"] == "Failed":
            return "no start"
        try:
            return aws.ask(endpoint, body, content_type, Accept=accept)
        except ClientError as error:
            return error.response["OriginalStatusCode"]

    for image in (container["Image"], f"real-{framework}"):
        endpoint = aws.deploy(container | {"Image": image})
        yield {request: answer(endpoint, *request) for request in requests}
        aws.sagemaker.delete_endpoint(EndpointName=endpoint["EndpointName"])


def test_the_default_hooks_decode_and_encode_alike(aws, framework):
    # From a single number, PyTorch's default makes a tensor of that size with random contents.
    bodies = [each for each in BODIES if (framework, *each) != ("pytorch", CSV, "7")]
    requests = [(*body, accept) for body, accept in product(bodies, ACCEPTS)]
    ours, theirs = answers(aws, framework, DEFAULT_HOOKS[framework], requests)

    assert theirs[JSON, "[[1, 2], [3, 4]]", JSON][0] == JSON
    assert ours == theirs


def test_a_hook_gets_the_same_arguments_and_its_result_gives_the_same_reply(aws, framework):
    requests = [(*body, accept) for body, accept in product(BODIES, ACCEPTS[:2])]
    requests += [("text/x-python", result, JSON) for result in RESULTS[framework]]
    ours, theirs = answers(aws, framework, OWN_HOOK.format(imports=IMPORTS[framework]), requests)

    assert theirs["text/x-python", "'text'", JSON][1] == b"text"
    assert ours == theirs


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_same_signatures_are_accepted(aws, framework, name):
    ours, theirs = answers(aws, framework, SIGNATURES[name], [(CSV, "1", JSON)])
    assert ours == theirs


def test_the_hugging_face_defaults_decode_and_encode_alike(aws):
    images.add_huggingface(aws.cloud, "real-huggingface")
    script = """
        def model_fn(folder):
            return lambda inputs, score=0.5: [{"label": str(inputs), "score": float(score)}]
    """
    bodies = [
        *BODIES,
        *((CSV, body) for body in ('inputs\na\n"b,c"', "question,context\na,b", "inputs")),
        *(
            (JSON, f'{{"inputs": "é", "parameters": {each}}}')
            for each in ("null", '{"score": 1}', '{"score": "nan"}')
        ),
    ]
    requests = [(*body, accept) for body, accept in product(bodies, ACCEPTS) if accept != NPY]
    ours, theirs = answers(aws, "huggingface", script, requests)

    assert theirs[CSV, "question,context\na,b", CSV][1].startswith(b"label,score")
    assert ours == theirs
