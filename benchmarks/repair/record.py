"""Trains small transformers, fine-tunes, CNNs and boosters at up to 16 rates each, and saves their logs.

    python benchmarks/repair/record.py benchmarks/repair/sweeps.jsonl.gz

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
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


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


def gpt(topic, width, layers, steps, decay, line, shown, clip=None):
    """A character model of one of Python's help texts, with AdamW, a warm-up and a decay."""
    text = b" ".join(topics[topic].encode("ascii", "ignore").split())
    rows = torch.tensor(list(text[: len(text) // 17 * 17])).view(-1, 17)
    rows = rows[torch.randperm(len(rows))]
    data = [(part[:, :-1], part[:, 1:]) for part in (rows[300:], rows[:150], rows[150:300])]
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


def cnn(channels, make_optimizer, line, shown):
    images, labels = map(torch.tensor, datasets.load_digits(return_X_y=True))
    data = split(images.float().view(-1, 1, 8, 8) / 16, labels)
    layers = (nn.Conv2d(1, channels, 3), nn.ReLU(), nn.Conv2d(channels, channels, 3), nn.ReLU(), nn.Flatten())
    initial = nn.Sequential(*layers, nn.Linear(16 * channels, 10))

    def train(rate):
        model = copy.deepcopy(initial)
        return fit(model, make_optimizer(model.parameters(), rate), data, 12 * 28, 28, line)

    return train, {"epochs": 12} | shown


def booster(is_regression, depth, rounds):
    rows = datasets.make_friedman1(2000, noise=1, random_state=depth)
    rows = rows if is_regression else datasets.load_digits(return_X_y=True)
    data = [xgboost.DMatrix(x.numpy(), y.numpy()) for x, y in split(*map(torch.tensor, rows))]
    objective = {} if is_regression else {"objective": "multi:softmax", "num_class": 10}

    def score(model, part):
        predicted, truth = model.predict(part), part.get_label()
        return float(
            1 - ((predicted - truth) ** 2).mean() / truth.var()
            if is_regression
            else (predicted == truth).mean()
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

# The search was designed on the first, third and fifth task of each family. The others are held out.
TASKS = {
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
        partial(cnn, 8, torch.optim.RMSprop, EPOCH + " - val_accuracy: {acc:.4f}", {}),
        partial(cnn, 12, torch.optim.SGD, EPOCH + " - val_accuracy: {acc:.4f}", {"optimizer": "sgd"}),
    ],
    "Boosters": [
        partial(booster, False, 2, 25),
        partial(booster, True, 3, 60),
        partial(booster, True, 5, 30),
        partial(booster, False, 4, 15),
    ],
}


def record(family, number):
    torch.manual_seed(number)
    random.seed(number)
    train, hyperparameters = TASKS[family][number]()
    rate_name = "eta" if family == "Boosters" else "learning_rate"
    rates = [rate for rate in RATES if rate <= 1 or rate_name != "eta"]
    runs = [dict(zip(("rate", "log", "validation", "test"), (r, *train(r)), strict=True)) for r in rates]
    sweep = {"family": family, "name": f"{family} {number}", "held_out": number % 2 == 1}
    return sweep | {"rate_name": rate_name, "hyperparameters": hyperparameters, "runs": runs}


if __name__ == "__main__":
    torch.set_num_threads(1)
    Path(sys.argv[1]).write_bytes(b"")
    for number in (0, 2, 4, 1, 3, 5):
        for family in (family for family, tasks in TASKS.items() if number < len(tasks)):
            line = json.dumps(record(family, number)) + "\n"
            with Path(sys.argv[1]).open("ab") as out:
                out.write(gzip.compress(line.encode(), mtime=0))
            print(f"{family} {number}: {time.process_time():.0f} s of CPU so far", flush=True)
