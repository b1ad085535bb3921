"""A run's loggers: always `metrics.csv`, and W&B where a config turns it on."""

import csv
import os
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger

from pno_lightning.errors import InputError
from pno_lightning.runtime.internals import is_first_process


class MetricsFile(CSVLogger):
    """`metrics.csv` in the run's own folder, whose `config.yaml` already has the settings."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, name="", version="")
        self._is_open = False

    @property
    def experiment(self) -> Any:
        """Keeps the rows so far, where a spawned or requeued process would start afresh."""
        path = Path(self.log_dir) / "metrics.csv"
        was_open, self._is_open = self._is_open, True
        if not was_open and is_first_process() and path.exists():
            earlier = list(csv.DictReader(path.read_text().splitlines()))
            super().experiment.metrics += earlier
            super().experiment.save()
        return super().experiment

    def log_hyperparams(self, params: Any = None) -> None:
        pass


def place_wandb(loggers: Any, folder: Path) -> None:
    """Give each W&B logger in a parsed config the run's folder and name, unless it has its own."""
    for logger in loggers if isinstance(loggers, list) else [loggers]:
        if str(getattr(logger, "class_path", "")).endswith(".WandbLogger"):
            settings = logger.init_args
            settings.name = settings.name or os.environ.get("WANDB_NAME") or folder.name
            if str(settings.save_dir) == ".":
                settings.save_dir = str(folder.absolute())


def start_wandb(loggers: list[Logger], config: dict[str, Any]) -> None:
    for logger in loggers:
        if isinstance(logger, WandbLogger):
            import wandb

            try:
                logger.log_hyperparams(config)
            except wandb.Error as error:
                raise InputError(
                    f"W&B could not start ({error}). Run `wandb login`, or set WANDB_MODE=offline."
                ) from None


def note_best(loggers: list[Logger], scores: dict[str, float]) -> None:
    """A sweep ranks runs by a metric's last value, which for `val/regret` is the last epoch's."""
    for logger in loggers:
        if isinstance(logger, WandbLogger) and "regret" in scores:
            logger.log_metrics({"val/best_regret": scores["regret"]})


def finish_wandb(loggers: list[Logger], failed: bool) -> None:
    """Without this, the next run in the process would carry on the same W&B run."""
    if any(isinstance(logger, WandbLogger) for logger in loggers):
        import wandb

        wandb.finish(exit_code=int(failed))
