"""The native back end against other solvers, brute force, and its own history."""

import _thread
import collections
import itertools
import sys
import threading
import time

import numpy as np
import pytest
import torch
from helpers import ROOT
from scipy import optimize, sparse

import pno_lightning as pno
from pno_lightning.errors import UnboundedError
from pno_lightning.oracles import threads
from pno_lightning.oracles.backends import choices, native
from pno_lightning.oracles.backends.native import workspace
from pno_lightning.oracles.engine import Engine
from pno_lightning.problems.arguments import convex_factor
from pno_lightning.problems.knapsack.search import branch_and_bound, relaxation_prices

sys.path.append(str(ROOT / "benchmarks"))
import own_agreement
from own_agreement import Given

build = pno.Formulation.from_matrix


def solve(gains, formulation):
    return native.maximize(np.array(gains, float, ndmin=2), formulation, native.ALONE)


def outcomes(kinds, count, reference):
    models = (own_agreement.random_model(seed, kinds) for seed in range(count))
    return collections.Counter(v for m in models for v in own_agreement.verdicts(m, reference))


def assert_agreement(found):
    assert not [verdict for verdict in found if verdict.startswith("wrong")]
    assert min(found["optimal"], found["infeasible"], found["unbounded"]) > 0
    assert found["handed over"] + found["unchecked"] < 0.04 * found.total()


def test_random_models_agree_with_gurobi(gurobi):
    assert_agreement(outcomes(own_agreement.KINDS, 640, own_agreement.Gurobi()))


@pytest.mark.parametrize("seed", [6650, 15494])
def test_gurobi_gets_a_second_opinion_on_integers_without_bounds(gurobi, seed):
    model = own_agreement.random_model(seed, ["mixed"])
    gains, f = model.in_units()
    found = pno.Oracle(Given(f), "gurobi").solve(gains).numpy()
    expected = [own_agreement.highs(model, own) for own in gains]
    assert (found * gains).sum(axis=1) == pytest.approx(expected)


@pytest.mark.parametrize("seed", [132, 393, 494])
def test_gurobi_gives_an_unbounded_integer_program_no_optimum(gurobi, seed):
    model = own_agreement.random_model(seed, ["mixed"])
    gains, f = model.in_units()
    endless = [own for own in gains if own_agreement.highs(model, own) == "unbounded"]
    assert endless
    for own in endless:
        with pytest.raises(UnboundedError, match="sample 1 "):
            pno.Oracle(Given(f), "gurobi").solve(np.array([0 * own, own]))


def test_random_models_agree_with_highs():
    linear = [kind for kind in own_agreement.KINDS if kind != "quadratic"]
    assert_agreement(outcomes(linear, 70, own_agreement.highs))


@pytest.mark.parametrize("integer", [False, True])
def test_every_part_may_vary_by_sample(integer):
    rng = np.random.default_rng(0)
    matrix, rhs = rng.integers(-1, 5, (12, 3, 5)), rng.integers(2, 12, (12, 3))
    lower, gains = rng.integers(-1, 1, (12, 5)), rng.normal(size=(12, 5))
    grid = np.array(list(itertools.product(range(-1, 3), repeat=5)))
    for a in (matrix, matrix[:1]):
        points = solve(gains, build(a, rhs, lower=lower, upper=2, integer=integer))
        for k, point in enumerate(points):
            own = a[k % len(a)]
            if integer:
                fits = (grid @ own.T <= rhs[k]).all(axis=1) & (grid >= lower[k]).all(axis=1)
                best = (grid[fits] @ gains[k]).max()
            else:
                bounds = [(low, 2) for low in lower[k]]
                best = -optimize.linprog(-gains[k], own, rhs[k], bounds=bounds).fun
            assert point @ gains[k] == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_a_warm_start_changes_no_bit(seed):
    model = own_agreement.random_model(seed, ("degenerate", "plain", "free", "totals"))
    rng, f = np.random.default_rng(seed), model.in_units()[1].relaxed
    gains = rng.integers(-1, 2, (30, f.variables)) * 1.0
    gains[::3] += rng.normal(size=f.variables) * (rng.random(f.variables) < 0.5)
    if seed % 2:
        f = f.with_arrays(rhs=f.rhs + rng.integers(0, 2, (30, len(f.equal))) * ~f.equal)
    cold = workspace.solve_batch(gains, f, False, 10**9, duals=True)
    order = rng.permutation(30)
    warm = workspace.solve_batch(gains[order], f.select(order), False, 10**9)
    assert np.array_equal(warm.status, cold.status[order])
    assert np.array_equal(warm.points[warm.status == 0], cold.points[order][warm.status == 0])


def test_a_search_with_cuts_matches_dynamic_programming():
    rng, periods = np.random.default_rng(0), 30
    demand, eye = rng.integers(10, 60, periods), np.eye(periods)
    balance = np.hstack([eye, np.eye(periods, k=-1) - eye, 0 * eye])
    setups = np.hstack([eye, 0 * eye, -np.diag(demand[::-1].cumsum()[::-1])])
    f = build(
        np.vstack([balance, setups]),
        np.append(demand, 0 * demand),
        equal=np.arange(2 * periods) < periods,
        upper=np.repeat([np.inf, np.inf, 1], periods),
        integer=np.arange(3 * periods) >= 2 * periods,
    )
    for price in rng.uniform(2, 8, (20, periods)):
        least = [0.0]  # Wagner and Whitin: each lot meets the demand of whole periods
        for end in range(1, periods + 1):
            lots = [demand[s:end] @ (price[s] + np.arange(end - s)) for s in range(end)]
            least.append(min(np.add(least, lots)) + 90)
        costs = np.concatenate([price, np.ones(periods), np.full(periods, 90)])
        assert solve(-costs, f)[0] @ costs == pytest.approx(least[-1], rel=1e-10)


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("penalty", [1e6, 1e9, 1e12, 1e15, 1e18])
def test_a_huge_penalty_is_right_or_left(integer, penalty):
    whole = [integer] * 3 + [False]
    f = build([[4, 3, 3, -1]], 6, upper=[1, 1, 1, np.inf], integer=whole)
    point = solve([0.5, 0.3, 0.3, -penalty], f)[0]
    assert np.isnan(point).all() or point @ [0.5, 0.3, 0.3, -penalty] == pytest.approx(
        0.6 if integer else 0.7
    )


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("penalty", [1e6, 1e12, 1e15])
def test_a_penalty_that_must_be_paid_drowns_nothing(integer, penalty):
    f = build([[4, 3, 3, 0], [0, 0, 0, -2]], [6, -1], integer=[integer] * 3 + [True])
    point = solve([0.5, 0.3, 0.3, -penalty], f)[0]
    assert np.isnan(point).all() or point[:3] @ [0.5, 0.3, 0.3] == pytest.approx(
        0.6 if integer else 0.7
    )


def test_duals_are_the_slopes_of_the_optimum():
    rng = np.random.default_rng(0)
    matrix, rhs, gains = rng.random((4, 7)) * 100, rng.uniform(50, 99, 4), rng.random((5, 7)) / 1e3
    equal = [True, False, False, False]
    problem = Given(build(matrix, rhs, equal=equal, integer=False))
    constraints = pno.Oracle(problem).reader.read({"values": gains}).constraints
    points, duals, basis = Engine(problem, "auto", None).solve_with_duals(gains, constraints)
    for row in range(4):
        moved = solve(gains, build(matrix, rhs + 1e-4 * np.eye(4)[row], equal=equal, integer=False))
        assert ((moved - points) * gains).sum(1) / 1e-4 == pytest.approx(duals[:, row], abs=1e-12)
    inside = np.hstack([(points > 0) & (points < 1), points @ matrix.T < rhs - 1e-9])
    assert np.array_equal(basis, inside.nonzero()[1].reshape(5, 4))


def test_a_quadratic_objective_projects_onto_the_simplex():
    targets = np.random.default_rng(0).normal(size=(20, 9))
    f = build(np.ones((1, 9)), 1, equal=True, upper=np.inf, integer=False)
    points = solve(targets, f.with_arrays(quadratic=sparse.eye_array(9, format="csr")))
    shift = ((np.sort(targets)[:, ::-1].cumsum(axis=1) - 1) / np.arange(1, 10)).max(axis=1)
    assert points == pytest.approx(np.maximum(targets - shift[:, None], 0), abs=1e-12)


@pytest.mark.parametrize("integer", [False, True])
def test_lazy_rows_give_what_listed_rows_do(integer):
    rng = np.random.default_rng(0)
    hidden, gains = rng.integers(0, 5, (30, 8)) * 1.0, rng.random((6, 8))

    def separate(point):
        worst = (hidden @ point).argmax()
        if hidden[worst] @ point > 9 + 1e-9:
            return sparse.csr_array(hidden[[worst]]), np.array([9.0])
        return None

    lazy = build(np.ones((1, 8)), 7, integer=integer).with_arrays(separate=separate)
    assert solve(gains, lazy) == pytest.approx(solve(gains, build(hidden, 9, integer=integer)))


def test_infeasible_and_unbounded_samples_are_named():
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):  # only in whole numbers
        solve([[1, 1]] * 2, build([[2, 2]], [[4], [3]], equal=True, upper=5))
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        solve([[1, 1]] * 2, build([[2, 2]], [[4], [-np.inf]], integer=False))
    for integer in (False, True):
        with pytest.raises(UnboundedError, match="sample 1 "):
            solve([[-1, -1], [1, 1]], build([[1, -1]], 1, upper=np.inf, integer=integer))


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("rows", [0, 2])
def test_a_model_with_no_entries(integer, rows):
    f = build(np.zeros((rows, 3)), 1, lower=-1, upper=2, integer=integer)
    assert solve([[1, -1, 2], [-1, 1, 2]], f).tolist() == [[2, -1, 2], [-1, 2, 2]]


def test_arrays_that_do_not_fit_are_refused():
    for gains in (np.ones((3, 2)), np.ones((2, 3))):
        with pytest.raises(pno.InputError, match="don't fit"):
            solve(gains, build([[1, 1]], [[1], [2]]))


def market_split():
    weights = np.random.default_rng(0).integers(0, 100, (5, 40))
    return Given(build(weights, weights.sum(axis=1) // 2, equal=True))


def test_past_its_budget_a_sample_goes_on_or_raises(monkeypatch):
    rng = np.random.default_rng(0)
    problem, values = Given(build(rng.integers(1, 9, (3, 12)), 20)), rng.random((3, 12))
    values[0] = -1
    expected = pno.Oracle(problem, "highs").solve(values)
    for name in ("ALONE", "BESIDE_A_SOLVER"):
        monkeypatch.setattr(native, name, native.ALONE.within(1e-6))
    assert torch.equal(pno.Oracle(problem).solve(values), expected)
    with pytest.raises(pno.SolverError, match=r"sample 1 .*limit"):
        pno.Oracle(problem, "native").solve(values)


@pytest.mark.parametrize("kind", ["totals", "packing", "quadratic"])
def test_threads_that_share_a_batch_change_no_bit(kind, monkeypatch):
    monkeypatch.setattr(workspace, "WORTH_A_THREAD", 1)
    for seed in range(5):
        f = own_agreement.random_model(seed, [kind]).in_units()[1]
        gains = np.random.default_rng(seed).integers(-2, 3, (300, f.variables)) * 1.0

        def job(_, f=f, gains=gains):
            batch = workspace.solve_batch(gains, f, f.integer.any(), 10**8, 10**8)
            return np.where(batch.status[:, None], -batch.status[:, None], batch.points)

        assert np.array_equal(threads.Spreader(3).run("", job, 1), job(None))


def test_uneven_parts_keep_their_order_and_name_the_first_fault(monkeypatch):
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1e-12)
    monkeypatch.setattr(threads, "WORTH_A_PART", 1e-15)
    numbers, sizes = np.arange(100), []

    def job(part, faulty=()):
        sizes.append(len(numbers[part]))
        if found := [place for place, n in enumerate(numbers[part]) if n in faulty]:
            time.sleep(0.05 * (numbers[part][found[0]] == min(faulty)))
            raise UnboundedError(found[0])
        return numbers[part]

    assert np.array_equal(threads.Spreader(3).run("", job, 100), numbers)
    assert max(sizes) > 5 * min(sizes)
    with pytest.raises(UnboundedError, match="sample 21 "):
        threads.Spreader(3).run("", lambda part: job(part, (21, 60)), 100)


def test_a_small_model_needs_no_solver(monkeypatch):
    monkeypatch.setattr(choices, "SOLVERS", dict.fromkeys(choices.SOLVERS))
    oracle = pno.Oracle(Given(build([[2, 3, 1]], 4)))
    assert oracle.solve([[3, 5, 1]]).tolist() == [[0, 1, 1]]
    assert oracle.solve_relaxed([[3, 5, 1]]).tolist() == [[0.5, 1, 0]]
    assert oracle.solve_regularized([[1, -1, 1]], 1)[0].tolist() == pytest.approx([0.5, 0, 0.5])


@pytest.mark.parametrize("big", [1e7, 1e8, 3e8, 1e10])
def test_a_big_m_never_hides_the_optimum(big):
    rng = np.random.default_rng(0)
    sites, towns = np.kron(np.eye(4), np.ones(4)), np.tile(np.eye(4), 4)
    gains = -np.hstack([rng.integers(20, 90, (500, 4)), rng.integers(1, 9, (500, 16))]) * 1.0

    def optima(big):
        matrix = np.block(
            [[-big * np.eye(4), sites], [np.zeros((8, 4)), np.vstack([sites, -towns])]]
        )
        f = build(
            matrix, [0] * 4 + [14, 12, 12, 10, -2, -15, -1, -7], upper=[1] * 4 + [np.inf] * 16
        )
        return (solve(gains, f) * gains).sum(axis=1)

    found = optima(big)
    assert not (found < optima(100)).any()  # NaN is left to a solver
    assert big > 1e7 or not np.isnan(found).any()


def test_a_tiny_product_without_its_square_is_not_convex():
    with pytest.raises(pno.InputError, match="not convex"):
        convex_factor(sparse.csr_array([[1, 1e-6], [1e-6, 0]]), "it")


def test_a_time_limit_ends_a_hard_search():
    with pytest.raises(pno.SolverError, match="time limit"):
        pno.Oracle(market_split(), "native", time_limit=0.01).solve(np.ones((1, 40)))


def test_ctrl_c_ends_every_thread(monkeypatch):
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1e-12)
    f, gains, limits = market_split().given, np.ones((2000, 40)), native.ALONE.within(0.1)
    solve([[1, 1]], build([[1, 1]], 1))  # compiled before the clock starts
    threading.Timer(0.1, _thread.interrupt_main).start()
    start = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        threads.Spreader(2).run("", lambda part: native.maximize(gains[part], f, limits), 2000)
    assert time.perf_counter() - start < 5  # the whole batch would take a minute


def test_one_row_that_defeats_the_search_needs_no_solver():
    # All of one ratio, and no subset fills the capacity: no bound ever prunes.
    weights = np.array([[[2.0] * 59 + [4.0]]]) / 3
    parameters = {"weights": weights, "capacity": np.array([[61 / 3]])}
    decision = branch_and_bound(weights[0], np.ones((1, 60), bool), parameters)
    assert (decision * weights).sum() == pytest.approx(20)


def test_a_knapsacks_prices_are_its_relaxations_duals():
    rng = np.random.default_rng(0)
    weights, gains = rng.normal(2, 2, (20, 3, 25)), rng.normal(1, 1, (20, 25))
    mask, capacity, prices = rng.random((20, 25)) < 0.8, np.full((1, 3), 9.0), np.empty((20, 3))
    relaxation_prices(gains, mask, weights, capacity, prices)
    for own, gain, present, price in zip(weights, gains, mask, prices, strict=True):
        found = optimize.linprog(-gain[present], own[:, present], capacity[0], bounds=(0, 1))
        assert price == pytest.approx(-found.ineqlin.marginals, abs=1e-6)
