"""The rows of an array, a file or a Dataset, which are read only when they are needed."""

import copy
import math
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from pno_lightning.data.samples import Samples
from pno_lightning.errors import DataError, InputError

CHUNK = 2**21  # numbers read at once


class Array:
    """Stands for an array in checkpoints and logs, which must not hold the data."""


def stored(value: Any) -> Any:
    """What a checkpoint keeps of an argument: files and single numbers, but no array."""
    if isinstance(value, Mapping):
        return {name: stored(each) for name, each in value.items()}
    if isinstance(value, str | os.PathLike):
        return Path(value)
    return value if value is None or isinstance(value, int | float) else Array()


def with_gaps(values: Any) -> Any:
    """NaN in place of whatever lies under a masked array's mask."""
    return values.astype(float).filled(np.nan) if np.ma.is_masked(values) else values


def as_numbers(name: str, values: Any) -> Tensor:
    """Any array of numbers, or a `.npy` file, as a tensor on the CPU, without a needless copy."""
    if isinstance(values, Tensor):
        return values.detach().cpu()
    if isinstance(values, str | os.PathLike):
        values = _mapped(values)
    try:
        array = np.asarray(with_gaps(values))
        if array.dtype.kind not in "bif" and array.dtype != np.uint8:  # torch has few unsigned ops
            array = array.astype(np.int64 if array.dtype.kind == "u" else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    with warnings.catch_warnings(action="ignore"):  # of read-only arrays, which we never write to
        return torch.from_numpy(np.asarray(array, array.dtype.newbyteorder("="), order="C"))


def _mapped(path: Any) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise DataError(f"can't read {path} as a .npy file: {error}") from None


class Rows:
    """Some of the samples' features, indexed like a tensor."""

    def __init__(self, source: Any) -> None:
        if isinstance(source, IterableDataset):
            raise InputError(
                "an IterableDataset can't be split or shuffled: give one with a length."
            )
        is_lazy = isinstance(source, Dataset)
        self._source = source if is_lazy else torch.atleast_1d(as_numbers("features", source))
        self._rows = torch.arange(len(self._source))
        if not len(self._rows):
            raise InputError("the features have no rows.")
        self.shape = list(self._sample(0)[0].shape if is_lazy else self._source.shape[1:])
        self._served_as = self.shape

    def __len__(self) -> int:
        return len(self._rows)

    def select(self, rows: Tensor, item_shape: list[int]) -> "Rows":
        """Those rows alone, served as `[rows, items, *item_shape]`."""
        chosen = copy.copy(self)
        chosen._rows, chosen._served_as = self._rows[rows], [-1, *item_shape]
        return chosen

    def __getitem__(self, index: Tensor) -> Tensor:
        return self._read(self._rows[index])[0].reshape(len(index), *self._served_as)

    def chunks(self) -> Iterator[tuple[int, Tensor, Tensor | None]]:
        """The first row's number, the features and any targets of each of a few rows."""
        for rows in self._rows.split(math.ceil(CHUNK / max(math.prod(self.shape), 1))):
            yield int(rows[0]), *self._read(rows)

    def _sample(self, row: int) -> list[Tensor]:
        sample = self._source[row]
        is_pair = isinstance(sample, tuple) or (isinstance(sample, list) and np.ndim(sample[0]))
        parts = sample[:2] if is_pair else [sample]
        return [as_numbers(f"row {row} of the Dataset", part) for part in parts]

    def _read(self, rows: Tensor) -> tuple[Tensor, Tensor | None]:
        if isinstance(self._source, Tensor):
            return self._source.index_select(0, rows), None
        samples = [self._sample(row) for row in rows.tolist()]
        expected = [self.shape, *(list(part.shape) for part in samples[0][1:])]
        for row, sample in zip(rows.tolist(), samples, strict=True):
            if (shapes := [list(part.shape) for part in sample]) != expected:
                raise InputError(
                    f"row {row} of the Dataset has the shapes {shapes}, but an earlier one has "
                    f"{expected}. Pad all rows to one shape."
                )
        features, *targets = (torch.stack(parts) for parts in zip(*samples, strict=True))
        return features, targets[0] if targets else None


@dataclass
class RowSamples(Samples):
    """Samples whose `features` are `Rows`, which `Arrays` has checked. Integers stay integers."""

    observed: Tensor | None = None  # decisions, which stand in for the optima

    def solve(self, *args: Any, **kwargs: Any) -> None:
        if self.observed is None:
            super().solve(*args, **kwargs)
        else:
            self.solutions = self.observed

    def pooled(self) -> tuple[Tensor, Tensor]:
        return Samples(self.features[torch.arange(len(self))], self.labels).pooled()
