"""Which fields of a request the local cloud takes. It refuses any other, also one that AWS adds later.

A field is honoured, or has no meaning on one computer. Required fields need not be listed.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from pipelines.local.api import Request, unsupported
from pipelines.specs.aws.shapes import service_model


def _words(table: Mapping[str, str]) -> dict[str, frozenset[str]]:
    return {key: frozenset(words.split()) for key, words in table.items()}


NO_LOCAL_MEANING = _words(
    {
        "Hardware": """AcceleratorType AllocationStrategy CapacityReservationConfig InferenceAmiVersion InfraCheckConfig
            InstancePlacementConfig MaxConcurrentTransforms MaxPendingTimeInSeconds ModelDataDownloadTimeoutInSeconds
            RetryStrategy TrainingPlanArn TransformAmiVersion VariantInstanceProvisionTimeoutInSeconds
            VolumeSizeInGB""",
        "Access": """EnableSSMAccess ImageConfig ModelAccessConfig RemoteDebugConfig RoleARN SessionChainingConfig
            TrainingImageConfig""",
        "Encryption and networks": """EnableInterContainerTrafficEncryption KmsKeyId NetworkConfig SecurityConfig
            VolumeKmsKeyId VpcConfig""",
        "Traffic and scaling": """BlueGreenUpdatePolicy DesiredWeight InitialVariantWeight
            PredictiveScalingPolicyConfiguration RollingUpdatePolicy RoutingConfig StepScalingPolicyConfiguration
            SuspendedState TargetTrackingScalingPolicyConfiguration""",
        "Monitoring": """ContainerMetricsConfig CoreDumpConfig DebugHookConfig EnableSageMakerMetricsTimeSeries
            ExperimentConfig MetricsConfig ProfilerConfig""",
    }
)
"""By topic, as in the manual. They are checked, kept and described, and change nothing."""

_EVERYWHERE = frozenset(
    ["MaxResults", "NameContains", "NextToken", "SortBy", "SortOrder", "StatusEquals", "Tags"]
)
_JOB = """AlgorithmSpecification CheckpointConfig EnableManagedSpotTraining EnableNetworkIsolation Environment
    InputDataConfig ResourceConfig StoppingCondition"""
_VERSION_DETAILS = (
    "CustomerMetadataProperties InferenceSpecification ModelApprovalStatus ModelCard ModelLifeCycle SourceUri"
)
HONOURED = _words(
    {
        # Training
        "CreateTrainingJobRequest": f"""{_JOB} DebugRuleConfigurations HyperParameters ProfilerRuleConfigurations
            TensorBoardOutputConfig""",
        "AlgorithmSpecification": """AlgorithmName ContainerArguments ContainerEntrypoint MetricDefinitions
            TrainingImage""",
        "Channel": "CompressionType ContentType InputMode RecordWrapperType ShuffleConfig",
        "CheckpointConfig": "LocalPath",
        "DataSource": "FileSystemDataSource S3DataSource",
        "OutputDataConfig": "CompressionType",
        "ResourceConfig": "InstanceCount InstanceGroups InstanceType KeepAlivePeriodInSeconds",
        "S3DataSource": "AttributeNames InstanceGroupNames S3DataDistributionType",
        "StoppingCondition": "MaxRuntimeInSeconds MaxWaitTimeInSeconds",
        "TensorBoardOutputConfig": "LocalPath",
        "UpdateTrainingJobRequest": "ResourceConfig",
        # Tuning
        "CreateHyperParameterTuningJobRequest": "TrainingJobDefinition",
        "BestObjectiveNotImproving": "MaxNumberOfTrainingJobsNotImproving",
        "ContinuousParameterRange": "ScalingType",
        "HyperbandStrategyConfig": "MaxResource MinResource",
        "HyperParameterAlgorithmSpecification": "AlgorithmName MetricDefinitions TrainingImage",
        "HyperParameterTrainingJobDefinition": f"""{_JOB} DefinitionName HyperParameterTuningResourceConfig
            StaticHyperParameters""",
        "HyperParameterTuningJobConfig": """HyperParameterTuningJobObjective ParameterRanges RandomSeed StrategyConfig
            TrainingJobEarlyStoppingType TuningJobCompletionCriteria""",
        "HyperParameterTuningJobStrategyConfig": "HyperbandStrategyConfig",
        "HyperParameterTuningResourceConfig": "InstanceConfigs InstanceCount InstanceType",
        "IntegerParameterRange": "ScalingType",
        "ParameterRanges": "CategoricalParameterRanges ContinuousParameterRanges IntegerParameterRanges",
        "ResourceLimits": "MaxNumberOfTrainingJobs MaxRuntimeInSeconds",
        "TuningJobCompletionCriteria": "BestObjectiveNotImproving ConvergenceDetected TargetObjectiveMetricValue",
        # Processing and transforms
        "CreateProcessingJobRequest": "Environment ProcessingInputs ProcessingOutputConfig StoppingCondition",
        "AppSpecification": "ContainerArguments ContainerEntrypoint",
        "ProcessingClusterConfig": "InstanceCount InstanceType",
        "ProcessingInput": "S3Input",
        "ProcessingOutput": "S3Output",
        "ProcessingS3Input": "LocalPath S3DataDistributionType",
        "ProcessingS3Output": "LocalPath",
        "CreateTransformJobRequest": "BatchStrategy DataProcessing Environment MaxPayloadInMB ModelClientConfig",
        "ModelClientConfig": "InvocationsMaxRetries InvocationsTimeoutInSeconds",
        "TransformInput": "CompressionType ContentType SplitType",
        "TransformOutput": "Accept AssembleWith",
        # Models and endpoints
        "CreateModelInput": """Containers EnableNetworkIsolation ExecutionRoleArn InferenceExecutionConfig
            PrimaryContainer""",
        "ContainerDefinition": "ContainerHostname Environment Image ModelDataSource ModelDataUrl",
        "ModelDataSource": "S3DataSource",
        "CreateEndpointConfigInput": "AsyncInferenceConfig DataCaptureConfig",
        "AsyncInferenceOutputConfig": "S3FailurePath S3OutputPath",
        "CaptureContentTypeHeader": "CsvContentTypes JsonContentTypes",
        "DataCaptureConfig": "CaptureContentTypeHeader EnableCapture",
        "ProductionVariant": """ContainerStartupHealthCheckTimeoutInSeconds InitialInstanceCount InstanceType ModelName
            ServerlessConfig""",
        "ProductionVariantServerlessConfig": "ProvisionedConcurrency",
        "CreateEndpointInput": "DeploymentConfig",
        "UpdateEndpointInput": "DeploymentConfig ExcludeRetainedVariantProperties RetainAllVariantProperties",
        "Alarm": "AlarmName",
        "AutoRollbackConfig": "Alarms",
        "DeploymentConfig": "AutoRollbackConfiguration",
        "DesiredWeightAndCapacity": "DesiredInstanceCount",
        "InvokeEndpointInput": "Accept ContentType CustomAttributes InferenceId TargetVariant",
        "InvokeEndpointAsyncInput": """Accept ContentType CustomAttributes InferenceId InputLocation
            InvocationTimeoutSeconds RequestTTLSeconds""",
        # The registry
        "CreateModelPackageGroupInput": "ModelPackageGroupDescription",
        "CreateModelPackageInput": f"""{_VERSION_DETAILS} AdditionalInferenceSpecifications ClientToken Domain
            DriftCheckBaselines MetadataProperties ModelMetrics ModelPackageDescription ModelPackageGroupName
            SamplePayloadUrl SkipModelValidation Task""",
        "UpdateModelPackageInput": f"""{_VERSION_DETAILS} ApprovalDescription ClientToken
            CustomerMetadataPropertiesToRemove""",
        "ListModelPackagesInput": "ModelApprovalStatus ModelPackageGroupName",
        # Application Auto Scaling
        "RegisterScalableTargetRequest": "MaxCapacity MinCapacity",
        "PutScalingPolicyRequest": "PolicyType",
        "DescribeScalableTargetsRequest": "ResourceIds ScalableDimension",
        "DescribeScalingPoliciesRequest": "PolicyNames ResourceId ScalableDimension",
    }
)
"""The optional fields of each of botocore's shapes."""

_KEPT_WHOLE = frozenset(
    [
        *_VERSION_DETAILS.split(),
        *("AdditionalInferenceSpecifications", "DriftCheckBaselines", "MetadataProperties", "ModelMetrics"),
        *("DebugRuleConfigurations", "ProfilerRuleConfigurations"),
    ]
)
"""Records that are only stored, and rules that end in `Error` whatever they hold."""

_ONLY = {
    "ContainerDefinition.Mode": "SingleModel",
    "ConvergenceDetected.CompleteOnConvergence": "Disabled",
    "DataProcessing.InputFilter": "$",
    "DataProcessing.JoinSource": "None",
    "DataProcessing.OutputFilter": "$",
    "DescribeModelPackageInput.IncludedData": "AllData",
    "InferenceExecutionConfig.Mode": "Serial",
    "ListModelPackagesInput.ModelPackageType": "Versioned",
    "ProcessingS3Input.S3CompressionType": "None",
    "ProcessingS3Input.S3InputMode": "File",
}
"""Fields of which one value is honoured."""

_NOT_INSPECTED = _KEPT_WHOLE.union(*NO_LOCAL_MEANING.values())


def refuse_unsupported(service: str, operation: str, request: Request) -> None:
    """For a request that fits botocore's model."""
    shape = service_model(service).operation_model(operation).input_shape
    if field := next(_unsupported(shape, request, ""), None):
        raise unsupported(f"{field} in {operation}")


def _unsupported(shape: Any, value: Any, path: str) -> Iterator[str]:
    if shape.type_name == "list":
        for item in value:
            yield from _unsupported(shape.member, item, path)
    elif shape.type_name == "structure":
        for name, item in value.items():
            only = _ONLY.get(f"{shape.name}.{name}")
            # The SDKs send many options switched off or empty.
            if not item or item == only or name in _NOT_INSPECTED:
                continue
            if only:
                yield f"{path}{name}={item}"
            elif (
                name in shape.required_members or name in _EVERYWHERE or name in HONOURED.get(shape.name, ())
            ):
                yield from _unsupported(shape.members[name], item, f"{path}{name}.")
            else:
                yield path + name
