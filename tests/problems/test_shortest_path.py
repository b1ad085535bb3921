import numpy as np
import pytest
from helpers import random_network

import pno_lightning as pno


@pytest.mark.parametrize("seed", range(15))
def test_matches_brute_force_with_cycles_ties_and_negative_costs(backend, seed):
    rng = np.random.default_rng(seed)
    edges = random_network(rng, 5, 9)
    edges = [sorted(edge) for edge in edges] if seed % 3 == 0 else edges
    subsets = (np.arange(2 ** len(edges))[:, None] >> np.arange(len(edges))) & 1
    balance = subsets @ (np.eye(5)[[u for u, _ in edges]] - np.eye(5)[[v for _, v in edges]])
    flows = subsets[(balance == [1, 0, 0, 0, -1]).all(axis=1)]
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
    assert np.abs(points @ oracle.problem.graph.incidence().T - supply).max() < 1e-9
    assert points.min() >= 0 and not points[~mask].any()
    # A convex problem is solved where no vertex does better on its linearisation.
    slopes = costs + 2 * gamma * points
    best = pno.Oracle(oracle.problem, "highs").solve(slopes, mask=mask).numpy()
    assert (slopes * (points - best)).sum(axis=1).max() < 1e-8 * max(scale, 1)
