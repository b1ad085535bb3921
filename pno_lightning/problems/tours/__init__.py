"""Round trips over a complete graph: one salesman's, or a fleet's."""

from pno_lightning.problems.tours.routing import VehicleRouting
from pno_lightning.problems.tours.salesman import TravellingSalesman

__all__ = ["TravellingSalesman", "VehicleRouting"]
