"""Vertices of a linear program in a solver's units: proving them optimal, and computing them."""

import numpy as np

from pno_lightning.jit import kernel
from pno_lightning.oracles.regularized.gram import Gram, factorize, gram_of, substitute
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.gate import System, one_system

TIE = 1e-6  # beside costs of up to 2¹⁶, a reduced cost below this may hide a second optimum
TIGHT = 1e-10  # relative to a row's terms, or to 1 if they are smaller


def prove(
    f: Formulation, costs: np.ndarray, points: np.ndarray, duals: np.ndarray, basic: np.ndarray
) -> np.ndarray:
    """Whether a basis's `duals` show each point to be the only minimum.

    `basic` is set for the variables, and then the rows, that have no reduced cost.
    """
    unique = np.empty(len(costs), bool)
    _prove(f.systems, costs, points, duals, basic, unique)
    return unique


def duals_of(f: Formulation, costs: np.ndarray, basic: np.ndarray) -> np.ndarray:
    """The duals that leave each sample's basic variables and rows no reduced cost."""
    duals = np.zeros((len(costs), len(f.equal)))
    if (gram := gram_of(f)) is not None:
        _duals_of(f.systems, gram, costs, basic, duals)
    return duals


def recompute(f: Formulation, points: np.ndarray) -> np.ndarray:
    """Replace each vertex by one computed from its tight constraints alone, and say if it was."""
    if f.integer.all():  # rounding does that
        return ~np.isnan(points[:, 0])
    done = np.zeros(len(points), bool)
    if (gram := gram_of(f)) is not None:
        _recompute(f.systems, gram, points, done)
    return done


@kernel
def _prove(
    systems: System,
    costs: np.ndarray,
    points: np.ndarray,
    duals: np.ndarray,
    basic: np.ndarray,
    unique: np.ndarray,
) -> None:
    size = costs.shape[1]
    for sample in range(len(costs)):
        start, columns, a, rhs, equal, lower, upper = one_system(systems, sample)
        x, y, reduced = points[sample], duals[sample], costs[sample].copy()
        zeros, optimal = 0, not np.isnan(x[0])
        for row in range(len(rhs)):
            basic[sample, size + row] = is_zero = abs(y[row]) < TIE
            zeros += is_zero
            optimal &= is_zero or equal[row] or y[row] < 0
            for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
                reduced[columns[entry]] -= a[entry] * y[row]
        for j in range(size):
            basic[sample, j] = is_zero = abs(reduced[j]) < TIE
            zeros += is_zero
            optimal &= is_zero or x[j] == (lower[j] if reduced[j] > 0 else upper[j])
        unique[sample] = optimal and zeros == len(rhs)  # a basis has one member a row


@kernel
def _duals_of(
    systems: System, gram: Gram, costs: np.ndarray, basic: np.ndarray, duals: np.ndarray
) -> None:
    size, height = costs.shape[1], duals.shape[1]
    free, tight, change = np.empty(size), np.empty(height, np.int64), np.empty(height)
    for sample in range(len(costs)):
        system, count = one_system(systems, sample), 0
        start, columns, a, _, _, _, _ = system
        reduced = costs[sample].copy()
        for j in range(size):
            free[j] = basic[sample, j]
        for row in range(height):
            tight[count] = row
            count += not basic[sample, size + row]
        factorize(system, gram, tight[:count], free, free[:0], 0.0, 1e-12)
        for _ in range(3):  # each pass removes the last one's rounding
            for k, row in enumerate(tight[:count]):
                change[k] = 0.0
                for entry in range(start[row], start[row + 1]):
                    change[k] += a[entry] * reduced[columns[entry]] * free[columns[entry]]
            substitute(gram, count, change)
            for k, row in enumerate(tight[:count]):
                duals[sample, row] += change[k]
                for entry in range(start[row], start[row + 1]):
                    reduced[columns[entry]] -= a[entry] * change[k]


@kernel
def _recompute(systems: System, gram: Gram, points: np.ndarray, done: np.ndarray) -> None:
    size, height = points.shape[1], len(systems[4])
    x, free = np.empty(size), np.empty(size)
    tight, change = np.empty(height, np.int64), np.empty(height)
    for sample in range(len(points)):
        system, given, count = one_system(systems, sample), points[sample], 0
        start, columns, a, rhs, equal, lower, upper = system
        if np.isnan(given[0]):
            continue
        for j in range(size):
            x[j], free[j] = 0.0, abs(given[j]) > TIGHT
            for bound in (lower[j], upper[j]):
                if abs(given[j] - bound) <= TIGHT * (1 + abs(given[j])):
                    x[j], free[j] = bound, 0.0
        for row in range(height):
            room, extent = rhs[row], 1.0
            for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
                room -= a[entry] * given[columns[entry]]
                extent += abs(a[entry] * given[columns[entry]])
            tight[count] = row
            count += equal[row] or room <= TIGHT * extent
        factorize(system, gram, tight[:count], free, free[:0], 0.0, 1e-12)
        for _ in range(3):  # each pass removes the last one's rounding
            for k, row in enumerate(tight[:count]):
                change[k] = rhs[row]
                for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
                    change[k] -= a[entry] * x[columns[entry]]
            substitute(gram, count, change)
            for k, row in enumerate(tight[:count]):
                for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
                    x[columns[entry]] += a[entry] * change[k] * free[columns[entry]]
        done[sample] = True
        for j in range(size):
            done[sample] &= abs(x[j] - given[j]) <= 10 * TIGHT * (1 + abs(given[j]))
        if done[sample]:
            for j in range(size):
                given[j] = x[j]
