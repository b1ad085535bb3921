"""Elmachtoub and Grigas's generated returns."""

from typing import Any

import numpy as np
import torch

from pno_lightning.data.datasets.synthetic import SyntheticData
from pno_lightning.data.samples import Samples
from pno_lightning.errors import require_positive
from pno_lightning.predictors import Task
from pno_lightning.problems.portfolio import Portfolio


class SyntheticPortfolio(SyntheticData):
    """Generated returns for a portfolio under a risk limit, as in PyEPO.

    A return is `(0.05·B·x / √p + 0.1^(1/degree))^degree`, plus noise of a known covariance.
    The draws are those of PyEPO's generator with the same seed.

    Args:
        assets: How many there are.
        risk_limit: The most variance, in units of the covariance matrix's mean entry.
        risk_aversion: The price of a unit of variance.
        noise: The noise's size. Each asset's own part of it has a deviation of a hundredth of this.

    Example:
        >>> SyntheticPortfolio(assets=8).samples("train").labels.shape
        torch.Size([1000, 8])
    """

    def __init__(
        self,
        assets: int = 50,
        risk_limit: float | None = 2.25,
        risk_aversion: float = 0.0,
        noise: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(noise=noise, **kwargs)
        require_positive(assets=assets, risk_limit=risk_limit, noise=noise)
        self.refuse_too_many(assets * max(1, assets // 100))
        self.assets, self.risk_limit, self.risk_aversion = assets, risk_limit, risk_aversion

    def load(self) -> tuple[Task, dict[str, Samples]]:
        random, counts = np.random.RandomState(self.seed), list(self.counts.values())
        shape, own = (self.assets, self.features), self.noise / 100
        mixing, loadings = random.binomial(1, 0.5, shape), random.uniform(-own / 4, own / 4, shape)
        x = random.standard_normal((sum(counts), self.features))
        exposures = np.hstack([loadings, own * np.eye(self.assets)])
        signal = x @ mixing.T / (20 * np.sqrt(self.features)) + 0.1 ** (1 / self.degree)
        shocks = random.standard_normal((len(x), exposures.shape[1]))
        returns, covariance = signal**self.degree + shocks @ exposures.T, exposures @ exposures.T
        limit = self.risk_limit and self.risk_limit * float(covariance.mean())
        problem = Portfolio(covariance.tolist(), limit, self.risk_aversion)
        parts = (torch.tensor(array).float().split(counts) for array in (x[:, None], returns))
        splits = dict(zip(self.counts, map(Samples, *parts), strict=True))
        return Task(problem, [self.features], pairing="shared"), splits
