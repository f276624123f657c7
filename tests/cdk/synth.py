"""A stack as CloudFormation would make it, with every reference replaced by a plausible value."""

import json
import re
from pathlib import Path

import aws_cdk as cdk

from pipelines import Serving, TrainingJob, TrainingPipeline
from pipelines.local.aws.iam import matches
from tests.support.iam_table import grant_problems
from tests.support.runs import TOY

ACCOUNT = "123456789012"
US = cdk.Environment(account=ACCOUNT, region="us-east-1")
IMAGE = f"{ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com/mine:1"
SAGEMAKER = f"arn:aws:sagemaker:us-east-1:{ACCOUNT}"


def new_stack(env=US, app=None, id="Test", **options):
    return cdk.Stack(app or cdk.App(), id, env=env, **options)


def job_with(**fields):
    """A job in an image of the user's own, whose look-up costs nothing."""
    job = TrainingJob.from_script(TOY, image=IMAGE, hyperparameters={"learning_rate": 0.1})
    return TrainingJob(job.request | fields, traits=job.traits)


def plain(job=None, name="digits", **options):
    options = {"inputs": {"train": "s3://lake/digits/"}, "serving": Serving("ml.m5.large")} | options
    return TrainingPipeline(job or job_with(), pipeline_name=name, **options)


def listed(value):
    return value if isinstance(value, list) else [value]


class Synthesized:
    """Resources are found by construct path within the stack, such as `Digits/TrainingRole`."""

    def __init__(self, stack, *, region="us-east-1", partition="aws", parameters=None):
        artifact = cdk.Stage.of(stack).synth().get_stack_artifact(stack.artifact_id)
        self.file = Path(artifact.template_full_path)
        self.template = json.loads(self.file.read_text())
        notes = [entry for entries in self._metadata(stack).values() for entry in entries]
        self.warnings = [str(each["data"]) for each in notes if each["type"] == "aws:cdk:warning"]
        self.ids = {
            path.removeprefix(f"/{stack.node.path}/").removesuffix("/Resource"): entry["data"]
            for path, entries in self._metadata(stack).items()
            for entry in entries
            if entry["type"] == "aws:cdk:logicalId"
        }
        self._facts = {
            "AWS::AccountId": ACCOUNT,
            "AWS::Region": region,
            "AWS::Partition": partition,
            "AWS::StackId": f"arn:{partition}:cloudformation:{region}:{ACCOUNT}:stack/Test/0000-1111",
            **(parameters or {}),
        }
        assert not (problems := grant_problems(self._granted())), problems

    def _granted(self):
        """The statements of every role, with `*` for a resource that this stack alone does not determine."""
        for kind in ("Policy", "ManagedPolicy"):
            for path in self.paths_of(f"IAM::{kind}"):
                for each in self.resource(path)["Properties"]["PolicyDocument"]["Statement"]:
                    yield each | {
                        "Resource": [self._known(resource) for resource in listed(each["Resource"])]
                    }

    def _known(self, resource):
        try:
            return "*" if re.search(r"Fn::ImportValue|'Outputs\.", str(resource)) else self.render(resource)
        except KeyError:  # A parameter that the test has given no value.
            return "*"

    def _metadata(self, stack):
        return json.loads(self.file.with_name(f"{stack.artifact_id}.metadata.json").read_text())

    def resource(self, path):
        return self.template["Resources"][self.ids[path]]

    def properties(self, path):
        return self.render(self.resource(path).get("Properties", {}))

    def paths_of(self, kind):
        resources = self.template["Resources"]
        return [path for path, id in self.ids.items() if resources.get(id, {}).get("Type") == f"AWS::{kind}"]

    def arn(self, path):
        return self._attribute(self.ids[path], "Arn")

    def name(self, path):
        return self.render({"Ref": self.ids[path]})

    def definition_text(self, pipeline="Digits"):
        """What CloudFormation would send to Step Functions."""
        machine = self.properties(f"{pipeline}/StateMachine")
        if "DefinitionString" in machine:
            return machine["DefinitionString"]
        text = self.assets()["s3://{Bucket}/{Key}".format(**machine["DefinitionS3Location"])].read_text()
        json.loads(text)
        return re.sub(r"\$\{(\w+)\}", lambda found: machine["DefinitionSubstitutions"][found[1]], text)

    def definition(self, pipeline="Digits"):
        return json.loads(self.definition_text(pipeline))

    def assets(self):
        """Each object that `cdk deploy` would publish: its S3 URI, and the file that it comes from."""
        manifest = json.loads(Path(str(self.file).replace(".template.", ".assets.")).read_text())
        return {
            self.render({"Fn::Sub": f"s3://{to['bucketName']}/{to['objectKey']}"}): self.file.parent
            / asset["source"]["path"]
            for asset in manifest["files"].values()
            for to in asset["destinations"].values()
        }

    def statements(self, role):
        name = self.name(role)
        policies = [
            self.properties(p) for kind in ("Policy", "ManagedPolicy") for p in self.paths_of(f"IAM::{kind}")
        ]
        return [s for p in policies if name in p.get("Roles", []) for s in p["PolicyDocument"]["Statement"]]

    def allowing(self, role, action, resource):
        """The statements of the role that match. Their conditions are the caller's to look at."""
        return [
            statement
            for statement in self.statements(role)
            if any(matches(pattern, action) for pattern in listed(statement["Action"]))
            and any(matches(pattern, resource) for pattern in listed(statement["Resource"]))
        ]

    def allows(self, role, action, resource):
        return bool(self.allowing(role, action, resource))

    def render(self, value):
        match value:
            case {"Ref": name} if len(value) == 1:
                return self._facts.get(name) or self._attribute(name, "Ref")
            case {"Fn::GetAtt": [name, attribute]}:
                return self._attribute(name, attribute)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(map(str, self.render(parts)))
            case {"Fn::Sub": str(text)}:
                return re.sub(r"\$\{(.+?)\}", lambda found: self._facts[found[1]], text)
            case {"Fn::Split": [separator, text]}:
                return self.render(text).split(separator)
            case {"Fn::Select": [index, items]}:
                return self.render(items)[index]
            case {"Fn::FindInMap": [name, *keys]}:
                first, second = self.render(keys)
                return self.template["Mappings"][name][first][second]
            case dict():
                return {key: self.render(item) for key, item in value.items()}
            case list():
                return [self.render(item) for item in value]
        return value

    def _attribute(self, id, attribute):
        resource = self.template["Resources"][id]
        properties, kind = resource.get("Properties", {}), resource["Type"].split("::", 1)[1]
        name = self.render(properties.get(f"{kind.split('::')[-1]}Name", id.lower()))
        partition, region = self._facts["AWS::Partition"], self._facts["AWS::Region"]
        place = f"{region}:{ACCOUNT}"
        arn = f"arn:{partition}:" + {
            "DynamoDB::Table": f"dynamodb:{place}:table/{name}",
            "IAM::Role": f"iam::{ACCOUNT}:role/{name}",
            "KMS::Key": f"kms:{place}:key/{name}",
            "Lambda::Function": f"lambda:{place}:function:{name}",
            "Logs::LogGroup": f"logs:{place}:log-group:{name}:*",
            "S3::Bucket": f"s3:::{name}",
            "StepFunctions::StateMachine": f"states:{place}:stateMachine:{name}",
        }.get(kind, f"{kind.split('::')[0].lower()}:{place}:{name}")
        refers_to_arn = kind in ("SNS::Topic", "StepFunctions::StateMachine")
        return arn if attribute == "Arn" or refers_to_arn else name
