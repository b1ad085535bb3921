"""A variable that only keeps the books changes no optimum, so it must not spoil training."""

import cvxpy as cp
import numpy as np
import pytest
import torch

import pno_lightning as pno


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_total_does_not_decide_the_smoothed_optimum(offset):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 3))
    costs = np.exp(features @ rng.normal(size=(3, 6)) / 2)
    price, chosen = cp.Parameter(6, name="price"), cp.Variable(6, name="chosen", bounds=[0, 1])
    total = cp.Variable(name="total") == offset + np.array([12, 15, 11, 19, 14, 17]) @ chosen
    regrets = []
    for extra in ([], [total]):
        model = cp.Problem(cp.Minimize(price @ chosen), [cp.sum(chosen) >= 2, *extra])
        data = pno.Arrays(features, costs, problem=pno.from_cvxpy(model))
        torch.manual_seed(0)
        method = pno.fit(pno.QPTL(learning_rate=0.01), data, max_epochs=5)
        regrets.append(pno.evaluate(method, data)["relative_regret"])
    assert regrets[1] < regrets[0] + 0.03
