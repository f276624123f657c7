import json
import re
from functools import partial

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns

from pipelines import InvalidTemplate, Serving, TrainingJob, TrainingPipeline
from pipelines.cdk import Pipeline
from pipelines.cdk.definition import values_of
from pipelines.rules import ExplodingLoss, Scale
from pipelines.specs.aws.placeholders import TOPIC, placeholders_in
from pipelines.specs.jobs.training_job import Traits
from tests.cdk.synth import ACCOUNT, IMAGE, Synthesized, job_with, new_stack, plain
from tests.cdk.templates import full_recipes, full_retraining
from tests.support.runs import TOY, retraining, toy_job

digits = partial(
    retraining,
    pipeline_name="digits",
    deploy=True,
    inputs={"train": "s3://lake/digits/"},
    rules=[ExplodingLoss(repair=[Scale("learning_rate", 0.001)])],
)


def synthesized(template, **options):
    Pipeline(stack := new_stack(), "Digits", template=template, **options)
    return Synthesized(stack)


def one(tree, key):
    (value,) = {json.dumps(each) for each in values_of(tree, key) if not str(each).startswith("{%")}
    return json.loads(value)


def tags_in(definition):
    return {tag["Key"]: tag["Value"] for tag in one(definition, "pipeline_tags")}


@pytest.fixture(scope="module")
def everything():
    return synthesized(full_recipes(), encryption_key=True, vpc=True)


def test_the_deployed_definition_is_valid_and_has_the_templates_name(asl_validator):
    made = synthesized(template := digits(stage="dev"))
    machine = made.properties("Digits/StateMachine")
    assert machine["StateMachineName"] == template.name == "digits-dev"
    assert asl_validator.problems_in(made.definition()) == []
    assert made.definition()["States"].keys() == template.to_asl()["States"].keys()
    assert "${" not in made.definition_text()
    assert all(key in made.definition()["Comment"] for key in ("hyperparameters", "inputs", "spot"))
    assert machine["TracingConfiguration"] == {"Enabled": True}
    assert machine["LoggingConfiguration"]["Level"] == "ALL"
    assert {made.properties(p)["RetentionInDays"] for p in made.paths_of("Logs::LogGroup")} == {90}


@pytest.mark.slow
@pytest.mark.parametrize("build", [plain, digits])
def test_a_stack_has_only_what_its_plan_asks_for(build):
    made, plan = synthesized(build()), build().plan()
    handlers = {made.properties(path)["Handler"] for path in made.paths_of("Lambda::Function")}
    assert handlers == {function.handler for function in plan.functions}
    assert len(made.paths_of("DynamoDB::Table")) == len(plan.tables)
    statements = [s.resources for owner in (plan, *plan.functions) for s in owner.statements]
    assert bool(made.paths_of("SNS::Topic")) == (TOPIC in placeholders_in([plan.definition, statements]))
    assert made.paths_of("KMS::Key") == made.paths_of("EC2::VPC") == made.warnings == []


def test_construct_ids_stay_as_they_are(everything):
    """Changing one replaces a user's resource."""
    paths = [
        *("Bucket", "DeadLetters", "DeadLettersAlarm", "FailedRunsAlarm", "Key", "Logs", "Topic"),
        *(
            "RecipesTable",
            "ReleasesTable",
            "RunEndedRule",
            "CleanUp/Function",
            "CleanUp/Logs",
            "CleanUp/Role",
        ),
        *(
            f"{name}/Function"
            for name in ("CheckRules", "FindFileSystems", "FindRecipe", "Repair", "SmokeTest")
        ),
        *("Network/Vpc", "Network/SecurityGroup", "StateMachine", "StateMachine/Role"),
        *("TrainingRole", "TrainingRole/DefaultPolicy"),
        *("BucketName", "StateMachineArn", "TopicArn", "TrainingRoleArn"),
    ]
    assert [path for path in paths if f"Digits/{path}" not in everything.ids] == []
    assert everything.ids["Digits/Bucket"] == "DigitsBucketD57E8F2B"
    assert everything.ids["Digits/StateMachine"] == "DigitsStateMachine952ED281"


def test_data_and_what_live_endpoints_need_outlast_the_stack(everything):
    def is_kept(path):
        return everything.resource(f"Digits/{path}").get("DeletionPolicy", "").startswith("Retain")

    kept = [
        "Bucket",
        "Bucket/Policy",
        "Key",
        "RecipesTable",
        "ReleasesTable",
        "Logs",
        "TrainingRole",
        "TrainingRole/DefaultPolicy",
    ]
    assert all(map(is_kept, [*kept, "Network/Vpc", "Network/Vpc/S3", "Network/SecurityGroup"]))
    assert not any(map(is_kept, ["StateMachine", "StateMachine/Role", "CleanUp/Function"]))


def test_destroy_keeps_nothing():
    made = synthesized(
        full_recipes(),
        encryption_key=True,
        removal_policy=cdk.RemovalPolicy.DESTROY,
        auto_delete_objects=True,
    )
    assert {each.get("DeletionPolicy", "Delete") for each in made.template["Resources"].values()} == {
        "Delete"
    }


def test_an_event_rule_calls_its_function_and_keeps_what_fails(everything):
    rule, function = (
        everything.properties("Digits/RunEndedRule"),
        everything.properties("Digits/CleanUp/Function"),
    )
    assert rule["EventPattern"] == {
        "source": ["aws.states"],
        "detail-type": ["Step Functions Execution Status Change"],
        "detail": {
            "stateMachineArn": [everything.arn("Digits/StateMachine")],
            "status": ["ABORTED", "FAILED", "TIMED_OUT", "SUCCEEDED"],
        },
    }
    (target,) = rule["Targets"]
    assert target["Arn"] == everything.arn("Digits/CleanUp/Function")
    queue = everything.arn("Digits/DeadLetters")
    assert target["DeadLetterConfig"]["Arn"] == function["DeadLetterConfig"]["TargetArn"] == queue
    assert (function["FunctionName"], function["Timeout"]) == ("digits-CleanUp", 900)


def test_a_function_gets_its_own_statements_and_the_keys_that_they_imply(everything):
    role, machine = "Digits/FindRecipe/Role", "Digits/StateMachine/Role"
    assert everything.allows(role, "dynamodb:PutItem", everything.arn("Digits/RecipesTable"))
    assert not everything.allows(role, "dynamodb:PutItem", everything.arn("Digits/ReleasesTable"))
    assert not everything.allows(machine, "dynamodb:PutItem", everything.arn("Digits/RecipesTable"))
    # One writes to the bucket, and the other publishes to the topic.
    for each in (role, machine):
        assert everything.allows(each, "kms:GenerateDataKey", everything.arn("Digits/Key"))
    assert not everything.allows("Digits/CheckRules/Role", "kms:Decrypt", everything.arn("Digits/Key"))


def test_failed_runs_raise_an_alarm_that_may_publish_to_the_encrypted_topic(everything):
    alarm = everything.properties("Digits/FailedRunsAlarm")
    assert alarm["MetricName"] == "ExecutionsFailed"
    assert alarm["Dimensions"][0]["Value"] == everything.arn("Digits/StateMachine")
    assert alarm["AlarmActions"] == [everything.arn("Digits/Topic")]
    policies = everything.properties("Digits/Topic/Policy"), everything.properties("Digits/Key")
    assert all("cloudwatch.amazonaws.com" in values_of(policy, "Service") for policy in policies)


def test_it_accepts_a_bucket_roles_and_a_topic():
    stack = new_stack()
    given = {
        "bucket": s3.Bucket(stack, "Mine"),
        "topic": sns.Topic(stack, "News"),
        "role": iam.Role(stack, "Runner", assumed_by=iam.ServicePrincipal("states.amazonaws.com")),
        "training_role": iam.Role(
            stack, "Trainer", assumed_by=iam.ServicePrincipal("sagemaker.amazonaws.com")
        ),
    }
    pipeline = Pipeline(stack, "Digits", template=digits(), **given)
    pipeline.grant_start_execution(iam.Role(stack, "Starter", assumed_by=iam.AccountRootPrincipal()))
    made = Synthesized(stack)
    assert (made.paths_of("S3::Bucket"), made.paths_of("SNS::Topic")) == (["Mine"], ["News"])
    assert one(made.definition(), "S3OutputPath") == f"s3://{made.name('Mine')}/digits/models"
    assert one(made.definition(), "RoleArn") == made.arn("Trainer")
    assert made.allows("Runner", "iam:PassRole", made.arn("Trainer"))
    assert made.allows("Trainer", "s3:PutObject", f"{made.arn('Mine')}/digits/models/job/model.tar.gz")
    assert made.allows("Runner", "sns:Publish", made.arn("News"))
    assert made.allows("Starter", "states:StartExecution", made.arn("Digits/StateMachine"))
    assert {"Key": "pipelines:bucket", "Value": made.name("Mine")} in made.properties("Digits/StateMachine")[
        "Tags"
    ]


def test_roles_and_a_bucket_that_the_template_names_are_left_as_they_are():
    job = job_with(RoleArn=f"arn:aws:iam::{ACCOUNT}:role/trainer")
    made = synthesized(plain(job, role="service-role/runner", s3_bucket="named"))
    machine = made.properties("Digits/StateMachine")
    assert machine["RoleArn"] == f"arn:aws:iam::{ACCOUNT}:role/service-role/runner"
    assert "LoggingConfiguration" not in machine
    assert one(made.definition(), "S3OutputPath") == "s3://named/digits/models"
    assert made.paths_of("S3::Bucket") == []
    assert not {"runner", "trainer"} & {
        r for roles in values_of(made.render(made.template["Resources"]), "Roles") for r in roles
    }
    (warning,) = made.warnings
    assert "give the construct that role as training_role" in warning


def test_tags_from_everywhere_reach_the_requests_and_the_template_wins():
    stack = new_stack(tags={"of-stack": "1"})
    pipeline = Pipeline(stack, "Digits", template=plain(tags={"team": "ml"}), tags={"own": "2", "team": "x"})
    cdk.Tags.of(stack.node.root).add("later", stack.stack_id)
    cdk.Tags.of(stack).add("team", "everybody")
    cdk.Tags.of(stack).add("unwanted", "a;b")
    cdk.Tags.of(pipeline).remove("unwanted")
    made = Synthesized(stack)
    later = made.render({"Ref": "AWS::StackId"})
    assert tags_in(made.definition()) == {"of-stack": "1", "own": "2", "later": later, "team": "ml"}
    assert {"Key": "team", "Value": "ml"} in made.properties("Digits/Bucket")["Tags"]


def test_a_tag_that_sagemaker_would_refuse_fails_the_synthesis():
    Pipeline(stack := new_stack(), "Digits", template=plain())
    cdk.Tags.of(stack).add("owners", "ann;bo")
    with pytest.raises(Exception, match="SageMaker would refuse the stack's tag 'owners'"):
        Synthesized(stack)


@pytest.mark.slow
def test_a_users_text_stays_text(asl_validator):
    texts = {"A": "${Bucket}", "B": "x ${AWS::Region}", "C": 'é "q" \\', "D": "{{resolve:ssm:secret}}"}
    made = synthesized(plain(job_with(Environment=texts, HyperParameters={"{{resolve:ssm:key}}": "1"})))
    found = one(made.definition()["States"]["Prepare"], "Environment")
    assert found | {"D": asl_validator.evaluate(found["D"][2:-2])["value"]} == texts
    machine = made.resource("Digits/StateMachine")["Properties"]
    assert all(re.fullmatch(r"Value\d+", name) for name in machine["DefinitionSubstitutions"])
    assert "{{resolve" not in json.dumps(machine)
    assert made.definition()["States"]["Prepare"]["Assign"]["attempt"] is None


def test_tokens_work_in_a_templates_fields():
    stack = new_stack(env=None)
    lake = s3.Bucket(stack, "Lake")
    count = cdk.CfnParameter(stack, "Count", type="Number").value_as_number
    job = TrainingJob.from_script(
        TOY,
        image=cdk.CfnParameter(stack, "Image").value_as_string,
        instance_count=count,
        hyperparameters={"lake": lake.bucket_name, "count": count},
        environment={"QUOTED": cdk.Token.as_string(cdk.Token.as_any('say "hi"'))},
    )
    inputs = {
        "train": lake.s3_url_for_object("train/"),
        "test": cdk.CfnParameter(stack, "Uri").value_as_string,
    }
    template = plain(job, inputs=inputs, s3_bucket=lake.bucket_name, serving=Serving("ml.m5.large", count))
    Pipeline(stack, "Digits", template=template)
    made = Synthesized(stack, parameters={"Count": 3, "Image": IMAGE, "Uri": "s3://far/away/"})
    definition, name, role = made.definition(), made.name("Lake"), "Digits/TrainingRole"
    assert one(definition, "InstanceCount") == one(definition, "InitialInstanceCount") == 3
    assert one(definition, "TrainingImage") == IMAGE
    assert (one(definition, "lake"), one(definition, "count")) == (f'"{name}"', "3")
    assert one(definition, "QUOTED") == 'say "hi"'
    assert made.allows(role, "s3:GetObject", f"arn:aws:s3:::{name}/train/a.csv")
    assert made.allows(role, "s3:GetObject", "arn:aws:s3:::far/away/a.csv")
    assert made.allows(role, "s3:ListBucket", "arn:aws:s3:::far")
    assert not made.allows(role, "s3:GetObject", "arn:aws:s3:::far/near/a.csv")


@pytest.mark.slow
@pytest.mark.parametrize("is_fixed", [True, False], ids=["fixed", "any region"])
@pytest.mark.parametrize(("region", "partition"), [("cn-north-1", "aws-cn"), ("us-gov-west-1", "aws-us-gov")])
def test_arns_and_images_are_right_in_other_partitions(region, partition, is_fixed):
    app = cdk.App(context={"@aws-cdk/core:enablePartitionLiterals": True})
    stack = new_stack(cdk.Environment(account=ACCOUNT, region=region) if is_fixed else None, app)
    template = full_retraining(job=toy_job(), rules=digits().rules)
    Pipeline(stack, "Digits", template=template, encryption_key=True)
    made = Synthesized(stack, region=region, partition=partition)
    assert set(re.findall(r"\barn:([^:]*):", json.dumps(made.render(made.template["Resources"])))) == {
        partition
    }
    domain = "amazonaws.com.cn" if partition == "aws-cn" else "amazonaws.com"
    assert f".dkr.ecr.{region}.{domain}/sagemaker-scikit-learn:1.9-0" in one(
        made.definition(), "TrainingImage"
    )


def fixed_names(made):
    keys = (
        "StateMachineName",
        "FunctionName",
        "TableName",
        "TopicName",
        "LogGroupName",
        "RoleName",
        "AlarmName",
    )
    resources = [r for r in made.template["Resources"].values() if r["Type"] != "AWS::Lambda::Permission"]
    return [
        (k, made.render(r["Properties"][k])) for r in resources for k in keys if k in r.get("Properties", {})
    ]


@pytest.mark.slow
def test_two_pipelines_in_a_stack_and_two_stages_in_an_account_share_no_name(monkeypatch):
    app, stacks = cdk.App(), []
    for stage in ("dev", "prod"):
        monkeypatch.setenv("PIPELINES_STAGE", stage)
        stacks.append(stack := new_stack(app=app, id=stage))
        for id, name in (("One", "d" * 70), ("Two", "d" * 70 + "-v2")):
            Pipeline(stack, id, template=full_recipes(name))
    names = [name for stack in stacks for name in fixed_names(Synthesized(stack))]
    assert len(names) == len(set(names)) >= 4 * 6
    assert max(len(name) for key, name in names if key == "FunctionName") == 64


@pytest.mark.slow
@pytest.mark.parametrize("in_one_stack", [True, False])
def test_one_name_twice_in_an_account_is_refused(in_one_stack):
    Pipeline(stack := new_stack(), "One", template=plain())
    Pipeline(
        new_stack(cdk.Environment(account=ACCOUNT, region="eu-west-1"), stack.node.root, "Eu"),
        "P",
        template=plain(),
    )
    with pytest.raises(InvalidTemplate, match=r"Test/One and \w+/Two would both deploy 'digits'"):
        Pipeline(
            stack if in_one_stack else new_stack(app=stack.node.root, id="Other"), "Two", template=plain()
        )


@pytest.mark.slow
def test_a_job_for_another_region_is_refused_now_or_by_cloudformation():
    job = TrainingJob(job_with().request, traits=Traits(region="eu-west-1"))
    with pytest.raises(InvalidTemplate, match=r"built for eu-west-1.*Environment\(region='eu-west-1'\)"):
        synthesized(plain(job))
    Pipeline(stack := new_stack(env=None), "Digits", template=plain(job))
    made = Synthesized(stack)
    (assertion,) = made.template["Rules"][made.ids["Digits/Region"]]["Assertions"]
    assert assertion["Assert"] == {"Fn::Equals": [{"Ref": "AWS::Region"}, "eu-west-1"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda _: {"template": TrainingPipeline(job_with())}, "has no pipeline_name"),
        (lambda _: {"template": job_with()}, "Give a template"),
        (lambda _: {"template": plain(), "bucket": "mine"}, "bucket is 'mine'.*from_bucket_name"),
        (lambda s: {"template": plain(s3_bucket="a-b"), "bucket": s3.Bucket(s, "B")}, "Give only one"),
        (lambda _: {"template": plain(), "security_groups": ["sg-1"]}, "Give vpc too"),
        (lambda _: {"template": plain(), "tags": {"aws:x": "1"}}, "reserved"),
        (lambda _: {"template": plain(), "auto_delete_objects": True}, "RemovalPolicy.DESTROY"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    stack = new_stack()
    with pytest.raises(InvalidTemplate, match=message):
        Pipeline(stack, "Digits", **arguments(stack))
