"""The two checkpoints that every run keeps."""

import os
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from pno_lightning import checkpoint as checkpoints
from pno_lightning.files import replacing


class RunCheckpoint(ModelCheckpoint):
    """Restores its state only in the folder where it was saved, so it touches no other run."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["dirpath"] == self.dirpath:
            super().load_state_dict(state_dict)


class LastCheckpoint(RunCheckpoint):
    """`last.ckpt`, after every epoch. Lightning's `save_last` skips epochs that don't improve."""

    def __init__(self, dirpath: Path | None = None) -> None:
        super().__init__(dirpath, filename="last", save_on_train_epoch_end=True)


class BestCheckpoint(RunCheckpoint):
    """`best.ckpt`, by validation regret."""

    def __init__(self, dirpath: Path | None = None) -> None:
        super().__init__(dirpath, filename="best", monitor="val/regret")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if any(trainer.num_val_batches):  # with no validation there is no best
            super().on_train_epoch_end(trainer, pl_module)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """A run resumed into a new folder takes along the best checkpoint so far."""
        if trainer.ckpt_path is None or self.best_model_path:
            return
        earlier = Path(trainer.ckpt_path).with_name("best.ckpt")
        target = Path(str(self.dirpath)) / "best.ckpt"
        if not trainer.strategy.broadcast(earlier.is_file() and not target.exists()):
            return
        stored = checkpoints.read(earlier)
        # An unrelated file of that name, or scores on other data, would be no fair rival.
        record, current = stored[checkpoints.KEY], pl_module.checkpoint_record()  # type: ignore[operator]
        state = stored.get("callbacks", {}).get(self.state_key)
        if state is None or any(record[part] != current[part] for part in ("model", "data")):
            return
        if trainer.is_global_zero:
            with replacing(target) as file:
                file.write(earlier.read_bytes())
        self.best_model_path = self.kth_best_model_path = os.fspath(target)
        self.best_model_score = self.kth_value = state["best_model_score"]
        self.best_k_models = {self.best_model_path: self.kth_value}


def run_checkpoints(folder: Path | None = None) -> list[Callback]:
    return [BestCheckpoint(folder), LastCheckpoint(folder)]


def in_place_of_the_default(trainer: Trainer) -> list[Callback]:
    """Our two, unless the user has arranged checkpoints or turned them off."""
    existing = trainer.checkpoint_callbacks
    if not existing or not all(map(_is_default, existing)):
        return []
    trainer.callbacks.remove(existing[0])  # type: ignore[attr-defined]
    return run_checkpoints()


def _is_default(callback: Callback) -> bool:
    """Whether this is the checkpoint callback that a Trainer adds when it is given none."""
    return type(callback) is ModelCheckpoint and vars(callback) == vars(ModelCheckpoint())
