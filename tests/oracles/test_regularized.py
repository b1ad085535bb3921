"""QPTL's layer against Clarabel, finite differences and its optimality condition."""

import tracemalloc

import clarabel
import numpy as np
import pytest
import torch
from helpers import Linear, MinimisedKnapsack, feasible_subsets, incidence, tensor
from scipy import sparse

import pno_lightning as pno

ROWS = np.array([[3, 1, 2, 0.5, 4, 1], [1, 2, 0, 3, 1, 2.5], [3, 1, 2, 0.5, 4, 1]])
PROBLEMS = {
    "top-k": (pno.Knapsack([1] * 6, 2), np.ones((1, 6)), [2]),
    "weighted": (pno.Knapsack(ROWS[0], 4), ROWS[:1], [4]),
    "repeated rows": (pno.Knapsack(ROWS, [4, 3, 4]), ROWS, [4, 3, 4]),
    "square matching": (pno.BipartiteMatching(3, 3), incidence(3, 3), [1] * 6),
    "wide matching": (pno.BipartiteMatching(2, 4), incidence(2, 4), [1] * 6),
}


def reference(values, gamma, matrix, rhs, equalities=0):
    size = len(values)
    rows = sparse.csc_matrix(np.vstack([matrix, np.eye(size), -np.eye(size)]))
    limits = np.concatenate([rhs, np.ones(size), np.zeros(size)])
    cones = [clarabel.ZeroConeT(equalities), clarabel.NonnegativeConeT(len(limits) - equalities)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-13
    quadratic = sparse.csc_matrix(2 * gamma * np.eye(size))
    return clarabel.DefaultSolver(quadratic, -values, rows, limits, cones, settings).solve().x


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("gamma", [5, 0.3, 0.01])
def test_matches_clarabel(backend, name, gamma):
    problem, matrix, rhs = PROBLEMS[name]
    values = np.random.default_rng(0).normal(0.5, 1, (12, problem.size))
    found = pno.Oracle(problem, backend).solve_regularized(values, gamma)
    expected = [reference(row, gamma, matrix, rhs) for row in values]
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_thesis_size_matching_matches_clarabel(backend):
    values = np.random.default_rng(0).random((8, 100))
    found = pno.Oracle(pno.BipartiteMatching(10, 10), backend).solve_regularized(values, 0.05)
    expected = [reference(row, 0.05, incidence(10, 10), np.ones(20)) for row in values]
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_any_formulation_matches_clarabel_and_finite_differences(solver):
    rng = np.random.default_rng(1)
    for _ in range(25):
        matrix = rng.integers(-2, 3, (5, 7)).astype(float)
        matrix[2] = matrix[0] + matrix[1]
        rhs = matrix @ rng.random(7) + [0, 0, 0, 0.1, 0.5]
        oracle = pno.Oracle(Linear(matrix, rhs, equal=np.arange(5) < 3), solver)
        values = tensor(rng.normal(size=(1, 7)), requires_grad=True)
        expected = reference(values.detach().numpy()[0], 0.4, matrix, rhs, equalities=3)
        np.testing.assert_allclose(
            oracle.solve_regularized(values, 0.4).detach()[0], expected, atol=1e-6
        )
        assert torch.autograd.gradcheck(oracle.solve_regularized, (values, 0.4))


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("gamma", [2, 0.3])
def test_gradcheck(backend, name, gamma):
    problem = PROBLEMS[name][0]
    values = (torch.randn(3, problem.size, dtype=torch.float64) + 1).requires_grad_()
    assert torch.autograd.gradcheck(pno.Oracle(problem, backend).solve_regularized, (values, gamma))


def test_per_sample_parameters_and_minimisation(backend):
    oracle = pno.Oracle(MinimisedKnapsack(), backend)
    costs = (-torch.rand(4, 5, dtype=torch.float64)).requires_grad_()
    known = {"weights": torch.rand(4, 5), "capacity": torch.rand(4), "mask": torch.rand(4, 5) < 0.7}
    found = oracle.solve_regularized(costs, 0.3, **known).detach()
    for x, cost, weights, capacity, mask in zip(
        found, costs.detach(), *known.values(), strict=True
    ):
        expected = reference(-cost[mask].numpy(), 0.3, weights[mask][None], [capacity])
        np.testing.assert_allclose(x[mask], expected, atol=1e-7)
        assert not x[~mask].any()
    assert torch.autograd.gradcheck(lambda c: oracle.solve_regularized(c, 0.3, **known), costs)


@pytest.mark.parametrize("name", ["top-k", "square matching", "wide matching"])
@pytest.mark.parametrize(
    ("scale", "gamma"), [(1, 0.5), (1, 1e-6), (1e12, 0.1), (1e30, 1e-9), (1e-9, 1e-9), (1, 1e9)]
)
def test_optimal_under_ties_and_extremes(backend, name, scale, gamma):
    problem, matrix, rhs = PROBLEMS[name]
    vertices = torch.tensor(feasible_subsets(matrix, np.array(rhs))).double()
    values = (torch.randint(-1, 4, (40, problem.size)).double() * scale).requires_grad_()
    x = pno.Oracle(problem, backend).solve_regularized(values, gamma)
    (x * torch.randn_like(x)).sum().backward()
    assert values.grad.isfinite().all()
    assert x.min() >= 0
    assert (x @ torch.tensor(matrix).T <= tensor(rhs) + 1e-10).all()
    slope = values - 2 * gamma * x  # at the optimum, no vertex lies uphill
    assert ((slope @ vertices.T).amax(dim=1) - (slope * x).sum(dim=1) <= 1e-10 * scale).all()


@pytest.mark.parametrize(("scale", "gamma"), [(1e12, 0.1), (1, 1e-12), (1e300, 1e-300)])
def test_extremes_reach_the_vertex_with_no_gradient(backend, scale, gamma):
    oracle = pno.Oracle(pno.BipartiteMatching(6, 6), backend)
    values = (torch.rand(8, 36, dtype=torch.float64) * scale).requires_grad_()
    x = oracle.solve_regularized(values, gamma)
    (x * torch.randn_like(x)).sum().backward()
    assert torch.allclose(x, oracle.solve(values), atol=1e-9)
    assert not values.grad.any()


def test_huge_common_offset_keeps_the_small_differences(backend):
    oracle = pno.Oracle(pno.Knapsack([1, 1, 1], 1), backend)
    x = oracle.solve_regularized([[1e12 + 2, 1e12 + 1, 0]], 1)
    assert x[0].tolist() == pytest.approx([0.75, 0.25, 0], abs=1e-4)


@pytest.mark.parametrize("shape", [(140, 300), (260, 60)])
@pytest.mark.parametrize("gamma", [0.5, 1e-3])
def test_many_sparse_rows_match_clarabel_and_finite_differences(shape, gamma):
    rng = np.random.default_rng(2)
    matrix = rng.normal(0.5, 1, shape) * (rng.random(shape) < 0.05)
    matrix[2] = matrix[0] + matrix[1]
    rhs = matrix @ rng.random(shape[1]) + 0.3 * (np.arange(shape[0]) >= 5)
    spare = np.vstack([matrix, np.ones(shape[1])]), np.append(rhs, 1e30)
    oracle = pno.Oracle(Linear(*spare, equal=np.arange(shape[0] + 1) < 5), "highs")
    values = tensor(rng.normal(size=(1, shape[1])), requires_grad=True)
    expected = reference(values.detach().numpy()[0], gamma, matrix, rhs, equalities=5)
    found = oracle.solve_regularized(values, gamma).detach()
    np.testing.assert_allclose(found[0], expected, atol=1e-6)
    assert torch.autograd.gradcheck(oracle.solve_regularized, (values, gamma), fast_mode=True)


def test_an_infeasible_sample_among_many_rows_is_named(solver):
    oracle = pno.Oracle(Linear(np.eye(150) - np.eye(150, k=1), np.zeros(150)), solver)
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        oracle.solve_regularized(torch.rand(2, 150), 0.1, rhs=np.outer([0.1, -0.1], np.ones(150)))


def test_a_large_grid_needs_little_memory():
    problem = pno.ShortestPath.grid(160, 160)
    oracle, costs = pno.Oracle(problem), torch.rand(1, problem.size, dtype=torch.float64)
    pno.Oracle(pno.ShortestPath.grid(2, 2)).solve_regularized(costs[:, :4], 0.01)
    tracemalloc.start()
    try:
        flow = oracle.solve_regularized(costs.requires_grad_(), 0.01)
        (flow * torch.rand_like(flow)).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300e6
    assert costs.grad.any()
    slope = (costs + 0.02 * flow).detach()  # at the optimum, no path lies downhill
    assert (slope * (flow - oracle.solve(slope))).sum().item() == pytest.approx(0, abs=1e-8)


def test_gradcheck_on_a_mean_variance_portfolio(solver):
    cp = pytest.importorskip("cvxpy")
    loadings, shares = np.random.default_rng(0).normal(size=(3, 6)), cp.Variable(6, nonneg=True)
    returns = cp.Parameter(6, name="returns")
    risk = cp.quad_form(shares, cp.psd_wrap(loadings.T @ loadings))
    worth, budget = returns @ shares - risk, [cp.sum(shares) == 1]
    oracle = pno.Oracle(pno.from_cvxpy(cp.Problem(cp.Maximize(worth), budget)), solver)
    predicted, true = torch.randn(2, 2, 6, dtype=torch.float64)
    returns.value = predicted[0].numpy()
    cp.Problem(cp.Maximize(worth - 0.2 * cp.sum_squares(shares)), budget).solve(cp.CLARABEL)
    found = oracle.problem.by_name(oracle.solve_regularized(predicted, 0.2))[shares.name()]
    np.testing.assert_allclose(found[0], shares.value, atol=1e-5)
    predicted.requires_grad_()
    assert torch.autograd.gradcheck(lambda p: pno.qptl(p, true, oracle, 0.2), predicted)


def test_a_gamma_for_each_variable_is_the_same_problem_in_other_units():
    rng = np.random.default_rng(0)
    gammas, values = 10 ** rng.uniform(-2, 1, 6), tensor(rng.normal(1, 1, (3, 6)))
    oracle, mask = pno.Oracle(pno.Knapsack(ROWS, [4, 3, 4])), np.arange(6)[None] > 0
    rows = sparse.csc_matrix(np.vstack([ROWS, np.eye(6), -np.eye(6)]))
    limits, settings = np.concatenate([[4, 3, 4], mask[0], np.zeros(6)]), clarabel.DefaultSettings()
    settings.verbose = False
    for own, point in zip(
        values.numpy(), oracle.solve_regularized(values, gammas, mask), strict=True
    ):
        problem = sparse.diags(2 * gammas, format="csc"), -own, rows, limits
        found = clarabel.DefaultSolver(*problem, [clarabel.NonnegativeConeT(15)], settings).solve()
        assert point.tolist() == pytest.approx(found.x, abs=1e-5)
    assert torch.autograd.gradcheck(
        lambda v: oracle.solve_regularized(v, gammas), values.requires_grad_()
    )
    for wrong, message in ((gammas[:5], "expected"), (gammas - gammas.min(), "above 0")):
        with pytest.raises(pno.InputError, match=message):
            oracle.solve_regularized(values, wrong)
