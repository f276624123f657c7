"""The limits of the model servers in AWS's images, which a transform job's own settings do not change."""

from typing import Any

TIMEOUT_VARIABLE = "SAGEMAKER_MODEL_SERVER_TIMEOUT"
# TorchServe and Multi Model Server also limit the bytes of a request and of its reply.
_SIZE_VARIABLES = {
    "pytorch": ("TS_MAX_REQUEST_SIZE", "TS_MAX_RESPONSE_SIZE"),
    "huggingface": ("MMS_MAX_REQUEST_SIZE", "MMS_MAX_RESPONSE_SIZE"),
}
_LONGEST_INVOCATION, _LARGEST_PAYLOAD = 3600, 100 << 20


def default_limits(framework: str | None) -> dict[str, int]:
    """By the variable that sets each. Those of a user's own image are unknown."""
    sizes = dict.fromkeys(_SIZE_VARIABLES.get(framework or "", ()), 6_553_500)
    return {TIMEOUT_VARIABLE: 60, **sizes} if framework else {}


def raised_limits() -> dict[str, Any]:
    """The fields of CreateTransformJob that let a request with many rows be as slow and large as SageMaker allows."""
    sizes = {name: str(_LARGEST_PAYLOAD) for names in _SIZE_VARIABLES.values() for name in names}
    return {
        "Environment": {TIMEOUT_VARIABLE: str(_LONGEST_INVOCATION), **sizes},
        "ModelClientConfig": {"InvocationsTimeoutInSeconds": _LONGEST_INVOCATION},
    }
