"""Hu et al.'s problems, whose unknown parameters are electricity prices."""

import math
from pathlib import Path
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from pno_lightning.data.base import ProblemData
from pno_lightning.data.datasets.icon_files import HALF_HOURS, load_benchmark, load_prices
from pno_lightning.data.datasets.networks import is_file, load_network
from pno_lightning.data.samples import Samples
from pno_lightning.errors import InputError, require_choice, require_positive
from pno_lightning.predictors import Task
from pno_lightning.problems import Correction, Knapsack, MaxFlow, Penalty, Problem, VertexCover
from pno_lightning.problems.knapsack import Removal

Prices = Literal["real", "artificial"]
ALL_ROWS = 789 * HALF_HOURS
MAX_ARTIFICIAL_ROWS = 50_000_000


class ICONData(ProblemData):
    """Each problem-sample takes consecutive half-hours, and 30% of the samples are for testing.

    Args:
        prices: The `real` ones, or the `artificial` formula of Hu et al..
        size: The number of samples, drawn at random, or `all`.
        val_share: The share of the samples outside the test split that chooses the epoch.
        daily: Start each sample of real prices at a midnight, as Hu et al. do.
    """

    seen_share = 0.7

    def __init__(
        self,
        prices: Prices = "real",
        size: int | Literal["all"] = 300,
        val_share: float = 0.2,
        daily: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_choice("prices", prices, get_args(Prices))
        if size != "all" and not (isinstance(size, int) and size > 0):
            raise InputError(f"size must be a positive number or 'all', not {size!r}.")
        if not 0 <= val_share < 1:
            raise InputError(f"val_share must be at least 0 and below 1, not {val_share}.")
        self.prices, self.size, self.val_share, self.daily = prices, size, val_share, daily

    def layout(self) -> dict[str, Any]:
        """The subclass's settings that decide which half-hours a sample takes."""
        raise NotImplementedError

    def split_identity(self) -> tuple[str, dict[str, Any]]:
        shared = {"seed": self.seed, "size": self.size, "val_share": self.val_share}
        shared |= {"daily": True} if self.daily else {}
        return f"{self.prices} ICON prices", shared | self.layout()

    def priced(
        self, problem: Problem, predicts: list[str], width: int
    ) -> tuple[Task, dict[str, Samples]]:
        if self.prices == "real":
            features, prices = map(torch.tensor, load_prices())
        else:
            rows = ALL_ROWS if self.size == "all" else self.size * width
            if rows > MAX_ARTIFICIAL_ROWS:
                raise InputError(
                    f"size {self.size} needs over {MAX_ARTIFICIAL_ROWS:,} rows: lower it."
                )
            features = (
                2
                * math.pi
                * torch.rand(rows, 4, generator=self.generator("prices"), dtype=torch.float64)
            )
            waves = features.sin()
            prices = 110 + 100 * waves[:, 0] * waves[:, 1] + 10 * waves[:, 2] * waves[:, 3]
        task = Task(problem, [features.shape[1]], predicts=predicts)
        return task, self.divided(features, prices, width)

    def divided(
        self, features: Tensor, labels: Tensor, width: int, first_test: int | None = None
    ) -> dict[str, Samples]:
        """Disjoint windows of `width` rows; those from `first_test` on are for testing."""
        step = width
        if self.daily and self.prices == "real":
            step = math.ceil(width / HALF_HOURS) * HALF_HOURS
        windows = torch.arange(len(labels) // step * step).view(-1, step)[:, :width]
        size = len(windows) if self.size == "all" else self.size
        if size > len(windows):
            raise InputError(
                f"size is {size}, but the prices fill only {len(windows)} samples of {width} items."
            )
        order = torch.randperm(len(windows), generator=self.generator("split"))[:size]
        seen, test = order.tensor_split([round(self.seen_share * size)])
        if first_test is not None:
            seen, test = order[order < first_test], order[order >= first_test]
        val, train = seen.tensor_split([math.ceil(self.val_share * len(seen) - 1e-9)])
        chosen = {"train": train, "val": val, "test": test}
        if not self.val_share:
            del chosen["val"]
        return {split: Samples(features, labels, windows[rows]) for split, rows in chosen.items()}


class NetworkData(ICONData):
    def __init__(self, network: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.network = str(Path(network).absolute()) if is_file(str(network)) else network
        self._remember(network=self.network)  # so that a checkpoint finds the file from anywhere

    def layout(self) -> dict[str, Any]:
        return {"problem": type(self).__name__, "network": Path(self.network).name.casefold()}


class ICONMaxFlow(NetworkData):
    """A benchmark of maximum flow, whose predicted capacities are Irish electricity prices.

    Args:
        network: usanet, geant, abilene, pdh, polska, a topohub name, GraphML or an edge list.
        source: The source's name; by default the network's own, or its first vertex.
        sink: The sink's name; by default the network's own, or its last vertex.
        correction: `reroute` or `scale`, as for `MaxFlow`.
        path_fee: Under `reroute`, the penalty for each path that carries nothing.
        penalty: Your own penalty.

    Example:
        >>> ICONMaxFlow("polska", prices="artificial", size=20).task.predicted
        ['capacities']
    """

    def __init__(
        self,
        network: str = "usanet",
        source: int | str | None = None,
        sink: int | str | None = None,
        correction: Literal["reroute", "scale"] | Correction = "reroute",
        path_fee: float = 0.0,
        penalty: Penalty | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(network, **kwargs)
        self.source, self.sink = source, sink
        self.correction, self.path_fee, self.penalty = correction, path_fee, penalty

    def load(self) -> tuple[Task, dict[str, Samples]]:
        network = load_network(self.network)
        ends = network.vertex("source", self.source), network.vertex("sink", self.sink)
        problem = MaxFlow(
            network.towards(*ends), *ends, self.correction, self.path_fee, self.penalty
        )
        return self.priced(problem, ["capacities"], len(network.edges))


class ICONVertexCover(NetworkData):
    """A benchmark of vertex cover, whose costs and edge values are Irish electricity prices.

    Args:
        network: usanet, geant, abilene, pdh, polska, a topohub name, GraphML or an edge list.
        plain: Every edge must be covered, so only the costs are predicted.
        correction: Your own correction.
        penalty: Your own penalty.

    Example:
        >>> ICONVertexCover("abilene", prices="artificial", size=20).task.predicted
        ['costs', 'edge_values']
    """

    def __init__(
        self,
        network: str = "abilene",
        plain: bool = False,
        correction: Correction | None = None,
        penalty: Penalty | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(network, **kwargs)
        self.plain, self.correction, self.penalty = plain, correction, penalty

    def layout(self) -> dict[str, Any]:
        return super().layout() | {"plain": self.plain}

    def load(self) -> tuple[Task, dict[str, Samples]]:
        network = load_network(self.network)
        vertices = len(network.names)
        problem = VertexCover(
            network.edges, vertices, correction=self.correction, penalty=self.penalty
        )
        if self.plain:
            return self.priced(problem, ["costs"], vertices)
        return self.priced(problem, ["costs", "edge_values"], vertices + len(network.edges))


class ICONKnapsack(ICONData):
    """A benchmark of knapsacks, whose predicted weights or values are Irish electricity prices.

    Args:
        predict: `weights`, beside known values from 1 to 100, or the `values` of Mandi et al.'s
            48-item benchmark.
        items: Items in a knapsack with predicted weights.
        capacity: By default 100, or 120 for the benchmark.
        correction: Which items an overfull knapsack gives up.
        penalty_share: The penalty, as a share of each removed value.
        penalty_fee: The penalty for each removed item.
        penalty: Your own penalty.

    Example:
        >>> len(ICONKnapsack(prices="artificial", size=100).samples("test"))
        30
    """

    def __init__(
        self,
        predict: Literal["weights", "values"] = "weights",
        items: int = 10,
        capacity: float | None = None,
        correction: Removal | Correction = "lowest_ratio",
        penalty_share: float = 0.0,
        penalty_fee: float = 0.0,
        penalty: Penalty | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_choice("predict", predict, ["weights", "values"])
        require_positive(items=items, capacity=capacity)
        if predict == "values" and (self.prices != "real" or items not in (10, HALF_HOURS)):
            raise InputError(
                "the benchmark has 48 items and real prices: leave items and prices out."
            )
        self.predict, self.items, self.capacity = predict, items, capacity
        self.repair = correction, penalty_share, penalty_fee, penalty

    def layout(self) -> dict[str, Any]:
        return {"problem": type(self).__name__, "predict": self.predict, "items": self.items}

    def load(self) -> tuple[Task, dict[str, Samples]]:
        if self.predict == "values":
            features, values, weights, first_test = load_benchmark()
            task = Task(Knapsack(weights.tolist(), self.capacity or 120), [features.shape[1]])
            return task, self.divided(
                torch.tensor(features), torch.tensor(values), HALF_HOURS, first_test
            )
        problem = Knapsack(1.0, self.capacity or 100, None, *self.repair)
        task, splits = self.priced(problem, ["weights"], self.items)
        for split, samples in splits.items():
            shares = torch.rand(
                len(samples),
                self.items,
                generator=self.generator(f"{split} values"),
                dtype=torch.float64,
            )
            samples.known["values"] = 1 + 99 * shares
        return task, splits
