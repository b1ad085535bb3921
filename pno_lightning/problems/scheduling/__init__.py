"""Energy-aware scheduling, and its search."""

from pno_lightning.problems.scheduling.problem import EnergyScheduling, Start

__all__ = ["EnergyScheduling", "Start"]
