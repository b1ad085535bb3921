"""The edge list that the graph problems share."""

from typing import Any

import numpy as np

from pno_lightning.errors import InputError
from pno_lightning.problems.base import to_array

MAX_VERTICES = 10_000_000


def edge_array(edges: Any) -> np.ndarray:
    """`[edges, 2]` vertex numbers."""
    pairs = to_array("edges", list(edges) if not hasattr(edges, "shape") else edges)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise InputError(
            f"edges must be one or more pairs of vertices, not shape {list(pairs.shape)}."
        )
    valid = (pairs == np.floor(pairs)) & (pairs >= 0) & (pairs < MAX_VERTICES)
    for edge in np.flatnonzero(~valid.all(axis=1) | (pairs[:, 0] == pairs[:, 1]))[:1]:
        raise InputError(
            f"edge {edge} is {pairs[edge].tolist()}, but must join two different vertices, "
            f"numbered from 0 and below {MAX_VERTICES:,}."
        )
    return pairs.astype(np.int64)


def per_edge(name: str, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    if values.shape[1:] != (len(edges),):
        raise InputError(f"{name} has shape {list(values.shape)}; expected [B, {len(edges)}].")
    return np.require(values, requirements=["C", "W"])
