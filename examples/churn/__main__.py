"""Runs week 1, then week 2, whose data has drifted, and then week 2 again, which the cache answers."""

from examples.churn.pipeline import WEEK_1, WEEK_2, pipeline
from pipelines.local import LocalCloud

with LocalCloud():
    pipeline.create()
    for title, raw in (("Week 1", WEEK_1), ("Week 2", WEEK_2), ("Week 2 again", WEEK_2)):
        result = pipeline.execute(inputs={"raw": raw}).wait()
        started = [each["name"] for each in result.steps if not each["cached"]]
        started += ["training" for each in result.attempts if not each.get("cached")]
        print(f"{title}: {'deployed' if result.deployed else 'the live model stays'}")
        print(f"  {result.gate[0]['detail']}")
        print(f"  jobs that were not cached: {', '.join(started)}")
