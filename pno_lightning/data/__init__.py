"""LightningDataModules, one a domain, and the batches that they serve."""

from pno_lightning.data.arrays import Arrays
from pno_lightning.data.base import ProblemData
from pno_lightning.data.datasets.cora import CoraMatching
from pno_lightning.data.datasets.icon import ICONKnapsack, ICONMaxFlow, ICONVertexCover
from pno_lightning.data.datasets.mnist import MNISTKnapsack, MNISTMatching
from pno_lightning.data.datasets.synthetic import SyntheticKnapsack, SyntheticShortestPath
from pno_lightning.data.samples import Batch, Samples
from pno_lightning.data.table import Table

__all__ = [
    "Arrays",
    "Batch",
    "CoraMatching",
    "ICONKnapsack",
    "ICONMaxFlow",
    "ICONVertexCover",
    "MNISTKnapsack",
    "MNISTMatching",
    "ProblemData",
    "Samples",
    "SyntheticKnapsack",
    "SyntheticShortestPath",
    "Table",
]
