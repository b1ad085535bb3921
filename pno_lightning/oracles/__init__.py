"""Batched solving. The Gurobi and HiGHS back ends read a formulation, and know no problem."""

from pno_lightning.oracles.oracle import Backend, Oracle

__all__ = ["Backend", "Oracle"]
