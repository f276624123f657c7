"""Names and limits that machines and functions must agree on."""

EXECUTION_TAG = "pipelines:execution"
"""On all that a run creates: the execution's ARN, which also names the pipeline."""
RUN_TAG = "pipelines:run"
"""Tells apart two executions with one ARN, as there are once a deleted machine is made again."""
JOB_TAG = "pipelines:job"
"""On an endpoint config: the job whose model it serves, and whose metrics a later model must beat."""
STEP_TAG = "pipelines:step"
"""On the jobs of a `Train` step whose model is not the one that is released."""
RECIPE_TAG = "pipelines:recipe"
PREPROCESSOR_TAG = "pipelines:preprocessor"
"""On a job that trained on transformed data: the job whose artifact transformed it."""

RESTORE_SUFFIX = "-restore"
"""Ends the name of a run that the clean-up starts, to take an unverified model off the endpoint."""

LOG_HEADING, MODEL_HEADING = "\n\nThe log ends:", "\n\nThe model's answer:"
"""What follows either in a failure's cause may show secrets or people's data, and stays out of notifications."""

TRAINING_LOGS = "/aws/sagemaker/TrainingJobs"
"""Also the CloudWatch namespace of a job's metrics."""
ENDPOINT_LOGS = "/aws/sagemaker/Endpoints/"
"""Followed by the endpoint's name."""

VARIANT = "AllTraffic"
"""Autoscaling and retained properties find a variant by its name, so it never changes."""
STAGING_SUFFIX = "-staging"

WAKE_ALARM = "pipelines-wake-"
"""Followed by an endpoint's name, it is the alarm that gives that endpoint its first instance."""

METRIC_NAMESPACE = "Pipelines"
DRIFT_METRIC = "DriftedColumns"

MOST_JOBS = 99
"""Of one run's attempts. Names have room for two digits, and the history for about that many."""

LAST_EVENTS = ("ExecutionSucceeded", "ExecutionFailed", "ExecutionAborted", "ExecutionTimedOut")
"""One of these ends an execution's history."""

MAX_REQUEST_BYTES = 6_291_456
"""Of a request to a real-time endpoint."""

STEP_COMMENT = "Step: "
"""Followed by a step's name, it is the Comment of each of that step's states."""
FIND_RUN_TO_RESUME = "Find Run to Resume"
"""The state that a machine has if it can read the run that it resumes."""
