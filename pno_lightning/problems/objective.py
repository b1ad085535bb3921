"""The objective: linear coefficients that parameters set, and a fixed quadratic term."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError
from pno_lightning.jit import kernel
from pno_lightning.problems.parameters import Parameters


@dataclass(frozen=True, eq=False)
class AffineMap:
    """`base + Σ matrix · parameter`: how parameters fill one array of a model."""

    base: np.ndarray  # [entries]
    matrices: dict[str, sparse.csr_array] = field(default_factory=dict)  # each [entries, size]

    def __call__(self, parameters: Parameters) -> np.ndarray:
        """`[B or 1, entries]`."""
        total = self.base[None]
        for name, matrix in self.matrices.items():
            total = total + times(matrix, parameters[name])
        return total


def times(matrix: sparse.csr_array, vectors: np.ndarray) -> np.ndarray:
    """The matrix times each vector along the last dimension, rounded alike in any batch."""
    height, width = matrix.shape
    if vectors.shape[-1] != width:
        raise InputError(f"expected {width} numbers a sample, not shape {list(vectors.shape)}.")
    rows = np.ascontiguousarray(vectors, dtype=float).reshape(-1, width)
    product = _times(matrix.indptr, matrix.indices, matrix.data, rows)
    return product.reshape(*vectors.shape[:-1], height)


@kernel
def _times(
    start: np.ndarray, columns: np.ndarray, entries: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """On a small batch, SciPy's own product spends ten times as long on its checks."""
    product = np.empty((len(vectors), len(start) - 1))
    for sample in range(len(vectors)):
        for row in range(len(start) - 1):
            total = 0.0
            for entry in range(start[row], start[row + 1]):
                total += entries[entry] * vectors[sample, columns[entry]]
            product[sample, row] = total
    return product


@dataclass(frozen=True, eq=False)
class Objective:
    """`gains·x − ½·xᵀQx + offset`, always signed so that more is better.

    Args:
        sign: 1 when the problem maximises, and -1 when it minimises.
        coefficients: From the parameters to the linear coefficients, in the problem's own sense.
            A parameter's name stands for coefficients that are that parameter itself.
        constant: From the parameters to the constant term, in the problem's own sense.
        quadratic: Q, symmetric and positive semidefinite.
    """

    sign: int
    coefficients: AffineMap | str
    constant: AffineMap = field(default_factory=lambda: AffineMap(np.zeros(1)))
    quadratic: sparse.csr_array | None = None

    @property
    def is_plain(self) -> bool:
        """Whether the objective is one parameter times the decision, and nothing more."""
        return isinstance(self.coefficients, str)

    @property
    def names(self) -> list[str]:
        """The parameters that the coefficients depend on."""
        linear = self.coefficients
        return [linear] if isinstance(linear, str) else list(linear.matrices)

    def gains(self, parameters: Parameters) -> np.ndarray:
        """`[B or 1, variables]`."""
        linear = self.coefficients
        own = parameters[linear] if isinstance(linear, str) else linear(parameters)
        return own if self.sign > 0 else -own

    def worth(self, parameters: Parameters, decisions: np.ndarray) -> np.ndarray:
        """Each decision's objective without the offset, which would cost a regret its digits."""
        return np.einsum("...j,...j->...", self.gains(parameters), decisions) - self.curve(
            decisions
        )

    def advantage(self, parameters: Parameters, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The worth of `one` less that of `other`. What they share cancels before any rounding."""
        slope = self.gains(parameters)
        if self.quadratic is not None:
            slope = slope - times(self.quadratic, one + other) / 2
        return np.einsum("...j,...j->...", slope, one - other)

    def curve(self, decisions: np.ndarray) -> np.ndarray | float:
        """½·xᵀQx."""
        if self.quadratic is None:
            return 0.0
        return np.einsum("...j,...j->...", decisions, times(self.quadratic, decisions)) / 2

    def reported(self, parameters: Parameters, worth: np.ndarray) -> np.ndarray:
        """A worth as the user counts it: in the problem's sense, and with its constant."""
        return self.sign * worth + self.constant(parameters)[:, 0]

    def touched(self, name: str, items: np.ndarray) -> np.ndarray:
        """Which variables, `[B, variables]`, have a coefficient that the marked items set."""
        linear = self.coefficients
        if isinstance(linear, str):
            return items & (name == linear)
        if name not in linear.matrices:
            return np.zeros((len(items), len(linear.base)), bool)
        return np.ascontiguousarray((abs(linear.matrices[name]) @ items.T).T > 0)
