import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3

from pipelines import FileSystem, InvalidTemplate
from pipelines.cdk import Pipeline
from pipelines.cdk.definition import values_of
from tests.cdk.synth import ACCOUNT, SAGEMAKER, Synthesized, job_with, listed, new_stack, plain
from tests.cdk.templates import FULL

MACHINE, TRAINER = "Digits/StateMachine/Role", "Digits/TrainingRole"
KMS = f"arn:aws:kms:us-east-1:{ACCOUNT}"
RUN = plain().naming().execution_name(None)


@pytest.fixture(scope="module")
def two():
    stack = new_stack()
    bucket = s3.Bucket(stack, "Shared", bucket_name="shared")
    Pipeline(stack, "Digits", template=plain(), bucket=bucket)
    Pipeline(stack, "Other", template=plain(name="digits-v2"), bucket=bucket)
    return Synthesized(stack)


def test_the_role_can_run_a_job_and_then_update_an_endpoint(two):
    for action in ("CreateTrainingJob", "DescribeTrainingJob", "StopTrainingJob", "AddTags"):
        assert two.allows(MACHINE, f"sagemaker:{action}", f"{SAGEMAKER}:training-job/{RUN}")
    for resource in ("endpoint/digits", f"endpoint-config/{RUN}"):
        assert two.allows(MACHINE, "sagemaker:UpdateEndpoint", f"{SAGEMAKER}:{resource}")
        assert two.allows(MACHINE, "sagemaker:AddTags", f"{SAGEMAKER}:{resource}")
    assert two.ids[f"{MACHINE}/DefaultPolicy"] in two.resource("Digits/StateMachine")["DependsOn"]


def pairs(statements):
    return {(a, r) for each in statements for a in listed(each["Action"]) for r in listed(each["Resource"])}


@pytest.mark.slow
@pytest.mark.parametrize("kind", FULL)
def test_the_roles_have_the_plans_statements_and_no_others_and_fit_iam(kind):
    """The tests that run machines hold each call against those statements."""
    construct = Pipeline(stack := new_stack(), "Digits", template=FULL[kind](), logging=False, tracing=False)
    made, plan = Synthesized(stack), construct._plan
    owners = {MACHINE: plan} | {f"Digits/{each.name}/Role": each for each in plan.functions}
    for role, owner in owners.items():
        declared = construct._resolver.resolve([each.to_dict() for each in owner.statements])
        wanted, got = pairs(made.render(stack.resolve(declared))), pairs(made.statements(role))
        assert wanted <= got
        # A function writes its own log, and one that events call hands on what it cannot handle.
        its_own = (
            set() if role == MACHINE else {"logs:CreateLogStream", "logs:PutLogEvents", "sqs:SendMessage"}
        )
        assert {action for action, _ in got - wanted} <= its_own
    for path in made.paths_of("IAM::Policy"):
        assert len(json.dumps(made.properties(path)["PolicyDocument"], separators=(",", ":"))) <= 10_240
    assert len(json.dumps(made.template)) < 1_000_000


def test_only_its_own_training_role_is_passed_and_only_to_sagemaker(two):
    (statement,) = two.allowing(MACHINE, "iam:PassRole", two.arn(TRAINER))
    assert statement["Condition"] == {"StringEquals": {"iam:PassedToService": "sagemaker.amazonaws.com"}}
    assert not two.allows(MACHINE, "iam:PassRole", two.arn("Other/TrainingRole"))


def test_a_pipeline_cannot_touch_one_whose_name_starts_alike(two):
    theirs = plain(name="digits-v2").naming().execution_name(None)
    code = next(uri for uri in two.assets() if "/digits-v2/code/" in uri).replace("s3://", "arn:aws:s3:::")
    for role, action, resource in [
        ("StateMachine/Role", "sagemaker:StopTrainingJob", f"{SAGEMAKER}:training-job/{theirs}"),
        ("StateMachine/Role", "sagemaker:UpdateEndpoint", f"{SAGEMAKER}:endpoint/digits-v2"),
        ("TrainingRole", "s3:PutObject", "arn:aws:s3:::shared/digits-v2/models/job/output/model.tar.gz"),
        ("TrainingRole", "s3:GetObject", "arn:aws:s3:::shared/digits-v2/data/abc/a.csv"),
        ("TrainingRole", "s3:GetObject", code),
    ]:
        assert two.allows(f"Other/{role}", action, resource)
        assert not two.allows(f"Digits/{role}", action, resource)


def test_a_live_endpoint_can_still_read_the_code_of_an_earlier_deployment(two):
    code = next(uri for uri in two.assets() if "/digits/code/" in uri).replace("s3://", "arn:aws:s3:::")
    assert two.allows(TRAINER, "s3:GetObject", code.replace(code.split("/")[-2], "0" * 20))
    assert not two.allows(TRAINER, "s3:PutObject", code)


def test_a_job_without_keys_or_a_network_gets_no_rights_to_them(two):
    assert not [
        s for s in two.statements(TRAINER) if "ec2:" in str(s["Action"]) or "kms:" in str(s["Action"])
    ]


def test_more_data_can_be_allowed_for_a_runs_inputs():
    stack = new_stack()
    lake = s3.Bucket(stack, "Lake", encryption_key=kms.Key(stack, "LakeKey"))
    Pipeline(stack, "Digits", template=plain()).allow_inputs_from(lake, "exports")
    made = Synthesized(stack)
    assert made.allows(TRAINER, "s3:GetObject", f"{made.arn('Lake')}/exports/today/a.csv")
    assert made.allows(TRAINER, "s3:ListBucket", made.arn("Lake"))
    assert made.allows(TRAINER, "kms:Decrypt", made.arn("LakeKey"))
    assert not made.allows(TRAINER, "s3:GetObject", f"{made.arn('Lake')}/exports-private/a.csv")
    assert not made.allows(TRAINER, "s3:PutObject", f"{made.arn('Lake')}/exports/a.csv")


@pytest.mark.slow
def test_data_that_is_allowed_can_be_fingerprinted_and_so_can_an_image_of_ones_own():
    stack = new_stack()
    lake = s3.Bucket(stack, "Lake")
    Pipeline(stack, "Digits", template=plain(job_with(), cache=True)).allow_inputs_from(lake, "exports")
    made = Synthesized(stack)
    for role in ("Digits/Cache/Role", "Digits/TraceSources/Role"):
        assert made.allows(role, "s3:ListBucket", made.arn("Lake"))
        assert not made.allows(role, "s3:GetObject", f"{made.arn('Lake')}/exports/a.csv")
    repository = f"arn:aws:ecr:us-east-1:{ACCOUNT}:repository/mine"
    assert made.allows("Digits/Cache/Role", "ecr:DescribeImages", repository)


@pytest.mark.slow
def test_a_jobs_own_role_gets_statements_only_if_the_construct_is_given_it():
    stack, arn = new_stack(), f"arn:aws:iam::{ACCOUNT}:role/trainer"
    alone = Pipeline(stack, "Alone", template=plain(job_with(RoleArn=arn), "alone"))
    with pytest.raises(InvalidTemplate, match="names its own role"):
        alone.allow_inputs_from(alone.bucket)
    role = iam.Role.from_role_arn(stack, "Trainer", arn)
    Pipeline(stack, "Digits", template=plain(job_with(RoleArn=arn)), training_role=role)
    made = Synthesized(stack)
    (policy,) = [
        made.properties(path) for path in made.paths_of("IAM::Policy") if path.startswith("Trainer/")
    ]
    assert policy["Roles"] == ["trainer"]
    assert f"{made.arn('Digits/Bucket')}/digits/models*" in str(policy)
    assert len(made.warnings) == 1


@pytest.mark.slow
def test_a_key_and_a_vpc_reach_the_job_the_model_and_the_role():
    stack = new_stack()
    vpc, key = ec2.Vpc(stack, "Vpc", max_azs=2), kms.Key(stack, "Key")
    subnets = ec2.SubnetSelection(subnets=vpc.private_subnets[:1])
    Pipeline(stack, "Digits", template=plain(), vpc=vpc, vpc_subnets=subnets, encryption_key=key)
    made = Synthesized(stack)
    states = made.definition()["States"]
    network = {
        "Subnets": [made.name("Vpc/PrivateSubnet1/Subnet")],
        "SecurityGroupIds": [made.name("Digits/Network/SecurityGroup")],
    }
    for variable in ("defaults", "serving"):
        assert next(values_of(states["Prepare"]["Assign"][variable], "VpcConfig")) == network
    assert next(values_of(states["Prepare"], "KmsKeyId")) == made.arn("Key")
    assert list(values_of(made.properties("Digits/Bucket"), "KMSMasterKeyID")) == [made.arn("Key")]
    assert made.allows(TRAINER, "ec2:CreateNetworkInterface", "*")
    assert all(
        made.allows(TRAINER, f"kms:{a}", made.arn("Key")) for a in ("Decrypt", "Encrypt", "GenerateDataKey")
    )
    assert not made.allows(TRAINER, "kms:CreateGrant", made.arn("Key"))


@pytest.mark.slow
def test_a_requests_own_keys_network_and_file_system_get_their_permissions():
    mount = {
        "FileSystemId": "fs-0123456789abcdef0",
        "FileSystemType": "FSxLustre",
        "FileSystemAccessMode": "ro",
        "DirectoryPath": "/mount/data",
    }
    job = job_with(
        OutputDataConfig={"KmsKeyId": "alias/models"},
        ResourceConfig=job_with().request["ResourceConfig"] | {"VolumeKmsKeyId": "1234-abcd"},
        VpcConfig={"Subnets": ["subnet-1"], "SecurityGroupIds": ["sg-1"]},
        InputDataConfig=[{"ChannelName": "big", "DataSource": {"FileSystemDataSource": mount}}],
    )
    Pipeline(stack := new_stack(), "Digits", template=plain(job))
    made = Synthesized(stack)
    assert made.allows(TRAINER, "kms:CreateGrant", f"{KMS}:key/1234-abcd")
    (by_alias,) = made.allowing(TRAINER, "kms:Encrypt", f"{KMS}:key/any-other")
    assert by_alias["Condition"] == {"ForAnyValue:StringEquals": {"kms:ResourceAliases": "alias/models"}}
    assert made.allows(TRAINER, "ec2:DescribeSubnets", "*")
    assert made.allows(TRAINER, "fsx:DescribeFileSystems", "*")


@pytest.mark.slow
@pytest.mark.parametrize("attribute", ["key_id", "key_arn"])
def test_a_key_of_the_stack_may_be_named_by_id_or_by_arn(attribute):
    stack = new_stack()
    job = job_with(OutputDataConfig={"KmsKeyId": getattr(kms.Key(stack, "Key"), attribute)})
    Pipeline(stack, "Digits", template=plain(job))
    made = Synthesized(stack)
    assert made.allows(TRAINER, "kms:Encrypt", made.arn("Key"))


def test_a_new_vpc_is_refused_for_a_file_system():
    with pytest.raises(InvalidTemplate, match="cannot reach"):
        Pipeline(new_stack(), "Digits", template=plain(inputs=FileSystem(tags={"Name": "a"})), vpc=True)


def test_more_security_groups_than_sagemaker_takes_are_refused():
    stack = new_stack(cdk.Environment(region="us-east-1"))
    groups = [ec2.SecurityGroup.from_security_group_id(stack, f"G{n}", f"sg-{n}") for n in range(6)]
    with pytest.raises(InvalidTemplate, match="6 security_groups"):
        Pipeline(stack, "Digits", template=plain(), vpc=True, security_groups=groups)
