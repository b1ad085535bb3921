"""The mean regret of noisy predictions, with a gradient that needs only regret's values."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import require_positive
from pno_lightning.evaluation.realized import has_gradient, realized_worth
from pno_lightning.evaluation.trials import Trials
from pno_lightning.losses.inputs import with_gradient
from pno_lightning.losses.named import Context, refuse_too_many
from pno_lightning.oracles.inputs import as_batch, to_numpy


class Regrets:
    """A batch's finite regrets for training, under any predictions.

    Args:
        context: The samples' truth, with its optimal decisions.
        parts: Each parameter's place among the predicted values.
    """

    def __init__(self, context: Context, parts: dict[str, slice]) -> None:
        assert context.solution is not None
        self.parts, self.true = parts, to_numpy(context.true)
        self.trials = Trials(context.oracle, self.named(self.true), context.known)
        objective = context.oracle.problem.objective_function
        self.optimum = objective.worth(self.trials.true, to_numpy(context.solution))
        self.has_gradient = has_gradient(self.trials.problem)

    def named(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[:, part] for name, part in self.parts.items()}

    def __call__(self, samples: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """`[copies, samples]`, from predictions `[copies, samples, n]`."""
        owners = np.tile(samples, len(predicted))
        plans = self.trials.plan(owners, self.named(predicted.reshape(len(owners), -1)))
        if self.has_gradient:
            worth = realized_worth(self.trials, owners, plans)
        else:
            worth = self.trials.achieved(owners, plans)
        lost = self.optimum[samples] - worth.reshape(len(predicted), -1)
        finite = np.isfinite(lost)  # a plan beyond repair is worse than any other
        worst = np.where(finite, lost, 0).max(axis=0)
        return np.where(finite, lost, 2 * worst + np.abs(self.optimum[samples]))


class Probe(NamedTuple):
    """Regrets on both sides of some predictions."""

    regrets: np.ndarray  # [2, pairs, B]
    noise: np.ndarray  # [pairs, B, n], standard normal
    deviation: np.ndarray  # [B, n]

    @classmethod
    def around(
        cls, centre: np.ndarray, deviation: np.ndarray, pairs: int, of: Regrets, samples: np.ndarray
    ) -> "Probe":
        noise = torch.randn(pairs, *centre.shape, dtype=torch.float64).numpy()
        noisy = centre + np.concatenate([noise, -noise]) * deviation
        return cls(of(samples, noisy).reshape(2, pairs, -1), noise, deviation + 0 * centre)

    def gradient(self, guess: np.ndarray | float = 0.0) -> np.ndarray:
        """An unbiased estimate. A good `guess` steadies it, and stands where there is no noise."""
        foreseen = (self.noise * self.deviation * guess).sum(axis=2)
        surprise = (self.regrets[0] - self.regrets[1]) / 2 - foreseen
        slopes = (surprise[..., None] * self.noise).mean(axis=0)
        return guess + slopes / np.where(self.deviation > 0, self.deviation, np.inf)

    def spread_gradient(self) -> np.ndarray:
        """The gradient in each deviation's logarithm. The other pairs are each one's baseline."""
        levels, pairs = self.regrets.mean(axis=0), len(self.noise)
        surprise = (levels - levels.mean(axis=0))[..., None]
        return (surprise * (self.noise**2 - 1)).sum(axis=0) / max(pairs - 1, 1)


def expected_regret(
    predicted: Tensor, context: Context, parts: dict[str, slice], deviation: Tensor, pairs: int
) -> Tensor:
    """Each sample's regret under Gaussian noise, with the score-function estimate as its gradient.

    Args:
        predicted: `[B, n]`, the predicted parameters side by side.
        context: The samples' truth, with its optimal decisions.
        parts: Each parameter's place in `predicted`.
        deviation: That of the noise, for each value or for all. It may take a gradient too.
        pairs: Opposite pairs of noisy predictions for each sample.
    """
    require_positive(pairs=pairs)
    refuse_too_many("noisy predictions (2 × pairs)", 2 * pairs, predicted)
    centre, deviation = to_numpy(as_batch("predicted", predicted, None)), torch.as_tensor(deviation)
    regrets, samples = Regrets(context, parts), np.arange(len(centre))
    probe = Probe.around(centre, to_numpy(deviation), pairs, regrets, samples)
    value, gradient = probe.regrets.mean(axis=(0, 1)), probe.gradient()
    if deviation.requires_grad:
        predicted = torch.cat([predicted, deviation.log().to(predicted).expand_as(predicted)], 1)
        gradient = np.hstack([gradient, probe.spread_gradient()])
    return as_loss(value, predicted, gradient)


def as_loss(value: np.ndarray, predicted: Tensor, gradient: np.ndarray) -> Tensor:
    """`value` beside `predicted`, with `gradient` as its derivative."""
    own = (torch.from_numpy(a).to(predicted.dtype).to(predicted.device) for a in (value, gradient))
    return with_gradient(next(own), predicted, next(own))
