"""An ordinary Hugging Face script: fine-tunes a text classifier with `Trainer`, and serves it as a pipeline."""

import argparse
import csv
import os
from pathlib import Path
from typing import Any

from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline, set_seed


def read(channel: str) -> list[dict[str, str]]:
    with Path(os.environ[f"SM_CHANNEL_{channel.upper()}"], "tickets.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def accuracy(result: Any) -> dict[str, float]:
    return {"accuracy": float((result.predictions.argmax(-1) == result.label_ids).mean())}


def main() -> None:
    from transformers import Trainer, TrainingArguments

    parser = argparse.ArgumentParser()
    parser.add_argument("--model_name", required=True, help="A name on huggingface.co, or a folder.")
    parser.add_argument("--learning_rate", type=float, default=1e-4)
    parser.add_argument("--num_train_epochs", type=float, default=3)
    args = parser.parse_args()

    set_seed(0)
    train, validation = read("train"), read("validation")
    teams = sorted({row["team"] for row in train})
    tokenizer = AutoTokenizer.from_pretrained(args.model_name)
    model = AutoModelForSequenceClassification.from_pretrained(
        args.model_name, id2label=dict(enumerate(teams))
    )

    def encoded(rows: list[dict[str, str]]) -> list[dict[str, Any]]:
        return [
            {**tokenizer(row["text"], truncation=True), "label": teams.index(row["team"])} for row in rows
        ]

    trainer = Trainer(
        model,
        TrainingArguments(
            os.environ["SM_OUTPUT_DATA_DIR"],
            learning_rate=args.learning_rate,
            num_train_epochs=args.num_train_epochs,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        ),
        processing_class=tokenizer,  # It pads each batch, and is saved with the model.
        train_dataset=encoded(train),
        eval_dataset=encoded(validation),
        compute_metrics=accuracy,
    )
    trainer.train()
    trainer.evaluate()
    trainer.save_model(os.environ["SM_MODEL_DIR"])


def model_fn(model_dir: str) -> Any:
    return pipeline("text-classification", model_dir)


if __name__ == "__main__":
    main()
