"""The file that runs in front of a script with `checkpoints=True`."""

import copy
import zipfile

import pytest

from pipelines.specs.jobs.pipelines_checkpoints import apply_rate, remove_unfinished, scale_rates


def left_in(folder):
    return sorted(each.relative_to(folder).as_posix() for each in folder.rglob("*") if each.is_file())


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("x")


def test_each_group_and_schedule_is_scaled_once_however_often_the_job_restarts():
    groups = [{"lr": 0.02, "initial_lr": 0.1, "params": [0]}, {"lr": 0.002, "params": [1]}]
    state = {
        "optimizer_states": [{"param_groups": groups}],
        "lr_schedulers": [{"base_lrs": [0.1]}],
        "own": {"lr": 3},
    }
    assert scale_rates(state, 0.1, 0.05)
    once = copy.deepcopy(state)
    assert (scale_rates(state, 0.1, 0.05), state) == (False, once)
    scale_rates(state, 0.1, 0.01)
    rates = [
        groups[0]["lr"],
        groups[0]["initial_lr"],
        groups[1]["lr"],
        *state["lr_schedulers"][0]["base_lrs"],
    ]
    assert (rates, state["own"]) == (pytest.approx([0.002, 0.01, 0.0002, 0.01]), {"lr": 3})


def test_what_an_interruption_has_cut_off_is_removed(tmp_path):
    write(tmp_path, "checkpoint-9/model.safetensors", "checkpoint-9/rng", "checkpoint-10/model.safetensors")
    with zipfile.ZipFile(tmp_path / "whole.ckpt", "w") as archive:
        archive.writestr("data.pkl", "x")
    (tmp_path / "last.ckpt").write_bytes((tmp_path / "whole.ckpt").read_bytes()[:30])
    remove_unfinished(tmp_path)
    assert left_in(tmp_path) == ["checkpoint-9/model.safetensors", "checkpoint-9/rng", "whole.ckpt"]


@pytest.mark.slow
def test_an_optimizer_that_cannot_be_changed_is_removed_only_where_trainer_does_without(tmp_path):
    write(tmp_path, "checkpoint-9/optimizer.pt", "checkpoint-9/trainer_state.json", "own/optimizer.pt")
    apply_rate(tmp_path, 0.1, 0.05)
    assert left_in(tmp_path) == ["checkpoint-9/trainer_state.json", "own/optimizer.pt"]
