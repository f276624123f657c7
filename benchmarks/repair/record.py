"""Trains small networks and boosters at 16 rates or more each, and saves their logs.

    python benchmarks/repair/record.py benchmarks/repair/sweeps.jsonl.gz

It adds the tasks that the file lacks.
It needs torch, transformers, accelerate, scikit-learn and xgboost, and downloads a small pretrained model.
Each task gives its hyperparameters and `train(rate)`, which returns the log and the validation and test scores.
"""

import ast
import contextlib
import copy
import gzip
import io
import json
import random
import sys
import sysconfig
import tempfile
import time
from functools import partial
from itertools import chain
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers
import xgboost
from sklearn import datasets
from torch import nn
from torch.nn.functional import cross_entropy

RATES = (1e-8, 1e-7, 1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
ETAS = (*RATES[:10], 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.6, 1)
MINILM, E5 = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"


def split(inputs, labels):
    """Training (half), validation and test rows."""
    order = torch.randperm(len(labels))
    parts = order.tensor_split([len(order) // 2, len(order) * 3 // 4])
    return [(inputs[rows], labels[rows]) for rows in parts]


@torch.no_grad()
def evaluate(predict, inputs, labels):
    logits = predict(inputs)
    return cross_entropy(logits, labels).item(), (logits.argmax(1) == labels).float().mean().item()


def fit(predict, optimizer, data, steps, every, line, schedule=None, clip=None):
    (inputs, labels), validation, test = data
    log, losses = [], []
    for step in range(1, steps + 1):
        rows = torch.randint(len(labels), (32,))
        loss = cross_entropy(predict(inputs[rows]), labels[rows])
        optimizer.zero_grad()
        loss.backward()
        if clip:
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip)
        optimizer.step()
        losses.append(loss.item())
        if step % every == 0:
            held_out, accuracy = evaluate(predict, *validation)
            values = {"loss": sum(losses[-every:]) / every, "last": losses[-1], "val": held_out}
            values |= {"step": step, "epoch": step // every, "lr": optimizer.param_groups[0]["lr"]}
            log.append(line.format(acc=accuracy, **values))
        if schedule:
            schedule.step()
    return log, accuracy, evaluate(predict, *test)[1]


def characters(topic):
    """One of Python's help texts. Each character's label is the next."""
    text = b" ".join(topics[topic].encode("ascii", "ignore").split())
    rows = torch.tensor(list(text[: len(text) // 17 * 17])).view(-1, 17)
    rows = rows[torch.randperm(len(rows))]
    return [(part[:, :-1], part[:, 1:]) for part in (rows[300:], rows[:150], rows[150:300])]


def gpt(topic, width, layers, steps, decay, line, shown, clip=None):
    """A character model with AdamW, a warm-up and a decay."""
    data = characters(topic)
    config = transformers.GPT2Config(vocab_size=128, n_embd=width, n_layer=layers, n_head=2, n_positions=16)
    config.resid_pdrop = config.embd_pdrop = config.attn_pdrop = 0
    initial = transformers.GPT2LMHeadModel(config)

    def train(rate):
        model = copy.deepcopy(initial)
        optimizer = torch.optim.AdamW(model.parameters(), rate)
        schedule = transformers.get_scheduler(decay, optimizer, steps // 10, steps)
        predict = lambda ids: model(ids, use_cache=False).logits.transpose(1, 2)  # noqa: E731
        return fit(predict, optimizer, data, steps, steps // 20, line, schedule, clip)

    return train, {"max_steps": steps} | shown


def recurrent(topic, cell, width, steps, make_optimizer, line, shown):
    data = characters(topic)
    initial = nn.ModuleList([nn.Embedding(128, 16), cell(16, width, batch_first=True), nn.Linear(width, 128)])

    def train(rate):
        embed, run, head = model = copy.deepcopy(initial)
        predict = lambda ids: head(run(embed(ids))[0]).transpose(1, 2)  # noqa: E731
        return fit(predict, make_optimizer(model.parameters(), rate), data, steps, steps // 15, line)

    return train, {"epochs": 15} | shown


def docstring_lines(package):
    for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if "test" not in path.parts and isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Module):
                yield from (
                    line for line in (ast.get_docstring(node) or "").split("\n") if line.count(" ") > 6
                )


class Classifier(nn.Module):
    """A linear layer on the mean of an encoder's tokens."""

    def __init__(self, encoder, classes):
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.config.hidden_size, classes)

    def forward(self, input_ids, attention_mask, labels):
        tokens = self.encoder(input_ids, attention_mask=attention_mask).last_hidden_state
        logits = self.head((tokens * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True))
        return {"loss": cross_entropy(logits, labels), "logits": logits}


def fine_tune(name, layers, packages, logging_steps, evaluates, shown):
    """The first layers of a pretrained encoder learn which package a line of a docstring is from."""
    lines = [random.sample(sorted(set(map(str.strip, docstring_lines(each)))), 240) for each in packages]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer([*chain(*lines)], padding=True, truncation=True, max_length=14, return_tensors="pt")
    encoder = transformers.AutoModel.from_pretrained(name, num_hidden_layers=layers)
    # Only the words that occur keep their embeddings, which saves most of the optimizer's time.
    words, ids = ids["input_ids"].unique(return_inverse=True)
    kept = encoder.get_input_embeddings().weight[words].detach()
    encoder.set_input_embeddings(nn.Embedding.from_pretrained(kept, freeze=False))
    initial = Classifier(encoder, len(packages))
    training, validation, test = (
        [{"input_ids": x, "attention_mask": x > 0, "labels": y} for x, y in zip(*part, strict=True)]
        for part in split(ids, torch.arange(len(packages)).repeat_interleave(240))
    )

    def accuracy(output):
        return {"accuracy": float((output.predictions.argmax(1) == output.label_ids).mean())}

    def train(rate):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as printed:
            arguments = transformers.TrainingArguments(
                folder,
                learning_rate=rate,
                num_train_epochs=2,
                per_device_train_batch_size=16,
                per_device_eval_batch_size=256,
                logging_steps=logging_steps,
                eval_strategy="epoch" if evaluates else "no",
                save_strategy="no",
                report_to=[],
                disable_tqdm=True,
                use_cpu=True,
            )
            trainer = transformers.Trainer(
                copy.deepcopy(initial),
                arguments,
                train_dataset=training,
                eval_dataset=validation,
                compute_metrics=accuracy if evaluates == "accuracy" else None,
            )
            trainer.train()
            log = printed.getvalue().splitlines()
            return log, *(accuracy(trainer.predict(rows))["accuracy"] for rows in (validation, test))

    return train, shown


def digits(noise=0):
    images, labels = map(torch.tensor, datasets.load_digits(return_X_y=True))
    images = images.float().view(-1, 1, 8, 8) / 16
    return images + noise * torch.randn_like(images) if noise else images, labels


def stripes(noise):
    """Stripes of any width and phase. The label is one of ten directions."""
    labels, (y, x) = torch.randint(10, (1800,)), torch.meshgrid(*[torch.arange(8.0)] * 2, indexing="ij")
    angle, (pitch, phase) = (labels * torch.pi / 10).view(-1, 1, 1, 1), torch.rand(2, 1800, 1, 1, 1)
    images = torch.sin((1 + pitch) * (x * angle.cos() + y * angle.sin()) + 2 * torch.pi * phase)
    return images + noise * torch.randn_like(images), labels


def cnn(channels, make_optimizer, line, shown, images=digits):
    data = split(*images())
    layers = (nn.Conv2d(1, channels, 3), nn.ReLU(), nn.Conv2d(channels, channels, 3), nn.ReLU(), nn.Flatten())
    initial = nn.Sequential(*layers, nn.Linear(16 * channels, 10))

    def train(rate):
        model = copy.deepcopy(initial)
        return fit(model, make_optimizer(model.parameters(), rate), data, 12 * 28, 28, line)

    return train, {"epochs": 12} | shown


def normalized(inputs, outputs, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Sequential):
    def __init__(self, channels):
        super().__init__(normalized(channels, channels), nn.ReLU(), normalized(channels, channels))

    def forward(self, inputs):
        return (inputs + super().forward(inputs)).relu()


def resnet(channels, blocks, epochs, make_optimizer, decay, line, shown, images):
    data = split(*images())
    stem = (normalized(1, channels // 2), nn.ReLU(), normalized(channels // 2, channels, 2), nn.ReLU())
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))
    initial = nn.Sequential(*stem, *(Block(channels) for _ in range(blocks)), *head)

    def train(rate):
        model = copy.deepcopy(initial)
        optimizer = make_optimizer(model.parameters(), rate)
        schedule = transformers.get_scheduler(decay, optimizer, 0, epochs * 28)
        predict = lambda inputs: model.train(torch.is_grad_enabled())(inputs)  # noqa: E731
        return fit(predict, optimizer, data, epochs * 28, 28, line, schedule)

    return train, {"epochs": epochs} | shown


def booster(table, depth, rounds, metric=None):
    rows = table()
    data = [xgboost.DMatrix(x.numpy(), y.numpy()) for x, y in split(*map(torch.tensor, rows))]
    is_regression = rows[1].dtype.kind == "f"
    objective = {} if is_regression else {"objective": "multi:softmax", "num_class": rows[1].max() + 1}
    if metric in ("error", "auc"):
        objective = {"objective": "binary:logistic"}
    objective |= {"eval_metric": metric} if metric else {}

    def score(model, part):
        predicted, truth = model.predict(part), part.get_label()
        return float(
            1 - ((predicted - truth) ** 2).mean() / truth.var()
            if is_regression
            else (predicted.round() == truth).mean()
        )

    def train(rate):
        settings = {"eta": rate, "max_depth": depth, "nthread": 1} | objective
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            model = xgboost.train(
                settings, data[0], rounds, evals=[(data[0], "train"), (data[1], "validation")]
            )
        return printed.getvalue().splitlines(), score(model, data[1]), score(model, data[2])

    return train, {"num_round": rounds}


STEP = "step {step}: train loss {loss:.4f}, val loss {val:.4f}, lr {lr:.2e}"
BATCH = "iter {step} loss={last:.4f} lr={lr:.3g}"
EPOCH = "Epoch {epoch} - loss: {loss:.4f} - val_loss: {val:.4f}"
SCORED = "step={step} loss={loss:.4f} val_loss={val:.4f} val_acc={acc:.4f}"
MOMENTUM = partial(torch.optim.SGD, momentum=0.9)
TRAINER = {"num_train_epochs": 2, "per_device_train_batch_size": 16}
WEB, TOOLS = ("email", "asyncio", "logging"), ("tkinter", "unittest", "importlib")
ACCURACY = EPOCH + " - val_accuracy: {acc:.4f}"
NESTEROV = partial(MOMENTUM, nesterov=True, weight_decay=5e-4)
DIGITS = partial(datasets.load_digits, return_X_y=True)
FRIEDMAN, LINEAR = partial(datasets.make_friedman1, 2000), partial(datasets.make_regression, 2000)
CLUSTERS = partial(datasets.make_classification, 2000, n_informative=8)

TUNING = {
    "Transformers": [
        partial(gpt, "specialnames", 32, 2, 240, "cosine", STEP, {}),
        partial(gpt, "compound", 48, 1, 240, "cosine", STEP, {"warmup_steps": 24}),
        partial(gpt, "types", 64, 1, 200, "linear", SCORED, {"warmup_steps": 20}, clip=1),
        partial(gpt, "specialnames", 24, 3, 240, "linear", SCORED, {}, clip=1),
        partial(gpt, "compound", 32, 1, 300, "cosine", BATCH, {"optimizer": "adamw"}, clip=1),
        partial(gpt, "types", 48, 2, 160, "cosine", BATCH, {}),
    ],
    "Fine-tuning": [
        partial(fine_tune, MINILM, 1, WEB, 8, "accuracy", TRAINER),
        partial(fine_tune, MINILM, 2, TOOLS, 8, "accuracy", {"epochs": 2}),
        partial(fine_tune, MINILM, 2, WEB, 15, "loss", {"epochs": 2}),
        partial(fine_tune, MINILM, 1, (*WEB, "tkinter"), 20, "loss", TRAINER),
        partial(fine_tune, MINILM, 1, TOOLS, 5, None, {"epochs": 2}),
    ],
    "CNNs": [
        partial(cnn, 8, MOMENTUM, EPOCH, {}),
        partial(cnn, 12, torch.optim.Adam, EPOCH, {}),
        partial(cnn, 8, torch.optim.RMSprop, ACCURACY, {}),
        partial(cnn, 12, torch.optim.SGD, ACCURACY, {"optimizer": "sgd"}),
        partial(cnn, 8, torch.optim.Adam, EPOCH, {}, partial(stripes, 0.8)),
    ],
    "Residual networks": [
        partial(resnet, 16, 1, 10, MOMENTUM, "cosine", EPOCH, {}, partial(digits, 0.2)),
        partial(resnet, 12, 2, 8, torch.optim.Adam, "constant", ACCURACY, {}, partial(stripes, 0.7)),
    ],
    "Boosters": [
        partial(booster, DIGITS, 2, 25),
        partial(booster, partial(FRIEDMAN, noise=1, random_state=3), 3, 60),
        partial(booster, partial(FRIEDMAN, noise=1, random_state=5), 5, 30),
        partial(booster, DIGITS, 4, 15),
        partial(booster, partial(FRIEDMAN, noise=3, random_state=0), 6, 100),
        partial(booster, partial(LINEAR, 12, n_informative=6, noise=60, random_state=0), 4, 50),
        partial(booster, partial(CLUSTERS, n_classes=3, flip_y=0.15, random_state=0), 5, 60),
    ],
}
# The search was revised once these had been measured.
MORE_TUNING = {
    "Transformers": [
        partial(gpt, "formatstrings", 40, 2, 200, "cosine", SCORED, {"warmup_steps": 20}),
        partial(gpt, "debugger", 32, 1, 280, "linear", STEP, {}, clip=1),
        partial(gpt, "string-methods", 56, 1, 180, "cosine", BATCH, {"warmup_steps": 18}, clip=1),
        partial(gpt, "debugger", 24, 2, 220, "constant_with_warmup", EPOCH, {}),
    ],
    "Fine-tuning": [
        partial(fine_tune, E5, 1, ("asyncio", "tkinter", "unittest"), 6, "accuracy", TRAINER),
        partial(fine_tune, MINILM, 1, ("logging", "importlib", "email"), 10, "loss", {"epochs": 2}),
        partial(fine_tune, E5, 1, ("email", "unittest"), 4, None, TRAINER),
    ],
    "CNNs": [
        partial(cnn, 10, MOMENTUM, ACCURACY, {}, partial(stripes, 0.6)),
        partial(cnn, 16, torch.optim.AdamW, EPOCH, {"optimizer": "adamw"}, partial(digits, 0.3)),
        partial(cnn, 6, torch.optim.SGD, EPOCH, {}, partial(digits, 0.15)),
    ],
    "Residual networks": [
        partial(resnet, 16, 2, 10, NESTEROV, "cosine", ACCURACY, {"momentum": 0.9}, partial(stripes, 0.9)),
        partial(resnet, 12, 3, 8, torch.optim.AdamW, "linear", EPOCH, {}, partial(digits, 0.3)),
        partial(resnet, 20, 1, 12, torch.optim.SGD, "constant", EPOCH, {}, partial(stripes, 0.5)),
    ],
    "Recurrent networks": [
        partial(recurrent, "compound", nn.LSTM, 48, 240, torch.optim.Adam, EPOCH, {}),
        partial(recurrent, "formatstrings", nn.GRU, 32, 210, MOMENTUM, ACCURACY, {}),
    ],
    "Boosters": [
        partial(booster, partial(CLUSTERS, n_classes=2, flip_y=0.1, random_state=1), 6, 80),
        partial(booster, partial(CLUSTERS, n_classes=5, class_sep=1.5, random_state=2), 3, 40, "merror"),
        partial(booster, partial(datasets.load_breast_cancer, return_X_y=True), 3, 30),
    ],
    "Regression boosters": [
        partial(booster, partial(datasets.make_friedman2, 2000, noise=200, random_state=1), 6, 50),
        partial(booster, partial(datasets.make_friedman3, 2000, noise=0.15, random_state=2), 4, 150),
        partial(booster, partial(LINEAR, 20, n_informative=8, noise=30, random_state=3), 3, 80, "mae"),
        partial(booster, partial(datasets.make_sparse_uncorrelated, 2000, random_state=4), 8, 25),
    ],
}
# No choice in the search may rest on these.
HELD_OUT = {
    "Transformers": [
        partial(gpt, "string-methods", 32, 2, 220, "linear", STEP, {"warmup_steps": 22}),
        partial(gpt, "formatstrings", 48, 1, 260, "cosine", BATCH, {}, clip=1),
        partial(gpt, "compound", 40, 1, 200, "constant_with_warmup", SCORED, {"warmup_steps": 20}, clip=1),
        partial(gpt, "types", 28, 2, 240, "cosine", EPOCH, {}),
    ],
    "Fine-tuning": [
        partial(fine_tune, MINILM, 1, ("tkinter", "asyncio", "importlib"), 9, "accuracy", TRAINER),
        partial(fine_tune, E5, 1, ("logging", "unittest", "email"), 12, "loss", TRAINER),
        partial(fine_tune, MINILM, 1, ("asyncio", "logging"), 3, None, {"epochs": 2}),
    ],
    "CNNs": [
        partial(cnn, 14, torch.optim.Adam, ACCURACY, {}, partial(stripes, 0.5)),
        partial(cnn, 10, NESTEROV, EPOCH, {}, partial(digits, 0.25)),
        partial(cnn, 6, torch.optim.RMSprop, EPOCH, {}, partial(stripes, 0.4)),
        partial(cnn, 16, torch.optim.SGD, ACCURACY, {"optimizer": "sgd"}, partial(digits, 0.1)),
    ],
    "Residual networks": [
        partial(resnet, 12, 2, 12, MOMENTUM, "linear", EPOCH, {}, partial(stripes, 0.6)),
        partial(resnet, 20, 1, 10, torch.optim.AdamW, "cosine", ACCURACY, {}, partial(digits, 0.25)),
        partial(resnet, 16, 2, 9, NESTEROV, "constant", ACCURACY, {}, partial(digits, 0.15)),
        partial(resnet, 14, 1, 10, torch.optim.RMSprop, "constant", EPOCH, {}, partial(stripes, 0.8)),
    ],
    "Recurrent networks": [
        partial(recurrent, "types", nn.GRU, 40, 225, torch.optim.AdamW, ACCURACY, {}),
        partial(recurrent, "debugger", nn.LSTM, 32, 240, torch.optim.RMSprop, EPOCH, {}),
    ],
    "Boosters": [
        partial(booster, partial(CLUSTERS, n_classes=4, flip_y=0.05, random_state=5), 4, 100),
        partial(booster, partial(CLUSTERS, n_classes=2, class_sep=0.7, random_state=6), 2, 50, "error"),
        partial(booster, partial(datasets.make_gaussian_quantiles, n_samples=2000, random_state=7), 3, 40),
        partial(booster, partial(CLUSTERS, n_classes=2, random_state=8), 3, 60, "auc"),
    ],
    "Regression boosters": [
        partial(booster, partial(FRIEDMAN, noise=2, random_state=9), 7, 40),
        partial(booster, partial(datasets.make_friedman3, 2000, noise=0.1, random_state=10), 6, 60, "mae"),
        partial(booster, partial(LINEAR, 8, n_informative=4, noise=40, random_state=11), 5, 120),
        partial(booster, partial(datasets.load_diabetes, return_X_y=True), 2, 50),
    ],
}


def record(task, seed):
    torch.manual_seed(seed)
    random.seed(seed)
    train, hyperparameters = task()
    rate_name, rates = ("eta", ETAS) if task.func is booster else ("learning_rate", RATES)
    runs = [dict(zip(("rate", "log", "validation", "test"), (r, *train(r)), strict=True)) for r in rates]
    return {"rate_name": rate_name, "hyperparameters": hyperparameters, "runs": runs}


if __name__ == "__main__":
    torch.set_num_threads(1)
    (path := Path(sys.argv[1])).touch()
    done = {json.loads(line)["name"] for line in gzip.decompress(path.read_bytes()).splitlines()}
    for families, first_seed in ((TUNING, 0), (MORE_TUNING, 100), (HELD_OUT, 200)):
        for family, tasks in families.items():
            for seed, task in enumerate(tasks, first_seed):
                if (name := f"{family} {seed}") not in done:
                    sweep = {"family": family, "name": name, "held_out": families is HELD_OUT}
                    line = json.dumps(sweep | record(task, seed)) + "\n"
                    with path.open("ab") as out:
                        out.write(gzip.compress(line.encode(), mtime=0))
                    print(f"{name}: {time.process_time():.0f} s of CPU so far", flush=True)
