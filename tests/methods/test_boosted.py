import lightgbm
import numpy as np
import pytest
import torch
from helpers import Synthetic, Tensors, trainer

import pno_lightning as pno
from pno_lightning.losses.named import LOSSES
from pno_lightning.runtime.scores import random_scores

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 5, 2)).astype(np.float32)
VALUES = 4 + 2 * np.sign(X[..., 0]) + X[..., 1] + RNG.normal(size=(150, 5))
PROBLEM = pno.Knapsack([2, 3, 1, 4, 2], 6)


def test_on_squared_error_it_is_lightgbm():
    data = pno.Arrays(X, VALUES, problem=PROBLEM, splits={"train": slice(None)})
    method = pno.fit(pno.Boosted("mse", rounds=12, options={"num_leaves": 5}), data)
    own = lightgbm.LGBMRegressor(n_estimators=12, learning_rate=0.05, num_leaves=5, verbosity=-1)
    expected = own.fit(X.reshape(-1, 2), VALUES.ravel()).booster_.predict(X.reshape(-1, 2))
    np.testing.assert_allclose(method(X).ravel(), expected, atol=1e-5)


def test_it_keeps_the_round_with_the_least_validation_regret():
    def regret(rounds, splits):
        method = pno.Boosted(rounds=rounds, learning_rate=0.5)
        pno.fit(method, pno.Arrays(X, VALUES, problem=PROBLEM, splits=splits))
        return pno.regret(method(X[100:]), VALUES[100:], method.oracle).mean().item()

    each = [regret(rounds, {"train": slice(100)}) for rounds in range(1, 7)]
    assert regret(6, {"train": slice(100), "val": slice(100, None)}) == min(each) < each[-1]


@pytest.mark.parametrize("loss", [*LOSSES, "score_function", pno.qptl])
def test_each_loss_learns_with_varying_sizes_and_constraints(loss):
    method, data = pno.Boosted(loss, rounds=10, learning_rate=0.2), Tensors()
    regret = pno.evaluate(pno.fit(method, data), data)["regret"]
    assert regret < 0.3 * random_scores(data, "test", method.oracle)["regret"]


@pytest.mark.parametrize("loss", ["mse", "score_function"])
def test_it_predicts_several_constraints_and_rebuilds(loss):
    method, data = pno.Boosted(loss, rounds=15, learning_rate=0.2), Synthetic("cover", 60)
    trainer(enable_checkpointing=True).fit(method, data)
    twin, features = pno.Method.load_from_checkpoint("checkpoints/last.ckpt"), data.samples("test")
    assert torch.equal(twin(features.features), method(features.features))
    regret = pno.evaluate(twin, data)["regret"]
    assert regret < 0.9 * random_scores(data, "test", method.oracle)["regret"]


def test_features_of_the_sample_on_any_number_of_threads():
    data = pno.Arrays(X[..., 0], VALUES - X[..., 1], problem=PROBLEM)
    one, two = (
        pno.fit(
            pno.Boosted(rounds=15, options={"extra_trees": True, "seed": 1}, threads=count), data
        )
        for count in (1, 2)
    )
    assert torch.equal(one(X[..., 0]), two(X[..., 0]))
    assert (
        pno.evaluate(one, data)["regret"] < 0.5 * random_scores(data, "test", one.oracle)["regret"]
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"num_leafs": 3}}, "Did you mean 'num_leaves'"),
        ({"options": {"num_leaves": -3}}, "LightGBM refuses"),
        ({"loss": "spo"}, "unknown loss"),
        ({"loss": "qptl", "loss_options": {"sigma": 1}}, "unknown setting of qptl"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(pno.InputError, match=message):
        pno.fit(pno.Boosted(**settings), Tensors())


@pytest.mark.parametrize("lucky_start", [False, True])
@pytest.mark.parametrize(("loss", "rate"), [("mse", 0.05), ("spo_plus", 0.01)])
def test_it_waits_for_forecasts_to_reach_a_threshold(loss, rate, lucky_start):
    cp = pytest.importorskip("cvxpy")
    values = 10.0 * (X[..., 0] > 1)
    gains, take = cp.Parameter(5, name="gains"), cp.Variable(5, name="take", nonneg=True)
    costs = np.full(5, 9.0)
    if lucky_start:  # the first item pays only at first, while its forecast is still too high
        values[:100, 0], values[100:, 0], costs[0] = 0, 1.5, 1
    problem = pno.from_cvxpy(cp.Problem(cp.Maximize((gains - costs) @ take), [take <= 1]))
    x = np.where(values > 5, 1, 0)[..., None].astype(np.float32)
    data = pno.Arrays(
        x, values, problem=problem, splits={"train": slice(100), "val": slice(100, 150)}
    )
    method = pno.fit(pno.Boosted(loss, learning_rate=rate), data)
    assert ((method(x).numpy() > 9) == (values > 9)).all()


def test_late_rounds_share_their_solves_and_still_learn(monkeypatch):
    x = np.random.default_rng(0).normal(size=(200, 8, 2))
    data = pno.Arrays(x, 1 + x[..., 0] ** 2, problem=pno.Knapsack(capacity=2))
    solves, gradient = [], pno.Boosted._gradient
    monkeypatch.setattr(pno.Boosted, "_gradient", lambda *a: solves.append(1) or gradient(*a))
    for solve_every, expected in [(1, 40), (12, 13)]:
        solves.clear()
        method = pno.fit(pno.Boosted(rounds=40, patience=40, solve_every=solve_every), data)
        assert len(solves) == expected
        assert pno.evaluate(method, data)["relative_regret"] < 0.05
