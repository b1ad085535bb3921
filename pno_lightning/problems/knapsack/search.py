"""Branch and bound for knapsacks with any weights."""

import numpy as np

from pno_lightning.errors import InfeasibleError
from pno_lightning.problems.base import Parameters
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.knapsack import kernels


def branch_and_bound(gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
    weights, capacity = parameters["weights"], parameters["capacity"]
    prices = np.ones((len(gains), 1))
    if weights.shape[1] > 1:
        from pno_lightning.oracles.regularized.projection import project

        # Any prices give a valid bound; the relaxation's duals give a tight one.
        largest = np.abs(weights).max(axis=2, keepdims=True)
        largest[largest == 0] = 1
        relaxation = Formulation.from_matrix(weights / largest, capacity / largest[..., 0])
        unit_gains = gains / np.maximum(np.abs(gains * mask).max(axis=1, keepdims=True), 1e-300)
        duals = project(unit_gains * mask, 1e-9, relaxation.masked(mask)).duals
        prices = np.nan_to_num(duals) / largest[..., 0]
    decisions = np.empty_like(gains)
    infeasible = kernels.search(gains, mask, weights, capacity, prices, decisions)
    if infeasible >= 0:
        raise InfeasibleError(infeasible)
    return decisions
