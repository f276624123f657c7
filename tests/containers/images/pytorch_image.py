"""`serve`, with the real `sagemaker-inference` and PyTorch handlers. This HTTP server replaces TorchServe."""

import os
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from types import SimpleNamespace

from sagemaker_inference import environment
from sagemaker_inference.transformer import Transformer
from sagemaker_pytorch_serving_container.default_pytorch_inference_handler import (
    DefaultPytorchInferenceHandler,
)

sys.path.insert(0, environment.code_dir)
request = SimpleNamespace()
context = SimpleNamespace(
    system_properties={"model_dir": environment.model_dir},
    request_processor=[SimpleNamespace(get_request_properties=lambda: request.headers)],
    set_response_status=lambda code, phrase: setattr(request, "status", code),
    set_response_content_type=lambda index, value: setattr(request, "reply_type", value),
)
transformer = Transformer(DefaultPytorchInferenceHandler())
transformer.validate_and_initialize(environment.model_dir, context)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        request.headers, request.status, request.reply_type = dict(self.headers), 200, "text/plain"
        (reply,) = transformer.transform(
            [{"body": self.rfile.read(int(self.headers["Content-Length"]))}], context
        )
        self.send_response(request.status)
        self.send_header("Content-Type", request.reply_type)
        self.end_headers()
        self.wfile.write(reply.encode() if isinstance(reply, str) else reply)


TCPServer(("127.0.0.1", int(os.environ["SAGEMAKER_BIND_TO_PORT"])), Handler).serve_forever()
