"""Scoring against the published figures of Branch & Learn's authors, on their own splits."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, trainer

import pno_lightning as pno

sys.path.append(str(ROOT / "benchmarks"))
from reference_data import Reference

FOLDER = Path(os.environ.get("PNO_REFERENCE", "absent")).absolute()
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="PNO_REFERENCE names no folder")


def loaded(name):
    data = Reference(str(FOLDER), name)
    data.setup()
    return data, data.splits["test"]


@pytest.mark.parametrize(("name", "expected"), [("knapsack", 22.7463), ("cover", 11.3027)])
def test_the_authors_predictions(backend, name, expected):
    data, test = loaded(name)
    oracle, true = pno.Oracle(data.task.problem, backend), data.task.named(test.labels)
    assert pno.regret(
        data.authors_predictions(), true, oracle, **test.known
    ).mean() == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "optimum", "least_squares"),
    [("knapsack", 169.7549, 33.4474), ("cover", 256.989, 10.8), ("flow", 88.9944, None)],
)
def test_optima_and_least_squares(backend, name, optimum, least_squares):
    method, data = pno.Regressor(backend=backend), loaded(name)[0]
    trainer().fit(method, data)
    (scores,) = trainer().test(method, data, verbose=False)
    assert scores["test/optimum"] == pytest.approx(optimum, abs=5e-5)
    assert least_squares is None or scores["test/regret"] == pytest.approx(least_squares, abs=5e-5)


def rerouted_by_dinic(edges, predicted, true, source=0, sink=11):
    """Correction B on the paths that Dinic's algorithm finds in edge order."""
    arcs = [pair for u, v in edges for pair in ((u, v), (v, u))]
    planned, real = (np.column_stack([c.clip(min=0), 0 * c]).ravel() for c in (predicted, true))

    def first_path(vertex, level):
        if vertex == sink:
            return []
        for arc, (tail, head) in enumerate(arcs):
            onward = tail == vertex and planned[arc] > 1e-9 and level.get(head) == level[tail] + 1
            if onward and (rest := first_path(head, level)) is not None:
                return [arc, *rest]
        return None

    total = 0
    while True:
        level, queue = {source: 0}, [source]
        for vertex in queue:
            for arc, (tail, head) in enumerate(arcs):
                if tail == vertex and planned[arc] > 1e-9 and head not in level:
                    level[head] = level[tail] + 1
                    queue.append(head)
        if (path := first_path(source, level)) is None:
            return total
        total += real[path].min()
        for residual in (planned, real):
            amount = residual[path].min()
            residual[path] -= amount
            residual[np.array(path) ^ 1] += amount


def test_the_gap_on_flow_is_the_choice_of_paths(backend):
    data, test = loaded("flow")
    oracle, predicted = (
        pno.Oracle(data.task.problem, backend),
        data.authors_predictions()["capacities"],
    )
    assert pno.regret(predicted, test.labels, oracle).mean() == pytest.approx(1.7535, abs=5e-5)
    pairs = zip(predicted.numpy(), test.labels.numpy(), strict=True)
    theirs = [rerouted_by_dinic(data.task.problem.edges.tolist(), *pair) for pair in pairs]
    assert 88.9944 - np.mean(theirs) == pytest.approx(1.4560, abs=1e-4)
