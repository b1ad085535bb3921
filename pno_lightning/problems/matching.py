"""Maximum-weight bipartite matching."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from pno_lightning.errors import require_positive
from pno_lightning.problems.base import Problem
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.parameters import Parameters


class BipartiteMatching(Problem):
    """Choose edges of greatest total value, at most one at each node.

    Values are `[B, left * right]`, row-major. A node may stay unmatched, and the oracle's `mask`
    removes edges.

    Args:
        left: Nodes on the left side. A `Table` counts both sides itself.
        right: Nodes on the right side.

    Example:
        >>> import pno_lightning as pno
        >>> pno.Oracle(BipartiteMatching(2, 2)).solve([[1, 5, 4, 2]]).tolist()
        [[0.0, 1.0, 1.0, 0.0]]
    """

    def __init__(self, left: int | None = None, right: int | None = None) -> None:
        require_positive(left=left, right=right)
        self.left, self.right = left or 0, right or 0
        super().__init__(size=self.left * self.right or None)
        self.awaits = None if self.size else "left and right"

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        edges = np.arange(size)
        ends = np.concatenate([edges // self.right, self.left + edges % self.right])
        incidence = sparse.coo_array((np.ones(2 * size), (ends, np.tile(edges, 2))))
        return Formulation.from_matrix(incidence, rhs=1.0, integer_vertices=True)

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        # A full assignment at zero cost on the useless edges is a matching once they are dropped.
        costs = np.minimum(-gains, 0.0) * mask
        tables = costs.reshape(-1, self.left, self.right)
        pairs = np.array([linear_sum_assignment(table) for table in tables])
        edges = pairs[:, 0] * self.right + pairs[:, 1]
        samples = np.arange(len(gains))[:, None]
        decisions = np.zeros_like(gains)
        decisions[samples, edges] = costs[samples, edges] < 0
        return decisions
