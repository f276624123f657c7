"""Releases a model, gets five broken exports, and then one in which the fraud has really changed."""

from examples.fraud.payments import BREAKAGES, export
from examples.fraud.pipeline import pipeline
from pipelines.local import LocalCloud

with LocalCloud():
    pipeline.create()
    for month, breakage in [(1, None), *((2, each) for each in BREAKAGES), (2, None)]:
        result = pipeline.execute(inputs=export(month, breakage)).wait(check=False)
        print(
            f"Month {month}, {breakage or 'sound'}: {result.error or ('deployed' if result.deployed else 'kept')}"
        )
        for line in (result.cause or "").splitlines()[1:-1] or [each["detail"] for each in result.gate]:
            print(f"  {line}")
