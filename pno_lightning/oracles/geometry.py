"""The feasible set around a sample's true optimum: its tight rows, and the next vertices.

Solver-free losses learn from these. Each is worked out once for a sample, and then remembered.
"""

import hashlib
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pno_lightning.errors import NotApplicableError, renumbering
from pno_lightning.jit import kernel
from pno_lightning.oracles.backends import native
from pno_lightning.oracles.oracle import Oracle
from pno_lightning.problems import Problem
from pno_lightning.problems.base import defines
from pno_lightning.problems.formulation import PER_SAMPLE, Formulation

SEPARATION_ROUNDS = 10
MOST_REMEMBERED = 2**23  # variables, over all samples
MOST_VERTICES = 2**22  # numbers in one sample's neighbours
TIGHT = 1e-6  # relative; decisions may have passed through single precision
TINY = 1e-9

_memories: weakref.WeakKeyDictionary[Oracle, dict[Any, Any]] = weakref.WeakKeyDictionary()


def require_linear(problem: Problem, name: str, f: Formulation | None = None) -> None:
    if not defines(problem, "formulation") or (f is not None and not f.is_linear):
        raise NotApplicableError(
            f"{name} needs linear constraints and a linear objective, which this "
            f"{type(problem).__name__} doesn't list. Use a method such as SPOPlus."
        )


def for_each_sample(
    work: Callable[..., Any], oracle: Oracle, gains: np.ndarray, f: Formulation, *settings: Any
) -> list[Any]:
    """`work(gains, formulation, *settings)` on each sample alone, unless it was done before."""
    memory, results = _memories.setdefault(oracle, {}), []
    shared, varying = hashlib.sha256(b"".join(f.structure[:4])), [gains]
    for array in (getattr(f, name) for name in PER_SAMPLE):
        if len(array) > 1:
            varying.append(array)
        else:
            shared.update(array.tobytes())
    for sample in range(len(gains)):
        digest, one = shared.copy(), slice(sample, sample + 1)
        digest.update(b"".join(array[sample].tobytes() for array in varying))
        key = work, settings, digest.digest()
        if (result := memory.get(key)) is None:
            with renumbering([sample]):
                result = work(gains[one], f.select(one), *settings)
            if len(memory) * f.variables < MOST_REMEMBERED:
                memory[key] = result
        results.append(result)
    return results


def with_lazy_rows(gains: np.ndarray, f: Formulation) -> Formulation:
    """One sample's relaxation, led by the rows that a few rounds of cutting planes ask for."""
    relaxed = replace(f.relaxed, separate=None)
    for _ in range(SEPARATION_ROUNDS if f.separate else 0):
        point = native.maximize(np.ascontiguousarray(gains), relaxed, native.ALONE)
        assert f.separate is not None
        if point is None or np.isnan(point).any() or (rows := f.separate(point[0])) is None:
            break
        relaxed = relaxed.with_rows(*rows)
    return relaxed


class Cone(NamedTuple):
    tangent: Formulation  # the directions in which a point can move
    centre: np.ndarray  # the mean of the tight constraints' unit normals


def cones(
    oracle: Oracle, gains: np.ndarray, f: Formulation, optima: np.ndarray
) -> list[tuple[slice, Cone]]:
    """The cones at the optima: one batch, unless lazy rows give each sample its own."""
    if f.separate is None:
        return [(slice(None), _cone(f.relaxed, optima))]
    each = for_each_sample(_cone_with_lazy_rows, oracle, np.hstack([gains, optima]), f)
    return [(slice(sample, sample + 1), cone) for sample, cone in enumerate(each)]


def _cone_with_lazy_rows(gains_and_optimum: np.ndarray, f: Formulation) -> Cone:
    gains, optimum = np.hsplit(gains_and_optimum, 2)
    return _cone(with_lazy_rows(gains, f), optimum)


def _cone(f: Formulation, points: np.ndarray) -> Cone:
    def sums(entries: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
        apart = places + count * np.arange(len(entries))[:, None]
        return np.bincount(apart.ravel(), entries.ravel(), len(entries) * count).reshape(
            len(entries), count
        )

    terms, rows = f.coefficients * points[:, f.columns], len(f.equal)
    slack = f.rhs - sums(terms, f.rows, rows)
    tight = f.equal | (slack <= TIGHT * sums(np.abs(terms), f.rows, rows))
    at_lower = points - f.lower <= TIGHT * np.abs(points)
    at_upper = f.upper - points <= TIGHT * np.abs(points)
    tangent = f.with_arrays(
        rhs=np.where(tight, 0.0, np.inf),
        lower=np.where(at_lower, 0.0, -np.inf),
        upper=np.where(at_upper, 0.0, np.inf),
    )
    # An equality has two normals, which cancel.
    is_free = f.lower < f.upper
    entries = f.coefficients * is_free[:, f.columns]
    lengths = np.sqrt(sums(entries**2, f.rows, rows))
    weights = (tight & ~f.equal) / np.where(lengths > 0, lengths, np.inf)
    total = sums(entries * weights[:, f.rows], f.columns, f.variables) + at_upper - at_lower
    normals = (tight * (1 + f.equal)).sum(axis=1) + ((at_lower | at_upper) & is_free).sum(axis=1)
    return Cone(tangent, total / np.maximum(normals, 1)[:, None])


def edges_from_optimum(gains: np.ndarray, f: Formulation, pivots: int) -> sparse.csr_array:
    """The moves from one relaxation's optimum to the vertices next to it, a row each."""
    f = with_lazy_rows(gains, f).normalized
    (point,), _, (basis,) = native.maximize_with_duals(gains, f, native.ALONE)
    matrix = f.matrix().toarray()
    system = np.hstack([matrix, -np.eye(len(matrix))])  # the rows' activities are variables too
    values = np.append(point, matrix @ point)
    lower = np.append(f.lower[0], np.where(f.equal, f.rhs[0], -np.inf))
    rooms = np.stack([values - lower, np.append(f.upper[0], f.rhs[0]) - values])
    rooms[rooms <= TINY * np.append(np.abs(point), np.abs(matrix) @ np.abs(point))] = 0.0
    rooms[rooms <= 1e-12 * np.abs(point).max()] = 0.0
    tableau = -np.linalg.solve(system[:, basis], system).T.copy()
    most = max(len(values), min(MOST_VERTICES // len(point), 4 * len(values)))
    moves = np.zeros((most, len(point)))
    return sparse.csr_array(moves[: _walk_bases(tableau, basis.copy(), rooms, pivots, moves)])


@kernel
def _walk_bases(
    tableau: np.ndarray, basis: np.ndarray, rooms: np.ndarray, pivots: int, moves: np.ndarray
) -> int:
    """Fill `moves` with distinct edges of a vertex, and return their number.

    `tableau[j]` is the basic variables' change for a unit of variable j, and `rooms` how far each
    can fall and rise. A move that is blocked at once leads to another basis of the same vertex,
    with other edges. Those bases can be countless, so a fixed pseudo-random walk visits some.
    """
    variables, rows = tableau.shape
    is_basic, keys = np.zeros(variables, np.bool_), np.zeros(len(moves))
    salt, width, found, random = np.sin(np.arange(variables) + 1.0), moves.shape[1], 0, 1
    for _ in range(pivots + 1):
        for j in range(variables):
            is_basic[j] = False
        for row in range(rows):
            is_basic[basis[row]] = True
        entering, leaving, blocked = -1, -1, 0
        for way in range(2 * variables):
            j, sign, step = way // 2, 2 * (way % 2) - 1, rooms[way % 2, way // 2]
            if is_basic[j] or step == 0:
                continue
            for row in range(rows):
                change = sign * tableau[j, row]
                if abs(change) > TINY:
                    room = rooms[1 if change > 0 else 0, basis[row]]
                    step = min(step, room / abs(change))
                    if room == 0:  # each such pivot is as likely to be taken
                        blocked, random = blocked + 1, random * 48271 % 2147483647
                        if random * blocked < 2147483647:
                            entering, leaving = j, row
            if step == 0:
                continue
            step = sign * (step if step < np.inf else 1.0)  # a ray counts by one unit
            key, is_new = step * salt[j], found < len(moves)
            for row in range(rows):
                key += step * tableau[j, row] * salt[basis[row]]
            for earlier in range(found):
                is_new &= abs(keys[earlier] - key) > TINY * abs(step)
            if is_new:
                for row in range(rows):
                    if basis[row] < width and abs(tableau[j, row]) > TINY:
                        moves[found, basis[row]] = step * tableau[j, row]
                if j < width:
                    moves[found, j] = step
                keys[found], found = key, found + 1
        if not blocked:
            break
        pivot = tableau[entering].copy()
        pivot[leaving] += 1
        for j in range(variables):
            factor = tableau[j, leaving] / (pivot[leaving] - 1)
            for row in range(rows if factor else 0):
                tableau[j, row] -= factor * pivot[row]
        basis[leaving] = entering
    return found
