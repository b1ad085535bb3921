"""What a run prints as it goes."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar

# Lightning's advice that doesn't apply here: batches are cut by indexing, figures are logged once
# an epoch, and the run's folder and callbacks are arranged on purpose.
NOISE = (
    ".*does not have many workers|.*smaller than the logging interval|.*LeafSpec"
    "|.*Experiment logs directory|.*Checkpoint directory|.*Total length of `list` across ranks"
    r'|Be aware .*: \[("(Best|Last)Checkpoint[^"]*"(, )?)+\]'  # in a set's order
    "|(?s:.*(JsonargparseDeprecation|will be removed in v5))"
)
CHATTY = "lightning.pytorch.utilities.rank_zero", "lightning.fabric.utilities.seed"


def quieten() -> None:
    """Silence Lightning's tips and needless advice in this process."""
    warnings.filterwarnings("ignore", NOISE)
    for name in CHATTY:
        logging.getLogger(name).setLevel(logging.WARNING)


@contextmanager
def quiet() -> Iterator[None]:
    levels = {name: logging.getLogger(name).level for name in CHATTY}
    try:
        with warnings.catch_warnings():
            quieten()
            yield
    finally:
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)


class EpochLines(ProgressBar):
    """A line an epoch, for a log file, which would keep every redrawing of a bar."""

    enabled = True

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._show(trainer)

    on_train_end = on_train_epoch_start

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._ended: int | None = trainer.current_epoch  # the module logs its loss only after this

    def _show(self, trainer: Trainer) -> None:
        epoch, self._ended = getattr(self, "_ended", None), None
        if self.enabled and epoch is not None:
            figures = (
                f"{name} {value:.5g}" for name, value in trainer.progress_bar_metrics.items()
            )
            print(f"Epoch {epoch}: {', '.join(figures)}", flush=True)
