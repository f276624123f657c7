"""What a repair may change about a job, and how hyperparameters are written in a request."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

# Without their underscores, dashes or capitals, the likeliest first.
_RATE_NAMES = (
    *("learningrate", "lr", "eta", "learningrateinit", "baselr", "eta0", "baselearningrate", "initlr"),
    *("initiallr", "initiallearningrate", "maxlr", "peaklr", "lr0", "learnrate", "lrate"),
)
_BATCH_NAMES = (
    *("perdevicetrainbatchsize", "pergputrainbatchsize", "microbatchsize", "trainbatchsize", "batchsize"),
    *("minibatchsize", "trainingbatchsize", "batchsizepergpu", "perdevicebatchsize", "batch", "bs"),
)
EPOCHS_NAMES = ("epochs", "numepochs", "nepochs", "numtrainepochs", "maxepochs", "trainepochs", "epoch")
STEPS_NAMES = (
    *("maxsteps", "steps", "numsteps", "trainsteps", "totalsteps", "numtrainsteps", "maxtrainsteps"),
    *("maxiter", "maxiters", "iterations", "numiterations", "numround", "numboostround", "nestimators"),
)
ACCUMULATION_NAMES = (
    *(
        "gradientaccumulationsteps",
        "gradientaccumulation",
        "gradaccumulationsteps",
        "gradaccumsteps",
        "gradaccum",
    ),
    *("gradaccsteps", "accumulategradbatches", "accumulationsteps", "accumsteps", "accumiter", "updatefreq"),
)
# Not `max_iter` or `iterations`, which count epochs in scikit-learn and trees in CatBoost.
BATCH_COUNT_NAMES = (
    *("maxsteps", "steps", "numsteps", "trainsteps", "totalsteps", "numtrainsteps", "maxtrainsteps"),
    *("maxiters", "stepsperepoch", "warmupsteps", "numwarmupsteps", "lrwarmupsteps", "warmupiters"),
)
_RATE_WORDS = frozenset({"rate", "learningrate", "lr", "eta", "eta0", "lr0"})


def encode(value: object, script_mode: bool) -> str:
    """A value as a request carries it: JSON for the toolkit in a framework's image, else plain text."""
    return json.dumps(value, allow_nan=False) if script_mode else str(value)


def unquote(encoded: str) -> str:
    """A hyperparameter as a person would write it."""
    if encoded.startswith('"'):
        try:
            return str(json.loads(encoded))
        except ValueError:
            pass
    return encoded


def as_number(encoded: str) -> int | float | None:
    """The finite number that a hyperparameter holds, quoted or not."""
    text = unquote(encoded).strip()
    try:
        number = int(text) if re.fullmatch(r"[-+]?[0-9]+", text) else float(text)
        return number if math.isfinite(number) else None
    except (ValueError, OverflowError):
        return None


def is_rate(name: str) -> bool:
    """Whether the name says that the value is a rate, and so may have a fraction."""
    return not _RATE_WORDS.isdisjoint(re.split(r"[-_.]", name.lower()))


@dataclass(frozen=True)
class Settings:
    """The settings of one attempt. Hyperparameters are encoded as in the request."""

    hyperparameters: Mapping[str, str]
    script_mode: bool = True
    instance_type: str = ""
    volume_size: int = 30

    def with_hyperparameter(self, name: str, encoded: str) -> "Settings":
        return replace(self, hyperparameters={**self.hyperparameters, name: encoded})

    def own_names(self) -> list[str]:
        """The user's hyperparameters: those that start with `sagemaker_` belong to the image."""
        return sorted(name for name in self.hyperparameters if not name.startswith("sagemaker_"))

    def own_values(self) -> dict[str, str | float]:
        """As a job reads them: `0.1`, `"0.1"` and `1e-1` are one value."""
        texts = {name: unquote(self.hyperparameters[name]) for name in self.own_names()}
        return {name: text if (number := as_number(text)) is None else number for name, text in texts.items()}

    def same_as(self, other: "Settings") -> bool:
        """Whether a job would see no difference."""
        has_same_hardware = (self.instance_type, self.volume_size) == (other.instance_type, other.volume_size)
        return has_same_hardware and self.own_values() == other.own_values()

    def learning_rate_name(self) -> str | None:
        return self.usual_name(_RATE_NAMES)

    def batch_size_name(self) -> str | None:
        return self.usual_name(_BATCH_NAMES)

    def usual_name(self, usual: Sequence[str]) -> str | None:
        """The numeric hyperparameter that goes by one of these names, perhaps in a group (`optimizer.lr`)."""
        numeric = {
            re.sub("[-_]", "", name.rpartition(".")[2].lower()): name
            for name in sorted(self.hyperparameters, key=lambda name: (-len(name), name))
            if as_number(self.hyperparameters[name]) is not None
        }
        return next((numeric[name] for name in usual if name in numeric), None)

    def number(self, name: str | None) -> float | None:
        return as_number(self.hyperparameters.get(name or "", ""))
