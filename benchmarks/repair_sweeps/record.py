"""Really trains small models at many rates, and writes their logs as JSON Lines.

Run it as a script, with torch, transformers, accelerate, scikit-learn and xgboost: `python record.py OUT`.
"""

import copy
import json
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers
import xgboost
from sklearn.datasets import load_digits
from torch import nn

RATES = (1e-7, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 10)
EPOCHS = 10


def digits(seed):
    images, labels = load_digits(return_X_y=True)
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed))
    return torch.tensor(images).float()[order], torch.tensor(labels)[order]


def fit(model, optimizer, inputs, labels, batch, schedule=None):
    """The last fifth of the rows is held out."""
    cut, log = len(inputs) * 4 // 5, []
    for epoch in range(1, EPOCHS + 1):
        losses = []
        for rows in torch.randperm(cut).split(batch):
            loss = nn.functional.cross_entropy(model(inputs[rows]), labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if schedule:
                schedule.step()
            losses.append(loss.item())
        with torch.no_grad():
            logits = model(inputs[cut:])
        held_out = nn.functional.cross_entropy(logits, labels[cut:])
        log.append(f"Epoch {epoch}/{EPOCHS} loss: {sum(losses) / len(losses):.4f} val_loss: {held_out:.4f}")
    return log, (logits.argmax(1) == labels[cut:]).float().mean().item()


def gpt(seed):
    """A character model of Python's help texts: AdamW, warm-up and cosine decay."""
    text = topics[("specialnames", "types", "compound", "formatstrings")[seed]].encode("ascii", "ignore")
    rows = torch.tensor(list(b" ".join(text.split())[: 17 * 600])).view(-1, 17)[torch.randperm(600)]
    config = transformers.GPT2Config(vocab_size=128, n_embd=32, n_layer=1 + seed % 2, n_head=2)
    config.n_positions, config.resid_pdrop, config.embd_pdrop, config.attn_pdrop = 16, 0, 0, 0
    initial = transformers.GPT2LMHeadModel(config)

    def train(rate):
        model = copy.deepcopy(initial)
        optimizer = torch.optim.AdamW(model.parameters(), rate)
        schedule = transformers.get_cosine_schedule_with_warmup(optimizer, 15, 15 * EPOCHS)
        predict = lambda ids: model(ids).logits.transpose(1, 2)  # noqa: E731
        return fit(predict, optimizer, rows[:, :-1], rows[:, 1:], 32, schedule)

    return train, {"epochs": EPOCHS}


def fine_tune(seed):
    """A tiny BERT learns digits 0 to 4 from pooled pixels as tokens. `Trainer` then tunes it on all ten."""
    images, labels = digits(seed)
    ids = (nn.functional.avg_pool2d(images.view(-1, 1, 8, 8), 2).flatten(1) // 4).long() + 5 * torch.arange(
        16
    )
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "vocab_size": 80}
    config = transformers.BertConfig(num_hidden_layers=1 + seed % 2, num_labels=10, **sizes)
    initial, known = transformers.BertForSequenceClassification(config), labels[:900] < 5
    optimizer = torch.optim.AdamW(initial.parameters(), 3e-3)
    fit(lambda rows: initial(rows).logits, optimizer, ids[:900][known], labels[:900][known], 32)
    rows = [{"input_ids": each, "labels": label} for each, label in zip(ids[900:], labels[900:], strict=True)]

    def train(rate):
        with tempfile.TemporaryDirectory() as folder:
            arguments = transformers.TrainingArguments(
                folder,
                learning_rate=rate,
                per_device_train_batch_size=16,
                per_device_eval_batch_size=300,
                logging_steps=19,
                eval_strategy="epoch",
                save_strategy="no",
                report_to=[],
                disable_tqdm=True,
                use_cpu=True,
            )
            trainer = transformers.Trainer(
                copy.deepcopy(initial), arguments, train_dataset=rows[:600], eval_dataset=rows[600:]
            )
            trainer.train()
            log = [str(each) for each in trainer.state.log_history]
            predicted = trainer.predict(rows[600:])
        return log, float((predicted.predictions.argmax(1) == predicted.label_ids).mean())

    return train, {"num_train_epochs": 3}


def cnn(seed):
    images, labels = digits(seed)
    initial = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10))

    def train(rate):
        model = copy.deepcopy(initial)
        weights = model.parameters()
        optimizer = torch.optim.Adam(weights, rate) if seed % 2 else torch.optim.SGD(weights, rate, 0.9)
        return fit(model, optimizer, images.view(-1, 1, 8, 8) / 16, labels, 64)

    return train, {"epochs": EPOCHS}


def booster(seed):
    images, labels = (each.numpy() for each in digits(seed))
    sets = {"train": xgboost.DMatrix(images[:900], labels[:900])}
    sets["validation"] = xgboost.DMatrix(images[900:], labels[900:])

    def train(rate):
        settings = {"eta": rate, "objective": "multi:softmax", "num_class": 10, "max_depth": 2 + seed}
        curves, evals = {}, [(data, name) for name, data in sets.items()]
        model = xgboost.train(settings, sets["train"], 25, evals=evals, evals_result=curves, verbose_eval=0)
        pairs = enumerate(zip(*(curves[name]["mlogloss"] for name in sets), strict=True))
        log = [f"[{n}]\ttrain-mlogloss:{a:.5f}\tvalidation-mlogloss:{b:.5f}" for n, (a, b) in pairs]
        return log, float((model.predict(sets["validation"]) == labels[900:]).mean())

    return train, {"num_round": 25}


if __name__ == "__main__":
    torch.set_num_threads(1)
    with Path(sys.argv[1]).open("w") as out:
        for seed in range(4):
            for make in (gpt, fine_tune, cnn, booster)[: 4 if seed < 2 else 2]:
                torch.manual_seed(seed)
                train, hyperparameters = make(seed)
                runs = [dict(zip(("rate", "log", "score"), (r, *train(r)), strict=True)) for r in RATES]
                task = {"family": make.__name__, "hyperparameters": hyperparameters, "runs": runs}
                print(json.dumps(task), file=out, flush=True)
