"""What AWS's XGBoost examples call before they train on several hosts."""


def _wait_hostname_resolution() -> None:
    """Every host is this computer, so there is nothing to wait for."""
