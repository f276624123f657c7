"""Runs examples/digits on this computer, and draws the path that it took as digits-run.svg."""

from pathlib import Path
from tempfile import TemporaryDirectory

from examples.digits.pipeline import pipeline
from pipelines.local import LocalCloud
from pipelines.pictures import Picture

with TemporaryDirectory() as folder, LocalCloud(folder):
    pipeline.create()
    execution = pipeline.execute()
    execution.wait(on_progress=print)
    pages = execution.client.get_paginator("get_execution_history").paginate(
        executionArn=execution.execution_arn
    )
    picture = Picture(pipeline.to_asl(), pages.search("events[]"), path_only=True, states=True)

print(picture.save(Path(__file__).with_name("digits-run.svg")))
