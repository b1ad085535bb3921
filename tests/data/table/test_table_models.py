"""A table feeds any parameter of a user's model, and gets its decisions back by name."""

import pickle
import shutil
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, code_blocks, trainer
from scipy.optimize import linprog, minimize

import pno_lightning as pno

cp = pytest.importorskip("cvxpy")


def from_the_manual(word):
    (code,) = (block for block in code_blocks("docs/table.md", "python") if word in block)
    assert len([line for line in code.splitlines() if line]) < 20
    shutil.copytree(ROOT / "examples", "examples")
    exec(code, names := {})
    return names


def test_the_manuals_battery_earns_what_an_independent_scorer_finds():
    names = from_the_manual("discharge")
    history = pd.read_csv("examples/prices.csv", parse_dates=["stamp"])
    plan, regrets = pno.predict(names["method"], history), []
    running = np.tril(np.ones((24, 24)))
    flows = np.hstack([0.9 * running, -running])
    for _, day in plan.groupby(plan.stamp.dt.date):
        start = day.start.iloc[0]
        np.testing.assert_allclose(
            day.level, start + flows @ [*day.charge, *day.discharge], atol=1e-6
        )
        assert day.level.between(-1e-6, 2 + 1e-6).all()
        limits = np.repeat([2 - start, start], 24)
        best = linprog([*day.price, *-day.price], np.vstack([flows, -flows]), limits, bounds=(0, 1))
        regrets.append(-best.fun - day.price @ (day.discharge - day.charge))
    scores = names["scores"]
    assert scores["regret"] == pytest.approx(np.mean(regrets[-scores["samples"] :]), abs=1e-5)
    assert 0 < scores["relative_regret"] < 0.3
    assert {"charge", "discharge", "level"} <= set(names["plan"])


def test_the_manuals_portfolio_earns_what_an_independent_scorer_finds():
    names = from_the_manual("quad_form")
    plan, risk = pno.predict(names["method"], "examples/returns.csv"), names["risk"]
    scores, regrets = names["scores"], []
    for _, week in plan.astype({"week": int, "gain": float}).groupby("week"):
        week = week.set_index("share").loc[["OIL", "BANK", "TECH"]]

        def loss(weights, gains=week.gain.to_numpy()):  # noqa: B008
            return weights @ risk @ weights - gains @ weights

        whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
        best = minimize(loss, [1 / 3] * 3, bounds=[(0, 1)] * 3, constraints=whole, tol=1e-12)
        assert week.weight.sum() == pytest.approx(1)
        regrets.append(loss(week.weight.to_numpy()) - best.fun)
    assert scores["regret"] == pytest.approx(np.mean(regrets[-scores["samples"] :]), abs=1e-6)


def shipping(items=None, shops=3):
    ship = cp.Variable((2, shops), name="ship", nonneg=True)
    cost, need = cp.Parameter((2, shops), name="cost"), cp.Parameter(shops, name="need")
    stock, rent = cp.Parameter(2, name="stock"), cp.Variable(2, name="rent", nonneg=True)
    rules = [cp.sum(ship, axis=0) == need, cp.sum(ship, axis=1) <= stock + rent]
    total = cp.sum(cp.multiply(cost, ship)) + 20 * cp.sum(rent)
    return pno.from_cvxpy(cp.Problem(cp.Minimize(total), rules), items=items)


def routes(shops=3):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(15), ["d1", "d2"], range(1, shops + 1)])
    frame = index.to_frame(index=False, name=["day", "depot", "shop"])
    frame["km"] = frame["cost"] = rng.uniform(1, 9, len(frame))
    frame["need"] = rng.uniform(1, 5, (15, shops))[frame.day, frame.shop - 1]
    frame["stock"] = rng.uniform(1, 5, (15, 2))[frame.day, 1 * (frame.depot == "d2")]
    return frame.sample(frac=1, random_state=0)


def assert_ships_at_least_cost(plan):
    for _, day in plan.sort_values(["depot", "shop"]).groupby("day"):
        need, stock = day.groupby("shop").need.first(), day.groupby("depot").stock.first()
        count = len(need)
        sent = np.hstack([np.kron(np.eye(2), np.ones(count)), -np.eye(2)])
        received = np.hstack([np.eye(count), np.eye(count), np.zeros((count, 2))])
        best = linprog([*day.cost, 20, 20], sent, stock, received, need)
        found = [*day.ship, *day.filter(like="rent").iloc[0]]
        np.testing.assert_allclose(found, best.x, atol=1e-6)


GRID = [(depot, shop) for depot in ("d1", "d2") for shop in (1, 2, 3)]
NAMED = {"cost": GRID, "ship": GRID, "need": [1, 2, 3], "stock": ["d1", "d2"]}


@pytest.mark.parametrize(
    ("items", "shops", "item"),
    [
        (None, 3, ["depot", "shop"]),
        (None, 3, ["shop", "depot"]),
        (None, 2, ["depot", "shop"]),
        (NAMED, 3, ["depot", "shop"]),
    ],
)
def test_a_matrix_by_two_columns_with_vectors_along_its_sides(items, shops, item):
    frame, known = routes(shops), {"need": "need", "stock": "stock"}
    settings = {"instance": "day", "item": item, "predict": {"cost": "cost"}, "known": known}
    method = pno.fit(pno.Regressor(), pno.Table(frame, problem=shipping(items, shops), **settings))
    assert_ships_at_least_cost(pno.predict(method, frame))
    frame.loc[0, "need"] += 1
    with pytest.raises(pno.InputError, match=r"column 'need'.*must be the same throughout day 0"):
        pno.predict(method, frame)


def test_a_matrix_and_a_vector_from_several_columns():
    frame = routes().sort_index()
    wide = frame.pivot(index=["day", "shop", "need"], columns="depot", values=["cost", "stock"])
    wide = wide.set_axis(["c1", "c2", "s1", "s2"], axis=1).reset_index().assign(x=lambda f: f.need)
    known = {"cost": ["c1", "c2"], "stock": ["s1", "s2"]}
    settings = {"instance": "day", "item": "shop", "predict": {"need": "need"}, "known": known}
    samples = pno.Table(wide, problem=shipping(), **settings).samples("train")
    np.testing.assert_array_equal(samples.known["cost"][0].ravel(), frame.cost[:6])
    np.testing.assert_array_equal(samples.known["stock"][0], frame.stock[[0, 3]])
    np.testing.assert_array_equal(samples.labels[0], frame.need[:3])


def test_vectors_of_different_lengths_and_variables_without_rows():
    make, spare = cp.Variable(3, name="make", nonneg=True), cp.Variable(name="spare", nonneg=True)
    margin, hours = cp.Parameter(3, name="margin"), cp.Parameter(2, name="hours")
    uses = np.array([[1, 2, 3], [3, 1, 1]])
    rules = [uses @ make + spare * np.array([1, 0]) <= hours]
    problem = pno.from_cvxpy(cp.Problem(cp.Maximize(margin @ make + 0.5 * spare), rules))
    rng, names = np.random.default_rng(0), ["p1", "p2", "p3", "line 1", "line 2"]
    frame = pd.DataFrame({"day": np.arange(15).repeat(5), "what": names * 15})
    frame["x"] = frame["margin"] = np.where(frame.what > "p", rng.uniform(1, 3, 75), np.nan)
    frame["hours"] = np.where(frame.what > "p", np.nan, rng.uniform(5, 9, 75))
    settings = {"instance": "day", "item": "what", "predict": {"margin": "margin"}}
    data = pno.Table(frame, problem=problem, known={"hours": "hours"}, **settings)
    method = pno.fit(pno.Regressor(), data)
    plan = pno.predict(method, frame.drop(columns="margin"))
    for _, day in plan.groupby("day"):
        best = linprog([*-day.x[:3], -0.5], np.c_[uses, [1, 0]], day.hours[3:])
        np.testing.assert_allclose([*day.make[:3], day.spare.iloc[0]], best.x, atol=1e-6)
        assert day.make[3:].isna().all()
    trainer().predict(method, data)
    data.write_decisions(Path("out.csv"), method.sample_results)
    assert list(pd.read_csv("out.csv"))[-3:] == ["prediction", "decision", "make"]
    others = pd.read_csv("out.others.csv")
    assert list(others) == ["day", "spare"]
    np.testing.assert_allclose(others.spare, plan.groupby("day").spare.first(), atol=1e-9)


@pytest.mark.parametrize("columns", [["fish"], ["fish", "lamb"]])
def test_one_row_an_instance_with_a_column_for_each_demand(columns):
    shape = () if len(columns) == 1 else (len(columns),)
    order, demand = cp.Variable(shape, name="order"), cp.Parameter(shape, name="demand")
    cost = cp.sum(9 * cp.pos(demand - order) + 2 * cp.pos(order - demand))
    frame = pd.DataFrame({"day": range(30), "sun": np.random.default_rng(0).random(30)})
    frame = frame.assign(fish=10 + 5 * frame.sun, lamb=30 - 8 * frame.sun)
    problem = pno.from_cvxpy(cp.Problem(cp.Minimize(cost)))
    settings = {"instance": "day", "predict": {"demand": columns}, "features": ["sun"]}
    method = pno.fit(pno.Regressor(), pno.Table(frame, problem=problem, **settings))
    plan = pno.predict(method, frame[["day", "sun"]])
    for added in ("order", "prediction"):
        np.testing.assert_allclose(plan.filter(like=added), frame[columns], rtol=1e-5)


def test_each_trip_has_its_own_source_and_sink():
    rng, towns = np.random.default_rng(0), ["Aix", "Bern", "Le Mans", "Graz"]
    roads = [(u, v) for u in towns for v in towns if u != v]
    trips = [(trip, *road, *roads[trip]) for trip in range(12) for road in roads]
    frame = pd.DataFrame(trips, columns=["trip", "u", "v", "start", "goal"])
    frame["km"] = frame["minutes"] = rng.uniform(1, 3, len(frame)) ** 3
    frame["goal"] = frame.goal.str.upper()
    settings = {"instance": "trip", "item": ["u", "v"], "predict": {"costs": "minutes"}}
    ends = {"source": "start", "sink": "goal"}
    method = pno.fit(
        pno.Regressor(), pno.Table(frame, problem=pno.ShortestPath(), known=ends, **settings)
    )
    for trip, rows in pno.predict(method, frame).groupby("trip"):
        graph = networkx.from_pandas_edgelist(rows, "u", "v", "km", networkx.DiGraph)
        shortest = networkx.shortest_path_length(graph, *roads[trip], "km")
        assert rows.decision @ rows.km == pytest.approx(shortest)
    with pytest.raises(pno.InputError, match=r"'Berne' is no possible source. Did you mean 'bern'"):
        pno.predict(method, frame.assign(start="Berne"))


def test_a_state_with_one_entry_more_stands_beside_the_slots():
    buy, held = cp.Variable(3, name="buy"), cp.Variable(4, name="held")
    gain = cp.Parameter(3, name="gain")
    rules = [held[0] == 5, held[1:] == held[:-1] + buy, buy >= 0, buy <= 1]
    problem = pno.from_cvxpy(cp.Problem(cp.Maximize(gain @ buy), rules))
    frame = pd.DataFrame({"day": np.arange(10).repeat(3), "x": [1, -1, 1] * 10})
    data = pno.Table(
        frame.assign(y=frame.x), problem=problem, instance="day", predict={"gain": "y"}
    )
    plan = pno.predict(pno.fit(pno.Regressor(), data), frame[:3])
    assert (plan.held.tolist(), plan["held[3]"].tolist()) == ([5, 6, 6], [7] * 3)
    data.trainer = None
    assert pickle.loads(pickle.dumps(data)).notes() == data.notes()  # as ddp_spawn sends it
