"""argmax v·x − γ‖x‖² over a formulation's relaxation, and its derivative."""

from typing import NamedTuple

import numpy as np

from pno_lightning.errors import NotApplicableError
from pno_lightning.oracles.regularized import interior, newton
from pno_lightning.oracles.regularized.backward import along_faces
from pno_lightning.oracles.regularized.gram import DENSE_UP_TO, Gram, full_work, gram_of
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.gate import one_system

FIRST_STAGE = 64.0  # the largest |v| / 2γ that Newton's method solves from a cold start
INTERIOR_STAGE = 1e5  # likewise for the interior-point method
PATIENCE = 16  # Newton's method gets the work of this many interior-point steps for each stage
LEAST_PATIENCE = 1e6  # multiplications


class Projection(NamedTuple):
    points: np.ndarray  # [B, variables]; NaN where no optimum was found
    duals: np.ndarray  # [B, rows], of the normalised formulation


def project(
    gains: np.ndarray,
    gamma: float,
    formulation: Formulation,
    duals: np.ndarray | None = None,
    duals_gamma: np.ndarray | None = None,
) -> Projection:
    """Solve a batch, from scratch or from `duals` that are near-optimal at `duals_gamma` ≥ γ.

    A formulation with a quadratic term of its own, or too large to factorise, gets only NaN.
    """
    require_regularizable(formulation)
    f, is_cold = formulation.normalized, duals is None
    prices = np.zeros((len(gains), len(f.equal))) if duals is None else duals.copy()
    result = Projection(np.full_like(gains, np.nan), prices)
    if f.quadratic is not None or (gram := gram_of(f)) is None:
        return result
    gammas = first_gammas(gains, gamma) if duals_gamma is None else duals_gamma
    if is_cold and len(f.equal) > DENSE_UP_TO:
        # With several stages, or more broken rows than variables, it would cost more than it saves.
        gammas = np.where((gammas > gamma) | _is_tall(f), np.nan, gammas)
    newton.solve_each(gains, 2 * gamma, 2 * gammas, f.systems, gram, _budget(f, gram), *result)
    if len(left := np.flatnonzero(np.isnan(result.points[:, 0]))):
        found = _from_the_interior(gains[left], gamma, f.select(left), gram)
        result.points[left], result.duals[left] = found
    if formulation.contradictory.any():
        result.points[np.broadcast_to(formulation.contradictory, len(gains))] = np.nan
    return result


def _from_the_interior(gains: np.ndarray, gamma: float, f: Formulation, gram: Gram) -> Projection:
    result = Projection(np.full_like(gains, np.nan), np.empty((len(gains), len(f.equal))))
    units = np.maximum(np.abs(gains).max(axis=1), 2 * gamma)
    scales = np.maximum(units / INTERIOR_STAGE, 2 * gamma)
    side, side_gram = f, gram
    if _is_tall(f) and (found := gram_of(transposed := _transposed(f))) is not None:
        side, side_gram = transposed, found
    for sample, (unit, prices) in enumerate(zip(units, result.duals, strict=True)):
        systems = one_system(f.systems, sample), one_system(side.systems, sample)
        objective = gains[sample] / unit, scales[sample] / unit
        interior.find_prices(*systems, side is not f, side_gram, *objective, prices)
        prices *= unit
    scales[~np.isfinite(result.duals).all(axis=1)] = np.nan
    newton.solve_each(gains, 2 * gamma, scales, f.systems, gram, 20 * _budget(f, gram), *result)
    return result


def _is_tall(f: Formulation) -> bool:
    return len(f.equal) > 1.5 * f.variables


def _transposed(f: Formulation) -> Formulation:
    """Only its matrix means anything."""
    start, entries, rows, _ = f.by_column
    return f.with_arrays(
        row_start=start.astype(np.int64),
        columns=rows,
        coefficients=np.ascontiguousarray(f.coefficients[:, entries]),
        rhs=f.lower,
        equal=f.integer,
        integer=f.equal,
    )


def _budget(f: Formulation, gram: Gram) -> float:
    sweeps = 2 * newton.SWEEPS * (len(f.columns) + f.variables)
    return max(PATIENCE * (full_work(f, gram) + sweeps), LEAST_PATIENCE)


def first_gammas(gains: np.ndarray, gamma: float) -> np.ndarray:
    return np.maximum(np.abs(gains).max(axis=1) / (2 * FIRST_STAGE), gamma)


def project_backward(
    points: np.ndarray, upstream: np.ndarray, formulation: Formulation, gamma: float | None = None
) -> np.ndarray:
    """2γ times the gradient in v, given the gradient `upstream` in the optima `points`.

    Without a quadratic term that is `upstream` projected onto the face that holds each point, and
    γ isn't needed.
    """
    if gamma is None and formulation.quadratic is not None:
        raise TypeError("the derivative under a quadratic term depends on gamma.")
    f = formulation.normalized
    free, tight = np.empty_like(points), np.empty((len(points), len(f.equal)), bool)
    newton.find_faces(points, f.systems, free, tight)
    return along_faces(f, free, tight, upstream, gamma or 1.0)


def require_regularizable(formulation: Formulation) -> None:
    if formulation.cones or formulation.relaxed.separate:
        kind = "quadratic constraints" if formulation.cones else "continuous rows added lazily"
        raise NotApplicableError(
            f"the regularised solve, and so QPTL, can't differentiate through {kind}. "
            "Use a method that needs only decisions, such as SPOPlus."
        )
