"""How often the live model's rows keep out a model of a broken export, and how often a sound one.

    python -m benchmarks.earlier_rows

The live model and the new one each train on 400 rows of their own, which share no row. Neither logs anything. Each
answers the staging test's requests as CSV, and the judge decides. Only what the live model's rows add is counted.
"""

import base64
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pipelines.functions.lib.earlier_rows import on_earlier_rows
from pipelines.functions.lib.replies import quality
from pipelines.functions.lib.training_rows import Request, Table, requests_of
from pipelines.functions.lib.verdict import Case, judge

ROWS, SEEDS, NOISES = 400, 10, (0.3, 1, 3)
NAMES = ["a", "b", "c", "d", "label"]
CENTRES, SPREADS = np.array([60, 3, 1500, 0]), np.array([5, 0.5, 100, 1])
MODELS = [
    *(Ridge(), DecisionTreeRegressor(random_state=0), RandomForestRegressor(20, random_state=0)),
    LogisticRegression(solver="newton-cholesky"),
    *(DecisionTreeClassifier(random_state=0), RandomForestClassifier(20, random_state=0)),
]
Export = tuple[list[str], Any]
EXPORTS: dict[str, Callable[[Any], Export]] = {
    "sound": lambda rows: (NAMES, rows),
    "columns in another order": lambda rows: (["c", "a", "b", "d", "label"], rows[:, [2, 0, 1, 3, 4]]),
    "a column in other units": lambda rows: (NAMES, rows * [1.8, 1, 1, 1, 1] + [32, 0, 0, 0, 0]),
    "cut to 100 rows": lambda rows: (NAMES, rows[:100]),
    "cut to 12 rows": lambda rows: (NAMES, rows[:12]),
    "a class is missing": lambda rows: (NAMES, rows[rows[:, -1] != 1]),
}


def drawn(chance: np.random.Generator, noise: float, classes: bool) -> Any:
    features = chance.normal(size=(ROWS, 4))
    label = features @ [0.8, 0.4, 0.4, 0.2] + chance.normal(scale=noise, size=ROWS)
    label = np.digitize(label / label.std(), [0, 1]) if classes else label
    return np.column_stack([features * SPREADS + CENTRES, label]).round(3)


def reply_of(model: Any, request: Request) -> bytes:
    rows = np.loadtxt(base64.b64decode(request["body"]).decode().splitlines(), delimiter=",")
    return "\n".join(map(str, model.predict(rows))).encode()


def released(kind: Any, names: list[str], rows: Any) -> tuple[Any, Request, dict[str, Any]]:
    model = clone(kind).fit(rows[:, :-1], rows[:, -1])
    requests = requests_of(Table(names, rows.astype(str).tolist(), is_json=False), ())
    request = next(each for each in requests if (each["form"], each["leaves_out"]) == ("CSV", "last"))
    return model, request, quality(reply_of(model, request), request["rows"], request["labels"])


def is_released(new: dict[str, Any], live: dict[str, Any]) -> bool:
    return judge(Case({"job": "new", "started": 1, "answers": new}, {"answers": live})).release


def verdicts() -> Iterator[tuple[str, bool]]:
    """Of the models that would get in without the live model's rows: each one's export, and whether it stays out."""
    for kind, noise, seed in product(MODELS, NOISES, range(SEEDS)):
        chance, classes = np.random.default_rng(seed), is_classifier(kind)
        _, earlier, live = released(kind, NAMES, drawn(chance, noise, classes))
        for name, export in EXPORTS.items():
            if classes or "class" not in name:
                model, own, answers = released(kind, *export(drawn(chance, noise, classes)))
                found = on_earlier_rows(earlier, reply_of(model, earlier), own) | {"has_traffic": False}
                if is_released(answers, live):
                    yield name, not is_released(answers | {"earlier": found}, live)


def reseeded() -> Iterator[bool]:
    """Whether a sound model is blamed for its serving code, beside one of the same rows and another seed."""
    for noise, seed in product(NOISES, range(5 * SEEDS)):
        rows, records = drawn(np.random.default_rng(seed), noise, classes=False), []
        for state in (0, 1):
            model, _, answers = released(RandomForestRegressor(10, random_state=state), NAMES, rows)
            loss = np.mean((model.predict(rows[:, :-1]) - rows[:, -1]) ** 2)
            records.append({"training_data": "same", "metrics": {"training_loss": loss}, "answers": answers})
        verdict = judge(Case(records[0] | {"job": "new", "started": 1}, records[1]))
        yield verdict.reason == "answers" and not verdict.release


def main() -> None:
    counts = Counter(verdicts())
    for name in EXPORTS:
        print(f"{name}: {counts[name, True]} of {counts[name, True] + counts[name, False]} stay out.")
    blamed = list(reseeded())
    print(f"another seed: {sum(blamed)} of {len(blamed)} stay out for their answers.")


if __name__ == "__main__":
    main()
