"""Implicit maximum likelihood with a step that follows the predictions' size."""

from typing import Any

from torch import Tensor

from pno_lightning.errors import require_positive
from pno_lightning.losses.inputs import Posed
from pno_lightning.losses.perturbed import imle
from pno_lightning.oracles import Oracle


def adaptive_imle(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    step: float = 1.0,
    sigma: float = 1.0,
    draws: int = 10,
    **known: Any,
) -> Tensor:
    """The `imle` loss, with a step that follows the predictions' size (Minervini et al.).

    It takes `λ = step · ‖predicted‖ / ‖true‖`, over the whole batch. The method `AdaptiveIMLE` also
    moves `step` from batch to batch. The other arguments are those of `spo_plus` and `imle`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> adaptive_imle([[9, 1]], [[2, 4]], oracle, sigma=0.01).tolist()
        [-2.0]
    """
    require_positive(step=step)
    posed = Posed(predicted, true, oracle, known)
    real = 1 if posed.mask is None else posed.mask
    own, theirs = (
        (v.detach() * real).cpu().double().norm().item() for v in (posed.predicted, posed.true)
    )
    step = step * own / theirs if own and theirs else step
    return imle(posed.predicted, posed.true, oracle, step, sigma, draws, known=posed.known)
