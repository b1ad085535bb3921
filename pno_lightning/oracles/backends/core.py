"""A large MIP through its core: the few variables that its relaxation is least sure of."""

import numpy as np

from pno_lightning.oracles.backends.model import OPTIMAL, Model
from pno_lightning.problems.formulation import Formulation

CORE = 20  # variables
FROM_SIZE = 100  # integer variables; a smaller problem is solved whole just as fast
MOST_ROWS = 10  # with more, the relaxation rules out too few variables to pay for itself
MARGIN = 1e-3  # on costs whose largest is about 2¹⁶, far above the solvers' errors


def has_core(f: Formulation) -> bool:
    is_plain = f.is_linear and f.separate is None and f.needs_branching
    return is_plain and len(f.equal) <= MOST_ROWS and f.integer.sum() >= FROM_SIZE


def solve_by_core(whole: Model, relaxed: Model, f: Formulation, costs: np.ndarray) -> bool:
    """Leave a proven optimum in `whole`, or return False to have it solved in full.

    Moving an integer variable off its value in the relaxation costs at least its reduced cost. So
    it can stay fixed if that is more than the gap between some decision and the relaxation.
    """
    relaxed.load(f.relaxed)
    if relaxed.solve(costs) != OPTIMAL:
        return False
    point = relaxed.point()
    at_bound = f.integer & ((point == f.lower[0]) | (point == f.upper[0])) & (point % 1 == 0)
    charged = np.bincount(f.columns, f.coefficients[0] * relaxed.duals()[f.rows], f.variables)
    prices, bound = np.abs(costs - charged) * at_bound, costs @ point
    open_prices = prices[f.integer & (f.lower[0] < f.upper[0])]
    if len(open_prices) <= CORE:
        return False
    limit = np.partition(open_prices, CORE)[CORE] + MARGIN
    for _ in range(2):
        fixed = prices > limit
        lower, upper = np.where(fixed, point, f.lower), np.where(fixed, point, f.upper)
        whole.load(f.with_arrays(lower=lower, upper=upper))
        if whole.solve(costs) != OPTIMAL:
            return False
        limit = costs @ whole.point() - bound + MARGIN + 1e-9 * abs(bound)
        if not (fixed & (prices <= limit)).any():
            return True
    return False
