"""Models from gurobipy, from other libraries' files and from PyEPO's language."""

import copy
import gzip
from pathlib import Path

import gurobipy as gp
import numpy as np
import pytest

import pno_lightning as pno
from pno_lightning.evaluation import score
from pno_lightning.problems import names

pytestmark = pytest.mark.usefixtures("gurobi")


def new_model():
    return gp.Model(env=gp.Env(params={"OutputFlag": 0}))


def optimum(problem, backend="auto", **given):
    oracle, (first, values) = pno.Oracle(problem, backend), next(iter(given.items()))
    named, known = {first: values}, {name: v for name, v in given.items() if name != first}
    decisions = oracle.solve(**given)
    return score(decisions, named, named, oracle, known=known).optimum.numpy()


def storage(price, need, most, loss, curved):
    model = new_model()
    charge = model.addVars(3, ub=list(most), name="charge")
    discharge, short = model.addVars(3, ub=2, name="discharge"), model.addVars(3, name="short")
    model.addConstr(gp.quicksum(loss[t] * charge[t] for t in range(3)) >= discharge.sum(), "level")
    model.addConstrs((discharge[t] + short[t] >= need[t] for t in range(3)), "margin")
    gain = gp.quicksum(price[t] * (discharge[t] - charge[t]) - short[t] for t in range(3)) + 5
    if curved:
        gain -= (charge[0] - discharge[1]) ** 2 / 3 + (short[0] - 1) ** 2
        model.addConstr(charge[1] ** 2 + charge[2] ** 2 + charge[0] <= 1.5, "risk")
    model.setObjective(gain, gp.GRB.MAXIMIZE)
    return model


@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize("suffix", [None, "lp", "mps"])
def test_shared_parameters_families_and_quadratic_terms_match_gurobi(solver, suffix, curved):
    price, need, most, loss = values = np.random.default_rng(0).uniform(0.5, 2, (4, 5, 3))
    predict = {
        "price": {"discharge": 1, "charge": -1},
        "most": "charge.ub",
        "loss": "level:charge",
    }
    model = storage(*np.ones((4, 3)), curved)
    if suffix:
        model.write(f"m.{suffix}")
    given = {"predict": predict, "recourse": "short"}
    problem = pno.ModelFile(f"m.{suffix}", **given) if suffix else pno.from_gurobi(model, **given)
    found = optimum(problem, solver, price=price, margin=need, most=most, loss=loss)
    for sample, own in enumerate(found):
        (model := storage(*values[:, sample], curved)).optimize()
        assert own == pytest.approx(model.ObjVal, rel=1e-5)
    shapes = {name: v.shape for name, v in problem.by_name(np.zeros((5, 9))).items()}
    assert shapes == dict.fromkeys(["charge", "discharge", "short"], (5, 3))


def test_a_quadratic_limit_is_given_by_name_and_a_cone_is_taken(solver):
    model = new_model()
    x, radius = model.addVars(2, lb=-9, name="x"), model.addVar(name="radius")
    model.addConstr(x[0] ** 2 + x[1] ** 2 <= radius**2)
    model.addConstr(-(radius**2) >= -4, "reach")
    oracle = pno.Oracle(pno.from_gurobi(model, x), solver)
    found = oracle.solve([[3, 4]] * 2, reach=[-4, -25])[:, :2]
    np.testing.assert_allclose(found, [[-1.2, -1.6], [-3, -4]], atol=1e-4)


def test_a_prediction_replaces_the_models_numbers_or_adds_to_them():
    model = new_model()
    model.addVars(2, ub=1, obj=[3, -1], name="x")
    for add, expected in ((False, [[1, 0]]), (True, [[0, 1]])):
        for predict in ("x", {"price": "x"}):
            problem = pno.from_gurobi(model, predict, add=add)
            assert pno.Oracle(problem).solve([[-2, 0.5]]).tolist() == expected


@pytest.mark.parametrize("keys", [[30, 10, 20], [0.5, -1, 1], ["z", "a", "m"], ["t2", "t10", "t1"]])
@pytest.mark.parametrize("suffix", [None, "lp", "mps"])
@pytest.mark.parametrize("predict", [None, "x", {"values": "x"}])
def test_one_order_holds_for_values_limits_and_decisions(keys, suffix, predict):
    model = new_model()
    x = model.addVars(keys, name="x")
    model.addConstrs((x[key] <= 1 for key in keys), "cap")
    model.setObjective(x[keys[-1]], gp.GRB.MAXIMIZE)  # an .lp file now lists this one first
    if suffix:
        model.write(f"m.{suffix}")
    problem = pno.ModelFile(f"m.{suffix}", predict) if suffix else pno.from_gurobi(model, predict)
    decisions = pno.Oracle(problem).solve([[1, 1, -1]], cap=[[1, 2, 3]])
    assert problem.by_name(decisions)["x"].tolist() == [[1, 2, 0]]
    labels = problem.variables["x"].labels
    assert problem.parameters["values"].labels == problem.parameters["cap"].labels == labels
    assert labels == list(map(str, keys)) or suffix


def test_a_binary_variable_stays_binary_and_a_row_has_one_parameter():
    model = new_model()
    y = model.addVars(2, vtype="B", obj=[-1, 1], name="y")
    model.addConstr(y.sum() <= 9, "room")
    oracle = pno.Oracle(pno.from_gurobi(model, {"top": "y.ub", "low": "y.lb", "space": "room"}))
    assert oracle.solve(top=[[5, 5]], low=[[-5, -5]], space=9).tolist() == [[1, 0]]
    with pytest.raises(pno.InputError, match=r"unknown .* 'room'"):
        oracle.solve(top=[[5, 5]], low=[[-5, -5]], space=9, room=1)


def test_a_row_may_be_named_like_a_losss_argument():
    problem = pno.LinearProblem([[1, 1]], [1], sense="max", constraint_names=["solution"])
    loss = pno.spo_plus([[1, 2]], [[2, 1]], pno.Oracle(problem), known={"solution": [3]})
    assert loss.tolist() == [9]


@pytest.mark.parametrize("endless", [gp.GRB.INFINITY, 1e20, 1e30, np.inf])
def test_huge_limits_mean_none(backend, endless):
    rows = [[1, 1], [1, 3], [1, 0], [5, 7]]
    problem = pno.LinearProblem(rows, [4, 6, 3, endless], sense="max", upper=endless)
    assert pno.Oracle(problem, backend).solve([[3, 2]]).tolist() == [[3, 1]]
    flow = pno.Oracle(pno.MaxFlow([(0, 1), (1, 2), (2, 3), (0, 2)], 0, 3), backend)
    assert flow.solve([[min(endless, 1e300), 5, 6, 2]])[0, 2] == 6


def test_hidden_slacks_are_not_predicted_and_other_models_are_refused():
    model = new_model()
    x = model.addVars(2, name="x")
    model.addRange(x.sum(), 1, 4)
    problem = pno.from_gurobi(model)
    assert problem.by_name(pno.Oracle(problem).solve([[-1, 2]])).keys() == {"x"}
    assert optimum(problem, values=[[-1, 2], [3, 2]]).tolist() == [-4, 2]
    row = model.addConstr(x[0] >= 1e30)
    with pytest.raises(pno.InputError, match="can never hold"):
        pno.from_gurobi(model)
    model.remove(row)
    model.NumScenarios = 2
    with pytest.raises(pno.InputError, match="scenarios"):
        pno.from_gurobi(model)


@pytest.mark.parametrize("row", ["3x + y <= 4", "x+y <= 4", "2*x + y <= 4"])
def test_terms_that_run_together_are_refused(row):
    Path("m.lp").write_text(f"Maximize\n x + y\nSubject To\n c: {row}\nEnd\n")
    with pytest.raises(pno.InputError, match=r"m\.lp"):
        pno.ModelFile("m.lp")


@pytest.mark.parametrize("name", ["m.mps", "m.mps.gz"])
def test_the_sense_in_pulps_comment_counts(name):
    text = "*SENSE:Maximize\nNAME m\nROWS\n N OBJ\n L top\nCOLUMNS\n p top 1 OBJ 1\n q top 2\n"
    content = (text + "RHS\n RHS top 6\nENDATA\n").encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert pno.Oracle(pno.ModelFile(name)).solve([[1, 3]]).tolist() == [[0, 3]]


@pytest.mark.parametrize(
    ("variable", "row"),
    [
        ("ship({}_{})", "c_u_stock({})_"),
        ("ship_{}_{}", "stock_{}"),
        ("ship({},{})#7", "stock({})#3"),
    ],
    ids=["Pyomo", "PuLP", "linopy"],
)
def test_files_go_by_the_names_that_their_users_wrote(variable, row):
    days = sorted(range(1, 12), key=str)  # as PuLP lists them
    rows = [
        f"{row.format(day)}: {variable.format('east', day)} + {variable.format('west', day)} <= 1"
        for day in days
    ]
    Path("m.lp").write_text(
        "\n".join(
            ["max", "o: 7 ONE_VAR_CONSTANT", "s.t.", *rows, "bounds", "ONE_VAR_CONSTANT = 1", "end"]
        )
    )
    for problem in (pno.ModelFile("m.lp"), pno.ModelFile("m.lp", "ship")):
        items, stock = problem.parameters["values"].items, np.arange(1.0, 12)[None]
        values = np.zeros((1, 22))
        values[0, items["west", "10"]] = values[0, items["east", "2"]] = 1
        assert optimum(problem, values=values, stock=stock) == 7 + 10 + 2
        shipped = problem.by_name(pno.Oracle(problem).solve(values - 0.5, stock=stock))["ship"]
        assert shipped.flatten().tolist() == (values[0] * np.tile(stock[0], 2)).tolist()


def test_names_without_brackets_are_cut_where_the_user_cuts_them():
    listed = ["stock_in_1", "stock_in_0", "stock_out_0", "over_time", "max_level_0", "max_level_1"]
    found = {stem: own.places for stem, own in names.families(listed, ["stock_in"], []).items()}
    assert found == {"stock_in": [1, 0], "stock_out_0": [2], "over_time": [3], "max_level": [4, 5]}


@pytest.mark.parametrize("curved", [False, True])
def test_pyepos_language_keeps_its_known_costs(curved):
    dsl = pytest.importorskip("pyepo.dsl")
    x, y, c = dsl.Variable(3, lb=0, ub=2), dsl.Variable(2, lb=0, ub=3), dsl.Parameter(3)
    gain, rows = (c + np.array([1, 0, -1])) @ x - np.array([0.7, 2]) @ y, [x.sum() - y.sum() <= 1]
    if curved:
        gain, rows = gain - x @ np.diag([1.0, 2, 3]) @ x / 4, [*rows, y @ np.eye(2) @ y <= 2]
    model = dsl.Problem(dsl.Maximize(gain), rows).compile("gurobi", OutputFlag=0)
    values = np.random.default_rng(0).uniform(0, 3, (5, 3))
    for row, found in zip(values, pno.Oracle(pno.from_pyepo(model)).solve(values), strict=True):
        model.setObj(row)
        np.testing.assert_allclose(found, model.solve()[0], atol=2e-3)


def test_an_oracle_on_a_pyepo_tour_can_be_copied():
    oracle = pno.Oracle(pno.from_pyepo(pytest.importorskip("pyepo.model.grb").tspDFJModel(5)))
    values = np.random.default_rng(0).random((2, 10))
    assert copy.deepcopy(oracle).solve(values).tolist() == oracle.solve(values).tolist()


def test_a_function_with_a_hidden_term_is_refused():
    oracle = pno.Oracle(pno.FunctionProblem(lambda r: (r / 4).clip(0, 1), "max"))
    with pytest.raises(pno.InputError, match="variance"):
        pno.regret([[1.0, 2.0]], [[2.0, 1.0]], oracle)
