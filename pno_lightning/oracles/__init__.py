"""Batched exact solving."""

from pno_lightning.oracles.engine import Backend
from pno_lightning.oracles.oracle import Oracle
from pno_lightning.oracles.pool import CachingOracle, SolutionPool

__all__ = ["Backend", "CachingOracle", "Oracle", "SolutionPool"]
