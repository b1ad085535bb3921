"""Losses that compare many known decisions: noise-contrastive estimation and learning to rank.

`pool` holds feasible decisions: `[P, n]` for all samples, or `[B, P, n]`. A `SolutionPool` first
takes in the decisions for `predicted`.
"""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.errors import InputError, require_positive
from pno_lightning.losses.inputs import matched, optimum
from pno_lightning.oracles import Oracle, SolutionPool


def contrastive(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    pool: SolutionPool | Tensor,
    solution: Tensor | None = None,
    hardest: bool = False,
    **known: Any,
) -> Tensor:
    """Noise-contrastive estimation (Mulamba et al.): how far the pool seems to beat the optimum.

    It is the mean of `predicted·(x − x(true))` over the pool when maximising, or with `hardest`
    the largest, which is their MAP loss.
    """
    predicted, true = matched(oracle, predicted=predicted, true=true)
    rivals = _rivals(oracle, predicted, pool, known)
    if hardest:
        choice = _utilities(oracle, predicted.detach(), rivals).argmax(dim=1)
        rival = rivals[choice] if rivals.dim() == 2 else rivals[torch.arange(len(choice)), choice]
    else:
        rival = rivals.mean(dim=-2)
    return oracle.utility(predicted, rival - optimum(oracle, true, solution, known))


def pointwise_ranking(
    predicted: Tensor, true: Tensor, oracle: Oracle, pool: SolutionPool | Tensor, **known: Any
) -> Tensor:
    """The mean squared error of the pool's predicted objectives (Mandi et al.)."""
    predicted, true = matched(oracle, predicted=predicted, true=true)
    rivals = oracle.problem.item_decisions(_rivals(oracle, predicted, pool, known))
    return _products(predicted - true, rivals).square().mean(dim=1)


def pairwise_ranking(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    pool: SolutionPool | Tensor,
    margin: float = 0.0,
    **known: Any,
) -> Tensor:
    """The mean hinge loss of ranking the pool's truly best decision `margin` above each other."""
    predicted, true = matched(oracle, predicted=predicted, true=true)
    rivals = _rivals(oracle, predicted, pool, known)
    seeming = _utilities(oracle, predicted, rivals)
    best = _utilities(oracle, true, rivals).argmax(dim=1, keepdim=True)
    hinges = (seeming - (seeming.gather(1, best) - margin)).relu().sum(dim=1)
    return (hinges - margin) / max(seeming.shape[1] - 1, 1)  # less the best one's own hinge


def listwise_ranking(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    pool: SolutionPool | Tensor,
    temperature: float = 1.0,
    **known: Any,
) -> Tensor:
    """The cross-entropy between softmaxes of the pool's true and predicted objectives."""
    require_positive(temperature=temperature)
    predicted, true = matched(oracle, predicted=predicted, true=true)
    rivals = _rivals(oracle, predicted, pool, known)
    seeming, real = (_utilities(oracle, v, rivals, temperature) for v in (predicted, true))
    return torch.nn.functional.cross_entropy(seeming, real.softmax(dim=1), reduction="none")


def _rivals(oracle: Oracle, predicted: Tensor, pool: SolutionPool | Tensor, known: Any) -> Tensor:
    if isinstance(pool, SolutionPool):
        pool.refuse_varying(known)
        pool.grow(lambda: oracle.solve(predicted))
        return pool.decisions.to(predicted)
    rivals, width = torch.as_tensor(pool).to(predicted), oracle.variables or predicted.shape[1]
    if rivals.shape[:-2] not in ((), predicted.shape[:1]) or rivals.shape[-1:] != (width,):
        raise InputError(
            f"pool has shape {list(rivals.shape)}; expected [P, {width}] or [B, P, {width}]."
        )
    if rivals.dim() < 2 or not rivals.shape[-2]:
        raise InputError("pool must hold at least one decision, as a row.")
    return rivals


def _utilities(oracle: Oracle, values: Tensor, rivals: Tensor, unit: float = 1.0) -> Tensor:
    gains, scale = oracle.problem.coefficients(values), oracle.problem.sign / unit
    return _products(gains if scale == 1 else gains * scale, rivals)


def _products(values: Tensor, rivals: Tensor) -> Tensor:
    rivals = rivals.to(values.dtype)
    return values @ rivals.T if rivals.dim() == 2 else (rivals @ values[..., None])[..., 0]
