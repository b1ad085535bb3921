"""What every DataModule shares: loading once, solving once, and batching by indexing."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from pno_lightning.checkpoint import read_record, rebuild_as, settings_among
from pno_lightning.data.batches import on_device
from pno_lightning.data.decision_files import decisions_as_csv
from pno_lightning.data.samples import Batch, Columns, Samples
from pno_lightning.docstrings import document_inherited_settings
from pno_lightning.errors import InputError, SampleError, require_not_negative, require_positive
from pno_lightning.files import write_result
from pno_lightning.oracles import Oracle
from pno_lightning.predictors import Task
from pno_lightning.ranks import Ranks
from pno_lightning.spec import Adjustable


class ProblemData(Adjustable, LightningDataModule):
    """A problem with its samples, in three splits. Subclass it, and define `load`, to add data.

    Args:
        batch_size: Samples in a training step, on each process.
        eval_batch_size: Samples scored at once.
        seed: Decides the split, the samples and their order, whatever the global seed is.

    Example:
        >>> import pno_lightning as pno
        >>> class Orders(ProblemData):
        ...     def load(self):
        ...         x = torch.rand(30, 8, 5, generator=self.generator("orders"))
        ...         parts = zip(["train", "val", "test"], x.split(10))
        ...         splits = {name: pno.Samples(part, part.sum(dim=2)) for name, part in parts}
        ...         return pno.Task(pno.Knapsack(capacity=3), feature_shape=[5]), splits
        >>> len(Orders().samples("test"))
        10
    """

    learned: dict[str, Any] | None = None  # plain values that later data must be read with
    forecast: Sequence[str] = ()  # the features that hold a forecast which the user already has
    _loading = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("pno_lightning."):
            document_inherited_settings(cls)

    def __init__(self, batch_size: int = 32, eval_batch_size: int = 256, seed: int = 0) -> None:
        super().__init__()
        require_positive(batch_size=batch_size, eval_batch_size=eval_batch_size)
        require_not_negative(seed=seed)
        self.batch_size, self.eval_batch_size, self.seed = batch_size, eval_batch_size, seed
        self.splits: dict[str, Samples] = {}
        self._oracle: Oracle | None = None
        self._steps_per_epoch: int | None = None

    @property
    def task(self) -> Task:
        """What is predicted, from what, for which problem. Asking for it loads the data."""
        if not (self.splits or self._loading):
            self.setup()
        return self._task

    @task.setter
    def task(self, task: Task) -> None:
        self._task = task

    def on_setting_changed(self, name: str) -> None:
        if name not in ("batch_size", "eval_batch_size"):
            self.splits = {}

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
        self._loading = True
        try:
            task, splits = self.load()
        finally:
            self._loading = False
        for split, samples in splits.items():
            samples.check(task, split)
        self.task, self.splits = task, splits

    def adopt(self, learned: dict[str, Any] | None) -> None:
        """Take on what the data that a model was fitted on had `learned`.

        Where that changes how the data is read, empty `splits`: it is then loaded again.
        """

    def serve(self, oracle: Oracle, steps_per_epoch: int | None = None) -> None:
        """Take from a method what it needs the data to use.

        Args:
            oracle: What finds the true optima, as long as it is for this data's problem.
            steps_per_epoch: For a method that takes all the samples at once, its count of steps.
        """
        self._oracle, self._steps_per_epoch = oracle, steps_per_epoch

    def notes(self) -> list[str]:
        """Sentences on how the data was read, such as what was left out, for a run's summary."""
        return []

    def time_order(self, split: str) -> Tensor | None:
        """A split's samples from the earliest to the latest, if they have such an order."""
        return None

    def feature_place(self, column: int | str) -> tuple[int, float]:
        """A feature's position among an item's, and what to add to it for the number as given."""
        count = math.prod(self.task.feature_shape)
        if not isinstance(column, int) or not 0 <= column < count:
            raise InputError(
                f"{type(self).__name__} has no feature {column!r}: give a position from 0 to "
                f"{count - 1}."
            )
        return column, 0.0

    def samples(self, split: str, epoch: int = 0) -> Samples:
        """The samples of a split. A subclass may draw other ones in each training epoch."""
        self.setup()
        if split not in self.splits:
            raise InputError(f"{type(self).__name__} has no {split} split.")
        return self.splits[split]

    def solved(self, split: str, epoch: int = 0) -> Samples:
        """Those samples with their true optima, found on the method's back end if there is one."""
        samples = self.samples(split, epoch)
        oracle, task = self._oracle, self.task
        if oracle is None or oracle.problem is not task.problem:
            oracle = self._oracle = Oracle(task.problem)
        samples.solve(task, oracle, split, Ranks.of(self.trainer))
        return samples

    def train_dataloader(self) -> "Batches | range":
        steps = self._steps_per_epoch
        return range(steps) if steps else Batches(self, "train", self.batch_size)

    def val_dataloader(self) -> "Batches | list[Batches]":
        self.setup()
        return Batches(self, "val", self.eval_batch_size) if "val" in self.splits else []

    def test_dataloader(self) -> "Batches":
        return Batches(self, "test", self.eval_batch_size)

    def predict_dataloader(self) -> "Batches":
        return Batches(self, self.split_to_decide, self.eval_batch_size, solved=False)

    @property
    def split_to_decide(self) -> str:
        self.setup()
        return "predict" if "predict" in self.splits else "test"

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        training = self.trainer is None or self.trainer.training
        return on_device(batch, device, training) if isinstance(batch, Batch) else batch

    def sample_name(self, split: str, sample: int) -> str:
        """How the user knows a sample, where that is not by its number."""
        return ""

    def on_exception(self, exception: BaseException) -> None:
        for split in self.splits:
            if isinstance(exception, SampleError) and exception.place == f"the {split} split":
                exception.name = self.sample_name(split, exception.sample)

    def check_output(self, path: Path) -> None:
        """Refuse a place that `write_decisions` can't write to."""
        if path.suffix != ".csv":
            raise InputError(f"--output must name a .csv file, not {path}.")

    def write_decisions(self, path: Path, decided: Columns) -> None:
        masks = self.samples(self.split_to_decide).known.get("mask")
        write_result(path, decisions_as_csv(self.task, decided, masks))

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: str | Path, **overrides: Any) -> Self:  # type: ignore[override]
        """The data that the run was fitted on. Keywords replace the stored settings."""
        record = read_record(checkpoint_path)
        data = rebuild_as(cls, record["data"], settings_among(overrides))
        data.adopt(record["learned"])
        return data


class Batches:
    """One pass over a split, of which each process takes its share."""

    def __init__(self, data: ProblemData, split: str, batch_size: int, solved: bool = True) -> None:
        self.data, self.split, self.batch_size, self.solved = data, split, batch_size, solved
        self.ranks = Ranks.of(data.trainer)
        self._passes = self._served = self._resume_at = 0
        self._count = len(data.samples(split))

    def __len__(self) -> int:
        return math.ceil(self._count / (self.batch_size * self.ranks.count))

    def __iter__(self) -> Iterator[Batch]:
        trainer, (own, count) = self.data.trainer, (self.ranks.own, self.ranks.count)
        epoch = trainer.current_epoch if trainer else self._passes
        self._passes += 1
        samples = (self.data.solved if self.solved else self.data.samples)(self.split, epoch)
        order = np.arange(len(samples))  # NumPy is quicker at such small things
        if self.split == "train":
            generator = self.data.generator("order", epoch)
            order = torch.randperm(len(samples), generator=generator).numpy()
        self._served, self._resume_at = self._resume_at, 0
        size = self.batch_size * count
        for start in range(self._served * size, len(order), size):
            step = order[start : start + size]
            # Scoring keeps the batches of one process, since a network rounds by their shape.
            whole = slice(own * self.batch_size, (own + 1) * self.batch_size)
            index = step[own::count] if self.split == "train" else step[whole]
            # Gradients are averaged over processes, whose shares may differ in size.
            share = count / len(step)
            if not len(index):  # every process must take every step
                index, share = step[:1], 0.0
            self._served += 1
            weight = torch.full([len(index)], share)
            yield samples.batch(self.data.task, torch.from_numpy(index), weight)

    # Lightning stores this for the training data, so a run can resume in the middle of an epoch.
    def state_dict(self) -> dict[str, int]:
        trainer = self.data.trainer
        steps = trainer.num_training_batches if trainer else len(self)
        return {"served": self._served if self._served < steps else 0}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._resume_at = state["served"]
