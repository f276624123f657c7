"""Sends a sample of the starts through whole machines, to see whether the replay tells the truth."""

import json
import random
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.repair.policies import ours
from benchmarks.repair.sweeps import Run, Sweep
from pipelines import Gate, RetrainingPipeline, TrainingJob
from pipelines.local import LocalCloud

_MODES = ("fault", "doubt", "gate")


def disagreements(sweeps: Sequence[Sweep], size: int) -> Iterator[str]:
    """Of `size` faulty starts drawn at random, those that tried other rates or released another model."""
    chance = random.Random(0)
    families = sorted({sweep.family for sweep in sweeps})
    with tempfile.TemporaryDirectory() as folder, LocalCloud(Path(folder, "cloud")):
        for number in range(size):
            family, mode = families[number // len(_MODES) % len(families)], _MODES[number % len(_MODES)]
            starts = [(s, run.rate) for s in sweeps if s.family == family for run in s.faulty_starts()]
            sweep, start = chance.choice(starts)
            replayed = ours(sweep, start, gated=mode == "gate", search_on=mode)
            rates, released = through_the_machine(sweep, start, mode, Path(folder, f"repair-{number}"))
            if (rates, released) != (replayed.rates, replayed.released):
                yield f"{sweep.name}, {mode}: the machine tried {rates}, and the replay {replayed.rates}"


def through_the_machine(
    sweep: Sweep, start: float, mode: str, folder: Path
) -> tuple[list[float], Run | None]:
    """The rates that it tries, and the run that it releases. The job prints the nearest recorded run."""
    folder.mkdir()
    runs = [{"rate": run.rate, "log": run.log, "result": run.validation} for run in sweep.runs]
    (folder / "runs.json").write_text(json.dumps(runs))
    shutil.copy(Path(__file__).with_name("play.py"), folder)
    job = TrainingJob.from_script(
        "play.py",
        source_dir=str(folder),
        framework="sklearn",
        version="1.9-0",
        hyperparameters=sweep.hyperparameters | {sweep.rate_name: start},
        metrics={"result": r"result=(\S+)"},
    )
    pipeline = RetrainingPipeline(
        job,
        pipeline_name=folder.name,
        deploy=False,
        notify=False,
        gate=Gate("result", minimum=sweep.gate) if mode == "gate" else None,
        search_on="doubt" if mode == "doubt" else "fault",
    )
    pipeline.create()
    result = pipeline.execute().wait(timeout=600, check=False)
    rates = {each["job_name"]: float(each["hyperparameters"][sweep.rate_name]) for each in result.attempts}
    kept = [rate for job_name, rate in rates.items() if f"/{job_name}/" in (result.model_data or "")]
    return list(rates.values()), sweep.at(kept[0]) if result.status == "SUCCEEDED" else None
