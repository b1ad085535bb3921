"""Markowitz's portfolio, without short sales."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError, require_not_negative, require_positive
from pno_lightning.jit import inner_kernel, kernel
from pno_lightning.problems.arguments import convex_factor
from pno_lightning.problems.parameters import Parameters, to_array
from pno_lightning.problems.parametric import ParametricProblem

TINY = 1e-10  # beside returns and variances of about 1


class Portfolio(ParametricProblem):
    """Share out a budget among assets, for the best return at a limited or priced risk.

    It maximises `returns·x − risk_aversion·xᵀΣx`, over shares `x ≥ 0` that add up to 1.

    Args:
        covariance: Σ, the covariance matrix of the assets' returns. A DataFrame goes by its labels.
        risk_limit: If given, the most that the variance xᵀΣx may be.
        risk_aversion: The price of a unit of variance.
        assets: Their names, by which a table's rows find them; by default those labels.

    Example:
        >>> import pno_lightning as pno
        >>> problem = Portfolio([[1, 0], [0, 1]], risk_limit=0.625)
        >>> pno.Oracle(problem).solve(returns=[[2, 1]]).round(decimals=6).tolist()
        [[0.75, 0.25]]
    """

    def __init__(
        self,
        covariance: list[list[float]],
        risk_limit: float | None = None,
        risk_aversion: float = 0.0,
        assets: list[str] | None = None,
    ) -> None:
        require_positive(risk_limit=risk_limit)
        require_not_negative(risk_aversion=risk_aversion)
        covariance, assets = _by_label(covariance, assets)
        given = to_array("covariance", covariance)
        count = len(given) if given.ndim else 0
        if given.shape != (count, count) or not np.isfinite(given).all():
            raise InputError("covariance must be a square matrix of finite numbers.")
        if np.abs(given - given.T).max() > 1e-6 * np.abs(given).max():
            raise InputError("covariance must be symmetric.")
        if assets is not None and not len(assets) == len(set(assets)) == count:
            raise InputError(f"assets must be {count} different names.")
        self.covariance = (given + given.T) / 2
        self.risk_limit, self.risk_aversion = risk_limit, risk_aversion
        self._remember(covariance=given, assets=assets)
        factor = _factor(self.covariance)
        matrix, rhs = np.ones((1, count)), [1.0]
        if risk_limit is not None:  # 1 ≥ ‖Lx‖ / √limit
            _require_attainable(risk_limit, factor)
            matrix = np.vstack([matrix, np.zeros(count), factor / math.sqrt(risk_limit)])
            rhs += [1.0] + [0.0] * factor.shape[0]
        each, cells = list(range(count)), [[name] for name in assets] if assets else None
        returns = {"shape": [count], "items": cells, "objective": [each, each, [1.0] * count]}
        super().__init__(
            matrix.tolist(),
            rhs,
            sense="max",
            relations=["="] + ["<="] * (len(rhs) - 1),
            upper=1.0,
            quadratic=(-2 * risk_aversion * self.covariance).tolist() if risk_aversion else None,
            cones=None if risk_limit is None else [len(rhs) - 1],
            parameters={"returns": returns | {"may_omit": True}},
            variables={"share": {"places": each, "items": cells}},
        )

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        variance_unit = self.covariance.diagonal().mean() or 1.0
        # Shares sum to 1, so this only adds 1 to the variance. It lets cash be pivoted on.
        covariance = self.covariance / variance_unit + 1
        limit = (self.risk_limit or np.inf) / variance_unit + 1
        aversion, decisions = self.risk_aversion * variance_unit, np.zeros_like(gains)
        for returns, decision in zip(np.where(mask, gains, -np.inf), decisions, strict=True):
            if not _walk_frontier(returns, covariance, limit, aversion, decision):
                decision[:] = np.nan
        return decisions


def _by_label(covariance: Any, assets: list[str] | None) -> tuple[Any, list[str] | None]:
    """A labelled DataFrame's numbers in the order of `assets`, which default to its columns."""
    names = list(map(str, getattr(covariance, "columns", [])))
    if names == list(map(str, range(len(names)))):
        return covariance, assets
    assets = names if assets is None else list(map(str, assets))
    rows = list(map(str, covariance.index))
    rows = names if rows == list(map(str, range(len(names)))) else rows
    if not sorted(assets) == sorted(rows) == sorted(names):
        odd = sorted({*assets, *rows, *names} - (set(assets) & set(rows) & set(names)))
        raise InputError(f"covariance needs one row and one column for each asset: see {odd[:5]}.")
    order = (list(map(labels.index, assets)) for labels in (rows, names))
    return to_array("covariance", covariance)[np.ix_(*order)], assets


def _factor(covariance: np.ndarray) -> np.ndarray:
    try:
        return convex_factor(sparse.csr_array(covariance), "the variance").toarray()
    except InputError:
        least = np.linalg.eigvalsh(covariance)[0]
        raise InputError(
            f"covariance has the eigenvalue {least:.2g}, so the variance is not convex. If that "
            f"comes from rounding, keep more digits or add {-2 * least:.2g} to its diagonal."
        ) from None


def _require_attainable(limit: float, factor: np.ndarray) -> None:
    if min(np.square(factor.mean(axis=1)).sum(), np.square(factor).sum(axis=0).min()) <= limit:
        return  # equal shares do, or one asset alone
    from scipy.optimize import nnls

    system = np.vstack([np.ones(factor.shape[1]), factor / np.abs(factor).max()])
    shares = nnls(system, np.eye(1, len(system))[0], maxiter=100 * factor.shape[1])[0]
    least = np.square(factor @ shares / shares.sum()).sum()
    if limit < least * (1 - 1e-9):
        raise InputError(
            f"risk_limit is {limit:g}, but the least possible variance is {least:.6g}."
        )


@inner_kernel
def _exchange(tableau: np.ndarray, k: int) -> None:
    """Solve row k for column k's variable, which takes that row's place."""
    pivot, tableau[k, k] = tableau[k, k], -1.0
    for j in range(tableau.shape[1]):
        tableau[k, j] /= -pivot
    for i in range(len(tableau)):
        if i != k:
            factor, tableau[i, k] = tableau[i, k], 0.0
            for j in range(tableau.shape[1]):
                tableau[i, j] += factor * tableau[k, j]


@kernel
def _walk_frontier(
    returns: np.ndarray, covariance: np.ndarray, limit: float, aversion: float, shares: np.ndarray
) -> bool:
    """Markowitz's critical line: follow the optimum of `t·returns·x − ½·xᵀΣx` as t falls from inf.

    Row i of the tableau is asset i's share if it is held, and else its multiplier; the last row is
    the budget's multiplier. Each is a constant plus t times a slope, in the last two columns.
    Returns False where no portfolio meets the limit, or a pivot is too small to trust.
    """
    count, best, lowest = len(returns), 0, np.inf
    for i in range(count):
        best = i if returns[i] > returns[best] else best
        lowest = min(lowest, returns[i] if returns[i] > -np.inf else np.inf)
    if lowest == np.inf:
        return False
    unit, constant, slope = returns[best] - lowest or 1.0, count + 1, count + 2
    tableau, held = np.zeros((count + 1, count + 3)), np.zeros(count, np.bool_)
    for i in range(count):
        for j in range(count):
            tableau[i, j] = covariance[i, j]
        tableau[i, count] = tableau[count, i] = 1.0
        tableau[i, slope] = (returns[best] - max(returns[i], lowest)) / unit
    tableau[count, constant], held[best] = -1.0, True
    _exchange(tableau, best)
    _exchange(tableau, count)
    for _ in range(10 * count):
        turn, turning, rise = 0.0, -1, 0.0
        for i in range(count):
            level, rate = tableau[i, constant], tableau[i, slope]
            if returns[i] > -np.inf and level < -TINY:
                zero_at = -level / rate if rate > 0 else np.inf
                if zero_at > turn:
                    turn, turning = zero_at, i
            rise += rate * (returns[i] - returns[best]) / unit if held[i] else 0.0
        room = limit + tableau[count, constant]  # the variance is limit − room + t²·rise
        t = -1.0 if room < 0 else math.sqrt(room / rise) if rise > 0 else np.inf
        t = min(t, unit / (2 * aversion)) if aversion else t
        if t >= turn and turn < np.inf:
            for i in range(count):
                share = tableau[i, constant] + (t * tableau[i, slope] if t < np.inf else 0.0)
                if share < -100 * TINY and held[i]:
                    return False
                shares[i] = min(max(share, 0.0), 1.0) if held[i] else 0.0
            return True
        if turning < 0 or tableau[turning, turning] < 1e-6:
            return False
        _exchange(tableau, turning)
        held[turning] = not held[turning]
    return False
