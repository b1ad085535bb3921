"""Flows, covers and predicted weights: solving, correcting and scoring."""

import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from helpers import random_network, tensor

import pno_lightning as pno
from pno_lightning.evaluation.outcomes import achieved, settle
from pno_lightning.evaluation.trials import Trials

REMOVALS = ["remove_all", "lowest_value", "lowest_ratio", "heaviest"]


def awkward(rng, *shape):
    """Half reals, half small whole numbers: ties, zeros and negatives."""
    values = rng.normal(3, 3, shape)
    values[::2] = rng.integers(-1, 5, values[::2].shape)
    return values


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scale", [1, 1e-9, 1e12])
def test_every_back_end_returns_the_same_maximum_flow(backend, seed, scale):
    rng = np.random.default_rng(seed)
    edges = random_network(rng, 7, 18)
    problem, capacities = pno.MaxFlow(edges, 0, 6), awkward(rng, 10, len(edges))
    flows = pno.Oracle(problem, backend).solve(capacities * scale) / scale
    np.testing.assert_allclose(flows, pno.Oracle(problem, "native").solve(capacities), atol=1e-8)
    assert pno.Oracle(problem).is_feasible(flows, capacities=capacities).all()
    for flow, row in zip(flows.numpy(), capacities, strict=True):
        graph = nx.DiGraph(
            [(*edge, {"capacity": max(c, 0)}) for edge, c in zip(edges, row, strict=True)]
        )
        arriving = flow[[head == 6 for _, head in edges]].sum()
        assert arriving == pytest.approx(nx.maximum_flow_value(graph, 0, 6), abs=1e-8)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("plain", [True, False])
def test_cover_matches_brute_force(backend, seed, plain):
    rng = np.random.default_rng(seed)
    edges = np.array(random_network(rng, 8, 12))
    costs, values = awkward(rng, 10, 8), awkward(rng, 10, len(edges))
    covers = pno.Oracle(pno.VertexCover(edges), backend).solve(
        costs, **{} if plain else {"edge_values": values}
    )
    subsets = np.array(list(itertools.product([0, 1], repeat=8)))
    for cover, cost, value in zip(covers.numpy(), costs, values, strict=True):
        needed = edges if plain else np.delete(edges, value.argmin(), axis=0)
        assert cover[needed].any(axis=1).all()
        assert cover @ cost == pytest.approx(
            (subsets[subsets[:, needed].any(axis=2).all(axis=1)] @ cost).min()
        )


def test_cover_with_masks(backend):
    oracle = pno.Oracle(pno.VertexCover([(0, 1), (1, 2)]), backend)
    assert oracle.solve([[5, 1, 5]], mask=[1, 0, 1]).tolist() == [[1, 0, 1]]
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        oracle.solve(torch.ones(2, 3), mask=[[1, 1, 1], [0, 0, 1]])


def test_one_edge_cover_meets_negative_costs(backend):
    predicted = tensor([[0, 0]], requires_grad=True)
    loss = pno.spo_plus(predicted, tensor([[1, 2]]), pno.Oracle(pno.VertexCover([(0, 1)]), backend))
    loss.backward()
    assert (loss.tolist(), predicted.grad.tolist()) == ([2], [[0, -2]])


@pytest.mark.parametrize(("correction", "expected"), [("remove_all", 5), ("lowest_value", 0)])
def test_overfull_knapsack(backend, correction, expected):
    oracle = pno.Oracle(pno.Knapsack(capacity=20, values=[1, 2, 3], correction=correction), backend)
    assert oracle.solve(weights=[[5, 5, 5]]).tolist() == [[1, 1, 1]]
    assert pno.regret({"weights": [[5, 5, 5]]}, {"weights": [[10, 10, 10]]}, oracle).tolist() == [
        expected
    ]


@pytest.mark.parametrize(
    ("correction", "kept"),
    [("lowest_value", [0, 1, 1, 1]), ("lowest_ratio", [1, 0, 1, 1]), ("heaviest", [1, 1, 1, 0])],
)
def test_orders_of_removal_and_penalties(correction, kept):
    values, weights = np.array([[2.0, 3, 8, 20]]), np.array([[2.0, 6, 4, 7]])
    problem = pno.Knapsack(capacity=17, correction=correction, penalty_share=0.5, penalty_fee=1)
    lost = pno.regret(
        {"weights": 0 * weights}, {"weights": weights}, pno.Oracle(problem), values=values
    )
    removed = values[0] @ (1 - np.array(kept))
    assert lost.item() == 31 - (33 - removed) + 0.5 * removed + 1


@pytest.mark.parametrize("correction", ["scale", "reroute"])
def test_two_edge_path(backend, correction):
    oracle = pno.Oracle(pno.MaxFlow([(0, 1), (1, 2)], 0, 2, correction), backend)
    assert oracle.solve([[4, 5]]).tolist() == [[4, 4]]
    assert pno.regret([[4, 5]], [[2, 5]], oracle).tolist() == [0]


@pytest.mark.parametrize(
    ("options", "expected"), [({"correction": "scale"}, 6), ({}, 0), ({"path_fee": 1.5}, 1.5)]
)
def test_a_closed_route(backend, options, expected):
    oracle = pno.Oracle(pno.MaxFlow([(0, 1), (1, 3), (0, 2), (2, 3)], 0, 3, **options), backend)
    assert pno.regret([[2, 2, 2, 2]], [[-1, 9, 6, 7]], oracle).tolist() == [expected]


def test_the_wrong_edge_left_out(backend):
    oracle = pno.Oracle(pno.VertexCover([(0, 1), (2, 3)], costs=[1, 2, 4, 8]), backend)
    # The plan {0} gains 2 and 3, at a cost of 13; the optimum is {2}.
    assert pno.regret({"edge_values": [[2, 1]]}, {"edge_values": [[1, 2]]}, oracle).tolist() == [9]


def case(name, rng):
    edges = random_network(rng, 7, 14)
    if name in REMOVALS:
        problem = pno.Knapsack(capacity=8, correction=name, penalty_share=0.2, penalty_fee=0.5)
        return problem, {"weights": 7}, {"values": awkward(rng, 60, 7)}
    if name == "cover":
        return pno.VertexCover(edges), {"costs": 7, "edge_values": len(edges)}, {}
    options = {"correction": name, "path_fee": 0.5 * (name == "reroute")}
    return pno.MaxFlow(edges, 0, 6, **options), {"capacities": len(edges)}, {}


@pytest.mark.parametrize("name", [*REMOVALS, "cover", "scale", "reroute"])
@pytest.mark.parametrize("seed", range(3))
def test_the_contract_of_a_correction(backend, name, seed):
    rng = np.random.default_rng(seed)
    problem, widths, known = case(name, rng)
    true = {key: awkward(rng, 60, width) for key, width in widths.items()}
    predicted = {key: awkward(rng, *v.shape) for key, v in true.items()}
    for key in true:
        predicted[key][:10] = true[key][:10]
    oracle = pno.Oracle(problem, backend)
    plan = Trials(oracle, true, known).plan(np.arange(60), predicted)
    outcome = settle(oracle, plan)
    feasible = oracle.is_feasible(plan.decisions, **true).numpy()
    assert 10 <= feasible.sum() < 60
    assert np.array_equal(outcome.corrected[feasible], plan.decisions[feasible])
    assert not outcome.penalty[feasible].any()
    assert oracle.is_feasible(outcome.corrected, **true).all()
    lost = plan.worth(oracle.solve(**true, **known).numpy()) - achieved(oracle, plan)
    assert lost.min() > -1e-9
    np.testing.assert_allclose(pno.regret(predicted, true, oracle, **known), lost, atol=1e-9)
    np.testing.assert_allclose(lost[:10], 0, atol=1e-9)
    if isinstance(problem, pno.MaxFlow):  # its ties are fixed too
        np.testing.assert_allclose(
            pno.regret(predicted, true, pno.Oracle(problem, "native")), lost, atol=1e-8
        )


def keep_the_first(plan):
    plan.decisions[:, 1:] = 0
    return plan.decisions


def regret_with(**options):
    oracle = pno.Oracle(pno.Knapsack(capacity=20, values=[1, 2, 3], **options))
    return pno.regret(
        {"weights": [[10] * 3, [5] * 3]}, {"weights": [[10] * 3] * 2}, oracle
    ).tolist()


def test_own_correction_and_penalty_see_infeasible_plans_only():
    def moved(plan, corrected):
        return 10 * (plan.decisions - corrected).sum(axis=1)

    assert regret_with(correction=keep_the_first, penalty=moved) == [0, 24]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: regret_with(correction=lambda plan: plan.decisions),
            "sample 1 .*left its decision infeasible",
        ),
        (
            lambda: regret_with(correction=lambda plan: 0.5 * plan.decisions),
            "left its decision infeasible",
        ),
        (lambda: regret_with(correction=lambda plan: 0), r"correction returned shape \[\]"),
        (lambda: regret_with(penalty=lambda plan, x: -x.sum(axis=1)), "sample 1 .*0 or more"),
        (lambda: regret_with(correction="lowest_vale"), "Did you mean 'lowest_value'"),
        (lambda: regret_with(penalty=3), "must be a function"),
        (lambda: pno.MaxFlow([(1, 0)], 0, 1), "no path leads"),
        (lambda: pno.MaxFlow([(0, 1)], 0, 5), "source and sink"),
        (lambda: pno.MaxFlow([(0, 1)], 0, 1, "scale", path_fee=1), "path_fee goes with"),
        (lambda: pno.VertexCover([(0, 1), (2, 2)]), "edge 1 is"),
        (lambda: pno.VertexCover([]), "one or more pairs"),
        (
            lambda: pno.Oracle(pno.VertexCover([(0, 1)])).solve([[1, 1]], edge_values=[[1, 2]]),
            "edge_values has shape",
        ),
        (lambda: pno.Oracle(pno.MaxFlow([(0, 1)], 0, 1)).solve(), "needs capacities"),
        (
            lambda: pno.Oracle(pno.MaxFlow([(0, 1)], 0, 1)).solve([[1], [np.nan]]),
            "sample 1 .*capacities",
        ),
        (
            lambda: pno.spo_plus([[1]], [[1]], pno.Oracle(pno.MaxFlow([(0, 1)], 0, 1))),
            "needs a predicted objective",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(pno.InputError, match=message):
        call()
