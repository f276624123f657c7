import pytest

from pipelines.functions.lib.checkpoint_files import File, name_of, newest, usable

TRAINER = ("model.safetensors", "training_args.bin", "optimizer.pt", "trainer_state.json")


def files(at, *names, size=100, place="live"):
    return {name: File(f"{place}/{name}", size, at, "") for name in names}


def trainer(step, names=TRAINER, **more):
    return files(step, *(f"checkpoint-{step}/{name}" for name in names), **more)


@pytest.mark.parametrize(
    "half",
    [
        trainer(100, TRAINER[1:]),
        trainer(100, TRAINER[:1]),
        trainer(100) | trainer(100, TRAINER[:1], size=10),
        trainer(100) | files(100, "checkpoint-100/optimizer.pt.sagemaker-uploading"),
    ],
)
def test_half_of_a_checkpoint_is_left_behind(half):
    assert usable(trainer(90) | half) == trainer(90)
    assert usable(half, secured=trainer(90, place="copy")) == trainer(90, place="copy")


def test_a_first_checkpoint_needs_trainers_state_and_one_being_deleted_is_of_no_use():
    assert usable(trainer(10, TRAINER[:3])) == {}
    assert usable(trainer(10, TRAINER[2:]) | trainer(20), until=15) == {}


def test_after_trouble_only_what_came_before_it_passes_and_the_best_one_with_it():
    live = (
        trainer(20)
        | trainer(90)
        | trainer(100)
        | files(101, "model.safetensors", "runs/events.out.tfevents.1")
    )
    found = usable(live, 85, trainer(80, place="copy"))
    assert (found, name_of(found)) == (trainer(20) | trainer(80, place="copy"), "checkpoint-80")


def test_files_that_are_overwritten_come_from_the_copy_together():
    live, copy = (
        files(50, "model.pt") | files(90, "optimizer.pt"),
        files(40, "model.pt", "optimizer.pt", place="copy"),
    )
    assert usable(live, 60, copy) == copy
    assert usable(live, 95, copy) == live


def test_a_copy_has_the_last_version_and_every_shard():
    shards = files(1, "model-00001-of-00002.bin", "model-00002-of-00002.bin", "rank_0.pt", "rank_1.pt")
    versions = [files(n, f"epoch={n}-step={n}0.ckpt", f"ckpt-{n}.index", f"ckpt-{n}.data-0") for n in (9, 10)]
    assert newest(shards | versions[0] | versions[1]) == shards | versions[1]


def test_names_that_the_script_has_given_up_do_not_pile_up_in_the_copies():
    live = files(2, "acc=0.95-epoch=2.ckpt")
    assert usable(live, secured=files(1, "acc=0.91-epoch=1.ckpt", place="copy")) == live
