import networkx
import numpy as np
import pytest
from helpers import random_network

import pno_lightning as pno


def paths(edges, source, sink):
    if source == sink:
        return np.zeros((1, len(edges)))
    graph = networkx.MultiDiGraph([(*edge, number) for number, edge in enumerate(edges)])
    found = networkx.all_simple_edge_paths(graph, source, sink)
    return np.array([np.isin(range(len(edges)), [key for *_, key in path]) for path in found]) * 1


def test_each_sample_has_its_own_ends_and_predictions_always_give_paths(backend):
    rng = np.random.default_rng(0)
    edges = list(networkx.DiGraph(networkx.petersen_graph()).edges)
    oracle = pno.Oracle(pno.ShortestPath([(f"v{u}", f"v{v}") for u, v in edges]), backend)
    ends = rng.integers(10, size=(2, 12))
    known = {"source": [f"v{v}" for v in ends[0]], "sink": [f"v{v}" for v in ends[1]]}
    true, predicted = rng.uniform(1, 2, (12, 30)), rng.normal(0.3, 1, (12, 30))
    best, chosen = oracle.solve(true, **known), oracle.decide({"costs": predicted}, known)
    regrets = pno.regret(predicted, true, oracle, **known)
    for sample, (source, sink) in enumerate(ends.T.tolist()):
        options = paths(edges, source, sink)
        assert best[sample].numpy() @ true[sample] == pytest.approx((options @ true[sample]).min())
        assert chosen[sample].tolist() in options.tolist()
        assert regrets[sample] == pytest.approx((chosen - best)[sample].numpy() @ true[sample])
    with pytest.raises(pno.InputError, match=r"sample 1 .*'v11' is no possible source"):
        oracle.solve(true[:2], source=["v1", "v11"], sink=0)


@pytest.mark.parametrize("seed", range(15))
def test_matches_brute_force_with_cycles_ties_and_negative_costs(backend, seed):
    rng = np.random.default_rng(seed)
    edges = random_network(rng, 5, 9)
    edges = [sorted(edge) for edge in edges] if seed % 3 == 0 else edges
    flows = paths(edges, 0, 4)
    costs = np.vstack([rng.integers(-2, 4, (15, len(edges))), rng.normal(0.5, 1, (15, len(edges)))])
    mask = (rng.random(costs.shape) < 0.8) | (rng.choice(flows, 30) == 1)
    oracle = pno.Oracle(pno.ShortestPath(edges, 0, 4), backend)
    found = oracle.solve(costs, mask=mask)
    totals = np.where(~mask @ flows.T > 0, np.inf, costs @ flows.T)
    np.testing.assert_allclose((found.numpy() * costs).sum(axis=1), totals.min(axis=1), atol=1e-9)
    assert oracle.is_feasible(found, mask=mask).all()


@pytest.mark.parametrize("back", [[], [("b", "a")]])
def test_a_sample_without_a_path_is_named(backend, back):
    oracle = pno.Oracle(pno.ShortestPath([("a", "b"), ("b", "c"), *back], "a", "c"), backend)
    mask = np.ones((2, 2 + len(back)))
    mask[1, 1] = 0
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        oracle.solve(mask, mask=mask)


def test_synthetic_values_are_distributed_like_pyepos():
    theirs = pytest.importorskip("pyepo.data")
    sizes = {"train_samples": 500, "val_samples": 1, "test_samples": 1}
    for data, reference in (
        (
            pno.SyntheticShortestPath(20, 20, **sizes),
            theirs.shortestpath.genData(2000, 5, (20, 20), 4, 0.5),
        ),
        (pno.SyntheticKnapsack(760, **sizes), theirs.knapsack.genData(2000, 5, 760, 2, 4, 0.5)),
    ):
        found = [
            np.quantile(v, [0.3, 0.5, 0.9]) for v in (data.samples("train").labels, reference[-1])
        ]
        np.testing.assert_allclose(*found, rtol=0.12)


@pytest.mark.parametrize("scale", [0.1, 10, 1e9])
@pytest.mark.parametrize("whole", [False, True])
def test_regularised_path_is_optimal_from_its_guessed_start(scale, whole):
    rng, gamma = np.random.default_rng(0), 0.05
    oracle = pno.Oracle(pno.ShortestPath.grid(6, 7), "native")
    costs = rng.normal(1, 1, (20, oracle.problem.size))
    costs = scale * (costs.round() if whole else costs)
    mask = (rng.random(costs.shape) < 0.8) | (oracle.solve(rng.random(costs.shape)).numpy() == 1)
    points = oracle.solve_regularized(costs, gamma, mask=mask).numpy()
    supply = np.eye(42)[0] - np.eye(42)[-1]
    assert np.abs(points @ oracle.problem.graph.incidence.T - supply).max() < 1e-9
    assert points.min() >= 0 and not points[~mask].any()
    # A convex problem is solved where no vertex does better on its linearisation.
    slopes = costs + 2 * gamma * points
    best = pno.Oracle(oracle.problem, "highs").solve(slopes, mask=mask).numpy()
    assert (slopes * (points - best)).sum(axis=1).max() < 1e-8 * max(scale, 1)
