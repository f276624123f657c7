"""A real `mlflow server` on loopback, and a proxy in front of it that tests can make misbehave."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from pipelines.local.container.runtime import free_port
from tests.containers import images
from tests.support.runs import eventually


def quiet_mlflow():
    """The variables with which a process finds MLflow, and calls no other host."""
    off = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return off | {"PYTHONPATH": str(images.environment("mlflow"))}


@contextmanager
def mlflow_server(folder):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    server = subprocess.Popen(command, cwd=folder, env=os.environ | quiet_mlflow(), start_new_session=True)

    def is_up():
        assert server.poll() is None
        with suppress(OSError), urlopen(f"{url}/health"):
            return True

    try:
        eventually(is_up, seconds=180)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def ask(url, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    with urlopen(
        Request(f"{url}/api/2.0/mlflow/{path}", data, {"Content-Type": "application/json"})
    ) as reply:
        return json.load(reply)


def runs_in(url, experiment):
    """By their names. Each has its `info`'s fields, and `tags`, `params` and `metrics` as dicts."""
    found = ask(url, f"experiments/get-by-name?experiment_name={experiment}")["experiment"]["experiment_id"]
    runs = ask(url, "runs/search", {"experiment_ids": [found]}).get("runs", [])
    by_name = {
        run["info"]["run_name"]: run["info"]
        | {
            kind: {e["key"]: e["value"] for e in run["data"].get(kind, ())}
            for kind in ("tags", "params", "metrics")
        }
        for run in runs
    }
    assert len(by_name) == len(runs), "A run was made twice."
    return by_name


def curve(url, run, key):
    points = ask(url, f"metrics/get-history?run_id={run['run_id']}&metric_key={key}&max_results=25000")
    return [each["value"] for each in sorted(points.get("metrics", ()), key=lambda each: each["step"])]


@contextmanager
def proxy(url):
    """`fault(path)` may give "down", or "lost" for a call that takes effect and gets no reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            server.requests.append((self.command, self.path, self.headers, body))
            if (fault := server.fault(self.path)) == "down":
                return self.send_error(503)
            try:
                reply = urlopen(Request(url + self.path, body, {"Content-Type": "application/json"}))
            except HTTPError as error:
                reply = error
            with reply:
                if fault != "lost":
                    self.send_response(reply.status)
                    self.end_headers()
                    self.wfile.write(reply.read())
            return None

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.fault = (
            f"http://127.0.0.1:{server.server_port}",
            [],
            lambda path: None,
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
