"""`make test-aws`: deploys a small stack to your account, asks what only AWS can answer, and removes it all.

`make validate-aws` takes only the first step, which is free.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3

from .definitions import examples, validate_all
from .questions import Site, all_templates, ask_all, template

REPOSITORY = Path(__file__).parents[2]

session = boto3.Session()
if session.region_name is None or session.get_credentials() is None:
    sys.exit("This needs AWS credentials and a region. Set AWS_PROFILE and AWS_DEFAULT_REGION.")
os.environ.pop("PIPELINES_STAGE", None)
name = f"trial-{secrets.token_hex(3)}"
if not validate_all([*examples(), *all_templates(name)], print):
    sys.exit("Step Functions would refuse a definition.")
if sys.argv[1:] == ["validate"]:
    sys.exit()

account = session.client("sts").get_caller_identity()["Account"]
print(
    f"This deploys a stack to account {account} in {session.region_name}, which must be bootstrapped for CDK.\n"
    "It starts about thirty short ml.m5.large jobs and up to four endpoint instances, which are billed, and\n"
    "calls SageMaker fast enough to be throttled for a moment. It may take five hours."
)
if input("Type the account's number to go on: ").strip() != account:
    sys.exit("Nothing was done.")

with tempfile.TemporaryDirectory() as folder:
    app = ["--app", f'"{sys.executable}" -m aws.stack {name}', "--output", folder]
    cdk, outputs = REPOSITORY / "node_modules/.bin/cdk", Path(folder, "outputs.json")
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
