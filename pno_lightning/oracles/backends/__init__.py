"""The ways to solve a batch, behind one protocol."""

from typing import Protocol

import numpy as np

from pno_lightning.oracles.inputs import Constraints


class BackEnd(Protocol):
    """Maximises checked float64 gains, on the calling thread.

    Each method may leave work to the next back end: a row of NaN leaves that sample, and None
    leaves them all. An answer depends on its own sample alone.
    """

    name: str

    def solve(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray | None: ...

    def solve_relaxed(self, gains: np.ndarray, constraints: Constraints) -> np.ndarray | None: ...

    def solve_regularized(
        self, gains: np.ndarray, constraints: Constraints, gamma: float
    ) -> np.ndarray | None: ...
