"""Training on several hosts. Here they exchange nothing: each trains on its own share of the data."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def wait_hostname_resolution(sm_hosts: Sequence[str]) -> None:
    """Every host is this computer, so there is nothing to wait for."""


def rabit_run(
    exec_fun: Callable[..., Any],
    args: Mapping[str, Any],
    include_in_training: bool,
    hosts: Sequence[str],
    current_host: str,
    update_rabit_args: bool = False,
    **_: Any,
) -> None:
    print("The local cloud has no Rabit, so each host trains alone on the data that it was given.")
    if include_in_training:
        exec_fun(**{**args, **({"is_master": current_host == min(hosts)} if update_rabit_args else {})})
