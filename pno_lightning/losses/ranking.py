"""Losses that compare many known decisions: noise-contrastive estimation and learning to rank.

`pool` holds feasible decisions: `[P, n]` for all samples, or `[B, P, n]`. A `SolutionPool` first
takes in the decisions for `predicted`.
"""

from typing import Any

import torch
from torch import Tensor

from pno_lightning.errors import InputError, require_positive
from pno_lightning.losses.inputs import Posed
from pno_lightning.oracles import Oracle, SolutionPool
from pno_lightning.oracles.utility import products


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

    The other arguments are those of `spo_plus`.

    Args:
        pool: Feasible decisions: `[P, n]` for all samples, `[B, P, n]`, or a `SolutionPool`.
        hardest: Compare with the pool's seemingly best decision alone.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> contrastive([[3, 1]], [[2, 4]], oracle, pool=torch.eye(2)).tolist()
        [1.0]
    """
    posed = Posed(predicted, true, oracle, known)
    rivals = _rivals(posed, pool)
    predicted, utility, best = posed.predicted, posed.utility, posed.optimum(solution)
    if hardest:
        choice = utility.of_each(predicted.detach(), rivals).argmax(dim=1)
        rival = rivals[choice] if rivals.dim() == 2 else rivals[torch.arange(len(choice)), choice]
    elif utility.objective.quadratic is None:
        rival = rivals.mean(dim=-2)
    else:
        return utility.of_each(predicted, rivals).mean(dim=1) - utility(predicted, best)
    return utility.advantage(predicted, rival, best)


def pointwise_ranking(
    predicted: Tensor, true: Tensor, oracle: Oracle, pool: SolutionPool | Tensor, **known: Any
) -> Tensor:
    """The mean squared error of the pool's predicted objectives (Mandi et al.).

    The other arguments are those of `spo_plus` and `contrastive`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> pointwise_ranking([[3, 1]], [[2, 4]], oracle, pool=torch.eye(2)).tolist()
        [5.0]
    """
    posed = Posed(predicted, true, oracle, known)
    rivals = posed.utility.exposure(_rivals(posed, pool))
    return products((posed.predicted - posed.true).to(rivals), rivals).square().mean(dim=1)


def pairwise_ranking(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    pool: SolutionPool | Tensor,
    margin: float = 0.0,
    **known: Any,
) -> Tensor:
    """The mean hinge loss of ranking the pool's truly best decision `margin` above each other.

    It is Mandi et al.'s pairwise loss. The other arguments are those of `spo_plus` and
    `contrastive`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> pairwise_ranking([[3, 1]], [[2, 4]], oracle, pool=torch.eye(2)).tolist()
        [2.0]
    """
    posed = Posed(predicted, true, oracle, known)
    rivals = _rivals(posed, pool)
    seeming = posed.utility.of_each(posed.predicted, rivals)
    best = posed.utility.of_each(posed.true.to(rivals), rivals).argmax(dim=1, keepdim=True)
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
    """The cross-entropy between softmaxes of the pool's true and predicted objectives.

    It is Mandi et al.'s listwise loss. The objectives are first divided by `temperature`. The other
    arguments are those of `spo_plus` and `contrastive`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> round(listwise_ranking([[0, 0]], [[2, 4]], oracle, pool=torch.eye(2)).item(), 3)
        0.693
    """
    require_positive(temperature=temperature)
    posed = Posed(predicted, true, oracle, known)
    rivals = _rivals(posed, pool)
    seeming, real = (
        posed.utility.of_each(v.to(rivals), rivals) / temperature
        for v in (posed.predicted, posed.true)
    )
    return torch.nn.functional.cross_entropy(seeming, real.softmax(dim=1), reduction="none")


def _rivals(posed: Posed, pool: SolutionPool | Tensor) -> Tensor:
    oracle, predicted = posed.oracle, posed.predicted
    if isinstance(pool, SolutionPool):
        pool.refuse_varying(posed.known)
        pool.grow(lambda: posed.decide(predicted))
        return pool.decisions.to(predicted)
    rivals, width = torch.as_tensor(pool).to(predicted), oracle.variables or predicted.shape[1]
    if rivals.shape[:-2] not in ((), predicted.shape[:1]) or rivals.shape[-1:] != (width,):
        raise InputError(
            f"pool has shape {list(rivals.shape)}; expected [P, {width}] or [B, P, {width}]."
        )
    if rivals.dim() < 2 or not rivals.shape[-2]:
        raise InputError("pool must hold at least one decision, as a row.")
    return rivals
