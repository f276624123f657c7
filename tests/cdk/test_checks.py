"""Independent checks of what the constructs synthesize."""

import subprocess
import sys
from pathlib import Path

import aws_cdk as cdk
import cdk_nag
import pytest
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3

from infra.stacks import add_stacks
from pipelines import (
    Async,
    Autoscaling,
    Batch,
    DriftPipeline,
    Gate,
    NewData,
    QualityPipeline,
    Schedule,
    ScoringPipeline,
    Serving,
    SmokeTest,
)
from pipelines.cdk import JobMonitor, Pipeline
from pipelines.cdk.nag import acknowledge
from tests.cdk.synth import Synthesized, job_with, new_stack, plain
from tests.cdk.templates import FULL, full_retraining


def findings(scope):
    report = cdk_nag.AwsSolutionsChecks(verbose=True).validate_scope(scope)
    return sorted(
        (each.rule_name, resource.construct_path)
        for each in report.violations
        for resource in each.violating_resources
    )


@pytest.fixture(scope="module")
def app():
    """This project's stacks, and others with every option."""
    add_stacks(
        app := cdk.App(context={"monitor": True, "debugger": True, "@aws-cdk/aws-iam:minimizePolicies": True})
    )
    lake = s3.Bucket(new_stack(None, app, "Data"), "Lake", enforce_ssl=True)
    acknowledge(lake, "S1", "Not under test.")

    stack = new_stack(None, app, "Everything")
    job = job_with(Environment={"TEXT": "${Bucket}"}, OutputDataConfig={"KmsKeyId": "alias/models"})
    template = plain(job, "all", inputs="s3://lake/odd (name/", notify=True)
    for kind, build in FULL.items():
        Pipeline(new_stack(None, app, kind), kind, template=build(kind.lower()), encryption_key=True)
    pipeline = Pipeline(stack, "All", template=template, vpc=True, encryption_key=True, tags={"team": "ml"})
    pipeline.run_on_schedule("Nightly", events.Schedule.rate(cdk.Duration.days(1)))
    pipeline.run_on_new_data("FromLake", lake, "exports/")
    pipeline.run_on_new_data("FromOwn", pipeline.bucket, "incoming/")
    Pipeline(stack, "Plain", template=plain(), bucket=lake)
    served = full_retraining("served", share_with="222222222222")
    Pipeline(new_stack(None, app, "Served"), "Served", template=served, encryption_key=True)
    followers, daily = new_stack(None, app, "Followers"), Schedule("rate(1 day)")
    Pipeline(
        followers,
        "Scores",
        template=ScoringPipeline(served, "s3://lake/rows/", triggers=[daily, NewData("s3://lake/in/")]),
    )
    Pipeline(
        followers,
        "Drift",
        template=DriftPipeline(served, reference="s3://lake/usual/", retrain=True, triggers=daily),
    )
    quality = QualityPipeline(served, "s3://lake/labels/", label="y", gate=Gate("auc", minimum=0.8))
    Pipeline(later := new_stack(None, app, "Later"), "Quality", template=quality)
    queued = Serving(
        "ml.m5.large",
        smoke_test=SmokeTest("1", "text/csv"),
        asynchronous=Async("s3://lake/out/"),
        autoscaling=Autoscaling(0, 2),
        kms_key="alias/replies",
    )
    Pipeline(later, "Async", template=plain(name="async", serving=queued))
    Pipeline(followers, "Batch", template=plain(name="batch", serving=Batch("ml.m5.large")))
    JobMonitor(stack, "Monitor", stop=True, topic=pipeline.topic)
    app.synth()
    return app


@pytest.mark.slow
def test_cdk_nag_finds_nothing(app):
    assert findings(app) == []


@pytest.mark.slow
def test_every_acknowledgement_gives_a_reason(app):
    key = cdk.Validations.ACKNOWLEDGED_RULES_METADATA_KEY
    entries = [
        entry.data for each in app.node.find_all() for entry in each.node.metadata if entry.type == key
    ]
    reasons = {reason for entry in entries for reason in entry.values()}
    assert len(reasons) > 10
    assert [reason for reason in reasons if len(reason.split()) < 3] == []


def test_a_wildcard_that_a_user_adds_is_still_a_finding():
    pipeline = Pipeline(stack := new_stack(), "Digits", template=plain())
    pipeline.training_role.add_to_principal_policy(
        iam.PolicyStatement(actions=["s3:*"], resources=["arn:aws:s3:::*"])
    )
    Synthesized(stack)
    rules = [rule for rule, _ in findings(stack)]
    assert rules == ["AwsSolutions-IAM5[Action::s3:*]", "AwsSolutions-IAM5[Resource::arn:aws:s3:::*]"]


@pytest.mark.slow
def test_cfn_lint_finds_nothing(app):
    templates = sorted(Path(app.outdir).glob("*.template.json"))
    assert len(templates) == 8 + len(FULL)
    linter = Path(sys.executable).with_name("cfn-lint")
    done = subprocess.run([linter, "--template", *templates], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
