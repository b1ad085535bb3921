"""argmax v·x − γ‖x‖² over a formulation's relaxation, and its derivative.

The optimum is the projection of v / 2γ onto the polytope. Given a price for each row it is
x = clip((v − Aᵀ·prices) / 2γ), so the search runs over the prices alone, with Newton steps and
exact line searches. Two things keep it right when v / 2γ is huge: γ is approached in stages from
above, and v − Aᵀ·prices is updated in place, so the entries that matter are small numbers and not
differences of large ones.
"""

from typing import NamedTuple

import numpy as np

from pno_lightning.jit import kernel, summing_kernel
from pno_lightning.oracles.regularized.gram import ByColumn, factor, gram_matrix, substitute
from pno_lightning.problems.formulation import Formulation

TOLERANCE = 1e-12  # on a row's residual, relative to the size of its terms
ON_FACE = 1e-9  # a bound or a row this close to tight counts as tight
FIRST_STAGE = 64.0  # the largest |v| / 2γ that is solved from a cold start
STAGE_FACTOR = 16.0

# One sample of a formulation: row_start, columns, coefficients, rhs, equal, lower, upper.
System = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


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
    """Solve a batch, from scratch or from `duals` that are near-optimal at `duals_gamma` ≥ γ."""
    if duals is None:
        duals = np.zeros((len(gains), len(formulation.equal)))
    if duals_gamma is None:
        duals_gamma = first_gammas(gains, gamma)
    result = Projection(np.empty_like(gains), duals.copy())
    _project(
        gains, 2 * gamma, 2 * duals_gamma, _systems(formulation), formulation.by_column, *result
    )
    return result


def first_gammas(gains: np.ndarray, gamma: float) -> np.ndarray:
    return np.maximum(np.abs(gains).max(axis=1) / (2 * FIRST_STAGE), gamma)


def project_backward(
    points: np.ndarray, upstream: np.ndarray, formulation: Formulation
) -> np.ndarray:
    """`upstream` projected onto the face that holds each point: 2γ times the gradient in v.

    This solves the KKT system of the tight constraints, passing over rows that depend on others.
    """
    gradient = upstream.copy()
    _onto_face(points, _systems(formulation), formulation.by_column, gradient)
    return gradient


def _systems(formulation: Formulation) -> System:
    f = formulation.normalized
    return f.row_start, f.columns, f.coefficients, f.rhs, f.equal, f.lower, f.upper


@kernel
def _system(systems: System, sample: int) -> System:
    start, columns, a, rhs, equal, lower, upper = systems
    a, rhs = a[sample % len(a)], rhs[sample % len(rhs)]
    return start, columns, a, rhs, equal, lower[sample % len(lower)], upper[sample % len(upper)]


@kernel
def _project(
    gains: np.ndarray,
    last_scale: float,
    first_scales: np.ndarray,
    systems: System,
    by_column: ByColumn,
    points: np.ndarray,
    duals: np.ndarray,
) -> None:
    for sample in range(len(gains)):
        system = _system(systems, sample)
        start, columns, a, _, equal, _, _ = system
        scale = first_scales[sample]
        # Both are kept in units of the stage's 2γ.
        target, prices = gains[sample] / scale, duals[sample]
        for row in range(len(prices)):
            prices[row] = prices[row] / scale if equal[row] else max(prices[row] / scale, 0.0)
            for entry in range(start[row], start[row + 1]):
                target[columns[entry]] -= a[entry] * prices[row]
        while True:
            if not _solve_stage(system, by_column, target, prices, points[sample]):
                points[sample] = np.nan
                break
            if scale <= last_scale:
                break
            growth = min(STAGE_FACTOR, scale / last_scale)
            scale = max(scale / STAGE_FACTOR, last_scale)
            for array in (target, prices):
                for i in range(len(array)):
                    array[i] = max(-1e200, min(array[i] * growth, 1e200))
        for row in range(len(prices)):
            prices[row] *= scale


@kernel
def _solve_stage(
    system: System, by_column: ByColumn, target: np.ndarray, prices: np.ndarray, x: np.ndarray
) -> bool:
    """Move `prices`, and `target` with them, until x = clip(target) is optimal."""
    _, _, a, rhs, equal, lower, upper = system
    rows, size, band = len(rhs), len(x), by_column[3]
    excess, extent, step = np.empty(rows), np.empty(rows), np.empty(rows)
    working = np.empty(rows, np.int64)
    free, push = np.empty(size), np.empty(size)
    damping = 3.0
    for iteration in range(200 + 20 * (rows + size)):
        for j in range(size):
            x[j] = min(max(target[j], lower[j]), upper[j])
            free[j] = (lower[j] < target[j]) & (target[j] < upper[j])
        _measure_rows(system, x, excess, extent)
        count, error = 0, 0.0
        for row in range(rows):
            if equal[row] or prices[row] > 0 or excess[row] > 0:
                working[count] = row
                count += 1
                error = max(error, abs(excess[row]) / extent[row])
        # Badly conditioned rows can't reach the full tolerance, so it eases with time.
        if error <= (TOLERANCE if iteration < 100 + 10 * rows else ON_FACE):
            return True
        # Damping lets the rows without a free variable move too.
        ridge = max(damping * min(error, 1.0), 1e-13)
        damping *= 0.5
        while True:
            gram = gram_matrix(a, by_column, rows, working[:count], free)
            for k in range(count):
                gram[k, k] += ridge * (gram[k, k] if gram[k, k] > 0 else 1.0)
                step[k] = excess[working[k]]
            factor(gram, band, 0.0)
            substitute(gram, band, step)
            kept = 0
            for k in range(count):
                if equal[working[k]] or prices[working[k]] > 0 or step[k] >= 0:
                    working[kept] = working[k]
                    kept += 1
            if kept == count:
                break
            count = kept
        if not _follow(system, working[:count], step, excess, extent, target, prices, x, push):
            return False
    return False


@kernel
def _follow(
    system: System,
    working: np.ndarray,
    step: np.ndarray,
    excess: np.ndarray,
    extent: np.ndarray,
    target: np.ndarray,
    prices: np.ndarray,
    x: np.ndarray,
    push: np.ndarray,
) -> bool:
    """Go along `step` while the dual improves, holding at zero each price that gets there."""
    start, columns, a, _, equal, lower, upper = system
    push[:] = 0.0
    for k, row in enumerate(working):
        for entry in range(start[row], start[row + 1]):
            push[columns[entry]] += a[entry] * step[k]
    while True:
        slope, noise, limit, blocker = 0.0, 0.0, np.inf, -1
        for k, row in enumerate(working):
            slope += step[k] * excess[row]
            noise += 1e-14 * abs(step[k]) * extent[row]
            if step[k] < 0 and not equal[row] and prices[row] < -step[k] * limit:
                limit, blocker = prices[row] / -step[k], k
        if slope <= 0:
            return True
        length = _line_search(target, x, push, lower, upper, slope, noise, limit)
        if length == np.inf:
            return False
        for j in range(len(x)):
            target[j] -= length * push[j]
            x[j] = min(max(target[j], lower[j]), upper[j])
        for k, row in enumerate(working):
            prices[row] += length * step[k]
            if not equal[row]:
                prices[row] = max(prices[row], 0.0)
        if length < limit:
            return True
        row = working[blocker]
        for entry in range(start[row], start[row + 1]):
            push[columns[entry]] -= a[entry] * step[blocker]
        prices[row], step[blocker] = 0.0, 0.0
        _measure_rows(system, x, excess, extent)


@kernel
def _line_search(
    target: np.ndarray,
    x: np.ndarray,
    push: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    first_slope: float,
    noise: float,
    limit: float,
) -> float:
    """Where the dual's slope, which falls piecewise linearly, nears zero; at most `limit`."""
    low, high, length = 0.0, np.inf, min(1.0, limit)
    for _ in range(200):
        slope, curvature = _slope_change(target, x, push, lower, upper, length)
        slope += first_slope
        flat = -1e-6 * first_slope - noise <= slope <= 0.1 * first_slope + noise
        if flat or (slope > 0 and length == limit):
            return length
        if slope > 0:
            low = length
        else:
            high = length
        length += slope / curvature
        if high == np.inf:
            length = min(length, 8 * low, limit)
        elif not low < length < high:
            length = (low + high) / 2 if low > 0 else high / 8
            if not low < length < high:
                break
    return low if high < np.inf else np.inf


@summing_kernel
def _slope_change(
    target: np.ndarray,
    x: np.ndarray,
    push: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    length: float,
) -> tuple[float, float]:
    change, curvature = 0.0, 0.0
    for j in range(len(x)):
        moved = target[j] - length * push[j]
        clipped = min(max(moved, lower[j]), upper[j])
        change += push[j] * (clipped - x[j])
        curvature += push[j] * push[j] * (clipped == moved)
    return change, curvature


@summing_kernel
def _measure_rows(system: System, x: np.ndarray, excess: np.ndarray, extent: np.ndarray) -> None:
    """Each row's a·x − rhs, and the size of its terms."""
    start, columns, a, rhs, _, _, _ = system
    for row in range(len(rhs)):
        total, size = 0.0, 1e-300
        for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            value = x[columns[entry]]
            total += a[entry] * value
            size += abs(a[entry]) * (abs(value) + (value != 0))
        excess[row], extent[row] = total - rhs[row], size + abs(rhs[row])


@kernel
def _onto_face(
    points: np.ndarray, systems: System, by_column: ByColumn, gradients: np.ndarray
) -> None:
    size, rows, band = points.shape[1], len(systems[4]), by_column[3]
    free, multipliers = np.empty(size), np.empty(rows)
    tight, excess, extent = np.empty(rows, np.int64), np.empty(rows), np.empty(rows)
    for sample in range(len(points)):
        system = _system(systems, sample)
        start, columns, a, _, equal, lower, upper = system
        x, gradient = points[sample], gradients[sample]
        largest, count = 0.0, 0
        for j in range(size):
            free[j] = (x[j] - lower[j] > TOLERANCE) & (upper[j] - x[j] > TOLERANCE)
            gradient[j] *= free[j]
            largest = max(largest, abs(gradient[j]))
        _measure_rows(system, x, excess, extent)
        for row in range(rows):
            if equal[row] or excess[row] >= -ON_FACE * extent[row]:
                tight[count] = row
                count += 1
        gram = gram_matrix(a, by_column, rows, tight[:count], free)
        factor(gram, band, 1e-12)
        for _ in range(2):  # the second pass removes the first one's rounding
            for k, row in enumerate(tight[:count]):
                multipliers[k] = 0.0
                for entry in range(start[row], start[row + 1]):
                    multipliers[k] += a[entry] * gradient[columns[entry]]
            substitute(gram, band, multipliers)
            for k, row in enumerate(tight[:count]):
                for entry in range(start[row], start[row + 1]):
                    gradient[columns[entry]] -= a[entry] * multipliers[k] * free[columns[entry]]
        # At a vertex only rounding is left, which 1 / 2γ would blow up.
        for j in range(size):
            if abs(gradient[j]) <= 1e-14 * largest:
                gradient[j] = 0.0
