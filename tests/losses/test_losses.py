"""Each loss beside PyEPO's, and against its own definition."""

from functools import partial

import numpy as np
import pytest
import torch
from helpers import feasible_subsets, tensor

import pno_lightning as pno

WEIGHTS = [[3, 4, 5, 2, 6, 3], [1, 1, 4, 4, 2, 3]]


@pytest.fixture(params=["max", "min"])
def pair(request, gurobi):
    """Our oracle and PyEPO's model of one problem, and predictions, truths and optima."""
    models = pytest.importorskip("pyepo.model.grb")
    if request.param == "max":
        problem, model = pno.Knapsack(WEIGHTS, [10, 8]), models.knapsackModel(WEIGHTS, [10, 8])
    else:
        problem, model = pno.ShortestPath.grid(3, 3), models.shortestPathModel((3, 3))
    oracle, (predicted, true) = pno.Oracle(problem), 1 + 2 * torch.rand(2, 4, problem.size)
    return oracle, model, predicted, true, oracle.solve(true)


def value_and_gradient(loss, predicted):
    predicted = predicted.clone().requires_grad_()
    value = loss(predicted)
    (value * torch.arange(1, len(value) + 1)).sum().backward()
    return value.detach(), predicted.grad / torch.arange(1, len(value) + 1)[:, None]


def rivals(oracle, model, true, best, draws=1):
    import pyepo
    from pyepo import func

    dataset = object.__new__(pyepo.data.dataset.optDataset)
    dataset.sols = best
    each, noisy = {"reduction": "none"}, {"n_samples": draws, "sigma": 0.5}
    pooled, pool = each | {"dataset": dataset}, pno.SolutionPool(best)

    def task(layer):
        return lambda p: -oracle.utility(true, layer(p))

    return {
        "spo_plus": (
            lambda p: pno.spo_plus(p, true, oracle),
            lambda p: func.SPOPlus(model, **each)(p, true, best, (true * best).sum(1, True)),
        ),
        "identity": (lambda p: pno.identity(p, true, oracle, "none"), task(func.NID(model))),
        "blackbox": (lambda p: pno.blackbox(p, true, oracle, 3), task(func.DBB(model, 3))),
        "backward": (
            lambda p: pno.perturbation_gradient(p, true, oracle, 0.7),
            lambda p: func.PG(model, 0.7, **each)(p, true),
        ),
        "central": (
            lambda p: pno.perturbation_gradient(p, true, oracle, 0.7, central=True),
            lambda p: func.PG(model, 0.7, True, **each)(p, true),
        ),
        "nce": (
            lambda p: pno.contrastive(p, true, oracle, pool),
            lambda p: func.NCE(model, **pooled)(p, best),
        ),
        "map": (
            lambda p: pno.contrastive(p, true, oracle, pool, hardest=True),
            lambda p: func.CMAP(model, **pooled)(p, best),
        ),
        "pointwise": (
            lambda p: pno.pointwise_ranking(p, true, oracle, pool),
            lambda p: func.ptLTR(model, **pooled)(p, true),
        ),
        "pairwise": (
            lambda p: pno.pairwise_ranking(p, true, oracle, pool),
            lambda p: func.prLTR(model, **pooled)(p, true),
        ),
        "listwise": (
            lambda p: pno.listwise_ranking(p, true, oracle, pool),
            lambda p: func.lsLTR(model, **pooled)(p, true),
        ),
        "perturbed": (
            lambda p: pno.perturbed_optimizer(p, true, oracle, 0.5, 50_000),
            task(func.DPO(model, **noisy)),
        ),
        "perturbed times": (
            lambda p: pno.perturbed_optimizer(p, true, oracle, 0.5, 50_000, True),
            task(func.DPOMul(model, **noisy)),
        ),
        "fenchel_young": (
            lambda p: pno.fenchel_young(p, true, oracle, best, 0.5, 50_000),
            partial(func.PFY(model, **noisy, **each), true_sol=best),
        ),
        "fenchel_young times": (
            lambda p: pno.fenchel_young(p, true, oracle, best, 0.5, 50_000, True),
            partial(func.PFYMul(model, **noisy, **each), true_sol=best),
        ),
        "imle": (
            lambda p: pno.imle(p, true, oracle, 1, 0.5, 50_000),
            task(func.IMLE(model, **noisy, lambd=1)),
        ),
    }


def summed(loss, predicted):
    predicted = predicted.clone().requires_grad_()
    value = loss(predicted)
    value.sum().backward()
    return value.detach(), predicted.grad


EXACT = "spo_plus identity blackbox backward central nce map pointwise pairwise listwise"


@pytest.mark.parametrize("name", EXACT.split())
def test_deterministic_loss_matches_pyepo(pair, name):
    oracle, model, predicted, true, best = pair
    ours, theirs = rivals(oracle, model, true, best)[name]
    found = value_and_gradient(ours, predicted)
    torch.testing.assert_close(found, summed(theirs, predicted), atol=2e-5, rtol=1e-5)
    assert found[1].any()


@pytest.mark.parametrize(
    "name", ["perturbed", "perturbed times", "fenchel_young", "fenchel_young times", "imle"]
)
def test_stochastic_loss_matches_pyepo_in_expectation(pair, name):
    oracle, model, predicted, true, best = pair
    predicted, true, best = predicted[:1], true[:1], best[:1]
    ours, theirs = rivals(oracle, model, true, best, draws=40)[name]
    runs = [summed(theirs, predicted) for _ in range(25)]
    for found, drawn in zip(summed(ours, predicted), zip(*runs, strict=True), strict=True):
        error, mean = torch.std_mean(torch.stack(drawn), dim=0)
        assert ((found - mean).abs() <= 4.5 * error / 5 + 0.004).all()
        assert mean.abs().max() > error.max() / 2  # or a zero gradient would pass


@pytest.mark.parametrize("projection", ["norm", "mean", "both"])
def test_identity_has_the_gradient_of_its_projection(projection):
    (predicted, true), mask = torch.randn(2, 3, 6), torch.arange(6) < 4

    def projected(values):
        values = values[:, :4] - values[:, :4].mean(1, True) * (projection != "norm")
        values = values if projection == "mean" else values / values.norm(dim=1, keepdim=True)
        return -(values * true[:, :4]).sum(dim=1)

    oracle = pno.Oracle(pno.Knapsack(capacity=2))
    found = summed(lambda p: pno.identity(p, true, oracle, projection, mask=mask), predicted)
    torch.testing.assert_close(found[1], summed(projected, predicted)[1])


NOISY = (
    pno.perturbed_optimizer,
    pno.fenchel_young,
    pno.imle,
    pno.blackbox,
    pno.perturbation_gradient,
)


@pytest.mark.parametrize("loss", NOISY)
def test_one_call_solves_each_copy_under_its_own_samples_constraints(loss, monkeypatch):
    oracle, calls = pno.Oracle(pno.Knapsack()), []
    solve, decide = oracle.solve, oracle.decide
    monkeypatch.setattr(oracle, "decide", lambda *a: calls.append(1) or decide(*a))
    predicted, true = torch.rand(2, 3, 4)
    known = {"capacity": [0, 1, 2], "mask": [[1, 1, 1, 1], [1, 1, 1, 1], [1, 1, 1, 0]]}
    given = {"solution": solve(true, **known)} if loss is pno.fenchel_young else {}
    value, gradient = summed(lambda p: loss(p, true, oracle, **given, **known), predicted)
    assert len(calls) == 1
    assert value[0] == gradient[0].abs().sum() == gradient[2, 3] == 0 != value[1]
    with pytest.raises(pno.InfeasibleError, match="sample 2 "):
        loss(predicted, true, oracle, capacity=[1, 1, -1])


@pytest.mark.parametrize("rows", [1, 2])
def test_the_relaxation_matches_scipy(backend, rows):
    from scipy.optimize import linprog

    oracle = pno.Oracle(pno.Knapsack(WEIGHTS[:rows], 7.5), backend)
    predicted, true = torch.randn(2, 10, 6, dtype=torch.float64) + 1
    found = pno.spo_plus(predicted, true, oracle, relaxed=True)
    for loss, shifted, values in zip(found, 2 * predicted - true, true, strict=True):
        there, best = (
            linprog(-v, WEIGHTS[:rows], [7.5] * rows, bounds=(0, 1)).x for v in (shifted, values)
        )
        assert loss == pytest.approx(shifted.numpy() @ (there - best), abs=1e-7)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_worst_regret_matches_brute_force(backend, scale):
    rng, subsets = np.random.default_rng(0), feasible_subsets(np.array(WEIGHTS), np.array([10, 8]))
    predicted, true = rng.integers(-1, 2, (40, 6)), rng.normal(1, 1, (40, 6))
    predicted[0] = 0
    seeming, real = predicted @ subsets.T, true @ subsets.T
    worst = np.where(seeming == seeming.max(axis=1, keepdims=True), real, np.inf).min(axis=1)
    found = pno.worst_regret(
        scale * predicted, true, pno.Oracle(pno.Knapsack(WEIGHTS, [10, 8]), backend)
    )
    np.testing.assert_allclose(found, real.max(axis=1) - worst, atol=1e-9)


def test_the_pool_keeps_distinct_decisions_and_drops_the_oldest():
    rows = torch.eye(5)
    pool = pno.SolutionPool(rows[[0, 0]], capacity=3)
    for added in ([1, 0], [2], [3, 2, 3]):
        pool.add(rows[added])
    assert sorted(pool.decisions.argmax(dim=1).tolist()) == [1, 2, 3]
    pool.add(rows[[0]])
    assert sorted(pool.decisions.argmax(dim=1).tolist()) == [0, 2, 3]


def test_a_caching_oracle_solves_its_share_of_calls():
    pool = pno.SolutionPool([[1, 0, 0]])
    oracle = pno.CachingOracle(pno.Knapsack(capacity=1), pool, solve_ratio=0.5)
    values = tensor([[0, 2, 1], [0, 1, 2], [0, 1, 2], [1, 0, 2]])
    assert [oracle.solve(row[None]).argmax().item() for row in values] == [1, 1, 2, 2]
    with pytest.raises(pno.InputError, match="capacity may differ"):
        oracle.solve(values, capacity=[1, 2, 1, 1])
