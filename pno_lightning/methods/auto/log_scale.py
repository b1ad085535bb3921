"""Learning values on a logarithmic scale, and turning the result back into their mean."""

from typing import NamedTuple

import torch
from torch import Tensor

from pno_lightning.data import Samples
from pno_lightning.predictors import Task

MOST = 9.0  # about a thousand times the mean size


class LogScale(NamedTuple):
    """The inverse hyperbolic sine, which also takes zero and below. Each is `[1]` or `[labels]`."""

    unit: Tensor
    even: Tensor  # the mean cosh of the errors on that scale
    odd: Tensor  # their mean sinh

    @classmethod
    def of(cls, task: Task, samples: Samples) -> "LogScale":
        sizes = samples.labels_of(torch.arange(len(samples))).double().abs()
        unit = _means(task, samples, sizes) / 4
        return cls(torch.where(unit > 0, unit, 1.0), torch.ones(1), torch.zeros(1))

    def compressed(self, values: Tensor) -> Tensor:
        return (values / self.unit).asinh()

    def corrected(self, task: Task, samples: Samples, errors: Tensor) -> "LogScale":
        """With Duan's smearing estimate, without which the forecast would be too low."""
        even, odd = (_means(task, samples, each) for each in (errors.cosh(), errors.sinh()))
        return self._replace(even=even, odd=odd)

    def restored(self, predicted: Tensor) -> Tensor:
        # Far outside the training data, the exponential would overflow.
        predicted = predicted.clamp(-MOST, MOST)
        return self.unit * (self.even * predicted.sinh() + self.odd * predicted.cosh())


def _means(task: Task, samples: Samples, values: Tensor) -> Tensor:
    """Over the real labels of each predicted parameter."""
    mask = task.label_mask(samples.known.get("mask"))
    real = torch.ones_like(values, dtype=torch.bool) if mask is None else mask
    means = torch.stack([values[:, part][real[:, part]].mean() for part in task.parts.values()])
    return means.repeat_interleave(torch.tensor(task.sizes())) if len(means) > 1 else means
