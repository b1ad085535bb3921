"""Newton's method on the dual of the regularised solve.

The optimum is the projection of v / 2γ onto the polytope. Given a price for each row it is
x = clip((v − Aᵀ·prices) / 2γ), so the search runs over the prices alone, with Newton steps and
exact line searches. Two things keep it right when v / 2γ is huge: γ is approached in stages from
above, and v − Aᵀ·prices is updated in place, so the entries that matter are small numbers and not
differences of large ones.
"""

import numpy as np

from pno_lightning.jit import kernel, outer_kernel, summing_outer_kernel
from pno_lightning.oracles.regularized.gram import Gram, factorize, substitute
from pno_lightning.problems.gate import System, one_system

TOLERANCE = 1e-12  # on a row's residual, relative to the size of its terms
ON_FACE = 1e-9  # a bound or a row this close to tight counts as tight
STAGE_FACTOR = 16.0
SWEEPS = 10  # over the matrix and the variables, in one step


@kernel
def solve_each(
    gains: np.ndarray,
    last_scale: float,
    first_scales: np.ndarray,
    systems: System,
    gram: Gram,
    budget: float,
    points: np.ndarray,
    duals: np.ndarray,
) -> None:
    """From each first 2γ to the last, with `budget` multiplications a stage. NaN skips a sample."""
    for sample in range(len(gains)):
        if np.isnan(first_scales[sample]):
            continue
        system = one_system(systems, sample)
        start, columns, a, _, equal, _, _ = system
        scale = first_scales[sample]
        # Both are kept in units of the stage's 2γ.
        target, prices = gains[sample] / scale, duals[sample]
        for row in range(len(prices)):
            prices[row] = prices[row] / scale if equal[row] else max(prices[row] / scale, 0.0)
            for entry in range(start[row], start[row + 1]):
                target[columns[entry]] -= a[entry] * prices[row]
        while True:
            if not _solve_stage(system, gram, budget, target, prices, points[sample]):
                points[sample] = np.nan
                break
            if scale <= last_scale:
                break
            growth = min(STAGE_FACTOR, scale / last_scale)
            scale = max(scale / STAGE_FACTOR, last_scale)
            for array in (target, prices):
                for i in range(len(array)):
                    array[i] = max(-1e200, min(array[i] * growth, 1e200))
            _stay_on_face(system, gram, target, prices, points[sample])
        for row in range(len(prices)):
            prices[row] *= scale


@kernel
def _stay_on_face(
    system: System, gram: Gram, target: np.ndarray, prices: np.ndarray, x: np.ndarray
) -> None:
    """Move the prices so that the last stage's tight rows stay tight, as most of them will."""
    start, columns, a, _, equal, lower, upper = system
    free, step = np.empty(len(x)), np.zeros(len(prices))
    tight, count = np.empty(len(prices), np.int64), 0
    for j in range(len(x)):
        free[j] = lower[j] < x[j] < upper[j]
    for row in range(len(prices)):
        if equal[row] or prices[row] > 0:
            for entry in range(start[row], start[row + 1]):
                j = columns[entry]
                step[count] += a[entry] * free[j] * (target[j] - x[j])
            tight[count] = row
            count += 1
    factorize(system, gram, tight[:count], free, free[:0], 0.0, 1e-10)
    substitute(gram, count, step)
    for k, row in enumerate(tight[:count]):
        change = step[k] if equal[row] else max(step[k], -prices[row])
        prices[row] += change
        for entry in range(start[row], start[row + 1]):
            target[columns[entry]] -= a[entry] * change


@kernel
def _solve_stage(
    system: System, gram: Gram, budget: float, target: np.ndarray, prices: np.ndarray, x: np.ndarray
) -> bool:
    """Move `prices`, and `target` with them, until x = clip(target) is optimal."""
    _, _, a, rhs, equal, lower, upper = system
    rows, size = len(rhs), len(x)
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
        if budget < 0:
            break
        # Damping lets the rows without a free variable move too.
        ridge = max(damping * min(error, 1.0), 1e-13)
        budget -= factorize(system, gram, working[:count], free, free[:0], ridge, 0.0)
        budget -= SWEEPS * (len(a) + size)
        for k in range(count):
            step[k] = excess[working[k]]
        substitute(gram, count, step)
        for k in range(count):
            if step[k] < 0 and prices[working[k]] == 0 and not equal[working[k]]:
                step[k] = 0.0
        length = _follow(system, working[:count], step, excess, extent, target, prices, x, push)
        if length == np.inf:
            break
        # A step that had to be cut short trusted the curvature too far.
        damping *= 0.1 if length > 0.7 else 1.0 if length > 0.3 else 3.0
        damping = min(max(damping, 1e-13), 1e3)
    return False


@outer_kernel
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
) -> float:
    """Go along `step` while the dual improves, holding at zero each price that gets there.

    Returns how far, which is infinite if the constraints can't be met.
    """
    start, columns, a, _, equal, lower, upper = system
    push[:], travelled = 0.0, 0.0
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
            return travelled
        length = _line_search(target, x, push, lower, upper, slope, noise, limit)
        travelled += length
        if length == np.inf:
            return travelled
        for j in range(len(x)):
            target[j] -= length * push[j]
            x[j] = min(max(target[j], lower[j]), upper[j])
        for k, row in enumerate(working):
            prices[row] += length * step[k]
            if not equal[row]:
                prices[row] = max(prices[row], 0.0)
        if length < limit:
            return travelled
        row = working[blocker]
        for entry in range(start[row], start[row + 1]):
            push[columns[entry]] -= a[entry] * step[blocker]
        prices[row], step[blocker] = 0.0, 0.0
        _measure_rows(system, x, excess, extent)


@outer_kernel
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


@summing_outer_kernel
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


@summing_outer_kernel
def _measure_rows(system: System, x: np.ndarray, excess: np.ndarray, extent: np.ndarray) -> None:
    """Each row's a·x − rhs, and the size of its terms."""
    start, columns, a, rhs, _, _, _ = system
    for row in range(len(rhs)):
        total, size = 0.0, 1e-300
        for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            value = x[columns[entry]]
            total += a[entry] * value
            size += abs(a[entry]) * (abs(value) + (value != 0))
        excess[row], extent[row] = total - rhs[row], size + min(abs(rhs[row]), 1e300)


@kernel
def find_faces(points: np.ndarray, systems: System, free: np.ndarray, tight: np.ndarray) -> None:
    excess, extent = np.empty(tight.shape[1]), np.empty(tight.shape[1])
    for sample in range(len(points)):
        system, x = one_system(systems, sample), points[sample]
        _, _, _, _, equal, lower, upper = system
        for j in range(len(x)):
            free[sample, j] = (x[j] - lower[j] > TOLERANCE) & (upper[j] - x[j] > TOLERANCE)
        _measure_rows(system, x, excess, extent)
        for row in range(len(equal)):
            tight[sample, row] = equal[row] or excess[row] >= -ON_FACE * extent[row]
