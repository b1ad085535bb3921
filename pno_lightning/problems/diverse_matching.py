"""Bipartite matching with quotas, after Ferber et al., "MIPaaL" (2020)."""

import numpy as np

from pno_lightning.errors import InputError, InvalidSampleError
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.matching import BipartiteMatching
from pno_lightning.problems.parameters import Parameters, flattened, item_parameter


class DiverseMatching(BipartiteMatching):
    """A matching in which a least share of the pairs lies within a field, and one across fields.

    The parameter `same_field` has a 1 for each edge whose two nodes share a field, and else a 0.

    Args:
        left: Nodes on the left side.
        right: Nodes on the right side.
        within: The least share of the chosen edges that lie within a field.
        across: The least share that do not.
        same_field: Its value for all samples, row-major; without it, each gives its own.

    Example:
        >>> import pno_lightning as pno
        >>> oracle = pno.Oracle(DiverseMatching(2, 2, within=0.5, across=0))
        >>> oracle.solve([[1, 5, 4, 2]], same_field=[[1, 0, 0, 1]]).tolist()
        [[1.0, 0.0, 0.0, 1.0]]
    """

    def __init__(
        self,
        left: int,
        right: int,
        within: float = 0.25,
        across: float = 0.25,
        same_field: list[float] | None = None,
    ) -> None:
        super().__init__(left, right)
        if not (within >= 0 and across >= 0 and within + across <= 1):
            raise InputError(f"within and across are shares of 1, not {within} and {across}.")
        self.within, self.across = within, across
        self._declare({"same_field": item_parameter(self.size, "same_field", same_field)})

    def arrange(self, size: int, parameters: Parameters) -> Parameters:
        same = flattened("same_field", (size,), parameters["same_field"])
        if (strange := ((same != 0) & (same != 1)).any(axis=1)).any():
            raise InvalidSampleError(int(strange.argmax()), "same_field must hold 0s and 1s.")
        return {"same_field": same}

    def _quotas(self, same: np.ndarray) -> np.ndarray:
        """`[B, 2, edges]`: rows that must not exceed 0."""
        return np.stack([self.within - same, self.across - (1 - same)], axis=1)

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        quotas, matching = self._quotas(parameters["same_field"]), super().formulation(size, {})
        pattern = Formulation.from_matrix(np.ones((2, size)), 0.0).matrix()
        whole = matching.with_rows(pattern, np.zeros(2))
        coefficients = whole.coefficients.repeat(len(quotas), axis=0)
        coefficients[:, : 2 * size] = quotas.reshape(len(quotas), -1)
        return whole.with_arrays(coefficients=coefficients, integer_vertices=np.zeros(1, bool))

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The best matching of all, where it happens to meet the quotas."""
        decisions = super().solve(gains, mask, parameters)
        misses = (self._quotas(parameters["same_field"]) * decisions[:, None]).sum(axis=2) > 1e-12
        decisions[misses.any(axis=1)] = np.nan
        return decisions
