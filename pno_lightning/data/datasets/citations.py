"""The cora citation graph, and how it is cut into bipartite graphs."""

from pathlib import Path

import numpy as np
from scipy import sparse

from pno_lightning.data.datasets.folder import damaged, fetch, raw_folder

CORA_FILES = [
    f"ind.cora.{part}" for part in ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")
]


def download_cora() -> None:
    remedy = (
        f"{', '.join(CORA_FILES)}, from https://github.com/kimiyoung/planetoid/tree/master/data"
    )
    fetch("Cora", CORA_FILES, _download, remedy)


def _download(scratch: Path) -> None:
    from pno_lightning.data.datasets.planetoid import Planetoid

    Planetoid(str(scratch), "Cora")


def load_cora() -> tuple[np.ndarray, np.ndarray]:
    """Each paper's words, `[papers, words]`, and which pairs have a citation either way."""
    download_cora()
    from pno_lightning.data.datasets.planetoid import read_planetoid_data

    try:
        graph = read_planetoid_data(str(raw_folder("Cora")), "cora")
    except Exception as error:  # unpickling raises all kinds
        raise damaged("Cora", error) from None
    links = np.zeros((graph.num_nodes, graph.num_nodes), bool)
    links[tuple(graph.edge_index.numpy())] = True
    return graph.x.numpy(), links | links.T


def bipartite_graphs(links: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Disjoint sets of nodes, `[graphs, 2 * side]`, with many links between the halves."""
    parts = _equal_parts(links, 2 * side, rng)
    return np.array([part[_halves(links[np.ix_(part, part)], rng)] for part in parts])


def _equal_parts(links: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """METIS's parts, evened by moving the nodes that are least attached to an overfull one."""
    import pymetis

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
