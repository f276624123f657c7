"""Runs as a SageMaker job, in an image whose Python may be old: puts serving code into an artifact's code/."""

import os
import shutil
import tarfile
from pathlib import Path


def unpack(archive: Path, destination: Path) -> None:
    with tarfile.open(str(archive)) as tar:
        if hasattr(tarfile, "data_filter"):
            tar.extractall(str(destination), filter="data")
            return
        for member in tar.getmembers():
            if any(
                name.startswith("/") or ".." in Path(name).parts for name in (member.name, member.linkname)
            ):
                raise ValueError(f"{archive.name} has {member.name}, which leads out of it.")
        tar.extractall(str(destination))


def main() -> None:
    target, model = Path(os.environ["SM_MODEL_DIR"]), Path(os.environ["SM_CHANNEL_ARTIFACT"])
    if (model / "model.tar.gz").is_file():
        unpack(model / "model.tar.gz", target)
    else:
        for entry in model.iterdir():
            if entry.is_dir():
                shutil.copytree(str(entry), str(target / entry.name))
            else:
                shutil.copy(str(entry), str(target))
    for archive in Path(os.environ["SM_CHANNEL_SOURCE"]).iterdir():
        unpack(archive, target / "code")


if __name__ == "__main__":
    main()
