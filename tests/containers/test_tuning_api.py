"""The local cloud's tuning jobs, called as any client would."""

import boto3
import pytest
from botocore.exceptions import ClientError

from pipelines.local import faults
from tests.containers.sagemaker_calls import unique
from tests.support.runs import TOY, eventually, names_of

ACCURACY = {"Name": "accuracy", "Regex": r"accuracy=(\S+)"}
RATE = {"Name": "rate", "MinValue": "0.1", "MaxValue": "0.6"}
HARDWARE = {"InstanceType": "ml.m5.large", "InstanceCount": 1, "VolumeSizeInGB": 1}


def request(aws, name=None, config=None, definition=None):
    code = aws.pack({"trial.py": TOY.with_name("trial.py").read_text()})
    return {
        "HyperParameterTuningJobName": name or unique(),
        "HyperParameterTuningJobConfig": {
            "Strategy": "Bayesian",
            "HyperParameterTuningJobObjective": {"Type": "Maximize", "MetricName": "accuracy"},
            "ResourceLimits": {"MaxNumberOfTrainingJobs": 4, "MaxParallelTrainingJobs": 2},
            "ParameterRanges": {"ContinuousParameterRanges": [RATE]},
        }
        | (config or {}),
        "TrainingJobDefinition": {
            "AlgorithmSpecification": {
                "TrainingImage": "own",
                "TrainingInputMode": "File",
                "MetricDefinitions": [ACCURACY],
            },
            "StaticHyperParameters": {"sagemaker_program": "trial.py", "sagemaker_submit_directory": code},
            "RoleArn": "arn:aws:iam::123456789012:role/trainer",
            "OutputDataConfig": {"S3OutputPath": code.rpartition("/")[0]},
            "ResourceConfig": HARDWARE,
            "StoppingCondition": {"MaxRuntimeInSeconds": 3600},
        }
        | (definition or {}),
    }


def searched(given):
    """Its description at the end, and its trials from the worst to the best."""
    sagemaker, named = (
        boto3.client("sagemaker"),
        {"HyperParameterTuningJobName": given["HyperParameterTuningJobName"]},
    )
    sagemaker.create_hyper_parameter_tuning_job(**given)
    eventually(
        lambda: "HyperParameterTuningEndTime" in sagemaker.describe_hyper_parameter_tuning_job(**named)
    )
    trials = sagemaker.list_training_jobs_for_hyper_parameter_tuning_job(
        **named, SortBy="FinalObjectiveMetricValue", SortOrder="Ascending"
    )
    return sagemaker.describe_hyper_parameter_tuning_job(**named), trials["TrainingJobSummaries"]


@pytest.mark.parametrize("strategy", ["Bayesian", "Random", "Hyperband"])
def test_trials_run_side_by_side_within_their_range(aws, strategy):
    limits = {"StrategyConfig": {"HyperbandStrategyConfig": {"MaxResource": 9}}}
    if strategy == "Hyperband":
        with pytest.raises(ClientError, match="Hyperband needs a MaxResource"):
            searched(request(aws, config={"Strategy": strategy}))
    job, trials = searched(
        request(aws, config={"Strategy": strategy} | (limits if strategy == "Hyperband" else {}))
    )
    rates = [float(each["TunedHyperParameters"]["rate"]) for each in trials]
    assert (job["HyperParameterTuningJobStatus"], len(set(rates))) == ("Completed", 4)
    assert 0.1 <= rates[0] <= rates[-1] <= 0.6
    assert job["BestTrainingJob"] == trials[-1]
    at_once = [
        sum(other["CreationTime"] <= each["CreationTime"] < other["TrainingEndTime"] for other in trials)
        for each in trials
    ]
    assert max(at_once) == 2


def test_a_search_ends_at_its_target(aws):
    limits = {"MaxNumberOfTrainingJobs": 9, "MaxParallelTrainingJobs": 1}
    config = {"ResourceLimits": limits, "TuningJobCompletionCriteria": {"TargetObjectiveMetricValue": 0.1}}
    job, trials = searched(request(aws, config=config))
    assert (job["HyperParameterTuningJobStatus"], len(trials)) == ("Completed", 1)


def test_a_search_whose_trials_all_fail_fails(aws):
    aws.cloud.inject(faults.InternalError(times=4))
    job, _ = searched(request(aws))
    assert (job["FailureReason"], job["TrainingJobStatusCounters"]["RetryableError"]) == (
        "All training jobs failed.",
        4,
    )


def ranges(**changes):
    return {"config": {"ParameterRanges": {"ContinuousParameterRanges": [RATE | changes]}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "n" * 33}, "32"),
        ({"config": {"ParameterRanges": {}}}, "searches 0"),
        (ranges(MinValue="0.9"), "low end must be below"),
        (ranges(MinValue="0", ScalingType="Logarithmic"), "never reaches zero"),
        (ranges(MinValue="few"), "finite numbers"),
        ({"config": {"Strategy": "Grid"}}, "only lists of choices"),
        ({"config": {"HyperParameterTuningJobObjective": {"Type": "Maximize", "MetricName": "f1"}}}, "'f1'"),
        (
            {"config": {"ResourceLimits": {"MaxNumberOfTrainingJobs": 751, "MaxParallelTrainingJobs": 1}}},
            "750",
        ),
        ({"definition": {"StaticHyperParameters": {"rate": "1"}}}, "both static and tuned"),
        ({"definition": {"EnableManagedSpotTraining": True}}, "MaxWaitTimeInSeconds"),
        ({"definition": {"HyperParameterTuningResourceConfig": HARDWARE}}, "exactly one"),
    ],
)
def test_what_aws_would_refuse_is_refused(aws, changes, message):
    before = names_of("HyperParameterTuningJob")
    with pytest.raises(ClientError, match=f"Validation.*{message}"):
        boto3.client("sagemaker").create_hyper_parameter_tuning_job(**request(aws, **changes))
    assert names_of("HyperParameterTuningJob") == before
