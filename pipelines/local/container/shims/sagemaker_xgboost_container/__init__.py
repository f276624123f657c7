"""A shim for what scripts import from the package in AWS's XGBoost image, which is not on PyPI."""
