"""What follows the release: scores for all customers each night, and daily checks for drift and by late labels."""

from examples.churn.pipeline import pipeline
from pipelines import DriftPipeline, Gate, QualityPipeline, Schedule, ScoringPipeline

CUSTOMERS, OUTCOMES = "s3://churn-lake/customers/", "s3://churn-lake/outcomes/"

nightly = ScoringPipeline(pipeline, CUSTOMERS, triggers=Schedule("cron(0 3 * * ? *)"))
watch = DriftPipeline(pipeline, window=10 * 86_400, retrain=True, triggers=Schedule("rate(1 day)"))
quality = QualityPipeline(
    pipeline,
    OUTCOMES,
    label="churned",
    gate=Gate("auc", minimum=0.8),
    wait=3 * 86_400,
    window=7 * 86_400,
    retrain=True,
    triggers=Schedule("rate(1 day)"),
)
