"""Each decision loss as a value, which a method can be given by name.

They share one form, `loss(predicted, context, **settings)`. Settings that have the unit of the
values are counted in the true values' deviation here, so that one default suits any data.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pno_lightning import losses
from pno_lightning.errors import InputError, require_choice
from pno_lightning.losses.inputs import solve_each
from pno_lightning.losses.surrogates import Projection
from pno_lightning.oracles import Oracle, SolutionPool

OWN_RIVALS = 8
MAX_NUMBERS = 2**25  # in one step's perturbations, each of which is held several times over


class Context(NamedTuple):
    """What a loss needs besides the prediction."""

    true: Tensor  # [B, n]
    solution: Tensor | None  # the optimal decisions for `true`, if they are at hand
    known: dict[str, Any]
    oracle: Oracle
    deviation: float = 1.0  # of the true training values
    gamma_unit: float = 1.0  # the deviation, over the size of a decision's nonzero entries
    gamma_shares: np.ndarray | None = None  # by variable, where they aren't all 1
    pool: SolutionPool | None = None  # decisions that are feasible for every sample


Loss = Callable[[Tensor, Context], Tensor]


def spo_plus(predicted: Tensor, c: Context, relaxed: bool = False) -> Tensor:
    solution = None if relaxed else c.solution
    return losses.spo_plus(predicted, c.true, c.oracle, solution, relaxed, known=c.known)


def qptl(
    predicted: Tensor, c: Context, gamma: float = 1.0, gamma_unit: float | None = None
) -> Tensor:
    gammas: Any = gamma * (gamma_unit or c.gamma_unit)
    if gamma_unit is None and c.gamma_shares is not None:
        gammas = gammas * c.gamma_shares
    return losses.qptl(predicted, c.true, c.oracle, gammas, known=c.known)


def perturbed_optimizer(
    predicted: Tensor, c: Context, sigma: float = 1.0, draws: int = 10, multiplicative: bool = False
) -> Tensor:
    refuse_too_many("draws", draws, predicted)
    noise = sigma * (1 if multiplicative else c.deviation), draws, multiplicative
    return losses.perturbed_optimizer(predicted, c.true, c.oracle, *noise, known=c.known)


def fenchel_young(
    predicted: Tensor, c: Context, sigma: float = 1.0, draws: int = 10, multiplicative: bool = False
) -> Tensor:
    refuse_too_many("draws", draws, predicted)
    noise = sigma * (1 if multiplicative else c.deviation), draws, multiplicative
    return losses.fenchel_young(predicted, c.true, c.oracle, c.solution, *noise, known=c.known)


def imle(
    predicted: Tensor, c: Context, step: float = 1.0, sigma: float = 1.0, draws: int = 10
) -> Tensor:
    refuse_too_many("draws", draws, predicted)
    return losses.imle(predicted, c.true, c.oracle, step, sigma * c.deviation, draws, known=c.known)


def blackbox(predicted: Tensor, c: Context, step: float = 0.3) -> Tensor:
    return losses.blackbox(predicted, c.true, c.oracle, step, known=c.known)


def identity(predicted: Tensor, c: Context, projection: Projection = "norm") -> Tensor:
    return losses.identity(predicted, c.true, c.oracle, projection, known=c.known)


def perturbation_gradient(
    predicted: Tensor, c: Context, step: float = 0.5, central: bool = True
) -> Tensor:
    return losses.perturbation_gradient(predicted, c.true, c.oracle, step, central, known=c.known)


def contrastive(predicted: Tensor, c: Context, hardest: bool = False) -> Tensor:
    rivals = _rivals(predicted, c)
    return losses.contrastive(
        predicted, c.true, c.oracle, rivals, c.solution, hardest, known=c.known
    )


def pointwise_ranking(predicted: Tensor, c: Context) -> Tensor:
    return losses.pointwise_ranking(
        predicted, c.true, c.oracle, _rivals(predicted, c), known=c.known
    )


def pairwise_ranking(predicted: Tensor, c: Context, margin: float = 5.0) -> Tensor:
    rivals = _rivals(predicted, c)
    return losses.pairwise_ranking(
        predicted, c.true, c.oracle, rivals, margin * c.deviation, known=c.known
    )


def listwise_ranking(predicted: Tensor, c: Context, temperature: float = 3.0) -> Tensor:
    rivals = _rivals(predicted, c)
    return losses.listwise_ranking(
        predicted, c.true, c.oracle, rivals, temperature * c.deviation, known=c.known
    )


LossName = Literal[
    "mse",
    "score_function",
    "spo_plus",
    "qptl",
    "perturbed_optimizer",
    "fenchel_young",
    "imle",
    "blackbox",
    "identity",
    "perturbation_gradient",
    "contrastive",
    "pointwise_ranking",
    "pairwise_ranking",
    "listwise_ranking",
]
LOSSES: dict[str, Callable[..., Tensor]] = {
    "spo_plus": spo_plus,
    "qptl": qptl,
    "perturbed_optimizer": perturbed_optimizer,
    "fenchel_young": fenchel_young,
    "imle": imle,
    "blackbox": blackbox,
    "identity": identity,
    "perturbation_gradient": perturbation_gradient,
    "contrastive": contrastive,
    "pointwise_ranking": pointwise_ranking,
    "pairwise_ranking": pairwise_ranking,
    "listwise_ranking": listwise_ranking,
}


def loss_named(name: str, settings: dict[str, Any]) -> Loss:
    require_choice("loss", name, LOSSES)
    accepted = list(inspect.signature(LOSSES[name]).parameters)[2:]
    for setting in settings:
        require_choice(f"setting of {name}", setting, accepted)
    return functools.partial(LOSSES[name], **settings)


def refuse_too_many(name: str, copies: int, predicted: Tensor) -> None:
    if copies * predicted.numel() > MAX_NUMBERS:
        raise InputError(
            f"{copies:,} {name} for a batch of {predicted.numel():,} values are over the limit "
            f"of {MAX_NUMBERS:,} numbers. Use fewer, or lower batch_size."
        )


def _rivals(predicted: Tensor, c: Context) -> SolutionPool | Tensor:
    """The pool. Where there is none, each sample's optimum and some noisy decisions."""
    if c.pool is not None:
        return c.pool
    assert c.solution is not None
    levels = torch.linspace(0, 2 * c.deviation, OWN_RIVALS).to(predicted)[:, None, None]
    noisy = predicted.detach() + levels * torch.randn_like(predicted.expand(OWN_RIVALS, -1, -1))
    found = solve_each(c.oracle, noisy, c.known)
    return torch.cat([c.solution[None].to(found), found]).transpose(0, 1)
