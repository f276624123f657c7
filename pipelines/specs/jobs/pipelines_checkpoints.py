"""Runs in an image, whose Python may be old: makes the restored checkpoints fit to load, then becomes the script.

`PIPELINES_SCRIPT` is the script's path. After a repair of the learning rate, `PIPELINES_RATES` has the rate that the
training began with, and the one that it is to go on with.
"""

import fcntl
import os
import shutil
import sys
import zipfile
from pathlib import Path
from typing import Any

_RATES = ("lr", "initial_lr", "max_lr", "min_lr", "base_lrs", "_last_lr", "max_lrs")
# Optimizers and schedulers carry this key into later checkpoints, so a restart does not scale a rate twice.
_SCALED_TO = "pipelines_rate"
_TORCH_FILES = (".bin", ".ckpt", ".pt", ".pth", ".tar")
_OF_TRAINER = ("optimizer.pt", "scheduler.pt")


def remove_unfinished(folder: Path) -> None:
    """An interruption can leave half of a checkpoint. Trainer takes the newest, and does not fall back."""
    for path in _torch_files(folder):
        with path.open("rb") as file:
            if file.read(2) == b"PK" and not zipfile.is_zipfile(path):
                _say(f"removed {path.relative_to(folder)}, which was cut off")
                path.unlink()
    for parent in {each.parent for each in folder.rglob("checkpoint-*")}:
        saved = sorted((each for each in parent.glob("checkpoint-*") if _step(each) >= 0), key=_step)
        if saved and _is_unfinished(_names(saved[-1]), _names(saved[-2]) if saved[1:] else set()):
            _say(f"removed {saved[-1].relative_to(folder)}, which lacks some of its files")
            shutil.rmtree(saved[-1])


def apply_rate(folder: Path, first: float, new: float) -> None:
    """A saved optimizer brings its own rate. Scaling that keeps the moments, and the place in the schedule."""
    for path in filter(_may_hold_rates, _torch_files(folder)):
        try:
            import torch

            state = torch.load(path, map_location="cpu", weights_only=False)
            if scale_rates(state, first, new):
                torch.save(state, unfinished := f"{path}.sagemaker-ignore")
                Path(unfinished).replace(path)
                _say(f"gave {path.relative_to(folder)} the repaired rate")
        except Exception as error:  # Unpickling can raise anything. The log will show which rate applies.
            if path.name in _OF_TRAINER and (path.parent / "trainer_state.json").exists():
                path.unlink()
            _say(f"could not give {path.relative_to(folder)} the repaired rate ({type(error).__name__})")


def scale_rates(state: Any, first: float, new: float) -> bool:
    """In each parameter group and scheduler that `state` holds. Gives whether any has changed."""
    if isinstance(state, (list, tuple)):
        return sum(scale_rates(each, first, new) for each in state) > 0
    if not isinstance(state, dict):
        return False
    changed = scale_rates(list(state.values()), first, new)
    has_rates = {"lr", "params"} <= state.keys() or "base_lrs" in state or "_last_lr" in state
    if not has_rates or state.get(_SCALED_TO) == new:
        return changed
    factor = new / state.get(_SCALED_TO, first)
    for key in (each for each in _RATES if state.get(each) is not None):
        rates = state[key]
        state[key] = [each * factor for each in rates] if isinstance(rates, list) else rates * factor
    state[_SCALED_TO] = new
    return True


def _may_hold_rates(path: Path) -> bool:
    """Weights alone, which may be huge, need not be loaded."""
    if not zipfile.is_zipfile(path):
        return True
    with zipfile.ZipFile(path) as archive:
        pickles = [archive.read(name) for name in archive.namelist() if name.endswith("data.pkl")]
    return any(word in each for each in pickles for word in (b"param_groups", b"base_lrs", b"_last_lr"))


def _torch_files(folder: Path) -> "list[Path]":
    found = (each for each in sorted(folder.rglob("*")) if each.is_file() and not each.is_symlink())
    return [each for each in found if each.suffix in _TORCH_FILES and each.name != "training_args.bin"]


def _is_unfinished(names: "set[str]", before: "set[str]") -> bool:
    """Trainer writes its state last."""
    return not names or names < before or ("training_args.bin" in names and "trainer_state.json" not in names)


def _names(folder: Path) -> "set[str]":
    return {each.name for each in folder.iterdir() if each.stat().st_size and ".sagemaker-" not in each.name}


def _step(folder: Path) -> int:
    number = folder.name.rpartition("-")[2]
    return int(number) if number.isdigit() and folder.is_dir() else -1


def _say(text: str) -> None:
    print(f"pipelines: {text}", flush=True)


def main() -> None:
    here, folder = Path(__file__).parent, Path(os.environ.get("SAGEMAKER_BASE_DIR", "/opt/ml"), "checkpoints")
    folder.mkdir(exist_ok=True)
    # torchrun starts this once for each GPU.
    with (here / ".pipelines_checkpoints").open("a") as done:
        fcntl.flock(done, fcntl.LOCK_EX)
        if not os.fstat(done.fileno()).st_size:
            remove_unfinished(folder)
            if os.environ.get("PIPELINES_RATES"):
                apply_rate(folder, *map(float, os.environ["PIPELINES_RATES"].split()))
            done.write("done")
    os.execv(sys.executable, [sys.executable, str(here / os.environ["PIPELINES_SCRIPT"]), *sys.argv[1:]])


if __name__ == "__main__":
    main()
