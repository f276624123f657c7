"""Runs as a SageMaker job: puts serving code into an artifact's code/."""

import os
import shutil
import tarfile
from pathlib import Path


def unpack(archive: Path, destination: Path) -> None:
    with tarfile.open(archive) as tar:
        tar.extractall(destination, filter="data")


def main() -> None:
    target, model = Path(os.environ["SM_MODEL_DIR"]), Path(os.environ["SM_CHANNEL_ARTIFACT"])
    if (model / "model.tar.gz").is_file():
        unpack(model / "model.tar.gz", target)
    else:
        shutil.copytree(model, target, dirs_exist_ok=True)
    for archive in Path(os.environ["SM_CHANNEL_SOURCE"]).iterdir():
        unpack(archive, target / "code")


if __name__ == "__main__":
    main()
