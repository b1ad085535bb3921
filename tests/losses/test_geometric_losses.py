"""CaVE, LAVA, Frank-Wolfe, adaptive I-MLE and neighbours' labels, against outside references."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import linprog, nnls

import pno_lightning as pno
from pno_lightning.data.neighbours import neighbour_targets
from pno_lightning.errors import NotApplicableError
from pno_lightning.losses import perturbed as perturbed_losses
from pno_lightning.oracles import geometry

GRID = pno.ShortestPath.grid(3, 4)


@pytest.fixture
def pyepo(gurobi):
    return pytest.importorskip("pyepo")


def values(samples=6, size=17):
    return 1 + torch.rand(samples, size, dtype=torch.float64)


def with_gradient(loss, predicted):
    predicted = predicted.clone().requires_grad_()
    value = loss(predicted)
    return value.detach(), torch.autograd.grad(value.sum(), predicted)[0]


def assert_alike(ours, theirs, predicted, tolerance):
    pair = (with_gradient(loss, predicted) for loss in (ours, theirs))
    torch.testing.assert_close(*pair, atol=tolerance, rtol=0, check_dtype=False)


@pytest.mark.parametrize("kind", ["grid", "knapsack", "tour"])
@pytest.mark.parametrize("exact", [True, False])
def test_cave_matches_pyepo(pyepo, kind, exact):
    weights = [[1 + item % 3 for item in range(17)]]
    problem, model = {
        "grid": (GRID, pyepo.model.grb.shortestPathModel((3, 4))),
        "knapsack": (pno.Knapsack(weights, 12), pyepo.model.grb.knapsackModel(weights, [12])),
        # Five nodes hold no subtour, so neither side has lazy rows to choose among.
        "tour": (pno.TravellingSalesman(5), pyepo.model.grb.tspDFJModel(5)),
    }[kind]
    true, oracle = values(6, problem.size), pno.Oracle(problem)
    data = pyepo.data.dataset.optDatasetConstrs(model, true.numpy(), true.numpy())
    normals = torch.nn.utils.rnn.pad_sequence(data.ctrs, batch_first=True)
    theirs = pyepo.func.CaVE(model, 200, float(exact), reduction="none")
    settings = {"exact": exact, "inner": 0 if exact else 0.2}
    assert_alike(
        lambda p: pno.cave(p, true, oracle, **settings),
        lambda p: theirs(p, normals),
        values(6, problem.size) - 1.4,
        1e-5,
    )


def test_cave_keeps_a_tour_s_lazy_rows():
    problem = pno.TravellingSalesman(6)
    near = np.diff(problem.edges // 3)[:, 0] == 0  # two triangles, far apart
    true, predicted = values(1, 15) + 9 * torch.tensor(~near), values(1, 15)
    oracle = pno.Oracle(problem)
    tour, degrees = oracle.solve(true)[0].numpy(), problem.incidence.toarray()
    assert pno.cave(true, true, oracle) < 1e-12
    normals = np.vstack([degrees, -degrees, np.diag(2 * tour - 1), near]).T
    wanted = -predicted[0].numpy()
    cosine = np.linalg.norm(normals @ nnls(normals, wanted)[0]) / np.linalg.norm(wanted)
    assert pno.cave(predicted, true, oracle).item() == pytest.approx(1 - cosine, abs=1e-9)


def adjacent(vertices, own):
    """Those whose midpoint with `own` is no mixture that involves a third vertex."""
    system = np.vstack([vertices.T, np.ones(len(vertices))])
    for other in vertices[(vertices != own).any(axis=1)]:
        third = (vertices != own).any(axis=1) & (vertices != other).any(axis=1)
        if linprog(-1.0 * third, A_eq=system, b_eq=[*(own + other) / 2, 1]).fun > -1e-9:
            yield other


@pytest.mark.parametrize("problem", [GRID, pno.BipartiteMatching(2, 3)])
def test_lava_sums_over_the_adjacent_vertices(problem):
    oracle, sign = pno.Oracle(problem), problem.objective_function.sign
    vertices = oracle.solve(torch.randn(999, problem.size)).unique(dim=0).double().numpy()
    true, predicted = values(3, problem.size), values(3, problem.size)
    optima = oracle.solve(true).numpy()
    moves = [torch.tensor(np.array([*adjacent(vertices, own)]) - own) for own in optima]

    def by_hand(p):
        return torch.stack(
            [(sign * m @ own).clamp(min=-0.1).sum() for m, own in zip(moves, p, strict=True)]
        )

    assert_alike(lambda p: pno.lava(p, true, oracle), by_hand, predicted, 1e-9)


def test_a_sample_s_geometry_is_found_once_and_follows_its_constraints(monkeypatch):
    calls, find = [], geometry.edges_from_optimum
    monkeypatch.setattr(geometry, "edges_from_optimum", lambda *a: calls.append(1) or find(*a))
    oracle = pno.Oracle(pno.Knapsack([1, 1]))
    found = [pno.lava([[1, 3]], [[2, 1]], oracle, 9, capacity=c).item() for c in (1, 2, 1)]
    assert (found, len(calls)) == ([1, -4, 1], 2)


@pytest.mark.parametrize("kind", ["knapsack", "tour"])
def test_frank_wolfe_matches_pyepo(pyepo, kind):
    weights = [[2, 3, 1, 4, 2, 3]]
    problem, model, sign = {
        "knapsack": (pno.Knapsack(weights, 7), pyepo.model.grb.knapsackModel(weights, [7]), -1),
        "tour": (pno.TravellingSalesman(4), pyepo.model.grb.tspDFJModel(4), 1),
    }[kind]
    true, predicted, oracle = values(2, 6), values(2, 6), pno.Oracle(problem)
    layer = pyepo.func.RFWO(model, lambd=0.5, tol=1e-10, max_iter=400)
    assert_alike(
        lambda p: pno.frank_wolfe(p, true, oracle, 0.25),
        lambda p: sign * (layer(p) * true).sum(dim=1),
        predicted,
        1e-3,
    )
    theirs = pyepo.func.RFY(model, lambd=0.5, tol=1e-10, max_iter=400, reduction="none")
    assert_alike(
        lambda p: pno.frank_wolfe_fenchel_young(p, true, oracle, 0.25),
        lambda p: theirs(p, oracle.solve(true)),
        predicted,
        1e-4,
    )


def test_frank_wolfe_is_qptl_where_the_relaxation_is_the_hull():
    oracle, true = pno.Oracle(GRID), values(3)
    ours, qptl = (
        lambda p, loss=loss: loss(p, true, oracle, 0.3) for loss in (pno.frank_wolfe, pno.qptl)
    )
    assert_alike(ours, qptl, values(3), 1e-6)


def two_of_six(extra=None, penalty=0.0, **attributes):
    """Take two items, where a slack may stand in at a `penalty`, beside an `extra` variable."""
    cp = pytest.importorskip("cvxpy")
    q, z = cp.Parameter(6, name="q", **attributes), cp.Variable(6, name="z", bounds=[0, 1])
    slack = cp.Variable(name="slack", nonneg=True) if penalty else 0
    rows = [cp.sum(z) + slack >= 2, *([cp.Variable(name="t") == extra(z)] if extra else [])]
    return pno.from_cvxpy(cp.Problem(cp.Minimize(q @ z + penalty * slack), rows))


@pytest.mark.parametrize("kind", [pno.FrankWolfe, pno.FrankWolfeFenchelYoung, pno.LAVA, pno.QPTL])
def test_a_bookkeeping_variable_leaves_training_alone(kind):
    x, costs, trained = values(20, 2), values(20, 6), []
    total = [] if kind is pno.QPTL else [lambda z: np.arange(12, 18) @ z]
    for extra in (None, lambda z: 1000, *total):
        torch.manual_seed(0)
        method = kind(predictor=pno.MLP([]), optimizer=torch.optim.SGD, learning_rate=0.1)
        pno.fit(method, pno.Arrays(x, costs, problem=two_of_six(extra)), max_epochs=1)
        trained.append(method.predictor.state_dict())
        torch.testing.assert_close(trained[-1], trained[0])


@pytest.mark.parametrize("exact", [True, False])
def test_cave_ignores_a_penalty_that_is_never_paid(exact):
    true = values(4, 6)
    plain, soft = (
        lambda p, problem=problem: pno.cave(p, true, pno.Oracle(problem), exact=exact, inner=0.2)
        for problem in (two_of_six(), two_of_six(penalty=1e6))
    )
    assert_alike(soft, plain, values(4, 6), 1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_frank_wolfe_smooths_only_the_priced_variables(seed):
    """The others have known costs, and the predictions leave their declared range."""
    cp, random = pytest.importorskip("cvxpy"), np.random.default_rng(seed)
    q, x, y = cp.Parameter(3, name="q", nonneg=True), cp.Variable(3), cp.Variable(4)
    rows = [random.normal(size=(5, 7)) @ cp.hstack([x, y]) <= 1, cp.abs(x) <= 1, y >= 0, y <= 2]
    rest = random.normal(size=4) @ y
    oracle = pno.Oracle(pno.from_cvxpy(cp.Problem(cp.Minimize(q @ x + rest), rows)))
    true, predicted = values(3, 3), 3 * values(3, 3) - 5

    def solved(cost):
        return cp.Problem(cp.Minimize(cost + rest), rows).solve("CLARABEL", tol_gap_abs=1e-12)

    losses = pno.frank_wolfe, pno.frank_wolfe_fenchel_young
    found = torch.stack([loss(predicted, true, oracle, 0.7) for loss in losses]).T
    for own, guess, pair in zip(true.numpy(), predicted.numpy(), found, strict=True):
        smooth = guess @ x + 0.7 * cp.sum_squares(x)
        least, value = solved(smooth), own @ x.value + rest.value
        solved(own @ x)
        assert pair.tolist() == pytest.approx([value, (smooth + rest).value - least], abs=1e-4)
    for loss in losses:
        assert torch.autograd.gradcheck(
            lambda p, loss=loss: loss(p, true[:1], oracle, 0.7), predicted[:1].requires_grad_()
        )


def test_frank_wolfe_s_directions_are_not_clipped_like_predictions():
    true, predicted = values(3, 6), values(3, 6) - 2
    free, ranged = (
        lambda p, own=own: pno.frank_wolfe_fenchel_young(p, true, pno.Oracle(own), 0.1)
        for own in (two_of_six(), two_of_six(nonneg=True))
    )
    assert_alike(ranged, free, predicted, 1e-9)


@pytest.mark.parametrize("kind", ["grid", "knapsack"])
def test_adaptive_imle_follows_pyepo_from_step_to_step(pyepo, monkeypatch, kind):
    weights = [[1 + item % 3 for item in range(17)]]
    problem, model, sign = {
        "grid": (GRID, pyepo.model.grb.shortestPathModel((3, 4)), 1),
        "knapsack": (pno.Knapsack(weights, 12), pyepo.model.grb.knapsackModel(weights, [12]), -1),
    }[kind]
    layer, steps = pyepo.func.AIMLE(model, 2), []
    layer.step = 0.3

    def sharing_noise(posed, perturbed, step, interpolate=perturbed_losses._interpolated):
        noise = (perturbed - posed.predicted.detach()).transpose(0, 1)
        layer.distribution = SimpleNamespace(sample=lambda **_: noise)
        return interpolate(posed, perturbed, step)

    class Compared(pno.AdaptiveIMLE):
        def loss(self, predicted, batch):
            ours = super().loss(predicted, batch)
            theirs = with_gradient(lambda p: sign * (layer(p) * batch.true).sum(dim=1), predicted)
            slopes = torch.autograd.grad(ours.sum(), predicted, retain_graph=True)[0]
            torch.testing.assert_close((ours.detach(), slopes), theirs, atol=1e-4, rtol=0)
            steps.append(slopes.count_nonzero())
            return ours

    monkeypatch.setattr(perturbed_losses, "_interpolated", sharing_noise)
    rows = {"splits": {"train": slice(None)}, "batch_size": 3}
    data = pno.Arrays(values(9, 2).float(), values(9).float() ** 3, problem=problem, **rows)
    method = pno.fit(Compared(target=1.0, rate=0.3, draws=2, step=1.0), data, max_epochs=1)
    assert len(steps) == 3 and all(steps)
    expected = {"change": layer.alpha - 1, "nonzero": layer.grad_norm_avg}
    assert method.adapted == pytest.approx(expected)


@pytest.mark.parametrize(("target", "change"), [(1.0, 0.2), (0.001, -0.2)])
def test_adaptive_imle_moves_its_step_towards_the_target(target, change):
    data = pno.SyntheticShortestPath(train_samples=64, val_samples=1)
    method = pno.fit(pno.AdaptiveIMLE(target=target, rate=0.1, draws=1), data, max_epochs=1)
    assert method.adapted["change"] == pytest.approx(change)


def test_neighbours_match_pyepo_and_are_what_the_loss_gets(pyepo):
    x, costs, seen = torch.randn(12, 3), values(12), []
    x = (x - x.mean(dim=0)) / x.std(dim=0)
    data = pno.Arrays(x, costs, problem=GRID, splits={"train": slice(None)})
    model = pyepo.model.grb.shortestPathModel((3, 4))
    theirs = pyepo.data.dataset.optDatasetKNN(model, x.numpy(), costs.numpy(), k=3, weight=0.6)
    ours = neighbour_targets(data, pno.Oracle(GRID), 3, 0.4)
    torch.testing.assert_close(
        tuple(ours), (theirs.costs, theirs.sols), check_dtype=False, atol=1e-6, rtol=0
    )

    class Watched(pno.SPOPlus):
        def loss(self, predicted, batch):
            seen.append(batch.solution[batch.index.argsort()])
            return super().loss(predicted, batch)

    pno.fit(Watched(neighbours=3, neighbour_share=0.4), data, max_epochs=1)
    torch.testing.assert_close(seen[0].float(), theirs.sols)


@pytest.mark.parametrize(
    ("kind", "problem"),
    [
        *itertools.product(
            [pno.CaVE, pno.LAVA, pno.FrankWolfe], [pno.Portfolio(np.eye(3), risk_aversion=1)]
        ),
        (pno.LAVA, pno.Portfolio(np.eye(3), 0.5)),
        (pno.CaVE, pno.VehicleRouting([1, 1], 2)),
        (pno.FrankWolfe, pno.LinearProblem([[1, 1, 1]], [1], relations=">=", sense="min")),
    ],
)
def test_refusal_comes_before_any_training(kind, problem):
    method = kind(pretrain_epochs=1)
    with pytest.raises(NotApplicableError, match="needs"):
        pno.fit(method, pno.Arrays(values(9, 2), values(9, 3), problem=problem), max_epochs=2)
    assert method.trainer.global_step == 0
