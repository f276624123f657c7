"""The tasks that are recorded, by family. A task's place in its list gives its seed."""

from functools import partial

import torch
from sklearn import datasets
from torch import nn

from benchmarks.repair.record.trainers import booster, cnn, digits, fine_tune, gpt, recurrent, resnet, stripes

MINILM, E5 = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"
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
