"""Losses that learn from the geometry around the true optimum, and solve nothing in a step."""

from typing import Any

import numpy as np
from torch import Tensor

from pno_lightning.errors import InputError, NotApplicableError, require_not_negative
from pno_lightning.losses.inputs import Posed, with_gradient
from pno_lightning.oracles import Oracle, geometry
from pno_lightning.oracles.inputs import like, to_numpy
from pno_lightning.oracles.regularized.projection import project
from pno_lightning.problems.formulation import Formulation


def cave(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    solution: Tensor | None = None,
    exact: bool = True,
    inner: float = 0.0,
    **known: Any,
) -> Tensor:
    """Cone-aligned vector estimation (Tang and Khalil): 1 − the cosine of prediction and target.

    The normals of the constraints that are tight at the true optimum span a cone, and any
    objective in it has that optimum. Lazy rows count where cutting planes on the true values find
    them. The other arguments are those of `spo_plus`.

    Args:
        exact: Aim at the prediction's projection on the cone. Otherwise start from the prediction
            itself, which is the paper's fast heuristic.
        inner: The share by which that target then moves to the mean of the cone's unit normals.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> cave([[3, 1], [1, 3]], [[2, 1], [2, 1]], oracle).round(decimals=4).tolist()
        [0.0, 0.1056]
    """
    require_cave_settings(exact, inner)
    posed = Posed(predicted, true, oracle, known)
    true_gains, f = _linear_model(posed, "CaVE")
    if ((f.upper - f.lower)[:, f.integer] > 1).any():
        raise NotApplicableError(
            "CaVE needs each integer variable to be 0 or 1, since other optima may be no vertex. "
            "Use LAVA or SPOPlus, or give a VehicleRouting single_stops=False."
        )
    optima = to_numpy(posed.optimum(solution))
    f = _without_penalties(f, true_gains, optima, priced_variables(posed, f.variables))
    gains = posed.utility.gains(posed.predicted)
    gains = gains * like((f.lower < f.upper).astype(float), gains)
    # Scaled first, since the square of a tiny or huge value leaves single precision.
    gains = gains / gains.detach().abs().amax(dim=1, keepdim=True).clamp(min=1e-37)
    targets = _unit(to_numpy(gains))
    for samples, (cone, centre) in geometry.cones(oracle, true_gains, f, optima):
        own = targets[samples]
        if exact:  # Moreau: what the projection on the polar cone leaves
            polar = project(own, 0.5, cone).points
            if len(left := np.flatnonzero(np.isnan(polar[:, 0]))):
                polar[left] = oracle.solve_formulation(
                    own[left], cone.select(left).regularized(0.5)
                )
            own = _unit(own - polar, 1e-9)
        targets[samples] = (1 - inner) * own + inner * centre
    lengths = gains.norm(dim=1).clamp(min=0.5)  # 1 at least, unless all gains are 0
    loss = 1 - (gains * like(_unit(targets), gains)).sum(dim=1) / lengths
    return loss.to(posed.predicted.dtype).to(posed.predicted.device)


def lava(
    predicted: Tensor,
    true: Tensor,
    oracle: Oracle,
    margin: float = 0.1,
    pivots: int = 200,
    **known: Any,
) -> Tensor:
    """A loss that needs no solve: the optimum should beat the vertices next to it (Berden et al.).

    It is `Σ max(advantage, −margin)` over the vertices next to the relaxation's true optimum. An
    advantage is what such a vertex is predicted to gain over that optimum. The other arguments are
    those of `spo_plus`.

    Args:
        margin: By how much the optimum should be predicted to win.
        pivots: A degenerate optimum has many bases, each with some of its neighbours. This many
            more are visited, which may not find them all.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(pno.Knapsack(capacity=1))
        >>> lava([[1, 3]], [[2, 1]], oracle, margin=0.5).tolist()
        [1.5]
    """
    require_not_negative(margin=margin, pivots=pivots)
    posed = Posed(predicted, true, oracle, known)
    model = _linear_model(posed, "LAVA")
    edges = geometry.for_each_sample(geometry.edges_from_optimum, oracle, *model, pivots)
    gains = posed.utility.gains(posed.predicted)
    values, slopes = np.empty(len(gains)), np.empty(gains.shape)
    for sample, (moves, own) in enumerate(zip(edges, to_numpy(gains), strict=True)):
        advantages = moves @ own
        values[sample] = np.maximum(advantages, -margin).sum()
        counted = (advantages > -margin).repeat(np.diff(moves.indptr))
        slopes[sample] = np.bincount(moves.indices, moves.data * counted, len(own))
    loss = with_gradient(like(values, gains), gains, like(slopes, gains))
    return loss.to(posed.predicted.dtype).to(posed.predicted.device)


def require_cave_settings(exact: bool, inner: float) -> None:
    if not 0 <= inner <= 1 or not (exact or inner):
        raise InputError(f"inner must be from 0 to 1, and above 0 unless exact; not {inner}.")


def priced_variables(posed: Posed, variables: int) -> np.ndarray:
    """Which of the variables the predicted values multiply."""
    if posed.utility.is_plain:
        return np.ones(variables, bool)
    return abs(posed.oracle.reader.slopes(posed.names)[0]).sum(axis=1) > 0


def _without_penalties(
    f: Formulation, gains: np.ndarray, optima: np.ndarray, priced: np.ndarray
) -> Formulation:
    """Hold at the optimum each variable whose known gain outweighs all the predicted ones.

    Such a penalty would be most of the objective's length, and leave the angle nothing to show.
    """
    if priced.all():
        return f
    held = ~priced & (np.abs(gains) > np.linalg.norm(gains[:, priced], axis=1, keepdims=True))
    if not held.any():
        return f
    lower, upper = (np.where(held, optima, bound) for bound in (f.lower, f.upper))
    return f.with_arrays(lower=lower, upper=upper)


def _linear_model(posed: Posed, name: str) -> tuple[np.ndarray, Formulation]:
    """The true gains, and the constraints."""
    oracle = posed.oracle
    geometry.require_linear(oracle.problem, name)
    reading = oracle.reader.read(oracle.named(posed.names, posed.true) | posed.known)
    geometry.require_linear(oracle.problem, name, reading.constraints.formulation)
    return reading.gains, reading.constraints.formulation


def _unit(rows: np.ndarray, least: float = 0.0) -> np.ndarray:
    """The rows at length 1, or 0 where they are no longer than `least`."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > least, lengths, np.inf)
