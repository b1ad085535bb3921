"""The field's generated benchmarks, in which all of a sample's values share one feature vector."""

import math
from typing import Any

import torch
from torch import Tensor

from pno_lightning.data.base import ProblemData
from pno_lightning.data.samples import Samples
from pno_lightning.errors import InputError, require_not_negative, require_positive
from pno_lightning.predictors import Task
from pno_lightning.problems import Knapsack, Problem, ShortestPath

MAX_VALUES = 2**27


class SyntheticData(ProblemData):
    """Elmachtoub and Grigas's values: `((B·x / √p + 3)^degree + 1) / 3.5^degree`, times noise.

    `x` is standard normal, and `B` is a fixed matrix of fair coin flips.

    Args:
        train_samples: The number of samples to train on.
        val_samples: The number to choose the epoch by.
        test_samples: The number to test on.
        features: The number of features.
        degree: The degree of the polynomial that gives the values. At 1 they are linear.
        noise: Each value is multiplied by a uniform number within this of 1.
    """

    def __init__(
        self,
        train_samples: int = 1000,
        val_samples: int = 250,
        test_samples: int = 1000,
        features: int = 5,
        degree: int = 4,
        noise: float = 0.5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.counts = {"train": train_samples, "val": val_samples, "test": test_samples}
        require_positive(**{f"{split}_samples": count for split, count in self.counts.items()})
        require_positive(features=features, degree=degree)
        require_not_negative(noise=noise)
        self.features, self.degree, self.noise = features, degree, noise

    def refuse_too_many(self, size: int) -> None:
        if (sum(self.counts.values()) + self.features) * (size + self.features) > MAX_VALUES:
            raise InputError(f"these sizes need over {MAX_VALUES:,} values. Lower them.")

    def finished(self, values: Tensor) -> Tensor:
        return values

    def generated(self, problem: Problem) -> tuple[Task, dict[str, Samples]]:
        shape = self.features, problem.size or 0
        mixing = torch.randint(2, shape, generator=self.generator("mixing")).float()
        splits = {}
        for split, count in self.counts.items():
            generator = self.generator(split)
            x = torch.randn(count, self.features, generator=generator)
            values = ((x @ mixing / math.sqrt(self.features) + 3) / 3.5) ** self.degree
            values += 3.5**-self.degree
            values *= 1 + self.noise * (2 * torch.rand(values.shape, generator=generator) - 1)
            splits[split] = Samples(x[:, None], self.finished(values))
        return Task(problem, [self.features], pairing="shared"), splits


class SyntheticShortestPath(SyntheticData):
    """A generated benchmark: the cheapest way across a grid, going right or down.

    Args:
        rows: The grid's rows of vertices.
        columns: Its columns.

    Example:
        >>> SyntheticShortestPath(rows=5, columns=5).samples("train").labels.shape
        torch.Size([1000, 40])
    """

    def __init__(self, rows: int = 5, columns: int = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(rows=rows, columns=columns)
        self.refuse_too_many(2 * rows * columns)
        self.rows, self.columns = rows, columns

    def load(self) -> tuple[Task, dict[str, Samples]]:
        return self.generated(ShortestPath.grid(self.rows, self.columns))


class SyntheticKnapsack(SyntheticData):
    """A generated benchmark: the knapsack of Tang and Khalil, whose values are predicted.

    The weights are from 3 to 8. The values are a noisy polynomial of the features, rounded up.

    Args:
        items: The number of items.
        dimensions: The number of capacity constraints, each with weights of its own.
        capacity: The capacity in each of them.

    Example:
        >>> SyntheticKnapsack(items=8, train_samples=100).samples("train").labels.shape
        torch.Size([100, 8])
    """

    def __init__(
        self, items: int = 32, dimensions: int = 2, capacity: float = 20.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(items=items, dimensions=dimensions, capacity=capacity)
        self.refuse_too_many(items)
        self.shape, self.capacity = (dimensions, items), capacity

    def finished(self, values: Tensor) -> Tensor:
        return (5 * values).ceil()

    def load(self) -> tuple[Task, dict[str, Samples]]:
        hundredths = torch.randint(300, 800, self.shape, generator=self.generator("weights"))
        return self.generated(Knapsack((hundredths.double() / 100).tolist(), self.capacity))
