"""A shim for what scripts import from `sagemaker-training`: `environment`."""
