"""A pool of features whose one-hot columns are expanded only for the rows that are asked for."""

import numpy as np
import torch
from torch import Tensor

DENSE_UP_TO = 2**25  # numbers, below which a plain tensor is faster and costs little


class CompactPool:
    """Stands for `[rows + 1, width]` features in single precision. The last row is zeros."""

    def __init__(self, rows: int) -> None:
        self.rows, self.width = rows, 0
        self._numbers: dict[int, np.ndarray] = {}  # by their place
        self._choices: list[np.ndarray] = []  # each row's place of its 1, or -1

    def add_numbers(self, values: np.ndarray) -> None:
        self._numbers[self.width] = column = np.zeros(len(self), np.float32)
        column[:-1] = values
        self.width += 1

    def add_categories(self, codes: np.ndarray, count: int) -> None:
        """`count` one-hot columns. A row whose code is negative has none of them."""
        places = np.where(codes >= 0, self.width + codes, -1)
        self._choices.append(np.append(places, -1).astype(np.int32))
        self.width += count

    def finished(self) -> "Tensor | CompactPool":
        """What `Samples` takes as its pool."""
        is_small = len(self) * self.width <= DENSE_UP_TO
        is_worth_it = 2 * (len(self._numbers) + len(self._choices)) < self.width
        return self if is_worth_it and not is_small else self.whole()

    def whole(self) -> Tensor:
        return self._expanded(slice(None), len(self))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def __len__(self) -> int:
        return self.rows + 1

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        return self._expanded(index.numpy(), len(index))

    def _expanded(self, rows: np.ndarray | slice, count: int) -> Tensor:
        features = np.zeros((count, self.width), np.float32)
        for place, values in self._numbers.items():
            features[:, place] = values[rows]
        for places in self._choices:
            present = np.flatnonzero((chosen := places[rows]) >= 0)
            features[present, chosen[present]] = 1
        return torch.from_numpy(features)
