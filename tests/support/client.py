"""A customer who keeps calling an endpoint."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from pipelines.functions.lib.async_requests import RequestFailed
from tests.support.runs import ask_with


@dataclass
class Seen:
    models: list = field(default_factory=list)
    """The jobs whose models answered, with an entry for each change."""
    errors: list = field(default_factory=list)


@contextmanager
def steady_client(endpoint):
    runtime = boto3.client("sagemaker-runtime", config=Config(retries={"total_max_attempts": 1}))
    seen, done = Seen(), threading.Event()

    def call():
        try:
            model = ask_with(runtime, endpoint)
            seen.models += [model] * ([model] != seen.models[-1:])
        except (BotoCoreError, ClientError, RequestFailed) as error:
            seen.errors.append(str(error))

    def keep_calling():
        while not done.wait(0.05):
            call()

    call()
    (thread := threading.Thread(target=keep_calling)).start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()
        call()
