"""Methods that learn to order a pool of feasible decisions."""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.data import Batch
from pno_lightning.errors import require_not_negative, require_positive
from pno_lightning.losses import contrastive, listwise_ranking, pairwise_ranking, pointwise_ranking
from pno_lightning.losses.inputs import solve_each
from pno_lightning.methods.caching import CachingMethod
from pno_lightning.oracles import SolutionPool

OWN_RIVALS = 8


class RankingMethod(CachingMethod):
    """A method whose loss compares the decisions in `rivals`."""

    ranks_a_pool = True

    def rivals(self, predicted: Tensor, batch: Batch) -> SolutionPool | Tensor:
        """The pool. Where constraints vary, each sample's optimum and some noisy decisions."""
        if self.pool is not None:
            return self.pool
        levels = torch.linspace(0, 2 * self.spread, OWN_RIVALS).to(predicted)[:, None, None]
        noisy = predicted.detach() + levels * torch.randn_like(predicted.expand(OWN_RIVALS, -1, -1))
        found = solve_each(self.oracle, noisy, batch.known)
        return torch.cat([batch.solution[None].to(found), found]).transpose(0, 1)


class Contrastive(RankingMethod):
    """Noise-contrastive estimation: the true optimum should seem better than the pool.

    Args:
        hardest: Compare it with the pool's seemingly best decision, rather than with the mean.
    """

    def __init__(self, *, hardest: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hardest = hardest

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        pool = self.rivals(predicted, batch)
        return contrastive(predicted, batch.true, self.oracle, pool, batch.solution, self.hardest)


class PointwiseRanking(RankingMethod):
    """Regresses each pooled decision's objective."""

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        return pointwise_ranking(predicted, batch.true, self.oracle, self.rivals(predicted, batch))


class PairwiseRanking(RankingMethod):
    """Ranks the pool's truly best decision above each other one.

    Args:
        margin: By how much, as a share of the true values' deviation.
    """

    def __init__(self, margin: float = 5.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_not_negative(margin=margin)
        self.margin = margin

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        pool = self.rivals(predicted, batch)
        return pairwise_ranking(predicted, batch.true, self.oracle, pool, self.margin * self.spread)


class ListwiseRanking(RankingMethod):
    """Matches the softmax of the pool's predicted objectives to that of the true ones.

    Args:
        temperature: The softmax's, as a share of the true values' deviation.
    """

    def __init__(self, temperature: float = 3.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(temperature=temperature)
        self.temperature = temperature

    def loss(self, predicted: Tensor, batch: Batch) -> Tensor:
        pool, temperature = self.rivals(predicted, batch), self.temperature * self.spread
        return listwise_ranking(predicted, batch.true, self.oracle, pool, temperature)
