"""Losses that smooth the oracle with noise. A batch's perturbations are solved in one call."""

import functools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import require_positive
from pno_lightning.losses.inputs import Posed, with_gradient
from pno_lightning.oracles import Oracle


def perturbed_optimizer(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    sigma: float = 1.0,
    draws: int = 10,
    multiplicative: bool = False,
    **known: Any,
) -> Tensor:
    """Minus the expected true value of `x(predicted + σ·Z)`, after Berthet et al.

    The gradient is the score-function estimate, with the other draws as each one's baseline.

    The other arguments are those of `spo_plus`.

    Args:
        sigma: The deviation σ of the Gaussian noise.
        draws: Perturbations for each sample.
        multiplicative: Use `predicted · exp(σ·Z − σ²/2)`, which keeps signs (Dalle et al.).

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> perturbed_optimizer([[9, 1]], [[2, 4]], oracle, sigma=0.01).tolist()
        [-2.0]
    """
    posed = Posed(predicted, true, oracle, known)
    predicted = posed.predicted
    centre = predicted.detach()
    noisy, noise = _perturb(centre, sigma, draws, multiplicative)
    losses = -posed.utility(posed.true, posed.decide_each(noisy))
    mean = losses.mean(dim=0)
    advantages = (losses - mean) / (draws - 1) if draws > 1 else losses
    gradient = (advantages[..., None] * noise).sum(dim=0) / sigma
    if multiplicative:
        gradient = torch.where(centre == 0, 0.0, gradient / centre)
    return with_gradient(mean, predicted, gradient, posed.mask)


def fenchel_young(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    solution: Tensor | None = None,
    sigma: float = 1.0,
    draws: int = 10,
    multiplicative: bool = False,
    **known: Any,
) -> Tensor:
    """The perturbed Fenchel-Young loss of Berthet et al., up to a term that holds no prediction.

    It is `E[max (predicted + σ·Z)·x] − predicted·x(true)` when maximising. The arguments are those
    of `spo_plus` and `perturbed_optimizer`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> fenchel_young([[9, 1]], [[2, 4]], oracle, sigma=0.01).round().tolist()
        [8.0]
    """
    posed = Posed(predicted, true, oracle, known)
    noisy = _perturb(posed.predicted, sigma, draws, multiplicative)[0]
    smoothed = posed.utility(noisy, posed.decide_each(noisy)).mean(dim=0)
    return smoothed - posed.utility(posed.predicted, posed.optimum(solution))


def imle(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    step: float = 10.0,
    sigma: float = 1.0,
    draws: int = 10,
    kappa: float = 5.0,
    **known: Any,
) -> Tensor:
    """Implicit maximum likelihood (Niepert et al.): `blackbox`, averaged over Sum-of-Gamma noise.

    The other arguments are those of `spo_plus`.

    Args:
        step: λ, as in `blackbox`.
        sigma: The noise's scale.
        draws: Perturbations for each sample.
        kappa: The noise is that of one term in a sum of this many that is Gumbel-distributed.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> imle([[9, 1]], [[2, 4]], oracle, sigma=0.01).tolist()
        [-2.0]
    """
    require_positive(step=step, sigma=sigma, draws=draws, kappa=kappa)
    posed = Posed(predicted, true, oracle, known)
    predicted = posed.predicted
    table = _sum_of_gamma(kappa, predicted.dtype, predicted.device)
    drawn = torch.randint(len(table), [draws * predicted.numel()], device=table.device)
    noise = table.index_select(0, drawn).view(draws, *predicted.shape)
    return _interpolated(posed, predicted.detach().add(noise, alpha=sigma), step)


def blackbox(
    predicted: Tensor, true: Tensor, oracle: Oracle, step: float = 10.0, **known: Any
) -> Tensor:
    """Blackbox differentiation (Vlastelica et al.) of minus the decision's true value.

    The gradient is `(x(predicted) − x(predicted + λ·true)) / λ` when maximising, with λ = `step`.

    The other arguments are those of `spo_plus`.

    Example:
        >>> import pno_lightning as pno
        >>> predicted = torch.tensor([[1.0, 2.0]], requires_grad=True)
        >>> blackbox(predicted, [[3, 1]], pno.Oracle(pno.Knapsack(capacity=1)), step=2).backward()
        >>> predicted.grad.tolist()
        [[-0.5, 0.5]]
    """
    require_positive(step=step)
    posed = Posed(predicted, true, oracle, known)
    return _interpolated(posed, posed.predicted.detach()[None], step)


def _interpolated(posed: Posed, starts: Tensor, step: float) -> Tensor:
    targets = posed.utility.blend(starts, posed.true, step)[0]
    here, there = posed.decide_each(torch.cat([starts, targets])).chunk(2)
    change = (here - there).mean(dim=0) if len(starts) > 1 else here[0] - there[0]
    gradient = posed.utility.exposure(change) / step
    return with_gradient(-posed.utility.mean(posed.true, here), posed.predicted, gradient)


def _perturb(
    values: Tensor, sigma: float, draws: int, multiplicative: bool
) -> tuple[Tensor, Tensor]:
    require_positive(sigma=sigma, draws=draws)
    noise = torch.randn(draws, *values.shape, dtype=values.dtype, device=values.device)
    if multiplicative:
        return values * (sigma * noise - sigma**2 / 2).exp(), noise
    return values.add(noise, alpha=sigma), noise


@functools.cache
def _sum_of_gamma(kappa: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Draws of ten terms to choose from, since fresh ones would cost more than the solves."""
    terms = np.random.default_rng(0).gamma(1 / kappa, kappa / np.arange(1, 11), (2**16, 10))
    return torch.tensor((terms.sum(axis=1) - math.log(10)) / kappa, dtype=dtype, device=device)
