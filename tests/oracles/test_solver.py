"""Gurobi, HiGHS and Clarabel on quadratic terms, cones, lazy rows, warm starts and Ctrl-C."""

import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.sparse.csgraph import connected_components

import pno_lightning as pno
from pno_lightning.errors import NotApplicableError, UnboundedError
from pno_lightning.oracles.backends import interrupts
from pno_lightning.oracles.backends.gurobi import GurobiModel, gp
from pno_lightning.oracles.backends.highs import HighsModel
from pno_lightning.oracles.backends.model import kept_models
from pno_lightning.oracles.backends.solver import solve, solve_regularized
from pno_lightning.oracles.regularized.projection import project_backward

FOREVER = np.inf
from_matrix = pno.Formulation.from_matrix


@pytest.fixture
def kind(solver):
    return GurobiModel if solver == "gurobi" else HighsModel


def portfolio(rng, size, factors=None):
    loadings = rng.normal(size=(size, factors or 2 * size)) / 2
    budget = from_matrix(np.ones((1, size)), 1, equal=True, upper=np.inf, integer=False)
    return replace(budget, quadratic=sparse.csr_array(loadings @ loadings.T))


def assert_stationary(slopes, points):
    """On the simplex, every variable in use has the largest slope."""
    assert points.min() >= 0
    np.testing.assert_allclose(points.sum(axis=1), 1, atol=1e-12)
    assert ((slopes.max(axis=1, keepdims=True) - slopes) * (points > 0)).max() < 1e-9


@pytest.mark.parametrize("factors", [None, 2])
@pytest.mark.parametrize(("money", "unit"), [(1, 1), (1e-9, 1), (1e9, 1e-6), (1, 1e7)])
def test_mean_variance_is_exact_in_any_unit(kind, factors, money, unit):
    rng = np.random.default_rng(0)
    f, gains = portfolio(rng, 12, factors), rng.normal(size=(10, 12))
    scaled = replace(
        f, rhs=f.rhs / unit, upper=np.full((1, 12), 1e18), quadratic=f.quadratic * money * unit**2
    )
    points = solve(kind, gains * money * unit, scaled, FOREVER)
    assert_stationary(gains - points * unit @ f.quadratic, points * unit)
    assert np.array_equal(solve(kind, gains[7:8] * money * unit, scaled, FOREVER), points[7:8])


def ball(size, radius, **options):
    """`‖x‖ ≤ radius`, for each radius."""
    matrix = np.vstack([np.zeros(size), -np.eye(size)])
    rhs = np.outer(radius, np.arange(size + 1) == 0)
    options = {"lower": -np.inf, "upper": np.inf, "integer": False} | options
    return replace(from_matrix(matrix, rhs, **options), cones=(size + 1,))


def test_a_ball_is_exact_at_any_radius(kind):
    gains, radii = np.random.default_rng(0).normal(size=(5, 4)), np.array([1, 3, 1e-8, 1e9, 0])
    mask = np.arange(4) != np.arange(5)[:, None]
    points = solve(kind, gains, ball(4, radii, lower=0).masked(mask), FOREVER)
    wanted = gains.clip(0) * mask
    wanted /= np.linalg.norm(wanted, axis=1, keepdims=True) + 1e-300
    np.testing.assert_allclose(points, wanted * radii[:, None], rtol=1e-10, atol=1e-20)


def test_a_risk_limit_agrees_with_its_multiplier(kind):
    rng = np.random.default_rng(1)
    f, gains = portfolio(rng, 8), rng.normal(size=(6, 8))
    expected, root = solve(kind, gains, f, FOREVER), np.linalg.cholesky(f.quadratic.toarray()).T
    rhs = np.zeros((6, 10))
    rhs[:, 0], rhs[:, 1] = 1, np.linalg.norm(expected @ root.T, axis=1)
    matrix = np.vstack([np.ones(8), np.zeros(8), -root])
    limited = from_matrix(matrix, rhs, equal=np.arange(10) == 0, integer=False)
    found = solve(kind, gains, replace(limited, cones=(9,)), FOREVER)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("conic", [False, True])
def test_integer_quadratic_models_match_brute_force(kind, conic):
    rng = np.random.default_rng(2)
    f = ball(4, [2.6], lower=-1, upper=2, integer=True) if conic else None
    f = f or from_matrix([[1, 2, 1, 1]], 3, lower=-1, upper=2, integer_vertices=True)
    f, gains = replace(f, quadratic=portfolio(rng, 4).quadratic), 3 * rng.normal(size=(4, 4))
    every = np.array(list(itertools.product(range(-1, 3), repeat=4)))
    every = every[(every**2).sum(1) <= 2.6**2 if conic else every @ [1, 2, 1, 1] <= 3]
    worth = gains @ every.T - (every @ f.quadratic * every).sum(axis=1) / 2
    assert np.array_equal(solve(kind, gains, f, FOREVER), every[worth.argmax(axis=1)])


def test_two_assets_at_most(kind):
    rng, eye = np.random.default_rng(3), np.eye(5)
    f, gains = portfolio(rng, 5), rng.normal(size=(3, 5)) / 3
    matrix = np.block([[np.ones(5), np.zeros(5)], [np.zeros(5), np.ones(5)], [eye, -eye]])
    picks = from_matrix(matrix, [1, 2] + [0] * 5, equal=np.arange(7) < 1, integer=np.arange(10) > 4)
    picks = replace(picks, quadratic=sparse.block_diag([f.quadratic, 0 * eye]))
    found = solve(kind, np.hstack([gains, 0 * gains]), picks, FOREVER)[:, :5]
    pairs = [eye[list(pair)].any(axis=0)[None] for pair in itertools.combinations(range(5), 2)]
    rivals = np.array([solve(kind, gains, f.masked(pair), FOREVER) for pair in pairs])
    worth = ((gains - rivals @ f.quadratic.toarray() / 2) * rivals).sum(axis=2)
    np.testing.assert_allclose(found, rivals[worth.argmax(axis=0), range(3)], atol=1e-9)


def test_curved_models_name_the_infeasible_or_unbounded_sample(kind):
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        solve(kind, np.ones((2, 2)), ball(2, [2, 1], lower=1), FOREVER)
    trough = from_matrix([[1, 0]], 1, upper=np.inf, integer=False)
    trough = replace(trough, quadratic=sparse.diags_array([1.0, 0]))
    with pytest.raises(UnboundedError, match="sample 1 "):
        solve(kind, np.array([[1.0, -1], [1, 1]]), trough, FOREVER)


def test_the_regularised_solve_and_its_gradient_use_the_quadratic_term(kind):
    rng, gamma = np.random.default_rng(4), 0.3
    f, (gains, upstream, direction) = portfolio(rng, 7, 3), rng.normal(size=(3, 5, 7))
    points = solve_regularized(kind, gains, gamma, f, FOREVER)
    assert_stationary(gains - points @ f.quadratic - 2 * gamma * points, points)
    moved = solve_regularized(kind, gains + 1e-5 * direction, gamma, f, FOREVER)
    gradient = project_backward(points, upstream, f, gamma) / (2 * gamma)
    assert gradient.any()
    slopes = (upstream * (moved - points)).sum(axis=1) / 1e-5
    np.testing.assert_allclose((gradient * direction).sum(axis=1), slopes, atol=1e-6)
    with pytest.raises(NotApplicableError, match="quadratic constraints"):
        solve_regularized(kind, gains, gamma, ball(7, [1]), FOREVER)


def test_gamma_spares_the_helpers_of_a_sum_of_squares(kind):
    rng, gamma = np.random.default_rng(4), 0.3
    loadings, (gains, upstream) = rng.normal(size=(2, 5)), rng.normal(size=(2, 3, 5))
    plain = replace(portfolio(rng, 5), quadratic=loadings.T @ loadings)
    matrix, helpers = (
        np.block([[np.ones(5), np.zeros(2)], [loadings, -np.eye(2)]]),
        np.arange(7) > 4,
    )
    limits = {"lower": np.where(helpers, -np.inf, 0), "upper": np.inf}
    lifted = from_matrix(matrix, [1, 0, 0], equal=True, integer=False, **limits)
    lifted = replace(lifted, quadratic=np.diag(1.0 * helpers), helpers=helpers)
    results = []
    for f in (plain, lifted):
        own_gains, own_upstream = np.pad([gains, upstream], [(0, 0), (0, 0), (0, f.variables - 5)])
        points = solve_regularized(kind, own_gains, gamma, f, FOREVER)
        results.append([points[:, :5], project_backward(points, own_upstream, f, gamma)[:, :5]])
    np.testing.assert_allclose(*results, atol=1e-9)


def test_lazy_rows_give_the_shortest_tour(kind):
    tails, heads = np.triu_indices(7, 1)

    def subtours(point):
        used = point > 0.5
        graph = sparse.coo_array((point[used], (tails[used], heads[used])), (7, 7))
        count, labels = connected_components(graph, directed=False)
        inside = labels == np.arange(count)[:, None]
        rows = sparse.csr_array(inside[:, tails] & inside[:, heads], dtype=float)
        return (rows, inside.sum(axis=1) - 1.0) if count > 1 else None

    degrees = (tails == np.arange(7)[:, None]) | (heads == np.arange(7)[:, None])
    f = replace(from_matrix(degrees, 2, equal=True), separate=subtours)
    places = np.random.default_rng(5).random((5, 7, 2)) + 3 * (np.arange(7) < 3)[:, None]
    distances = np.linalg.norm(places[:, :, None] - places[:, None], axis=3)
    tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, 7))])
    shortest = distances[:, tours, np.roll(tours, 1, axis=1)].sum(axis=2).min(axis=1)
    lengths = distances[:, tails, heads]
    np.testing.assert_allclose((solve(kind, -lengths, f, FOREVER) * lengths).sum(axis=1), shortest)


@pytest.mark.parametrize("size", [6, 130])
@pytest.mark.parametrize("varying", [False, True])
def test_a_warm_answer_is_the_cold_one_to_the_last_digit(kind, size, varying):
    rng = np.random.default_rng(6)
    matrix = rng.integers(0, 4, (size // 2, size)) * (rng.random((size // 2, size)) < 5 / size) / 3
    rhs = rng.integers(1, 4, (12 if varying else 1, size // 2)) * 0.7
    f = from_matrix(matrix, rhs, upper=1.1, integer=False)
    gains = np.vstack([rng.integers(0, 3, (6, size)), rng.random((6, size))])
    cold = []
    for sample in range(12):
        kept_models().clear()
        cold.append(solve(kind, gains[[sample]], f.select([sample]), FOREVER)[0])
    for order in (rng.permutation(12) for _ in range(3)):
        assert np.array_equal(
            solve(kind, gains[order], f.select(order), FOREVER), np.take(cold, order, 0)
        )
    best = optimize.linprog(-gains[-1], matrix, rhs[-1], bounds=(0, 1.1)).x
    np.testing.assert_allclose(cold[-1], best, atol=1e-9)


def test_a_basis_that_is_still_optimal_spares_the_solve(kind, monkeypatch):
    rng = np.random.default_rng(7)
    f, gains = from_matrix(rng.random((5, 9)), 1, integer=False), rng.random((8, 9))
    first = solve(kind, gains, f, FOREVER)
    monkeypatch.setattr(kind, "solve", None)
    assert np.array_equal(solve(kind, gains * rng.normal(1, 1e-6, (8, 9)), f, FOREVER), first)


def hard_model():
    """A market split problem, on which branching takes hours."""
    weights = np.random.default_rng(0).integers(0, 100, (6, 50))
    return np.ones((1, 50)), from_matrix(weights, weights.sum(axis=1) // 2, equal=True), 20


def test_ctrl_c_stops_highs_on_the_main_thread():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread hears signals")
    if not hasattr(signal, "pthread_kill"):
        pytest.skip("no signals between threads on this system")
    solve(HighsModel, np.ones((1, 2)), from_matrix([[2, 3]], 4), FOREVER)
    alarm = threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    alarm.start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        solve(HighsModel, *hard_model())
    assert time.monotonic() - start < 10
    assert solve(HighsModel, np.array([[1.0, 2]]), from_matrix([[2, 3]], 4), 9).tolist() == [[0, 1]]


def test_a_solve_on_another_thread_can_be_stopped(kind):
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(solve, kind, *hard_model())
        time.sleep(0.3)
        start = time.monotonic()
        interrupts.stop([job])
    assert time.monotonic() - start < 10
    assert isinstance(job.exception(), KeyboardInterrupt)


def test_a_licence_lost_in_mid_solve(gurobi, monkeypatch):
    def expired(*_):
        raise gp.GurobiError(gp.GRB.Error.NO_LICENSE, "License expired")

    monkeypatch.setattr(GurobiModel, "_set_objective", expired)
    with pytest.raises(pno.LicenceError, match="License expired"):
        pno.Oracle(pno.Knapsack([2, 3], 4), "gurobi").solve([[1, 2]])
