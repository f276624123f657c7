"""The task with Hugging Face's Trainer, which keeps its last two checkpoints."""

import torch
from task import BATCH, CHECKPOINTS, TRAIN, args, finish, loss_at, network
from transformers import Trainer, TrainingArguments


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network

    def forward(self, x, labels):
        return {"loss": loss_at(trainer.state.global_step, trainer.optimizer, x, labels)}


arguments = TrainingArguments(
    CHECKPOINTS,
    learning_rate=args.learning_rate,
    num_train_epochs=args.epochs,
    per_device_train_batch_size=BATCH,
    logging_steps=5,
    save_steps=20,
    save_total_limit=2,
    seed=args.seed,
)
trainer = Trainer(Model(), arguments, train_dataset=TRAIN)
trainer.train(resume_from_checkpoint=any(CHECKPOINTS.glob("checkpoint-*")))
finish()
