"""Runs the pipeline on this computer, then asks its endpoint about a new ticket.

It needs `pip install torch transformers accelerate`, and downloads a model of 90 MB.
"""

import json

import boto3

from examples.fine_tune.pipeline import pipeline
from pipelines.local import LocalCloud

TICKET = "The van has not brought my order."

with LocalCloud():
    pipeline.create()
    result = pipeline.execute().wait(on_progress=print)
    reply = boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName=result.endpoint_name, ContentType="application/json", Body=json.dumps({"inputs": TICKET})
    )
    (answer,) = json.load(reply["Body"])

print(f"\n{TICKET!r} goes to: {answer['label']}")
