"""The generated tours and routes of Tang and Khalil's CaVE paper (2024), with their splits."""

from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import pdist

from pno_lightning.data.datasets.synthetic import SyntheticData
from pno_lightning.data.samples import Samples
from pno_lightning.errors import require_positive
from pno_lightning.predictors import Task
from pno_lightning.problems import Problem
from pno_lightning.problems.tours import TravellingSalesman, VehicleRouting

SPLIT_SEED = 135


class SyntheticTSP(SyntheticData):
    """Generated tours, as in Tang and Khalil's benchmark.

    An edge costs its length plus `(B·x / √p + 3)^degree / 3^(degree − 1)` × noise. With the
    published seeds, 42 to 51, the costs and the splits are the published ones.

    Args:
        nodes: How many nodes there are.
        val_samples: Problem-samples to choose the epoch by.
        features: The length p of `x`.
        seed: Decides the nodes' places, B and the samples.

    Example:
        >>> SyntheticTSP(nodes=20).generate()[1][0, :3]
        array([8.5098, 8.6382, 8.6049])
    """

    def __init__(
        self,
        nodes: int = 20,
        val_samples: int = 100,
        features: int = 10,
        seed: int = 42,
        **kwargs: Any,
    ) -> None:
        super().__init__(val_samples=val_samples, features=features, seed=seed, **kwargs)
        require_positive(nodes=nodes)
        self.refuse_too_many(nodes**2 // 2)
        self.nodes = nodes

    def make_problem(self) -> Problem:
        return TravellingSalesman(self.nodes)

    def places(self) -> np.ndarray:
        """Each node's two coordinates, to draw a tour on."""
        return self._places(np.random.RandomState(self.seed))

    def _places(self, random: np.random.RandomState) -> np.ndarray:
        scattered = random.uniform(-2, 2, (self.nodes // 2, 2))
        return np.vstack([scattered, random.standard_normal((self.nodes - len(scattered), 2))])

    def generate(self) -> tuple[np.ndarray, np.ndarray]:
        """All the features and costs, before they are split."""
        random, samples = np.random.RandomState(self.seed), sum(self.counts.values())
        lengths = pdist(self._places(random))
        shape = len(lengths), self.features
        mixing = random.binomial(1, 0.5, shape) * random.uniform(-2, 2, shape)
        x = random.standard_normal((samples, self.features))
        delays = 3 * (x @ mixing.T / np.sqrt(self.features) / 3 + 1) ** self.degree
        delays *= random.uniform(1 - self.noise, 1 + self.noise, delays.shape)
        return x, (lengths + delays).round(4)

    def load(self) -> tuple[Task, dict[str, Samples]]:
        x, costs = (torch.tensor(array).float() for array in self.generate())
        rows = {"train": np.arange(len(x))}
        for split in ("test", "val"):  # as scikit-learn's train_test_split does
            order = np.random.RandomState(SPLIT_SEED).permutation(rows["train"])
            rows[split], rows["train"] = np.split(order, [self.counts[split]])
        splits = {split: Samples(x[rows[split], None], costs[rows[split]]) for split in self.counts}
        return Task(self.make_problem(), [self.features], pairing="shared"), splits


class SyntheticRouting(SyntheticTSP):
    """Routes on the costs of `SyntheticTSP`, to customers whose demands are uniform from 0 to 10.

    As in the published model, a route serves two customers at least.

    Args:
        nodes: The depot and the customers.
        capacity: What a vehicle holds.
        vehicles: The most routes.

    Example:
        >>> SyntheticRouting().task.problem.fewest_vehicles
        4
    """

    def __init__(
        self, nodes: int = 21, capacity: float = 30.0, vehicles: int = 5, **kwargs: Any
    ) -> None:
        super().__init__(nodes, **kwargs)
        self.capacity, self.vehicles = capacity, vehicles

    def make_problem(self) -> Problem:
        demands = np.random.RandomState(self.seed).uniform(0, 10, self.nodes - 1).tolist()
        return VehicleRouting(demands, self.capacity, self.vehicles, single_stops=False)
