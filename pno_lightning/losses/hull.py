"""Losses on a smoothed decision that lies among the problem's own solutions, not its relaxation's.

The point `argmax v·x − γ‖x‖²` over the solutions' convex hull is the projection of v / 2γ on it.
Frank-Wolfe steps find that with the oracle alone. Ours are fully corrective: after each solve all
the solutions so far are weighed anew, which takes far fewer solves than a line search does.
"""

from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from pno_lightning.errors import NotApplicableError, UnboundedError, renumbering, require_positive
from pno_lightning.losses.inputs import Posed, with_gradient
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import like, to_numpy

GAP = 1e-9  # relative to the terms of the gain that a new solution promises


def frank_wolfe(
    predicted: Tensor, true: Tensor, oracle: Oracle, gamma: float, steps: int = 100, **known: Any
) -> Tensor:
    """Minus the true value of the smoothed decision: `qptl` on the hull, after Dalle et al.

    The other arguments are those of `spo_plus`.

    Args:
        gamma: γ. PyEPO's `lambd` is twice this.
        steps: The most solves for each sample.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack([2, 2], capacity=3))
        >>> frank_wolfe([[2, 1]], [[4, 0]], oracle, gamma=1.0).round(decimals=6).tolist()
        [-3.0]
    """
    posed = Posed(predicted, true, oracle, known)
    gains = posed.utility.gains(posed.predicted)
    points, faces = _on_hull(posed, to_numpy(gains), gamma, steps)
    wanted, slopes = to_numpy(posed.utility.gains(posed.true)), np.zeros_like(points)
    for sample, corners in enumerate(faces):
        if len(corners) > 1:  # the point can move only within its face
            sides = (corners[1:] - corners[0]).T
            slopes[sample] = sides @ np.linalg.lstsq(sides, wanted[sample], rcond=1e-10)[0]
    value = like(-(wanted * points).sum(axis=1), gains)
    loss = with_gradient(value, gains, like(slopes / (-2 * gamma), gains))
    return loss.to(posed.predicted.dtype).to(posed.predicted.device)


def frank_wolfe_fenchel_young(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    gamma: float,
    solution: Tensor | None = None,
    steps: int = 100,
    **known: Any,
) -> Tensor:
    """A convex loss that moves the smoothed decision of `frank_wolfe` towards the true optimum.

    This Fenchel-Young loss (Blondel et al.) is what that decision gains over the optimum, under the
    prediction and the penalty. The arguments are those of `frank_wolfe` and `spo_plus`.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack([2, 2], capacity=3))
        >>> frank_wolfe_fenchel_young([[2, 1]], [[4, 0]], oracle, 1.0).round(decimals=6).tolist()
        [0.125]
    """
    posed = Posed(predicted, true, oracle, known)
    gains = to_numpy(posed.utility.gains(posed.predicted))
    points, optima = (
        like(_on_hull(posed, gains, gamma, steps)[0], posed.predicted),
        posed.optimum(solution),
    )
    penalties = gamma * (points.square() - optima.square()).sum(dim=1)
    return posed.utility.advantage(posed.predicted, points, optima) - penalties


def _on_hull(
    posed: Posed, gains: np.ndarray, gamma: float, steps: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The smoothed decisions, and for each the solutions of which it is a mixture."""
    require_positive(gamma=gamma, steps=steps)
    oracle, targets = posed.oracle, gains / (2 * gamma)
    if oracle.problem.objective_function.quadratic is not None:
        raise NotApplicableError("Frank-Wolfe needs a linear objective. Use QPTL or SPOPlus.")
    constraints = oracle.reader.read(oracle.named(posed.names, posed.predicted) | posed.known)[1]

    def best(directions: np.ndarray, samples: np.ndarray) -> np.ndarray:
        if posed.utility.is_plain and posed.known:  # which has a row for every sample
            values = np.zeros_like(gains)
            values[samples] = posed.utility.sign * directions
            return to_numpy(posed.decide(torch.from_numpy(values)))[samples]
        try:
            with renumbering(samples):
                if posed.utility.is_plain:
                    return to_numpy(posed.decide(torch.from_numpy(posed.utility.sign * directions)))
                return oracle.solve_formulation(directions, constraints.formulation.select(samples))
        except UnboundedError:
            raise NotApplicableError("Frank-Wolfe needs bounded decisions. Use QPTL.") from None

    moving = np.arange(len(gains))
    points = best(targets, moving)
    faces = list(points[:, None].copy())
    for _ in range(steps - 1):
        directions = targets[moving] - points[moving]
        found = best(directions, moving)
        terms = directions * (found - points[moving])
        promising = terms.sum(axis=1) > GAP * np.abs(terms).sum(axis=1) + 1e-13 * (found**2).sum(1)
        moving = moving[promising]
        for sample, corner in zip(moving, found[promising], strict=True):
            corners = np.vstack([faces[sample], corner])
            weights = _nearest_mixture(corners - targets[sample])
            points[sample], faces[sample] = weights @ corners, corners[weights > 0]
        if not len(moving):
            break
    return points, faces


def _nearest_mixture(corners: np.ndarray) -> np.ndarray:
    """The weights of the point nearest to 0 in the rows' hull (Lawson and Hanson's reduction)."""
    system = np.ones((corners.shape[1] + 1, len(corners)))
    system[1:] = corners.T / np.abs(corners).max()
    wanted = np.zeros(len(system))
    wanted[0] = 1.0
    weights = nnls(system, wanted, maxiter=100 * len(corners))[0]
    return weights / weights.sum()
