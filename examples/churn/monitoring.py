"""What follows the release: scores for all customers each night, and a daily check of the traffic for drift."""

from examples.churn.pipeline import pipeline
from pipelines import DriftPipeline, Schedule, ScoringPipeline

CUSTOMERS = "s3://churn-lake/customers/"

nightly = ScoringPipeline(pipeline, CUSTOMERS, triggers=Schedule("cron(0 3 * * ? *)"))
watch = DriftPipeline(pipeline, window=10 * 86_400, retrain=True, triggers=Schedule("rate(1 day)"))
