"""AWS's images that the tables of sagemaker 2 lack, and will always lack. tests/package holds them against 3's."""

from collections.abc import Mapping
from typing import NamedTuple


class NewerImage(NamedTuple):
    versions: tuple[str, ...]
    """Its name, and then any shorter one."""
    beside: str
    """An older version, which both SDKs know and whose registries hold this one too."""
    names: Mapping[str, str]
    """`repository:tag` for each kind of instance."""
    absent_from: tuple[str, ...] = ()
    """The regions of `beside` that lack it, by how their names start."""


def _for_each_kind(name: str) -> dict[str, str]:
    return {kind: name.format(kind) for kind in ("cpu", "gpu")}


def _on_amazon_linux(version: str, cuda: str) -> NewerImage:
    names = {
        "cpu": f"pytorch:{version}-cpu-amzn2023-sagemaker",
        "gpu": f"pytorch:{version}-{cuda}-amzn2023-sagemaker",
    }
    return NewerImage((version, f"{version}.0"), "2.8.0", names, absent_from=("cn-", "us-gov-"))


_HUGGING_FACE_SERVER = "huggingface-pytorch-inference:2.6.0-transformers5.5.3"

NEWER_IMAGES: Mapping[tuple[str, str], list[NewerImage]] = {
    ("sklearn", "training"): [
        NewerImage((version,), "1.2-1", {"cpu": f"sagemaker-scikit-learn:{version}-cpu-py3"})
        for version in ("1.4-2-py312", "1.9-0")
    ],
    ("xgboost", "training"): [NewerImage(("3.2-0",), "1.7-1", {"cpu": "sagemaker-xgboost:3.2-0"})],
    ("pytorch", "training"): [
        NewerImage(("2.9.0", "2.9"), "2.8.0", _for_each_kind("pytorch-training:2.9.0-{}-py312")),
        NewerImage(("2.10.0", "2.10"), "2.8.0", _for_each_kind("pytorch-training:2.10.0-{}-py313")),
        _on_amazon_linux("2.11", "cu130"),
        _on_amazon_linux("2.12", "cu130"),
        _on_amazon_linux("2.13", "cu133"),
        _on_amazon_linux("2.14", "cu133"),
    ],
    ("huggingface", "training"): [
        NewerImage(
            ("5.3.0", "5.3"),
            "4.56.2",
            {"gpu": "huggingface-pytorch-training:2.9.0-transformers5.3.0-gpu-py312-cu130-ubuntu22.04"},
        )
    ],
    ("huggingface", "inference"): [
        NewerImage(
            ("5.5.3", "5.5"),
            "4.51.3",
            {
                "cpu": f"{_HUGGING_FACE_SERVER}-cpu-py312-ubuntu22.04",
                "gpu": f"{_HUGGING_FACE_SERVER}-gpu-py312-cu124-ubuntu22.04",
            },
        )
    ],
    ("tensorflow", "training"): [
        NewerImage(("2.21.0", "2.21"), "2.19.0", _for_each_kind("tensorflow-training:2.21.0-{}-py312"))
    ],
    ("tensorflow", "inference"): [
        NewerImage(("2.20.0", "2.20"), "2.19.0", _for_each_kind("tensorflow-inference:2.20.0-{}-py312"))
    ],
}
"""By framework and scope, oldest first."""
