"""Matching papers to the papers that they cite, from their words alone."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data.base import ProblemData
from pno_lightning.data.datasets.citations import bipartite_graphs, load_cora
from pno_lightning.data.datasets.downloads import download
from pno_lightning.data.samples import Samples
from pno_lightning.errors import InputError, require_not_negative, require_positive
from pno_lightning.predictors import Task
from pno_lightning.problems import BipartiteMatching

SIDE = 50


class CoraMatching(ProblemData):
    """A benchmark of scientific papers: from their words, pair up those that cite each other.

    There are 27 matchings of 50 + 50 papers, where an edge is worth 1 if one paper cites the other.
    The graphs are the same for every seed, which decides their split.

    Args:
        val_graphs: Graphs to validate on. With none, the last epoch is the one tested.
        test_graphs: Graphs to test on.
        resamples: How many times the training papers are partitioned into graphs.
        batch_size: Graphs in a training step, on each process.

    Example:
        >>> data = CoraMatching(resamples=10)  # cora is downloaded when it is first used
    """

    def __init__(
        self,
        val_graphs: int = 4,
        test_graphs: int = 5,
        resamples: int = 1,
        batch_size: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=batch_size, **kwargs)
        require_not_negative(val_graphs=val_graphs)
        require_positive(test_graphs=test_graphs, resamples=resamples)
        self.val_graphs, self.test_graphs, self.resamples = val_graphs, test_graphs, resamples

    def split_identity(self) -> tuple[str, dict[str, Any]]:
        return "cora", {
            "seed": self.seed,
            "val_graphs": self.val_graphs,
            "test_graphs": self.test_graphs,
        }

    def prepare_data(self) -> None:
        download("Cora")

    def labels(self, items: Tensor) -> Tensor:
        return self.links[items[:, :SIDE, None], items[:, None, SIDE:]].flatten(1).float()

    def load(self) -> tuple[Task, dict[str, Samples]]:
        words, links = load_cora()
        self.links = torch.from_numpy(links)
        graphs = bipartite_graphs(links, SIDE, np.random.default_rng(0))
        held_out = self.test_graphs + self.val_graphs
        if held_out >= len(graphs):
            raise InputError(
                f"val_graphs and test_graphs add up to {held_out}, which leaves none of the "
                f"{len(graphs)} graphs to train on."
            )
        order = torch.randperm(len(graphs), generator=self.generator("split")).numpy()
        test, val, train = np.split(graphs[order], [self.test_graphs, held_out])
        papers = train.ravel()
        among_them = links[np.ix_(papers, papers)]
        again = [
            papers[bipartite_graphs(among_them, SIDE, np.random.default_rng([self.seed, number]))]
            for number in range(1, self.resamples)
        ]
        items = {"train": np.concatenate([train, *again]), "val": val, "test": test}
        features = torch.from_numpy(words)
        task = Task(BipartiteMatching(SIDE, SIDE), [words.shape[1]], [0, 1], "concatenate", "none")
        return task, {
            split: Samples(features, self.labels, torch.from_numpy(rows))
            for split, rows in items.items()
            if len(rows)
        }
