"""Portfolios, schedules, batteries and diverse matchings, against outside references."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import pno_lightning as pno
from pno_lightning.data.datasets.downloads import fetched
from pno_lightning.data.datasets.energy import read_instance
from pno_lightning.data.datasets.icon_files import load_prices
from pno_lightning.spec import describe, rebuild

RNG = np.random.default_rng(0)


def objectives(problem, backend, values):
    oracle = pno.Oracle(rebuild(describe(problem)), backend)
    decisions, given = oracle.solve(values).numpy(), {problem.objective: values}
    whole = problem.objective_function
    return whole.reported(given, whole.worth(given, decisions))


def by_cvxpy(model, parameter, values):
    optima = []
    for parameter.value in values:
        optima.append(model.solve("CLARABEL"))
    return optima


@pytest.mark.parametrize(("limit", "aversion"), [(0.3, 0), (None, 2), (0.2, 1), (99, 0)])
@pytest.mark.parametrize("cash", [False, True])
def test_portfolio(backend, limit, aversion, cash):
    cp = pytest.importorskip("cvxpy")
    factor = np.random.default_rng(1).normal(size=(9, 6)) / 3
    factor[:, 0] *= not cash
    returns = RNG.normal(size=(12 if backend == "native" else 2, 6))
    returns[::2] = returns[::2].round()  # some tie for the best
    x, r = cp.Variable(6, nonneg=True), cp.Parameter(6)
    risk = cp.sum_squares(factor @ x)
    model = cp.Problem(cp.Maximize(r @ x - aversion * risk), [sum(x) == 1, risk <= (limit or 99)])
    found = objectives(pno.Portfolio(factor.T @ factor, limit, aversion), backend, returns)
    np.testing.assert_allclose(found, by_cvxpy(model, r, returns), atol=1e-6)


def test_portfolio_with_twins_a_mask_and_too_low_a_limit():
    twins = pno.Oracle(pno.Portfolio([[1, 1, 0], [1, 1, 0], [0, 0, 1]], 0.625))
    shares = twins.solve([[2, 2, 1], [3, 2, 1]], mask=[[1, 1, 1], [0, 1, 1]]).numpy()
    np.testing.assert_allclose([shares[0, 2], *shares[1]], [0.25, 0, 0.75, 0.25], atol=1e-7)
    with pytest.raises(pno.InfeasibleError):
        pno.Oracle(pno.Portfolio(np.eye(2), 0.6)).solve([[1, 2]], mask=[[1, 0]])


@pytest.mark.parametrize("rows", [["A", "B"], ["B", "A"]])
def test_a_covariance_frame_goes_by_its_labels(rows):
    frame = pd.DataFrame([[9, 0], [0, 1]], ["A", "B"], ["A", "B"]).loc[rows]
    problem = rebuild(describe(pno.Portfolio(frame, 2, assets=["B", "A"])))
    assert problem.covariance.tolist() == [[1, 0], [0, 9]]
    assert describe(pno.Portfolio(frame))["init_args"]["assets"] == ["A", "B"]
    with pytest.raises(pno.InputError, match=r"each asset: see \['A', 'C'\]"):
        pno.Portfolio(frame, assets=["B", "C"])


def test_portfolio_and_its_data_match_pyepo(gurobi):
    pyepo = pytest.importorskip("pyepo")
    covariance, _, returns = pyepo.data.portfolio.genData(9, 5, 50, 4, 1, seed=3)
    data = pno.SyntheticPortfolio(train_samples=3, val_samples=3, test_samples=3, seed=3)
    np.testing.assert_allclose(data.samples("train").labels, returns[:3], atol=1e-7)
    theirs = pyepo.model.grb.portfolioModel(50, covariance)
    theirs._model.Params.BarQCPConvTol = 1e-9
    for own, found in zip(
        returns, objectives(data.task.problem, "auto", returns[:3]), strict=False
    ):
        theirs.setObj(own)
        assert found == pytest.approx(theirs.solve()[1], rel=1e-3)


def test_portfolio_matches_a_fine_grid():
    steps = np.indices((301, 301)).reshape(2, -1).T
    shares = np.column_stack([steps, 300 - steps.sum(axis=1)])[steps.sum(axis=1) <= 300] / 300
    covariance, returns = np.array([[2, 1, 0], [1, 3, -1], [0, -1, 1]]), RNG.normal(size=(20, 3))
    risks = (shares @ covariance * shares).sum(axis=1)
    best = (returns @ shares.T - risks / 4)[:, risks <= 0.8].max(axis=1)
    found = objectives(pno.Portfolio(covariance, 0.8, 0.25), "auto", returns)
    assert (best - 1e-9 <= found).all() and (found <= best + 0.01).all()


def test_scheduling_matches_brute_force(backend):
    durations, power, first, end = [2, 3, 1, 2], [1, 2, 5, 3], [0, 1, 0, 2], [5, 6, 4, 6]
    usage, capacities = np.array([[2, 1], [3, 1], [2, 2], [1, 2]]), np.array([[4, 2], [2, 3]])
    problem = pno.EnergyScheduling(durations, power, usage, capacities, first, end, slots=6)
    windows = [range(a, b - d + 1) for a, b, d in zip(first, end, durations, strict=True)]
    draws = []
    for plan in itertools.product(*(itertools.product(range(2), own) for own in windows)):
        used, drawn = np.zeros((6, 2, 2)), np.zeros(6)
        for task, (machine, start) in enumerate(plan):
            used[start : start + durations[task], machine] += usage[task]
            drawn[start : start + durations[task]] += power[task] / 2
        draws += [drawn] * (used <= capacities).all().item()
    prices = RNG.normal(size=(200 if backend == "native" else 5, 6)).round(1)
    least = (prices @ np.array(draws).T).min(axis=1)
    np.testing.assert_allclose(objectives(problem, backend, prices), least, atol=1e-9)


@pytest.mark.parametrize("instance", [1, 2, 3])
def test_the_icon_schedules_match_a_pyepo_model_of_their_files(icon, gurobi, instance):
    gp, models = pytest.importorskip("gurobipy"), pytest.importorskip("pyepo.model.grb")
    text = fetched(f"ICON/load{instance}.txt").read_text("ascii")
    lines = [list(map(float, line.split())) for line in text.strip().splitlines()]
    end = 3 + 2 * int(lines[2][0])
    room, tasks = [line[0] for line in lines[4:end:2]], lines[end + 1 :: 2]
    usage = [line[0] for line in lines[end + 2 :: 2]]
    runs = {
        (task, machine, start): range(start, start + int(length))
        for task, (_, length, earliest, latest, _) in enumerate(tasks)
        for machine in range(len(room))
        for start in range(int(earliest), int(latest - length) + 1)
    }

    class Scheduling(models.optGrbModel):
        def _getModel(self):
            model = gp.Model()
            x = model.addVars(list(runs), vtype="B")
            model.addConstrs(x.sum(task, "*", "*") == 1 for task in range(len(tasks)))
            for machine, slot in itertools.product(range(len(room)), range(48)):
                busy = [key for key in runs if key[1] == machine and slot in runs[key]]
                model.addConstr(gp.quicksum(usage[k[0]] * x[k] for k in busy) <= room[machine])
            model.Params.MIPGap = 0
            return model, x

    data, theirs, prices = pno.ICONScheduling(instance), Scheduling(), load_prices()[1]
    days = prices.reshape(-1, 48)[[0, 300, 600]]
    for day, found in zip(days, objectives(data.task.problem, "auto", days), strict=True):
        theirs.setObj([day[slots].sum() * tasks[key[0]][4] / 2 for key, slots in runs.items()])
        assert found == pytest.approx(theirs.solve()[1], rel=1e-6)


def test_battery_matches_brute_force(backend):
    moves = np.array(list(itertools.product([-1, 0, 1, 2], repeat=5)))  # whole, as the limits are
    states = 1 + moves.cumsum(axis=1)
    moves = moves[((states >= 0) & (states <= 4)).all(axis=1) & (states[:, -1] >= 2)]
    problem, prices = pno.Battery(5, 4, 2, 1, 1, 0.25, 0.5), RNG.normal(size=(10, 5))
    best = (-prices @ moves.T).max(axis=1)
    np.testing.assert_allclose(objectives(problem, backend, prices), best, atol=1e-9)


@pytest.mark.parametrize("penalties", [(0, 0), (0.1, 0.05)])
def test_a_day_s_battery_matches_cvxpy(backend, penalties):
    cp = pytest.importorskip("cvxpy")
    buy, sell = cp.Variable(24, bounds=[0, 0.5]), cp.Variable(24, bounds=[0, 0.2])
    price, state = cp.Parameter(24), 0.5 + cp.cumsum(0.9 * buy - sell)
    wear = penalties[0] * cp.sum_squares(state - 1)
    wear += penalties[1] * (cp.sum_squares(buy) + cp.sum_squares(sell))
    limits = [state >= 0, state <= 2, state[-1] >= 0.2]
    model = cp.Problem(cp.Maximize(price @ (sell - buy) - wear), limits)
    problem = pno.Battery(24, 2, 0.5, 0.2, 0.9, 0.25, 0.1, *penalties)
    prices = RNG.normal(1, size=(4, 24))
    expected = by_cvxpy(model, price, prices)
    np.testing.assert_allclose(objectives(problem, backend, prices), expected, atol=1e-6)


def test_diverse_matching_matches_brute_force(backend):
    every = np.array(list(itertools.product([0, 1], repeat=12)))
    tables = every.reshape(-1, 3, 4)
    every = every[(tables.sum(axis=1).max(axis=1) <= 1) & (tables.sum(axis=2).max(axis=1) <= 1)]
    values, same = RNG.normal(0.5, size=(12, 12)), RNG.integers(2, size=(12, 12))
    within, size = same @ every.T, every.sum(axis=1)
    allowed = (within >= 0.5 * size) & (size - within >= 0.25 * size)
    oracle = pno.Oracle(pno.DiverseMatching(3, 4, 0.5, 0.25), backend)
    found = (oracle.solve(values, same_field=same).numpy() * values).sum(axis=1)
    np.testing.assert_allclose(found, np.where(allowed, values @ every.T, -1).max(axis=1))


def test_large_diverse_matchings_match_scipy():
    values, same = RNG.random((2, 400)), (RNG.random((2, 400)) < 0.15).astype(float)
    oracle = pno.Oracle(pno.DiverseMatching(20, 20, 0.5, 0.25))
    found = (oracle.solve(values, same_field=same).numpy() * values).sum(axis=1)
    each, every = np.eye(20), np.ones((1, 20))
    once = np.vstack([np.kron(each, every), np.kron(every, each)]), 0, 1
    for own, within, value in zip(values, same, found, strict=True):
        rows = [once, (np.stack([within - 0.5, 0.75 - within]), 0, np.inf)]
        best = optimize.milp(-own, integrality=1, constraints=rows, options={"mip_rel_gap": 0})
        assert value == pytest.approx(-best.fun)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pno.Portfolio([[1, 2], [2, 1]]), "eigenvalue -1, so .* not convex"),
        (lambda: pno.Portfolio([[1, 0], [0, 3]], 0.7), "least possible variance is 0.75"),
        (lambda: pno.Portfolio([[1, 0], [1, 1]]), "symmetric"),
        (lambda: pno.Portfolio([1, 2]), "square"),
        (lambda: pno.EnergyScheduling([2, 9], 1, 1, [1], latest=8), "task 1 .* window"),
        (lambda: pno.EnergyScheduling([2, 0], 1, 1, [1]), "task 1 .* duration of 0"),
        (lambda: pno.EnergyScheduling([2, 2], 1, [3, 1], [1, 2]), "task 0 .* capacity"),
        (lambda: read_instance("30 1 1 0 9 0 0 5 2 0 2 1 4 1.5 3"), "the number of tasks"),
        (lambda: pno.EnergyScheduling([2.5], 1, 1, [1]), "durations must be whole"),
        (lambda: pno.EnergyScheduling([2], 1, [[1, 1]], [1]), "usage needs 1"),
        (lambda: pno.Battery(efficiency=90), "efficiency is a share"),
        (lambda: pno.Battery(1, start=0, end=1), "can't charge"),
        (lambda: pno.DiverseMatching(2, 2, 0.7, 0.7), "shares of 1"),
    ],
)
def test_bad_problems(make, message):
    with pytest.raises(pno.InputError, match=message):
        make()
