"""Exact gradients through both stages, and what is learned from them."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import QuantileRegressor

import pno_lightning as pno

cp = pytest.importorskip("cvxpy")
import recourse_models as models  # noqa: E402


def loss_and_gradient(problem, predicted, true, unit=1.0, **settings):
    names = [name for name, own in problem.parameters.items() if own.is_open]
    method = pno.RecourseGradient(**settings)
    method.deviation = unit
    method.take_task(pno.Task(problem, [1], pairing="shared", predicts=names))
    predicted, true = torch.tensor(predicted, requires_grad=True), torch.tensor(true)
    best = method.oracle.optimum(method.task.named(true), {})
    loss = method.loss(predicted, pno.Batch(None, None, true, true, best, {}, None))
    return loss.detach().numpy(), torch.autograd.grad(loss.sum(), predicted)[0].numpy(), method


def bounded():
    """Bounds of both stages are parameters, and so is the recourse's price."""
    entering = {
        "room": {"shape": [2], "upper_bound": [[0, 1], [0, 1], [1.0, 0.2]]},
        "least": {"shape": [], "lower_bound": [[2], [0], [0.1]]},
        "fee": {"shape": [], "objective": [[3], [0], [1.0]], "rhs": [[0], [0], [2.0]]},
    }
    return pno.ParametricProblem(
        [[1, 1, 1, 1]],
        sense="min",
        relations=">=",
        known=[1, 2, 30, 3],
        upper=[0, 0, 99, 99],
        parameters=entering,
        recourse=[1, 3],
        correction="nearest",
        move_price=0.5,
    )


PROBLEMS = {
    "newsvendor": lambda: models.problem_of(models.newsvendor(shelf=30)),
    "production": lambda: models.problem_of(models.production()),
    "blend": lambda: models.problem_of(models.blend()),
    "generation": lambda: models.problem_of(models.generation()),
    "nearest": lambda: models.problem_of(models.packing("nearest")),
    "scale": lambda: models.problem_of(models.packing("scale")),
    "bounds": bounded,
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_gradient_matches_finite_differences_of_regret(name):
    problem = PROBLEMS[name]()
    predicted, true = (models.drawn(problem, 8, seed) for seed in (1, 2))
    loss, gradient, method = loss_and_gradient(problem, predicted, true, smoothing=0)

    def regret(values):
        return pno.regret(*map(method.task.named, (values, true)), method.oracle).numpy()

    steps = 1e-5 * np.eye(true.shape[1])
    expected = np.transpose([regret(predicted + h) - regret(predicted - h) for h in steps]) / 2e-5
    np.testing.assert_allclose(loss, regret(predicted), atol=1e-7)
    assert (np.abs(expected) > 1e-3).any(axis=0).mean() >= 0.5
    np.testing.assert_allclose(gradient, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e7])
def test_on_a_plain_newsvendor_it_is_the_quantile_loss(unit):
    problem = models.problem_of(models.newsvendor())
    predicted, true = (unit * models.drawn(problem, 16, seed) for seed in (1, 2))
    loss, gradient, _ = loss_and_gradient(problem, predicted, true, unit)
    slopes = np.where(predicted > true, 2, [-9, -5, -7])
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6)
    np.testing.assert_allclose(loss, (slopes * (predicted - true)).sum(axis=1))


def test_it_learns_what_quantile_regression_does():
    problem, random = models.problem_of(models.newsvendor()), np.random.default_rng(0)
    x = random.normal(size=(900, 2))
    y = 500 + 80 * x[:, :1] + 30 * random.normal(size=(900, 3))
    splits = {"train": range(400), "val": range(400, 500), "test": range(500, 900)}
    data = pno.Arrays(x, y, problem=problem, splits=splits)
    torch.manual_seed(0)
    ours, theirs = pno.evaluate(pno.fit(pno.RecourseGradient(), data), data)["regret"], 0
    for column, short in zip(y.T, [9, 5, 7], strict=True):
        model = QuantileRegressor(quantile=short / (short + 2), alpha=0).fit(x[:400], column[:400])
        gap = column[500:] - model.predict(x[500:])
        theirs += np.maximum(short * gap, -2 * gap).mean()
    assert ours < 1.02 * theirs


def test_whole_plans_get_the_gradient_of_the_smoothed_regret():
    problem = models.problem_of(models.newsvendor(integer=True))
    predicted, true = np.array([[9.9, 12.2, 5.0]]), np.array([[10.4, 8.0, 9.0]])
    assert not loss_and_gradient(problem, predicted, true, smoothing=0)[1].any()
    torch.manual_seed(0)
    _, gradient, method = loss_and_gradient(problem, predicted, true, smoothing=1.0, pairs=3000)
    noisy = predicted + np.random.default_rng(0).normal(size=(3000, 3))
    named = method.task.named

    def regret(values):
        return pno.regret(named(values), named(true.repeat(3000, 0)), method.oracle).mean()

    expected = [(regret(noisy + h) - regret(noisy - h)) / 0.4 for h in 0.2 * np.eye(3)]
    np.testing.assert_allclose(gradient[0], expected, atol=0.5)


def test_a_plateau_leads_back_to_the_truth():
    problem = models.problem_of(models.newsvendor())
    _, gradient, _ = loss_and_gradient(problem, np.full((2, 3), -99.0), models.drawn(problem, 2))
    assert (gradient < 0).all()


def test_a_plan_beyond_repair_is_pushed_towards_one_that_is_not():
    make, buy = cp.Variable(name="make", nonneg=True), cp.Variable(name="buy", nonneg=True)
    demand = cp.Parameter(name="demand")
    model = cp.Problem(cp.Minimize(2 * make + 3 * buy), [make + buy >= demand, buy <= 1])
    problem = pno.from_cvxpy(model, recourse=["buy"])
    predicted = np.array([[5.0], [7.0], [9.5], [12.0]])
    loss, gradient, _ = loss_and_gradient(problem, predicted, np.full((4, 1), 10.0))
    assert loss[0] > loss[1] > 10 * loss[3] and np.isfinite(loss).all()
    np.testing.assert_allclose(gradient[:, 0], [-298, -298, -1, 2], rtol=1e-6)
    data = models.data_of(problem)
    torch.manual_seed(0)
    method = pno.fit(pno.RecourseGradient(learning_rate=0.01), data, max_epochs=8)
    assert pno.evaluate(method, data, "train")["unrepairable"] < 0.05


def test_a_roster_beats_its_point_forecast_and_rebuilds(tmp_path):
    data = pno.SyntheticRoster(
        days=1, noise=0.8, nurses=30, train_samples=160, val_samples=40, test_samples=100
    )
    torch.manual_seed(0)
    method = pno.fit(
        pno.RecourseGradient(learning_rate=0.01), data, max_epochs=6, default_root_dir=tmp_path
    )
    scores, forecast = pno.evaluate(method, data), pno.fit(pno.Regressor(), data)
    assert scores["regret"] < 0.95 * pno.evaluate(forecast, data)["regret"]
    assert pno.evaluate(tmp_path / "checkpoints/best.ckpt") == scores
