"""`make test-aws`: deploys a small stack to your account, asks what only AWS can answer, and removes it all."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3
from questions import Site, ask_all, template

HERE = Path(__file__).parent

session = boto3.Session()
if session.region_name is None or session.get_credentials() is None:
    sys.exit("This needs AWS credentials and a region. Set AWS_PROFILE and AWS_DEFAULT_REGION.")
account = session.client("sts").get_caller_identity()["Account"]
print(
    f"This deploys a stack to account {account} in {session.region_name}, which must be bootstrapped for CDK.\n"
    "It starts about nine short ml.m5.large jobs and up to three endpoint instances, which are billed, and\n"
    "calls SageMaker fast enough to be throttled for a moment. It may take over an hour."
)
if input("Type the account's number to go on: ").strip() != account:
    sys.exit("Nothing was done.")

os.environ.pop("PIPELINES_STAGE", None)
name = f"trial-{secrets.token_hex(3)}"
with tempfile.TemporaryDirectory() as folder:
    app = ["--app", f'"{sys.executable}" "{HERE / "stack.py"}" {name}', "--output", folder]
    cdk, outputs = HERE.parents[1] / "node_modules/.bin/cdk", Path(folder, "outputs.json")
    try:
        subprocess.run(
            [cdk, "deploy", *app, "--require-approval", "never", "--outputs-file", outputs], check=True
        )
        all_answered = ask_all(
            Site(template(name), json.loads(outputs.read_text())[name]["ProbeRole"]), print
        )
    finally:
        subprocess.run([cdk, "destroy", *app, "--force"], check=True)
sys.exit(0 if all_answered else 1)
