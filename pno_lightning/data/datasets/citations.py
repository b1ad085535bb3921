"""The cora citation graph, and how it is cut into bipartite graphs."""

import pickle
from typing import Any

import numpy as np
from scipy import sparse

from pno_lightning.data.datasets.downloads import download, fetched
from pno_lightning.errors import DataError


def load_cora() -> tuple[np.ndarray, np.ndarray]:
    """Each paper's words, `[papers, words]`, and which pairs have a citation either way."""
    download("Cora")
    first, last, cited = map(_unpickled, ["allx", "tx", "graph"])
    words = sparse.vstack([first, last]).toarray().astype(np.float32)
    words[np.loadtxt(fetched("Cora/raw/ind.cora.test.index"), int)] = last.toarray()
    links = np.zeros((len(words), len(words)), bool)
    for paper, others in cited.items():
        links[paper, others] = True
    return words, links | links.T


class _OldUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """The files name a module that SciPy is retiring."""
        return sparse.csr_matrix if name == "csr_matrix" else super().find_class(module, name)


def _unpickled(part: str) -> Any:
    """Safe, since `fetched` has checked that the file is the published one."""
    with fetched(f"Cora/raw/ind.cora.{part}").open("rb") as file:
        return _OldUnpickler(file, encoding="latin1").load()


def bipartite_graphs(links: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Disjoint sets of nodes, `[graphs, 2 * side]`, with many links between the halves."""
    parts = _equal_parts(links, 2 * side, rng)
    return np.array([part[_halves(links[np.ix_(part, part)], rng)] for part in parts])


def _equal_parts(links: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """METIS's parts, evened by moving the nodes that are least attached to an overfull one."""
    try:
        import pymetis
    except ImportError:
        raise DataError(
            "cora's graphs are cut by pymetis, which has no wheel for Windows or for Linux on ARM, "
            "and is not installed. With a C++ compiler, `pip install pymetis` builds it."
        ) from None

    count = len(links) // size
    order = rng.permutation(len(links))
    graph = sparse.csr_array(links)[order][:, order]
    adjacency = pymetis.CSRAdjacency(graph.indptr, graph.indices)
    options = pymetis.Options(seed=int(rng.integers(2**31)))
    part = np.array(pymetis.part_graph(count, adjacency, options=options).vertex_part)
    attached = graph @ np.eye(count)[part]  # each node's links into each part
    for full in range(count):
        members = np.flatnonzero(part == full)
        part[members[np.argsort(-attached[members, full], kind="stable")[size:]]] = -1
    while len(short := np.flatnonzero(np.bincount(part[part >= 0], minlength=count) < size)):
        spare = np.flatnonzero(part < 0)
        node, target = divmod(attached[np.ix_(spare, short)].argmax(), len(short))
        part[spare[node]] = short[target]
    return [order[part == number] for number in range(count)]


def _halves(links: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An order of the nodes whose two halves no swap can give more links between them."""
    weights, half = links.astype(float), len(links) // 2
    order = rng.permutation(len(links))
    left, right = order[:half], order[half:]
    while True:
        leaning = weights[:, left].sum(axis=1) - weights[:, right].sum(axis=1)
        gains = leaning[left, None] - leaning[right] + 2 * weights[np.ix_(left, right)]
        i, j = divmod(gains.argmax(), half)
        if gains[i, j] <= 0:
            # Shuffled again, since swapped pairs would share a position.
            return np.concatenate([rng.permutation(left), rng.permutation(right)])
        left[i], right[j] = right[j], left[i]
