"""Small networks and boosters.

Each trainer gives `train(rate)` and its hyperparameters. `train` returns the log and the validation and test scores.
"""

import ast
import contextlib
import copy
import io
import random
import sysconfig
import tempfile
from itertools import chain
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers
import xgboost
from sklearn import datasets
from torch import nn
from torch.nn.functional import cross_entropy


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
