"""`serve`, with the real toolkit of the PyTorch or the Hugging Face image. This replaces their Java servers."""

import os
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from types import SimpleNamespace

from sagemaker_inference import environment

sys.path.insert(0, environment.code_dir)
request = SimpleNamespace()
context = SimpleNamespace(
    system_properties={"model_dir": environment.model_dir, "batch_size": 1},
    metrics=SimpleNamespace(add_time=lambda *_: None),
    request_processor=[SimpleNamespace(get_request_properties=lambda: request.headers)],
    set_response_status=lambda code, phrase: setattr(request, "status", code),
    set_response_content_type=lambda index, value: setattr(request, "reply_type", value),
)


def pytorch():
    from sagemaker_inference.transformer import Transformer
    from sagemaker_pytorch_serving_container.default_pytorch_inference_handler import (
        DefaultPytorchInferenceHandler,
    )

    transformer = Transformer(DefaultPytorchInferenceHandler())
    transformer.validate_and_initialize(environment.model_dir, context)
    return transformer.transform


def huggingface():
    from transformers import file_utils

    # The newest toolkit on PyPI still asks for this, which transformers 5 has dropped.
    file_utils.is_tf_available = lambda: False
    from mms.service import PredictionException
    from sagemaker_huggingface_inference_toolkit.handler_service import HuggingFaceHandlerService

    (service := HuggingFaceHandlerService()).initialize(context)

    def handle(data, context):
        try:
            return service.handle(data, context)
        except PredictionException as error:
            request.status = error.error_code
            return [error.message]

    return handle


handle = {"pytorch": pytorch, "huggingface": huggingface}[sys.argv[1]]()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        request.headers, request.status, request.reply_type = dict(self.headers), 200, "text/plain"
        (reply,) = handle([{"body": self.rfile.read(int(self.headers["Content-Length"]))}], context)
        self.send_response(request.status)
        self.send_header("Content-Type", request.reply_type)
        self.end_headers()
        self.wfile.write(reply.encode() if isinstance(reply, str) else reply)


TCPServer(("127.0.0.1", int(os.environ["SAGEMAKER_BIND_TO_PORT"])), Handler).serve_forever()
