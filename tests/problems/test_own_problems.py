"""Problems from matrices, Gurobi models, files, functions and PyEPO."""

import itertools
import json
import sys
from pathlib import Path

import gurobipy as gp
import numpy as np
import pandas as pd
import pytest
import torch
from forking import forked
from helpers import GRADIENT_METHODS, ROOT, code_blocks, fit, run, tensor, trainer

import pno_lightning as pno

BAKERY = ROOT / "examples" / "bakery.lp"


@pytest.mark.parametrize("seed", range(12))
def test_matrices_match_brute_force(solver, seed):
    rng = np.random.default_rng(seed)
    matrix, known = rng.integers(-3, 4, (3, 5)), rng.normal(size=5)
    sign, sense = [(1, "max"), (-1, "min")][seed % 2]
    problem = pno.LinearProblem(
        matrix, sense=sense, relations=["<=", ">=", "="], lower=-1, upper=1, integer=True,
        predicted=[3, 0, 2], known=known, constant=7,
    )  # fmt: skip
    points = np.array(list(itertools.product([-1, 0, 1], repeat=5)))
    rhs = rng.choice(points, 6) @ matrix.T + [1, -1, 0]
    predicted, true = rng.normal(size=(2, 6, 3))
    oracle = pno.Oracle(problem, solver)
    regrets = pno.regret(predicted, true, oracle, rhs=rhs)
    bounds = pno.spo_plus(predicted, true, oracle, rhs=rhs)
    for sample, limits in enumerate(rhs):
        excess = points @ matrix.T - limits
        own = points[(excess[:, 0] <= 0) & (excess[:, 1] >= 0) & (excess[:, 2] == 0)]
        guess, truth = (
            sign * (own[:, [3, 0, 2]] @ v[sample] + own @ known) for v in (predicted, true)
        )
        assert regrets[sample] == pytest.approx(truth.max() - truth[guess.argmax()], abs=1e-9)
        shifted = 2 * guess - truth
        assert bounds[sample] == pytest.approx(shifted.max() - shifted[truth.argmax()])


def test_the_regularized_gradient_reaches_only_the_predicted_part(gurobi):
    oracle = pno.Oracle(pno.ModelFile(BAKERY, "bake"))
    values = tensor([[9, 12, 5], [3, 7, 2]], requires_grad=True)
    assert torch.autograd.gradcheck(lambda v: oracle.solve_regularized(v, 1.0, oven=[6, 3]), values)


def test_infeasible_and_unbounded_samples_are_named(solver):
    problem = pno.LinearProblem([[1, 0]], [1], sense="max", integer=[True, False])
    oracle = pno.Oracle(problem, solver)
    with pytest.raises(pno.InputError, match=r"sample 1 .*unbounded"):
        oracle.solve([[1, -1], [1, 1]])
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        oracle.solve([[1, -1], [1, -1]], rhs=[1, -1])


def test_a_solve_that_is_cut_short_is_an_error(solver):
    rng = np.random.default_rng(0)
    weights = rng.integers(500, 1000, (30, 250))
    hard = pno.LinearProblem(weights, weights.sum(1) / 4, sense="max", upper=1, integer=True)
    with pytest.raises(pno.SolverError, match=r"sample 0 .*time limit"):
        pno.Oracle(hard, solver, time_limit=0.05).solve(weights.mean(0)[None] + rng.random(250))


@pytest.mark.parametrize("problem", [pno.BipartiteMatching(12, 12), pno.Knapsack([2, 3] * 9, 20)])
def test_the_time_limit_is_for_each_solve(solver, problem):
    oracle, values = pno.Oracle(problem, solver, 1, time_limit=0.3), torch.rand(50, problem.size)
    while oracle.seconds < 0.8:
        assert torch.equal(oracle.solve(values), pno.Oracle(problem).solve(values))


@pytest.mark.parametrize("suffix", ["lp", "mps"])
def test_a_model_and_its_file_match_gurobi_itself(solver, gurobi, suffix):
    model = gp.Model()
    spare = model.addVar(lb=-gp.GRB.INFINITY, name="spare")
    x, y = model.addMVar((2, 2), vtype="B", name="x"), model.addVar(ub=3, vtype="I", name="y")
    model.addConstr(x.sum() + y >= 3)
    model.addConstr(spare == x[0, 0] - 2 * y)
    model.addRange(x[0, 1].item() + y, 1, 2)
    model.setObjective(5 * x.sum() + 2.5 * y + 0.5 * spare + 11)
    model.write(f"m.{suffix}")
    problems = pno.LinearProblem.from_gurobi(model, x), pno.ModelFile(f"m.{suffix}", "x")
    for costs in np.random.default_rng(0).normal(2, 2, (8, 4)):
        x.Obj = costs.reshape(2, 2)
        model.optimize()
        for problem in problems:
            oracle = pno.Oracle(problem, solver)
            value = 11 - oracle.utility(tensor([costs]), oracle.solve([costs]))
            assert value.item() == pytest.approx(model.ObjVal)


def test_what_cant_be_copied_is_refused(gurobi):
    model = gp.Model()
    x = model.addVars(2, name="x")
    with pytest.raises(pno.InputError, match="Did you mean 'x'"):
        pno.LinearProblem.from_gurobi(model, "xs")
    model.addConstr(x[0] * x[1] <= 1)
    with pytest.raises(pno.InputError, match=r"QC0.* not convex"):
        pno.LinearProblem.from_gurobi(model)
    Path("bad.lp").write_text("Maximize\n x +* y\nSubject To\n c: <= <=\n")
    with pytest.raises(pno.InputError, match=r"bad\.lp"):
        pno.ModelFile("bad.lp")


def top_two(values):
    return (np.argsort(np.argsort(-values)) < 2) & (values > 0)


@pytest.mark.parametrize("gamma", [1e-6, 0.3, 5])
def test_a_function_is_regularized_over_its_hull(gamma):
    values, upstream = torch.randn(2, 20, 6, dtype=torch.float64) + 0.5
    results = []
    for problem in (pno.FunctionProblem(top_two, "max"), pno.Knapsack(capacity=2)):
        given = values.clone().requires_grad_()
        points = pno.Oracle(problem).solve_regularized(given, gamma, mask=upstream > -0.5)
        results.append((points, *torch.autograd.grad(points, given, upstream)))
    torch.testing.assert_close(*results, atol=1e-8, rtol=0)


@pytest.mark.parametrize(
    ("solve", "message"),
    [
        (lambda v: None if v[0] else v, "infeasible"),
        (lambda v: v[1:] if v[0] else v, "2 finite numbers"),
        (lambda v: v * (1 // int(1 - v[0])), "ZeroDivisionError"),
    ],
)
def test_a_failing_function_names_its_sample(solve, message):
    with pytest.raises(pno.PnoError, match=f"sample 1 .*{message}"):
        pno.Oracle(pno.FunctionProblem(solve, "min")).solve([[0, 0], [1, 1]])


def sales(weeks=60):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        itertools.product(range(weeks), ["Rolls", "bread", "cake"]), columns=["week", "product"]
    )
    frame["oven_hours"] = 5 + frame.week % 4
    return frame.assign(demand=rng.uniform(0, 1, len(frame)), margin=lambda f: 14 * f.demand)


@pytest.mark.parametrize("kind", [*GRADIENT_METHODS, pno.BranchAndLearn])
@pytest.mark.parametrize("way", ["file", "function"])
def test_every_method_trains_on_your_problem(gurobi, kind, way):
    problem = (
        pno.ModelFile(BAKERY, "bake") if way == "file" else pno.FunctionProblem(top_two, "max")
    )
    known = {"oven": "oven_hours"} if way == "file" else None
    settings = {"instance": "week", "item": "product", "predict": {"values": "margin"}}
    data = pno.Table(
        sales(20), problem=problem, known=known, features=["demand"], batch_size=4, **settings
    )
    method = kind()
    if kind is pno.CaVE or (kind is pno.LAVA and way == "function"):
        with pytest.raises(pno.InputError, match="needs"):
            trainer().fit(method, data)
        return
    trainer(max_epochs=4).fit(method, data)
    assert method.scores["val"]["quality"] > 0.9


def test_a_model_file_through_the_command_line(gurobi):
    Path("bakery.lp").write_bytes(BAKERY.read_bytes())
    Path("data.yaml").write_text(
        code_blocks("docs/problems.md", "yaml")[0].replace("examples/", "")
    )
    sales().to_csv("sales.csv", index=False)
    best = fit("-c", "data.yaml", "--model=Regressor") / "checkpoints" / "best.ckpt"
    Path("bakery.lp").unlink()
    rows = "week,product,oven_hours,demand\n1,cake,3,.2\n1,rolls,3,.4\n1,bread,3,.65\n2,cake,9,.5"
    Path("new.csv").write_text(rows)
    run(
        "predict",
        "--ckpt_path",
        best,
        "--data.path=new.csv",
        "--output=out.csv",
        "--data.optional_items=true",
    )
    assert pd.read_csv("out.csv").decision.tolist() == [0, 4, 1, 3]
    assert pd.read_csv("out.others.csv").to_dict("list") == {"week": [1, 2], "overtime": [3, 0]}


def test_a_checkpoint_imports_a_function_only_when_it_is_named():
    Path("mine.py").write_text("def positive(values):\n    return values > 0\n")
    sales().to_csv("sales.csv", index=False)
    problem = {
        "class_path": "FunctionProblem",
        "init_args": {"solve": "mine.positive", "sense": "max"},
    }
    settings = {"path": "sales.csv", "problem": problem, "instance": "week"}
    data = {"class_path": "Table", "init_args": settings | {"predict": {"values": "margin"}}}
    sys.path.append(str(Path.cwd()))
    best = fit(f"--data={json.dumps(data)}", "--model=SPOPlus") / "checkpoints" / "best.ckpt"
    command = "-m", "pno_lightning", "test", "--ckpt_path", best
    assert "--data.problem.solve mine.positive" in forked(*command).stderr
    assert forked(*command, "--data.problem.solve", "mine.positive").returncode == 0


@pytest.mark.parametrize("name", ["knapsack", "path", "tour"])
def test_pyepo_models_give_their_own_optima(gurobi, name):
    models = pytest.importorskip("pyepo.model.grb")
    model = {
        "knapsack": lambda: models.knapsackModel([[3, 4, 5, 2], [1, 1, 4, 4]], [8, 6]),
        "path": lambda: models.shortestPathModel((3, 4)),
        "tour": lambda: models.tspDFJModel(6),
    }[name]()
    problem = pno.from_pyepo(model)
    assert isinstance(problem, pno.FunctionProblem) == (name == "tour")
    values = torch.rand(5, model.num_cost, dtype=torch.float64)
    found = (problem.item_decisions(pno.Oracle(problem).solve(values)) * values).sum(dim=1)
    for row, value in zip(values, found, strict=True):
        model.setObj(row)
        assert value == pytest.approx(model.solve()[1], rel=1e-6)


def test_a_problems_settings_cant_be_assigned():
    for problem in (pno.Knapsack([1, 2], 2), pno.VehicleRouting([1, 2, 1], 4)):
        with pytest.raises(pno.InputError, match="capacity can't be assigned"):
            problem.capacity = 1
