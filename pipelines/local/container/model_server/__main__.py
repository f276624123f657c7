"""Answers `/ping` and `/invocations` over HTTP.

Usage: python -m pipelines_model_server FRAMEWORK PORT_FILE. The port file appears once the model has loaded.
"""

import hmac
import os
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

from . import KEY_HEADER, KEY_VARIABLE, PASSED_ON
from .frameworks import TOOLKITS, OtherImage
from .toolkit import Toolkit


def serve(toolkit: Toolkit, key: str, port_file: Path) -> None:
    one_at_a_time = threading.Lock()  # An image's workers are processes, so scripts need not be thread-safe.

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self._send(200 if self._is_for("/ping") else 404, "text/plain", b"")

        def do_POST(self) -> None:
            if not self._is_for("/invocations"):
                self._send(404, "text/plain", b"")
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: self.headers[name] for name in PASSED_ON if self.headers[name]}
            with one_at_a_time:
                reply = toolkit.invoke(body, headers)
            self._send(*reply)

        def _is_for(self, path: str) -> bool:
            return self.path == path and hmac.compare_digest(
                self.headers.get(KEY_HEADER, "").encode(), key.encode()
            )

        def _send(self, status: int, content_type: str, body: bytes) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingTCPServer):  # HTTPServer looks up its own name, which can take seconds.
        request_queue_size = 128
        daemon_threads = True

    with Server(("127.0.0.1", 0), Handler) as server:
        partial = port_file.with_suffix(".partial")
        partial.write_text(str(server.server_address[1]))
        partial.replace(port_file)
        print("The model is loaded.")
        server.serve_forever()


def main() -> None:
    framework, port_file = sys.argv[1:]
    key, program = os.environ.pop(KEY_VARIABLE), os.environ.get("SAGEMAKER_PROGRAM", "inference.py")
    sys.argv = [program]  # A script may parse its arguments when it is imported.
    try:
        toolkit = TOOLKITS.get(framework, OtherImage)(program, os.environ["SM_MODEL_DIR"])
    except Exception as error:
        frames = error.__traceback__  # The server's own would push the script's out of the log's end.
        while frames and frames.tb_next and frames.tb_frame.f_globals.get("__package__") == __package__:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)
    serve(toolkit, key, Path(port_file))


if __name__ == "__main__":
    main()
