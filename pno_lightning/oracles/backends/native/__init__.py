"""Simplex, branch and bound and an active-set method, for solving one small model many times."""

from pno_lightning.oracles.backends.native.solve import (
    ALONE,
    BESIDE_A_SOLVER,
    Limits,
    Vertices,
    maximize,
    maximize_with_duals,
)

__all__ = ["ALONE", "BESIDE_A_SOLVER", "Limits", "Vertices", "maximize", "maximize_with_duals"]
