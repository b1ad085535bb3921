"""The part of a method that deals with the Trainer: processes, precision, logging and resuming."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from pno_lightning import checkpoint as checkpoints
from pno_lightning.data.base import ProblemData
from pno_lightning.data.batches import widest_float
from pno_lightning.errors import InputError
from pno_lightning.ranks import Ranks
from pno_lightning.runtime import internals, trainers
from pno_lightning.runtime.callbacks import arrange_callbacks


class RunModule(LightningModule):
    """A LightningModule that stores a record of plain values in each checkpoint."""

    def __init__(self) -> None:
        super().__init__()
        self._random_states: list[list[Tensor]] = []
        self._returns_to_launcher = False

    def checkpoint_record(self) -> dict[str, Any]:
        raise NotImplementedError

    def restore_record(self, record: dict[str, Any]) -> None:
        """Become the model that a spawned process fitted, but for its weights."""
        raise NotImplementedError

    @property
    def attached_trainer(self) -> Trainer | None:
        return internals.attached_trainer(self)

    @property
    def data(self) -> ProblemData:
        """The Trainer's DataModule."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, ProblemData):
            raise InputError("a method needs a DataModule: Trainer().fit(method, MNISTKnapsack()).")
        return data

    @property
    def ranks(self) -> Ranks:
        return Ranks.of(self.attached_trainer)

    def full_precision(self) -> AbstractContextManager[Any]:
        """Suspends mixed precision, which is for the network in training alone."""
        kind = self.device.type
        mixed = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        return torch.autocast(kind, enabled=False) if mixed else nullcontext()

    def log_figure(self, name: str, value: float, prog_bar: bool = False) -> None:
        """Log once an epoch, in full precision, the largest of the processes' figures."""
        # Lightning reduces the tensor where it is, and NCCL takes none from the CPU.
        figure = torch.tensor(value, dtype=widest_float(self.device)).to(self.device)
        self.log(name, figure, prog_bar=prog_bar, reduce_fx="max", sync_dist=True)

    def configure_callbacks(self) -> list[Callback]:
        trainers.refuse_unsupported(self.trainer)  # the first hook, before any process group
        if not self.automatic_optimization and not list(self.children()):
            trainers.refuse_averaging(self.trainer, type(self).__name__)
        internals.compile_the_network_alone(self)
        return arrange_callbacks(self.trainer)

    def setup(self, stage: str) -> None:
        trainers.use_safe_checkpoints(self.trainer)
        self.ranks.divide_cores()

    def on_train_start(self) -> None:
        saved, self._random_states = self._random_states, []
        trainers.start_random_streams(self.trainer, saved)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        states = trainers.random_states(self.trainer)
        checkpoint[checkpoints.KEY] = self.checkpoint_record() | {"random": states}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        record = checkpoints.record_of(checkpoint)
        if self.attached_trainer and self.trainer.state.fn == "fit":
            self._random_states = record.get("random", [])

    # After ddp_spawn the launching process gets only the state dict, and has built no model.
    def teardown(self, stage: str) -> None:
        if self.ranks.count > 1:  # gloo aborts a process that exits while it is still tidying up
            self.trainer.strategy.barrier()
        self._returns_to_launcher = stage == "fit" and internals.is_spawned(self.trainer)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        state = super().state_dict(*args, **kwargs)
        if self._returns_to_launcher:
            state[checkpoints.KEY] = self.checkpoint_record()
        return state

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        if record := state_dict.get(checkpoints.KEY):
            self.restore_record(record)
        return super().load_state_dict(state_dict, strict, assign)
