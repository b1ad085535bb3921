import itertools

import numpy as np
import pandas as pd
import pytest
import torch

import pno_lightning as pno

RNG = np.random.default_rng(0)


def driven(problem, routes):
    counts = np.zeros((problem.nodes, problem.nodes))
    for route in routes:
        np.add.at(counts, (route[:-1], route[1:]), 1)
    return (counts + counts.T)[np.triu_indices(problem.nodes, 1)]


def all_tours(problem):
    orders = itertools.permutations(range(1, problem.nodes))
    return np.array([driven(problem, [[0, *order, 0]]) for order in orders])


def all_routings(problem, demands, capacity, vehicles, stops):
    found = []
    for order in itertools.permutations(range(1, problem.nodes)):
        for count in range(vehicles):
            for cuts in itertools.combinations(range(1, len(order)), count):
                groups = np.split(np.array(order), cuts)
                if all(len(g) >= stops and demands[g - 1].sum() <= capacity for g in groups):
                    found.append(driven(problem, [[0, *group, 0] for group in groups]))
    return np.unique(found, axis=0)


def varied_costs(samples, edges):
    """Of either sign, tied, in odd units, and with roads that are as good as closed."""
    normal, closed = RNG.normal(size=(samples, edges)), RNG.random((samples, edges)) < 0.2
    kinds = normal, normal.round(), normal.round() / 10, 1e-12 * normal, 1e3 + normal
    return np.vstack([*kinds, normal + 1e6 * closed, 0 * normal[:1]])


def assert_optimal(problem, backend, costs, decisions):
    found = (pno.Oracle(problem, backend).solve(costs).numpy() * costs).sum(axis=1)
    np.testing.assert_allclose(found, (costs @ decisions.T).min(axis=1), rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("nodes", [3, 4, 7])
def test_tours_match_brute_force(backend, nodes):
    problem = pno.TravellingSalesman(nodes)
    costs = varied_costs(100 if backend == "native" else 2, problem.size)
    assert_optimal(problem, backend, costs, all_tours(problem))


@pytest.mark.parametrize(("vehicles", "stops"), [(2, 1), (5, 1), (3, 2)])
def test_routes_match_brute_force(backend, vehicles, stops):
    demands = np.array([3, 1, 0, 4, 2])
    problem = pno.VehicleRouting(demands, 6, vehicles, single_stops=stops == 1)
    costs = varied_costs(10 if backend == "native" else 1, problem.size)
    assert_optimal(problem, backend, costs, all_routings(problem, demands, 6, vehicles, stops))


def test_the_own_searches_leave_no_ordinary_sample_to_a_solver():
    for problem in (pno.TravellingSalesman(30), pno.VehicleRouting(RNG.uniform(0, 9, 12), 20)):
        gains = RNG.normal(size=(20, problem.size))
        assert problem.formulation(problem.size, {}).admits(problem.solve(gains, True, {})).all()


def test_a_mask_closes_roads():
    problem = pno.TravellingSalesman(7)
    tours, costs = all_tours(problem), RNG.normal(size=(50, 21))
    mask = (RNG.random((50, 21)) < 0.4) | (tours[:50] > 0)
    found = pno.Oracle(problem).solve(costs, mask).numpy()
    least = np.where(~mask @ tours.T > 0, np.inf, costs @ tours.T).min(axis=1)
    np.testing.assert_allclose((found * costs).sum(axis=1), least)
    apart = driven(problem, [[0, 1, 2, 0], [3, 4, 5, 6, 3]])
    assert not pno.Oracle(problem).is_feasible(apart[None])
    with pytest.raises(pno.InfeasibleError, match="sample 1"):
        pno.Oracle(problem).solve(costs[:2], np.stack([mask[0], apart > 0]))


def test_an_overloaded_route_is_infeasible_and_routes_read_back():
    problem = pno.VehicleRouting([2, 2, 1, 1], capacity=3)
    routings = [[0, 1, 3, 0], [0, 2, 0], [0, 4, 0]], [[0, 1, 2, 0], [0, 3, 4, 0]]
    decisions = np.array([driven(problem, routes) for routes in routings])
    assert pno.Oracle(problem).is_feasible(decisions).tolist() == [True, False]
    assert problem.routes(decisions[0]) == routings[0]
    with pytest.raises(pno.InputError, match="one feasible decision"):
        problem.routes(decisions[1])
    with pytest.raises(pno.InfeasibleError, match="problem's own settings"):
        pno.Oracle(pno.VehicleRouting([2] * 5, 5, vehicles=2)).solve(np.ones((1, 15)))


@pytest.mark.parametrize("nodes", [20, 50])
def test_large_tours_match_pyepo(gurobi, nodes):
    models = pytest.importorskip("pyepo.model.grb")
    costs = pno.SyntheticTSP(nodes).generate()[1][:3]
    costs[2] = 2 * costs[0] - 3 * costs[1]
    assert_as_theirs(pno.TravellingSalesman(nodes), models.tspDFJModel(nodes), costs)


@pytest.mark.parametrize(("nodes", "samples"), [(12, 3), (21, 2)])
def test_large_routes_match_pyepo(gurobi, nodes, samples):
    models, data = pytest.importorskip("pyepo.model.grb"), pno.SyntheticRouting(nodes)
    problem = data.make_problem()
    theirs = models.vrpRCIModel(nodes, 30 * problem.loads[1:], 30, 5)
    assert_as_theirs(problem, theirs, data.generate()[1][:samples])


def assert_as_theirs(problem, theirs, costs):
    for own, decision in zip(costs, pno.Oracle(problem).solve(costs).numpy(), strict=True):
        theirs.setObj(own)
        assert own @ decision == pytest.approx(theirs.solve()[1], rel=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pno.TravellingSalesman(2), "3 to 1,000 nodes"),
        (lambda: pno.TravellingSalesman(10**6), "3 to 1,000 nodes"),
        (lambda: pno.TravellingSalesman(["a", "b", "a"]), "must differ"),
        (lambda: pno.VehicleRouting([1, 4], 3), "node 2 .* from 0 to 3, a vehicle's capacity"),
        (lambda: pno.VehicleRouting([2, 2, 2], 3, 2), "fill 3 vehicles"),
        (lambda: pno.VehicleRouting([1], 3, single_stops=False), "node 1 .* single_stops"),
        (lambda: pno.VehicleRouting([1, 3, 1], 3, single_stops=False), "node 2 can share"),
        (lambda: pno.VehicleRouting([2, 2], 3, 1), "fill 2 vehicles"),
    ],
)
def test_bad_problems(make, message):
    with pytest.raises(pno.InputError, match=message):
        make()


def test_a_table_s_rows_find_their_edges_by_name():
    towns, rows = ["Ulm", "Aue", "Hof", "Gera"], []
    for day, (place, pair) in itertools.product(
        range(12), enumerate(itertools.combinations(towns, 2))
    ):
        rows.append(
            {"day": day, "a": pair[0], "b": pair[1], "x": RNG.random(), "cost": place + 1.0}
        )
    frame = pd.DataFrame(rows).sort_values(["day", "a", "b"])
    settings = {"instance": "day", "item": ["a", "b"], "predict": {"costs": "cost"}}
    data = pno.Table(frame, problem=pno.TravellingSalesman(towns), features=["x"], **settings)
    assert data.samples("train").labels_of(torch.arange(1)).tolist() == [[1, 2, 3, 4, 5, 6]]
