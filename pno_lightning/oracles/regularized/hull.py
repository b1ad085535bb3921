"""The regularised optimum over the hull of all decisions, from a solver of linear objectives alone.

This is Wolfe's nearest-point algorithm, for problems that have no formulation.
"""

from collections.abc import Callable

import numpy as np

from pno_lightning.errors import SolverError

Solve = Callable[[np.ndarray], np.ndarray]


def nearest_point(gains: np.ndarray, gamma: float, solve: Solve) -> tuple[np.ndarray, np.ndarray]:
    """`argmax gains·x − γ‖x‖²`, and orthonormal rows that span the face on which it lies."""
    corners, shares = solve(gains)[None], np.ones(1)
    for _ in range(100 + 50 * len(gains)):
        point = shares @ corners
        slope = gains - 2 * gamma * point
        rival = solve(slope)
        noise = 1e-12 * (np.abs(gains) + 2 * gamma * np.abs(point)) @ np.abs(rival - point)
        if slope @ (rival - point) <= noise or (corners == rival).all(axis=1).any():
            return point, np.linalg.qr((corners[1:] - corners[0]).T)[0].T
        corners, shares = _descend(gains, gamma, np.vstack([corners, rival]), np.append(shares, 0))
    raise SolverError(0, "the regularised solve didn't converge. Is the solving function exact?")


def _descend(
    gains: np.ndarray, gamma: float, corners: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Go towards the optimum on the corners' plane, dropping each corner whose share runs out."""
    while True:
        spans = (corners[1:] - corners[0]).T
        steps = np.linalg.lstsq(spans, gains / (2 * gamma) - corners[0], rcond=None)[0]
        aim = np.append(1 - steps.sum(), steps)
        if (aim > 0).all():
            return corners, aim
        reach = np.where(aim <= 0, shares / np.maximum(shares - aim, 1e-300), np.inf)
        shares = shares + reach.min() * (aim - shares)
        kept = np.arange(len(shares)) != reach.argmin()
        corners, shares = corners[kept], shares[kept].clip(min=0)
