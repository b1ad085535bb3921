"""A predictor that sees a whole problem-sample, in any order."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from pno_lightning.errors import InputError
from pno_lightning.predictors.base import refuse_too_many_weights
from pno_lightning.predictors.mlp import MLP
from pno_lightning.predictors.task import Task


class DeepSets(MLP):
    """A network that sets each item beside the others of its sample, whatever their order.

    Its layers are σ(xΛ − mean(x)Γ), from Zaheer et al., "Deep Sets" (2017). The mean runs over a
    sample's real items, or over each side of a matching. For concatenated edges, one dense hidden
    layer on each pair of nodes follows.

    Args:
        hidden: The width of each such layer.
        dropout: The share of hidden units dropped in training.

    Example:
        >>> import pno_lightning as pno
        >>> method = pno.SPOPlus(predictor=DeepSets(hidden=[64, 64]))
    """

    itemwise = False

    def build(self, task: Task, outputs: int) -> None:
        if not self.hidden:
            raise InputError("DeepSets needs at least one hidden layer.")
        widths = list(pairwise([math.prod(task.feature_shape), *self.hidden]))
        refuse_too_many_weights(2 * sum(map(math.prod, widths)))
        self.own = nn.ModuleList(nn.Linear(*sizes) for sizes in widths)
        self.pooled = nn.ModuleList(nn.Linear(*sizes, bias=False) for sizes in widths)
        self.activation = nn.Sequential(nn.ReLU(), nn.Dropout(self.dropout))
        on_pairs = self.hidden[-1:] if task.layout.items_a_label == 2 else []
        self.layers = self.dense_layers([self.hidden[-1], *on_pairs, outputs])

    def predict(self, features: Tensor, mask: Tensor | None) -> Tensor:
        x, layout = features.reshape(*features.shape[:2], -1), self.task.layout
        real = torch.ones_like(x[..., :1]) if mask is None else mask[..., None].to(x.dtype)
        for own, pooled in zip(self.own, self.pooled, strict=True):
            sets = zip(layout.sets(x), layout.sets(real), strict=True)
            mixed = [own(items) - pooled(_mean(items, weights)) for items, weights in sets]
            x = self.activation(torch.cat(mixed, dim=1))
        return self.layers(x)


def _mean(items: Tensor, weights: Tensor) -> Tensor:
    return weights.mT @ items / weights.sum(dim=1, keepdim=True).clamp(min=1)
