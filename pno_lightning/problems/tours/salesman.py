"""The symmetric travelling salesman problem."""

import numpy as np

from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.parameters import Parameters
from pno_lightning.problems.tours.base import RoundTrips
from pno_lightning.problems.tours.one_trees import shortest_tour


class TravellingSalesman(RoundTrips):
    """Choose the edges of least total cost that visit every node once and return to the start.

    There is a cost for each pair of nodes, in the upper triangle's row order: (0, 1), (0, 2), …,
    (1, 2), …, as in PyEPO. Costs may have either sign, and the oracle's `mask` removes edges.

    Args:
        nodes: How many there are, or their names. A table names an edge by its earlier node first.

    Example:
        >>> import pno_lightning as pno
        >>> problem = TravellingSalesman(4)
        >>> problem.routes(pno.Oracle(problem).solve([[1, 1, 9, 9, 1, 1]])[0])
        [[0, 1, 3, 2, 0]]
    """

    def __init__(self, nodes: int | list[str]) -> None:
        super().__init__(nodes, fewest=3)

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        degrees = Formulation.from_matrix(self.incidence, 2.0, equal=True)
        return degrees.with_arrays(separate=self.separate)

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        decisions = np.zeros_like(gains)
        for costs, decision in zip(np.where(mask, -gains, np.inf), decisions, strict=True):
            if not shortest_tour(costs, self.nodes, decision):
                decision[:] = np.nan
        return decisions
