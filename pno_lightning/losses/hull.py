"""Losses on a smoothed decision that lies among the problem's own solutions, not its relaxation's.

The point `argmax v·x − γ‖x‖²` over the solutions' convex hull is the projection of v / 2γ on it.
Frank-Wolfe steps find that with the oracle alone. Ours are fully corrective: after each solve all
the solutions so far are weighed anew, which takes far fewer solves than a line search does.

Only the priced variables, which predictions multiply, are penalised. A total or a stock level would
otherwise steer the smoothing by its unit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from pno_lightning.errors import NotApplicableError, UnboundedError, renumbering, require_positive
from pno_lightning.losses.inputs import Posed, with_gradient
from pno_lightning.losses.solver_free import priced_variables
from pno_lightning.oracles import Oracle
from pno_lightning.oracles.inputs import like, to_numpy
from pno_lightning.problems.base import defines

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
    priced = priced_variables(posed, points.shape[1])
    for sample, corners in enumerate(faces):
        if len(corners) > 1:  # the point can move only within its face
            sides = corners[1:] - corners[0]
            slopes[sample] = np.linalg.lstsq(sides * priced, sides @ wanted[sample], 1e-10)[0]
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
    priced = like(priced_variables(posed, gains.shape[1]).astype(float), points)
    penalties = gamma * (priced * (points.square() - optima.square())).sum(dim=1)
    return posed.utility.advantage(posed.predicted, points, optima) - penalties


def _on_hull(
    posed: Posed, gains: np.ndarray, gamma: float, steps: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The smoothed decisions, and for each the solutions of which it is a mixture."""
    require_positive(gamma=gamma, steps=steps)
    targets, priced = gains / (2 * gamma), priced_variables(posed, gains.shape[1])
    best, moving = _maximizer(posed, priced), np.arange(len(gains))
    points = best(targets, moving)
    faces, shares = list(points[:, None].copy()), list(np.ones((len(gains), 1)))
    for _ in range(steps - 1):
        directions = targets[moving] - priced * points[moving]
        found = best(directions, moving)
        terms = directions * (found - points[moving])
        noise = GAP * np.abs(terms).sum(axis=1) + 1e-13 * (priced * found**2).sum(axis=1)
        promising = terms.sum(axis=1) > noise
        moving = moving[promising]
        for sample, corner in zip(moving, found[promising], strict=True):
            corners, weights = np.vstack([faces[sample], corner]), np.append(shares[sample], 0.0)
            weights = _best_mixture(corners, weights, targets[sample], priced)
            points[sample] = weights @ corners
            faces[sample], shares[sample] = corners[weights > 0], weights[weights > 0]
        if not len(moving):
            break
    return points, faces


def _maximizer(posed: Posed, priced: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """From gains for some samples, and their numbers, to their best decisions.

    Those gains are directions and no predictions, so a parameter's range must not clip them.
    """
    oracle, problem = posed.oracle, posed.oracle.problem
    if problem.objective_function.quadratic is not None:
        raise NotApplicableError("Frank-Wolfe needs a linear objective. Use QPTL or SPOPlus.")
    constraints = oracle.reader.read(oracle.named(posed.names, posed.true) | posed.known)[1]
    declared = problem.parameters[posed.names[0]]
    as_values = posed.utility.is_plain and declared.lower == -np.inf and declared.upper == np.inf
    if not as_values and not defines(problem, "formulation"):
        raise NotApplicableError("Frank-Wolfe needs values of any sign and size. Use SPOPlus.")

    def optima(gains: np.ndarray) -> np.ndarray:
        values = oracle.named(posed.names, torch.from_numpy(posed.utility.sign * gains))
        return to_numpy(oracle.optimum(values, posed.known))

    def best(gains: np.ndarray, samples: np.ndarray) -> np.ndarray:
        try:
            if as_values and posed.known:  # which has a row for every sample
                every = np.zeros(posed.true.shape)
                every[samples] = gains
                return optima(every)[samples]
            with renumbering(samples):
                if as_values:
                    return optima(gains)
                return oracle.solve_formulation(gains, constraints.formulation.select(samples))
        except UnboundedError:
            raise NotApplicableError(
                "Frank-Wolfe needs bounded decisions. Bound the variables, or use QPTL."
            ) from None

    if defines(problem, "formulation") and len(posed.true):
        f = constraints.formulation
        if np.isinf(f.upper - f.lower)[:, priced].any():
            # Refuse now, and not in some later step: any ray rises along this or its opposite.
            probe = priced * np.sin(np.arange(len(priced)) + 1.0)
            for direction in (probe, -probe):
                best(direction[None], np.arange(1))
    return best


def _best_mixture(
    corners: np.ndarray, weights: np.ndarray, target: np.ndarray, priced: np.ndarray
) -> np.ndarray:
    """Better weights than these, for the mixture x with the most `target·x − ½‖x[priced]‖²`."""
    places, kept = corners[:, priced], np.arange(len(corners))
    bonuses, aim = (corners - corners[0])[:, ~priced] @ target[~priced], target[priced]
    while bonuses.any():  # as a linear function of the places, they only shift the aim
        sides, rises = places[kept[1:]] - places[kept[0]], bonuses[kept[1:]] - bonuses[kept[0]]
        shift, _, rank, _ = np.linalg.lstsq(sides, rises, 1e-10)
        if rank == len(sides):
            aim = aim + shift
            break
        # Some mixtures share a place. Go towards the best of them, until a corner drops out.
        way = np.linalg.svd(sides)[0][:, -1]
        way = np.append(-way.sum(), way) * (1 if way @ rises > 0 else -1)
        rooms = np.where(way < -1e-10, weights / np.maximum(-way, 1e-10), np.inf)
        weights, kept = (
            np.delete(each, rooms.argmin()) for each in (weights + rooms.min() * way, kept)
        )
    weights = np.zeros(len(corners))
    weights[kept] = _nearest_mixture(places[kept] - aim)
    return weights


def _nearest_mixture(corners: np.ndarray) -> np.ndarray:
    """The weights of the point nearest to 0 in the rows' hull (Lawson and Hanson's reduction)."""
    system = np.ones((corners.shape[1] + 1, len(corners)))
    system[1:] = corners.T / (np.abs(corners).max() or 1.0)
    wanted = np.zeros(len(system))
    wanted[0] = 1.0
    weights = nnls(system, wanted, maxiter=100 * len(corners))[0]
    return weights / weights.sum()
