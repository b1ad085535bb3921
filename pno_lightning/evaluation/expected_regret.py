"""The mean regret of noisy predictions, with a gradient that needs only regret's values."""

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import require_positive
from pno_lightning.evaluation.trials import Trials
from pno_lightning.losses.inputs import with_gradient
from pno_lightning.losses.named import Context, refuse_too_many
from pno_lightning.oracles.inputs import as_batch


def expected_regret(
    predicted: Tensor, context: Context, parts: dict[str, slice], deviation: Tensor, pairs: int
) -> Tensor:
    """Each sample's regret under Gaussian noise, with the score-function estimate as its gradient.

    Args:
        predicted: `[B, n]`, the predicted parameters side by side.
        context: The samples' truth, with its optimal decisions.
        parts: Each parameter's place in `predicted`.
        deviation: That of the noise, for each value or for all.
        pairs: Opposite pairs of noisy predictions for each sample.
    """
    require_positive(pairs=pairs)
    refuse_too_many("noisy predictions (2 × pairs)", 2 * pairs, predicted)
    assert context.solution is not None
    centre = as_batch("predicted", predicted, None).detach().cpu().double()
    noise = torch.randn(pairs, *centre.shape, dtype=torch.float64)
    noisy = (centre + torch.cat([noise, -noise]) * deviation).flatten(0, 1).numpy()
    true = {name: context.true[:, part].cpu() for name, part in parts.items()}
    guess = {name: noisy[:, part] for name, part in parts.items()}
    trials = Trials(context.oracle, true, context.known)
    samples = np.tile(np.arange(len(centre)), 2 * pairs)
    plans = trials.plan(samples, guess)
    optimum = plans.worth(context.solution.cpu().double().numpy()[samples])
    lost = (optimum - trials.achieved(samples, plans)).reshape(2 * pairs, -1)
    if not (finite := np.isfinite(lost)).all():  # a plan beyond repair is worse than any other
        worst = np.where(finite, lost, 0).max(axis=0)
        lost = np.where(finite, lost, 2 * worst + np.abs(optimum[: len(centre)]))
    regrets = torch.from_numpy(lost).view(2, pairs, -1)
    gradient = ((regrets[0] - regrets[1])[..., None] * noise).mean(dim=0) / (2 * deviation)
    value, gradient = (each.to(predicted.dtype) for each in (regrets.mean(dim=(0, 1)), gradient))
    return with_gradient(value.to(predicted.device), predicted, gradient.to(predicted.device))
