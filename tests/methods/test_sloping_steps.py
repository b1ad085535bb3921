"""Branch & Learn along a model's own constraints, and the noise that `ScoreFunction` learns."""

import numpy as np
import pytest
import torch
from helpers import Synthetic
from sklearn.linear_model import QuantileRegressor

import pno_lightning as pno
from pno_lightning.evaluation.expected_regret import expected_regret
from pno_lightning.losses.named import Context
from pno_lightning.oracles.parametric.chords import chord_pieces

cp = pytest.importorskip("cvxpy")
import recourse_models as models  # noqa: E402


def test_chords_follow_a_loss_with_several_kinks():
    kinks, weights = np.array([[-2.2, 0.3, 0.5], [0.01, 1.7, 3.0]]), np.array([3.0, -1, 2])

    def loss(samples, t):
        gaps = t[:, None] - kinks[samples]
        return np.stack([np.abs(gaps) @ weights, np.sign(gaps) @ weights])

    pieces, t = chord_pieces(loss, 2, 4.0, 1e-9), np.linspace(-4, 4, 99)
    for sample in range(2):
        own = pieces.sample == sample
        level, slope = pieces.ratio[own][pieces.start[own].searchsorted(t, "right") - 1, :2].T
        np.testing.assert_allclose(level + slope * t, loss(np.full(99, sample), t)[0], atol=1e-8)


def test_on_a_newsvendor_it_reaches_the_loss_of_quantile_regression():
    data = models.data_of(models.problem_of(models.newsvendor()), 80)
    method = pno.fit(pno.BranchAndLearnCorrection(), data, max_epochs=4)
    train, least = data.samples("train"), 0
    everyone = torch.arange(len(train))
    x, y = train.features_of(everyone)[:, 0].numpy(), train.labels_of(everyone).numpy()
    for column, short in zip(y.T, [9, 5, 7], strict=True):
        model = QuantileRegressor(quantile=short / (short + 2), alpha=0).fit(x, column)
        least += np.maximum(short * (gap := column - model.predict(x)), -2 * gap).mean()
    assert least * (1 - 1e-6) <= method.training_loss < 1.03 * least


@pytest.mark.parametrize("make", [lambda: models.newsvendor(33, integer=True), models.blend])
def test_a_sweep_lowers_the_regret_of_least_squares(make):
    data = models.data_of(models.problem_of(make()), 40)
    fitted = (
        pno.fit(m, data, max_epochs=1) for m in (pno.BranchAndLearnCorrection(), pno.Regressor())
    )
    ours, start = (pno.evaluate(method, data, "train")["regret"] for method in fitted)
    assert ours < 0.97 * start


def test_ignoring_the_correction_never_ruins_a_flow():
    data = pno.ICONMaxFlow("polska", prices="artificial", size=30, val_share=0)
    fitted = (pno.fit(m, data, max_epochs=2) for m in (pno.BranchAndLearn(), pno.Regressor()))
    ours, start = (pno.evaluate(method, data, "train")["regret"] for method in fitted)
    assert ours < 1.3 * start


def test_the_noise_s_gradient_has_its_closed_form():
    """Of two items, the worse is chosen with a known probability."""
    oracle, deviation = (
        pno.Oracle(pno.Knapsack(capacity=1)),
        torch.tensor([0.5], requires_grad=True),
    )
    context = Context(torch.tensor([[5.0, 2.0]]), torch.tensor([[1.0, 0]]), {}, oracle)
    torch.manual_seed(0)
    loss = expected_regret(
        torch.tensor([[9.6, 9.0]]), context, {"values": slice(None)}, deviation, 30000
    )
    exact = 3 * torch.distributions.Normal(0, 1).cdf(-0.6 / (deviation * 2**0.5))
    found, expected = (torch.autograd.grad(v, deviation)[0].item() for v in (loss, exact))
    assert found == pytest.approx(expected, rel=0.05)


def test_score_function_lowers_a_noise_that_costs_regret():
    torch.manual_seed(0)
    method = pno.ScoreFunction(noise=0.6, pairs=8, learning_rate=0.02, predictor=pno.MLP([]))
    pno.fit(method, Synthetic("weights", samples=80, batch_size=16), max_epochs=8)
    assert 0.1 <= method.noise_factors().item() < 0.8
