"""The capacitated vehicle routing problem."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError, require_positive
from pno_lightning.problems.formulation import Formulation
from pno_lightning.problems.parameters import Parameters, to_array
from pno_lightning.problems.tours.base import OVERLOAD, RoundTrips
from pno_lightning.problems.tours.partitions import Groups, cheapest_routes, groups_that_fit


class VehicleRouting(RoundTrips):
    """Serve every customer once, on routes from a depot that each fit a vehicle, at the least cost.

    The depot is node 0, and edges are ordered as in `TravellingSalesman`. A decision counts how
    often each is driven, so a route to one customer and back is a 2.

    Args:
        demands: What each customer needs, from node 1 on.
        capacity: What a vehicle holds.
        vehicles: The most routes; by default any number.
        single_stops: Whether a route may serve one customer only. PyEPO's model has no such route.

    Example:
        >>> import pno_lightning as pno
        >>> problem = VehicleRouting(demands=[1, 2, 1], capacity=2)
        >>> problem.routes(pno.Oracle(problem).solve([[2, 2, 2, 1, 1, 1]])[0])
        [[0, 1, 3, 0], [0, 2, 0]]
    """

    def __init__(
        self,
        demands: list[float],
        capacity: float,
        vehicles: int | None = None,
        single_stops: bool = True,
    ) -> None:
        require_positive(capacity=capacity, vehicles=vehicles)
        loads = to_array("demands", demands) / capacity
        if loads.ndim != 1:
            raise InputError("demands must list one number for each customer.")
        if not (fits := (loads >= 0) & (loads <= 1)).all():
            raise InputError(
                f"node {fits.argmin() + 1} has a demand of {loads[fits.argmin()] * capacity:g}, "
                f"but each must be from 0 to {capacity:g}, a vehicle's capacity."
            )
        super().__init__(len(loads) + 1, fewest=2)
        self.loads, self.single_stops = np.append(0.0, loads), single_stops
        self.vehicles = min(int(vehicles or len(loads)), len(loads))
        self.fewest_vehicles = max(1, math.ceil(loads.sum() - OVERLOAD))
        needed = max(self.fewest_vehicles, (loads > 0.5 + OVERLOAD).sum())
        if needed > self.vehicles:
            raise InputError(f"the demands fill {needed} vehicles or more, not {vehicles}.")
        lightest = np.sort(loads)[:-1].min(initial=np.inf)  # the heaviest one's best companion
        if not single_stops and loads.max() + lightest > 1 + OVERLOAD:
            raise InputError(
                f"node {loads.argmax() + 1} can share a vehicle with no other customer, so it "
                "needs single_stops=True."
            )

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        depot, customers = self.incidence[[0]], self.nodes - 1
        degrees = Formulation.from_matrix(
            sparse.vstack([depot, -depot, self.incidence[1:]]),
            [2 * self.vehicles, -2 * self.fewest_vehicles] + [2] * customers,
            equal=[False, False] + [True] * customers,
            upper=1 + self.single_stops * (self.edges[:, 0] == 0),
        )
        return degrees.with_arrays(separate=self.separate)

    @cached_property
    def _groups(self) -> Groups | None:
        return groups_that_fit(self.loads[1:])

    def solve(self, gains: np.ndarray, mask: np.ndarray, parameters: Parameters) -> np.ndarray:
        decisions = np.zeros_like(gains)
        fleet = self.fewest_vehicles, self.vehicles, 1 if self.single_stops else 2
        for costs, decision in zip(np.where(mask, -gains, np.inf), decisions, strict=True):
            if not (self._groups and cheapest_routes(costs, self._groups, *fleet, decision)):
                decision[:] = np.nan
        return decisions
