"""Dense layers on each item, or on each pair of nodes."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pno_lightning.errors import InputError, require_positive
from pno_lightning.predictors.base import Predictor, refuse_too_many_weights
from pno_lightning.predictors.task import Task


class MLP(Predictor):
    """A plain network of ReLU layers on an item's flattened features, and the default predictor.

    Args:
        hidden: The width of each hidden layer; none makes a linear model.
        dropout: The share of hidden units dropped in training.

    Example:
        >>> import pno_lightning as pno
        >>> linear_model = pno.SPOPlus(predictor=MLP(hidden=[]))
    """

    def __init__(self, hidden: Sequence[int] = (200,), dropout: float = 0.0) -> None:
        super().__init__()
        for width in hidden:
            require_positive(hidden=width)
        if not 0 <= dropout < 1:
            raise InputError(f"dropout must be at least 0 and below 1, not {dropout}.")
        self.hidden, self.dropout = list(hidden), dropout

    def build(self, task: Task, outputs: int) -> None:
        self.layers = self.dense_layers([math.prod(task.feature_shape), *self.hidden, outputs])

    def predict(self, features: Tensor, mask: Tensor | None) -> Tensor:
        return self.layers(features.reshape(*features.shape[:2], -1))

    def dense_layers(self, sizes: list[int], pair: bool = True) -> nn.Sequential:
        """Layers through these widths, of which the first may `pair` the nodes into edges."""
        inputs, *widths = sizes
        refuse_too_many_weights(sum(map(math.prod, pairwise(sizes))))
        on_edges = pair and self.task.layout.items_a_label == 2
        first = (
            PairLinear(inputs, widths[0], self.task) if on_edges else nn.Linear(inputs, widths[0])
        )
        layers = nn.Sequential(first)
        for before, after in pairwise(widths):
            layers.extend([LeanReLU(), nn.Dropout(self.dropout), nn.Linear(before, after)])
        return layers


class LeanReLU(nn.ReLU):
    """Works in place where no gradient is wanted, which halves the memory that scoring takes."""

    def forward(self, values: Tensor) -> Tensor:
        return values.relu() if torch.is_grad_enabled() else values.relu_()


class PairLinear(nn.Linear):
    """A linear layer on `[left, right]` for every edge, at the cost of one for every node."""

    def __init__(self, inputs: int, outputs: int, task: Task) -> None:
        super().__init__(2 * inputs, outputs)
        self.task = task

    def forward(self, nodes: Tensor) -> Tensor:
        left, right = self.task.sides(nodes)
        for_left, for_right = self.weight.chunk(2, dim=1)
        left = functional.linear(left, for_left, self.bias)
        right = functional.linear(right, for_right)
        return (left[:, :, None] + right[:, None, :]).flatten(1, 2)
