"""What every DataModule shares: loading once, solving once, and batching by indexing."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from pno_lightning.checkpoint import read_record, rebuild_as
from pno_lightning.data.samples import Batch, Samples
from pno_lightning.errors import InputError, require_not_negative, require_positive
from pno_lightning.oracles import Oracle
from pno_lightning.predictors import Task
from pno_lightning.spec import Configurable


class ProblemData(LightningDataModule, Configurable):
    """A domain: one task, and its problem-samples in three splits. A subclass defines `load`.

    Args:
        batch_size: Problem-samples in a training step, on each process.
        eval_batch_size: Problem-samples scored at once.
        seed: Decides the split, the samples and their order, whatever the global seed is.
    """

    task: Task

    def __init__(self, batch_size: int = 32, eval_batch_size: int = 256, seed: int = 0) -> None:
        super().__init__()
        require_positive(batch_size=batch_size, eval_batch_size=eval_batch_size)
        require_not_negative(seed=seed)
        self.batch_size, self.eval_batch_size, self.seed = batch_size, eval_batch_size, seed
        self.splits: dict[str, Samples] = {}

    def load(self) -> tuple[Task, dict[str, Samples]]:
        """The task, and the samples under `train`, `test` and, to choose an epoch by, `val`."""
        raise NotImplementedError(f"{type(self).__name__} must define load().")

    def split_identity(self) -> tuple[str, dict[str, Any]]:
        """The data set's name, and the settings that decide which of its items are for training."""
        return type(self).__qualname__, {"seed": self.seed}

    def generator(self, purpose: str, number: int = 0) -> torch.Generator:
        """A stream of its own for each purpose, so that no draw shifts another."""
        entropy = np.random.SeedSequence([self.seed, number, *purpose.encode()])
        return torch.Generator().manual_seed(int(entropy.generate_state(1)[0]))

    def setup(self, stage: str | None = None) -> None:
        if self.splits:
            return
        task, splits = self.load()
        for split, samples in splits.items():
            samples.check(task, split)
        self.task, self.splits = task, splits

    def samples(self, split: str, epoch: int = 0) -> Samples:
        """The samples of a split. A subclass may draw other ones in each training epoch."""
        self.setup()
        if split not in self.splits:
            raise InputError(f"{type(self).__name__} has no {split} split.")
        return self.splits[split]

    def solved(self, split: str, epoch: int = 0) -> Samples:
        """Those samples with their true optima, found on the method's back end if there is one."""
        samples = self.samples(split, epoch)
        oracle = getattr(self.trainer and self.trainer.lightning_module, "oracle", None)
        samples.solve(self.task, oracle or Oracle(self.task.problem), split)
        return samples

    def train_dataloader(self) -> "Batches | range":
        # A method that takes all the samples at once needs only its steps counted.
        steps = getattr(self.trainer and self.trainer.lightning_module, "steps_per_epoch", None)
        return range(steps) if steps else Batches(self, "train", self.batch_size)

    def val_dataloader(self) -> "Batches | list[Batches]":
        self.setup()
        return Batches(self, "val", self.eval_batch_size) if "val" in self.splits else []

    def test_dataloader(self) -> "Batches":
        return Batches(self, "test", self.eval_batch_size)

    def predict_dataloader(self) -> "Batches":
        return self.test_dataloader()

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: str | Path, **overrides: Any) -> Self:  # type: ignore[override]
        """The data that the run was fitted on. Keywords replace the stored settings."""
        return rebuild_as(cls, read_record(checkpoint_path)["data"], overrides)


class Batches:
    """One pass over a split, of which each process takes its share."""

    def __init__(self, data: ProblemData, split: str, batch_size: int) -> None:
        self.data, self.split = data, split
        self.processes = data.trainer.world_size if data.trainer else 1
        self.step_size = batch_size * self.processes
        self._passes = 0
        self._count = len(data.samples(split))

    def __len__(self) -> int:
        return math.ceil(self._count / self.step_size)

    def __iter__(self) -> Iterator[Batch]:
        trainer = self.data.trainer
        epoch = trainer.current_epoch if trainer else self._passes
        self._passes += 1
        samples = self.data.solved(self.split, epoch)
        order = torch.arange(len(samples))
        if self.split == "train":
            order = torch.randperm(len(samples), generator=self.data.generator("order", epoch))
        for step in order.split(self.step_size):
            index = step[trainer.global_rank if trainer else 0 :: self.processes]
            # Gradients are averaged over processes, whose shares may differ in size.
            weight = torch.full([len(index)], self.processes / len(step))
            if not len(index):  # every process must take every step
                index, weight = step[:1], torch.zeros(1)
            yield samples.batch(self.data.task, index, weight)
