"""The callbacks of every run: one that prepares it, and the two checkpoints that it keeps."""

import itertools
import signal
from pathlib import Path
from typing import Any
from weakref import proxy

import torch
from fsspec import AbstractFileSystem
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.exceptions import SIGTERMException

from pno_lightning import checkpoint as checkpoints
from pno_lightning.data.batches import widest_float
from pno_lightning.files import writing
from pno_lightning.runtime import selection
from pno_lightning.runtime.scores import badness, criterion


class Preparation(Callback):
    """Runs before the user's callbacks."""

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        """Build the model now: weight averaging copies it before the module's own `setup`."""
        pl_module.take_data(pl_module.data)

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        if isinstance(exception, SIGTERMException):  # Lightning's has none, which means success
            exception.code = 128 + signal.SIGTERM


class RunCheckpoint(ModelCheckpoint):
    """Keeps one file, and overwrites none that another run wrote."""

    def on_train_batch_end(self, *args: Any, **kwargs: Any) -> None:
        """Neither saves by steps or by time."""

    def free_path(self, trainer: Trainer) -> str:
        versions = itertools.chain([None], itertools.count(1))
        paths = (self.format_checkpoint_name({}, ver=version) for version in versions)
        return next(path for path in paths if not self.file_exists(path, trainer))

    def show_to_loggers(self, trainer: Trainer) -> None:
        for logger in trainer.loggers if trainer.is_global_zero else ():
            logger.after_save_checkpoint(proxy(self))


class LastCheckpoint(RunCheckpoint):
    """`last.ckpt`, after every epoch.

    Lightning's `save_last` skips epochs that don't improve, and a callback that monitors nothing
    calls its file the best, as W&B then does.
    """

    def __init__(self, dirpath: Path | None = None) -> None:
        super().__init__(dirpath, filename="last", save_top_k=0)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.fast_dev_run:  # type: ignore[attr-defined]
            self.last_model_path = self.last_model_path or self.free_path(trainer)
            trainer.save_checkpoint(self.last_model_path, weights_only=False)
            self.show_to_loggers(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if selection.averages_at_the_end(trainer):
            self.on_train_epoch_end(trainer, pl_module)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["dirpath"] == self.dirpath:  # format 1 has the path under the second name
            self.last_model_path = state_dict["last_model_path"] or state_dict["best_model_path"]


class BestCheckpoint(RunCheckpoint):
    """`best.ckpt`, by validation regret."""

    def __init__(self, dirpath: Path | None = None) -> None:
        super().__init__(dirpath, filename="best", monitor="val/regret")
        self._earlier: dict[str, Any] | None = None
        self._scores: selection.Scores | None = None
        self._has_validated = False

    def check_monitor_top_k(self, trainer: Trainer, current: torch.Tensor | None = None) -> bool:
        """Unlike the logged regret, this is in float64, and tells infinite regrets apart."""
        scores: Any = trainer.lightning_module.scores["val"]  # type: ignore[index]
        if current is None or not self._is_better(scores):
            return False
        self._scores = scores
        return True

    def _is_better(self, scores: Any) -> bool:
        return self._scores is None or badness(scores) < badness(self._scores)

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self._criterion = criterion(pl_module.data.task)
        self.monitor = f"val/{self._criterion}"
        super().setup(trainer, pl_module, stage)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._has_validated:  # with no validation there is no best
            super().on_train_epoch_end(trainer, pl_module)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._has_validated |= not trainer.sanity_checking
        super().on_validation_end(trainer, pl_module)

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        if trainer.state.fn == "fit":
            self._earlier = selection.earlier_best(trainer, checkpoint)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["dirpath"] == self.dirpath:  # or else it would overwrite another run's file
            super().load_state_dict(state_dict)

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        """A resumed run takes along the best checkpoint so far, scored on today's data."""
        best, self._earlier, self._has_validated = self._earlier, None, False
        scores = best and selection.validation_scores(pl_module, best["state_dict"])
        if not best or not scores or trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        self._set_best(trainer, scores)
        # Today's validation samples have now helped to choose it, so it mustn't be tested on them.
        best[checkpoints.KEY] |= pl_module.fitted_on | {"scores": {"val": scores}}
        best["callbacks"][self.state_key] = self.state_dict()
        trainer.strategy.save_checkpoint(best, self.best_model_path)
        self.show_to_loggers(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        was_scored = self._has_validated and not selection.averages_at_the_end(trainer)
        if was_scored or trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        if scores := selection.validation_scores(pl_module):
            pl_module.scores["val"] = scores
            if self._is_better(scores):
                self._set_best(trainer, scores)
                trainer.save_checkpoint(self.best_model_path, weights_only=False)
                self.show_to_loggers(trainer)

    def _set_best(self, trainer: Trainer, scores: selection.Scores) -> None:
        path, device = self.best_model_path or self.free_path(trainer), trainer.strategy.root_device
        regret = torch.tensor(scores[self._criterion], dtype=widest_float(device)).to(device)
        self.best_model_path = self.kth_best_model_path = path
        self.best_model_score = self.kth_value = self.current_score = regret
        self.best_k_models, self._scores = {path: regret}, scores


class EarlierRunAside(Callback):
    """Moves another run's checkpoints to `checkpoints.N`, so that `best.ckpt` is this run's."""

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        ours = [each for each in trainer.checkpoint_callbacks if isinstance(each, RunCheckpoint)]
        if not ours or not trainer.is_global_zero or trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        folder = Path(str(ours[0].dirpath)).resolve()
        if trainer.ckpt_path and Path(trainer.ckpt_path).resolve().parent == folder:
            return
        if earlier := [path for name in ("best", "last") for path in folder.glob(f"{name}.ckpt")]:
            names = (folder.with_name(f"{folder.name}.{number}") for number in itertools.count(1))
            with writing(aside := next(name for name in names if not name.exists())):
                aside.mkdir()
                for path in earlier:
                    path.rename(aside / path.name)


def run_checkpoints(folder: Path | None = None) -> list[Callback]:
    return [BestCheckpoint(folder), LastCheckpoint(folder)]


def arrange_callbacks(trainer: Trainer) -> list[Callback]:
    """Put `Preparation` first, and give our two checkpoints unless the user has arranged others."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    if not any(isinstance(callback, Preparation) for callback in callbacks):
        callbacks.insert(0, Preparation())
    existing = trainer.checkpoint_callbacks
    if not existing or not all(map(_is_default, existing)):
        return []
    callbacks.remove(existing[0])
    return run_checkpoints()


def _is_default(callback: Callback) -> bool:
    """Whether this is the checkpoint callback that a Trainer adds when it is given none."""
    # Its file system is left out: after a fork, fsspec may give one that equals no other.
    own, default = (
        {name: v for name, v in vars(each).items() if not isinstance(v, AbstractFileSystem)}
        for each in (callback, ModelCheckpoint())
    )
    return type(callback) is ModelCheckpoint and own == default
