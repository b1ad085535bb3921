"""Taking an interior-point method's answer onto the constraints that it is near, to full precision.

Newton's method solves the optimality conditions of the constraints that look tight. One that blocks
a step joins them, and one whose multiplier has the wrong sign leaves.
"""

import numpy as np
from scipy import sparse

from pno_lightning.oracles.regularized.saddle import DENSE_UP_TO, solve_saddle
from pno_lightning.problems.formulation import Formulation

NEAR = 1e-6  # in a solver's units, where limits are about 1
SETTLED = 1e-12
STEPS = 40


def polish(f: Formulation, costs: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, bool]:
    """The minimum of `costs·x + ½·xᵀQx` near `start`, and True; or else `start`, and False.

    Integer variables are rounded, and held.
    """
    lower = np.where(f.integer, np.rint(start), f.lower[0])
    upper = np.where(f.integer, np.rint(start), f.upper[0])
    start = start.clip(lower, upper)
    terms = _Terms(f, start)
    near = NEAR * (1 + np.abs(start))
    x = np.where(start - lower < near, lower, np.where(upper - start < near, upper, start))
    free = (lower < x) & (x < upper)
    excess, normals = terms.constraints(x)
    sizes = 1 + abs(normals) @ np.abs(x)
    tight, prices = terms.equal | (excess > -NEAR * sizes), np.zeros(len(excess))
    for iteration in range(STEPS):
        slope = costs + terms.quadratic @ x
        jacobian = normals[tight][:, free]
        if iteration == 0 and len(terms.heads):  # a cone's curvature counts by its multiplier
            unit = terms.identity[free][:, free]
            prices[tight] = solve_saddle(unit, jacobian, -slope[free], 0 * excess[tight])[1]
        curvature = terms.curvature(x, prices)[free][:, free]
        reduced = slope + normals.T @ prices
        step = np.zeros_like(x)
        step[free], change = solve_saddle(curvature, jacobian, -reduced[free], -excess[tight])
        with np.errstate(all="ignore"):
            rise = normals @ step
            to_rows = np.where(~tight & (rise > SETTLED * sizes), -excess / rise, np.inf).clip(0)
            to_bounds = np.where(step == 0, np.inf, (np.where(step > 0, upper, lower) - x) / step)
        length = min(1.0, to_rows.min(initial=1.0), to_bounds.min())
        stopped = to_bounds <= length
        x = np.where(stopped, np.where(step > 0, upper, lower), x + length * step)
        prices[tight] += length * change
        free, tight = free & ~stopped, tight | (to_rows <= length)
        excess, normals = terms.constraints(x)
        if length < 1 or (np.abs(step) > 1e-8 * (1 + np.abs(x))).any():
            continue
        if (broken := ~tight & (excess > SETTLED * sizes)).any():
            tight |= broken
            continue
        reduced = costs + terms.quadratic @ x + normals.T @ prices
        noise = 1e-10 * (np.abs(costs) + abs(terms.quadratic) @ np.abs(x)).max()
        # How much each tight constraint pulls the wrong way.
        wrong_bounds = np.where(x == lower, -reduced, reduced) * (~free & (lower < upper))
        wrong_rows = -prices * ~terms.equal
        worst = max(wrong_bounds.max(), wrong_rows.max(initial=0.0))
        if worst > noise:
            free |= wrong_bounds == worst
            tight &= wrong_rows < worst
            prices *= tight
        elif (np.abs(reduced[free]) <= noise).all():
            met = (np.abs(excess[tight]) <= 100 * SETTLED * sizes[tight]).all()
            # A cone held at its apex has multipliers whose signs weren't checked.
            no_worse = slope @ (x - start) <= 1e-7 * (1 + np.abs(slope) @ np.abs(start))
            return (x, True) if met and (no_worse or not terms.has_apex) else (start, False)
    return start, False


class _Terms:
    """The constraints as `excess(x) ≤ 0`: the linear rows, then `‖s[1:]‖ − s[0]` for each cone.

    Where a cone's `s[1:]` is zero it has no derivative. If it is tight there, it is `s = 0`.
    """

    def __init__(self, f: Formulation, x: np.ndarray) -> None:
        dense = f.variables + len(f.equal) <= DENSE_UP_TO
        self.stack = np.vstack if dense else lambda rows: sparse.vstack(rows, format="csr")
        self.identity = np.eye(f.variables) if dense else sparse.eye_array(f.variables).tocsr()
        self.matrix, self.rhs = f.matrix().toarray() if dense else f.matrix(), f.rhs[0]
        self.quadratic = 0 * self.identity
        if f.quadratic is not None:
            self.quadratic = f.quadratic.toarray() if dense else f.quadratic
        self.linear, equal = np.arange(len(f.equal)) < f.linear_rows, f.equal.copy()
        self.heads, self.tails, self.has_apex = [], [], False
        room, head = self.rhs - self.matrix @ x, f.linear_rows
        for size in f.cones:
            if np.abs(room[head : head + size]).max() < NEAR:
                self.linear[head : head + size] = equal[head : head + size] = self.has_apex = True
            else:
                self.heads.append(head)
                self.tails.append(slice(head + 1, head + size))
            head += size
        self.equal = np.append(equal[self.linear], np.zeros(len(self.heads), bool))

    def constraints(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each constraint's excess, and its gradient."""
        room = self.rhs - self.matrix @ x
        excess, normals = [-room[self.linear]], [self.matrix[self.linear]]
        for head, tail in zip(self.heads, self.tails, strict=True):
            norm = np.linalg.norm(room[tail]) + 1e-300
            excess.append([norm - room[head]])
            normals.append(self.matrix[[head]] - self._along(tail, room[tail] / norm))
        return np.concatenate(excess), self.stack(normals)

    def curvature(self, x: np.ndarray, prices: np.ndarray) -> np.ndarray:
        room, total = self.rhs - self.matrix @ x, self.quadratic
        for tail, price in zip(self.tails, prices[self.linear.sum() :], strict=True):
            if price > 0:
                norm = np.linalg.norm(room[tail]) + 1e-100
                rows, along = self.matrix[tail], self._along(tail, room[tail] / norm)
                total = total + price / norm * (rows.T @ rows - along.T @ along)
        return total

    def _along(self, tail: slice, direction: np.ndarray) -> np.ndarray:
        row = (direction @ self.matrix[tail])[None]
        return sparse.csr_array(row) if sparse.issparse(self.matrix) else row
