"""Models from cvxpy, against cvxpy's own solves."""

import json

import numpy as np
import pytest
import torch

import pno_lightning as pno
from pno_lightning.evaluation import score
from pno_lightning.spec import describe, rebuild

cp = pytest.importorskip("cvxpy")


def solved(model, **values):
    for parameter in model.parameters():
        parameter.value = values.get(parameter.name(), parameter.value)
    if not model.is_mixed_integer():
        return model.solve(cp.CLARABEL)
    if model.is_lp():
        return model.solve(cp.HIGHS, mip_rel_gap=0)
    return model.solve(cp.GUROBI, MIPGap=0)


def at(model, decided, sample):
    """The objective at a named decision, and its worst violation, as cvxpy sees them."""
    for variable in model.variables():
        variable.save_value(decided[variable.name()][sample].numpy())
    return model.objective.value, max([0, *(np.max(c.violation()) for c in model.constraints)])


def random_model(rng, kind):
    """Parameters in the objective, its constant, a right-hand side, a bound and the matrix."""
    shapes = {"price": (2, 3), "need": (3,), "room": (), "use": (2, 3), "cap": (2, 3)}
    price, need, room, use, cap = (cp.Parameter(shape, name=k) for k, shape in shapes.items())
    x = cp.Variable((2, 3), name="x", nonneg=True, integer=kind in ("mip", "miqp"))
    y = cp.Variable(3, name="y", bounds=[-2, 4])
    on = cp.Variable(name="on", boolean=kind in ("mip", "miqp"))
    gain = cp.sum(cp.multiply(price, x)) - price[1] @ y + 2 * room + 7 - on
    gain -= rng.uniform(1, 2, 3) @ cp.pos(need - cp.sum(x, axis=0)) + cp.norm1(y) / 4
    rows = [use @ y + cp.sum(x, axis=1) <= room, x <= cap, x[0, 2] <= 5 * on, on <= 1]
    rows.append(x[0, 1] + y[0] == need[1])
    if kind in ("qp", "miqp"):
        gain -= cp.sum_squares(rng.normal(size=(2, 3)) @ y - 1) + cp.square(x[1, 0] - need[0])
    if kind == "cone":
        rows += [cp.sum_squares(y) <= room * 4, cp.norm(x[0] - need) <= 3]
    goal = cp.Maximize(gain) if rng.random() < 0.5 else cp.Minimize(-gain)
    values = {name: rng.uniform(0.5, 2.5, (3, *shape)) for name, shape in shapes.items()}
    return cp.Problem(goal, rows), values | {"room": values["room"] + 5}


@pytest.mark.parametrize("kind", ["lp", "mip", "qp", "cone", "miqp"])
@pytest.mark.parametrize("seed", range(2))
def test_optima_match_cvxpy_with_parameters_in_every_place(gurobi, kind, seed):
    model, values = random_model(np.random.default_rng(seed), kind)
    stored = json.loads(json.dumps(describe(pno.from_cvxpy(model))))
    problem, found = rebuild(stored), []
    for backend in ["auto", "gurobi", "highs", *["native"] * (kind in ("lp", "mip", "qp"))]:
        oracle = pno.Oracle(problem, backend)
        decisions, price = oracle.solve(**values), {"price": values["price"]}
        known = {name: own for name, own in values.items() if name != "price"}
        scores = score(decisions, price, price, oracle, known=known)
        found.append((problem.by_name(decisions), scores.optimum))
    for sample in range(3):
        expected = solved(model, **{name: own[sample] for name, own in values.items()})
        for decided, optimum in found:
            assert at(model, decided, sample) == pytest.approx((expected, 0), rel=1e-5, abs=1e-5)
            assert optimum[sample] == pytest.approx(expected, rel=1e-5, abs=1e-5)


def newsvendor():
    order = cp.Variable(7, name="order", nonneg=True)
    demand, shelf = cp.Parameter(7, name="demand"), cp.Parameter(name="shelf")
    cost = 9 * cp.sum(cp.pos(demand - order)) + 2 * cp.sum(cp.pos(order - demand))
    return cp.Problem(cp.Minimize(cost), [cp.sum(order) <= shelf])


def test_a_plan_is_scored_with_its_helpers_solved_again(backend):
    rng, problem = np.random.default_rng(0), pno.from_cvxpy(newsvendor())
    (forecast, demand), shelf = rng.uniform(5, 30, (2, 20, 7)), rng.uniform(90, 170, 20)
    oracle = pno.Oracle(problem, backend)
    order = problem.by_name(oracle.solve(forecast, shelf=shelf))["order"].numpy()
    cost = (9 * (demand - order).clip(0) + 2 * (order - demand).clip(0)).sum(axis=1)
    expected = cost - 9 * (demand.sum(axis=1) - shelf).clip(0)
    for given in ((forecast, demand), ({"demand": forecast}, {"demand": demand})):
        np.testing.assert_allclose(pno.regret(*given, oracle, shelf=shelf), expected, atol=1e-8)
    with pytest.raises(pno.InputError, match="demand is in a constraint"):
        pno.spo_plus(forecast, demand, oracle, shelf=shelf)
    with pytest.raises(pno.InputError, match="isn't clear which parameter"):
        oracle.solve(forecast)
    with pytest.raises(pno.InputError, match=r"demand has shape \[20, 6\]; expected \[B, 7\]"):
        oracle.solve(demand=demand[:, 1:], shelf=shelf)


def test_parameters_with_values_are_fixed_and_open_factors_of_squares_work(gurobi):
    x, r = cp.Variable(2, name="x"), cp.Parameter(2, name="r")
    gamma, risk = cp.Parameter(nonneg=True, name="gamma"), cp.Parameter((2, 2), PSD=True)
    risk.value = np.diag([1.0, 2.0])
    model = cp.Problem(cp.Maximize(r @ x - gamma * cp.quad_form(x, risk)))
    found = pno.from_cvxpy(model).by_name(
        pno.Oracle(pno.from_cvxpy(model)).solve([[2, 4]] * 2, gamma=[1, 2])
    )
    np.testing.assert_allclose(found["x"], [[1, 1], [0.5, 0.5]], atol=1e-3)
    gamma.value = 4
    np.testing.assert_allclose(pno.Oracle(pno.from_cvxpy(model)).solve([[2, 4]])[0, :2], 0.25)


def test_a_huge_big_m_is_solved_or_blamed(backend):
    x, y = cp.Variable((3, 2), nonneg=True), cp.Variable(3, name="y", boolean=True)
    cost = cp.sum(cp.multiply(cp.Parameter((3, 2)), x)) + np.array([5, 7, 4]) @ y
    rows = [cp.sum(x, axis=0) >= np.array([2, 3]), cp.sum(x, axis=1) <= 1e14 * y]
    problem = pno.from_cvxpy(cp.Problem(cp.Minimize(cost), rows))
    try:
        decisions = pno.Oracle(problem, backend).solve(np.ones((1, 3, 2)))
    except pno.SolverError as error:
        assert "scale" in str(error)
    else:
        assert problem.by_name(decisions)["y"].tolist() == [[0, 0, 1]]


def test_qptl_is_the_same_however_a_variance_is_written():
    x, r, factor = cp.Variable(3, name="x"), cp.Parameter(3), np.array([[1.0, 2, 0], [0, 1, 1]])
    risks = cp.sum_squares(factor @ x), cp.quad_form(x, factor.T @ factor)
    models = [cp.Problem(cp.Maximize(r @ x - risk), [x >= 0, cp.sum(x) == 1]) for risk in risks]
    losses = [
        pno.qptl([[1, 3, 2]], [[2, 1, 3]], pno.Oracle(pno.from_cvxpy(m)), 0.5) for m in models
    ]
    torch.testing.assert_close(*losses)


def test_a_bound_may_be_a_parameter():
    top, price = cp.Parameter(2, name="top"), cp.Parameter(2, name="price")
    x = cp.Variable(2, name="x", bounds=[0, top])
    oracle = pno.Oracle(pno.from_cvxpy(cp.Problem(cp.Maximize(price @ x))))
    assert oracle.solve([[1, -1]], top=[[3, 4]]).tolist() == [[3, 0]]


def test_predictions_out_of_range_in_a_cone(solver):
    x, d, radius = cp.Variable(3, name="x"), cp.Parameter(3, name="d"), cp.Parameter(name="radius")
    model, true = cp.Problem(cp.Maximize(d @ x - cp.norm(x)), [cp.sum(x) == 1]), [0.3, 0.1, 0]
    oracle = pno.Oracle(problem := pno.from_cvxpy(model), solver)
    decided = problem.by_name(oracle.decide({"d": [[2, 0, 0]]}, {}))
    assert decided["x"][0].argmax() == 0
    expected = solved(model, d=np.array(true)) - at(model, decided, 0)[0]
    assert pno.regret([[2, 0, 0]], [true], oracle).item() == pytest.approx(expected, abs=1e-5)
    model = cp.Problem(cp.Maximize(x[2]), [cp.sum(x) == 1, cp.norm(x) <= radius])
    decisions = pno.Oracle(pno.from_cvxpy(model), solver).decide({"radius": [0.5]}, {})
    np.testing.assert_allclose(pno.from_cvxpy(model).by_name(decisions)["x"], 1 / 3, atol=0.02)


def test_a_fraction_predicted_for_a_whole_number_is_rounded(backend):
    x, d = cp.Variable(name="x", integer=True), cp.Parameter(name="d")
    oracle = pno.Oracle(pno.from_cvxpy(cp.Problem(cp.Minimize(x), [x == d])), backend)
    assert oracle.decide({"d": [2.4, 2.7]}, {}).tolist() == [[2], [3]]


def test_a_declared_sign_binds_true_values_and_clips_predictions():
    x, fee = cp.Variable(name="x", bounds=[0, 5]), cp.Parameter(nonneg=True, name="fee")
    oracle = pno.Oracle(pno.from_cvxpy(cp.Problem(cp.Maximize(x - fee * cp.pos(x - 2)))))
    assert pno.regret(torch.tensor([-3.0, 2]), torch.tensor([3.0, 0]), oracle).tolist() == [6, 3]
    with pytest.raises(pno.InputError, match=r"sample 1 .*fee has -1"):
        oracle.solve([1, -1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x, p: cp.Problem(cp.Maximize(p @ x + cp.sum_squares(x))), "x.* not convex"),
        (lambda x, p: cp.Problem(cp.Minimize(p @ x), [x[0] * x[1] <= 1]), r"x\[1\].* not convex"),
        (lambda x, p: cp.Problem(cp.Minimize(p[0] * (p @ x))), r"p\[0\].*DPP"),
        (lambda x, p: cp.Problem(cp.Minimize(p @ x), [cp.exp(x) <= 2]), r"exp\(x\).* neither"),
        (lambda x, p: cp.Problem(cp.Minimize(p @ x + cp.Variable(name="x"))), "two variables"),
        (lambda x, p: p @ x, "expected a cvxpy Problem"),
    ],
)
def test_an_unusable_model_is_refused_by_its_term(make, message):
    with pytest.raises(pno.InputError, match=message):
        pno.from_cvxpy(make(cp.Variable(2, name="x"), cp.Parameter(2, name="p")))
