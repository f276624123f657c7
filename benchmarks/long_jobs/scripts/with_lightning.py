"""The task with Lightning, which keeps only its newest checkpoint."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from task import BATCH, CHECKPOINTS, STEPS, TRAIN, VALIDATION, args, finish, loss_at, network
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = network

    def training_step(self, batch):
        optimizer = self.trainer.optimizers[0]
        loss = loss_at(self.global_step, optimizer, **batch)
        self.log_dict({"train_loss": loss, "lr": optimizer.param_groups[0]["lr"]}, prog_bar=True)
        return loss

    def validation_step(self, batch):
        self.log(
            "val_loss", torch.nn.functional.cross_entropy(network(batch["x"]), batch["labels"]), prog_bar=True
        )

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), args.learning_rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


callbacks = [ModelCheckpoint(CHECKPOINTS, save_last=True), TQDMProgressBar()]
trainer = lightning.Trainer(max_epochs=args.epochs, callbacks=callbacks, logger=False)
trainer.fit(Model(), DataLoader(TRAIN, BATCH, shuffle=True), DataLoader(VALIDATION, 1000), ckpt_path="last")
finish()
